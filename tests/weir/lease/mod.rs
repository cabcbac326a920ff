//! `weir lease`.

mod client;
mod command;
mod gpu;
mod queue;
mod stress;
mod terminal;
mod tree;
