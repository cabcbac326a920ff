//! What is happening now, redrawn in place at a terminal.

mod board;
mod footer;
mod last_line;

pub use board::Board;
pub use footer::Footer;
