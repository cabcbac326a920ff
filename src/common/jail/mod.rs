//! The bubblewrap jail.
