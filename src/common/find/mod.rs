//! The `find` engine.
