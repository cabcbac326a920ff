//! Live progress, for a person who waits at a terminal.

use crate::common::live::{Board, Footer};
use crate::common::output::STRONG;
use crate::common::tasks::Tasks;

/// Shown until the result is dropped.
pub fn show(tasks: &Tasks, ids: &[String]) -> Option<Footer> {
    let (tasks, ids) = (tasks.clone(), ids.to_vec());
    Footer::show(move || {
        let board = Board::read(&tasks, &ids);
        match ids.len() {
            1 => board.to_string(),
            all => format!("{STRONG}{} of {all} ended{STRONG:#}\n{board}", all - board.live),
        }
    })
}
