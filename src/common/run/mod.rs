//! The `run` engine.
