//! Every test drives the real binary, with real git and bubblewrap, in a private HOME.

mod cli;
mod cluster;
mod field;
mod jail;
mod lease;
mod sandbox;
mod ship;
mod task;
mod tools;
mod worker;
