//! `worker`.

pub fn run() {}
