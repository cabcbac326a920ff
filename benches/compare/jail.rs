//! `jail`.

pub fn run() {}
