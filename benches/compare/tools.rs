//! `tools`.

pub fn run() {}
