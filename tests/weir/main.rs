//! Every test drives the real binary, with real git and bubblewrap, in a private HOME.

mod cli;
mod jail;
mod lease;
mod sandbox;
mod task;
mod tools;
mod worker;
