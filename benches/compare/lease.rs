//! `lease`.

pub fn run() {}
