//! `ship`.
