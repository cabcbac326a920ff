//! `jail`.
