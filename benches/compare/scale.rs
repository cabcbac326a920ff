//! `scale`.

pub fn run() {}
