//! `task`.

pub fn run() {}
