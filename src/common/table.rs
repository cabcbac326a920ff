//! Text in aligned columns.

use std::fmt::{self, Display};

use console::{Alignment, measure_text_width, pad_str};

use super::output::STRONG;

/// Cells may be styled, and must be safe for a terminal already.
#[derive(Default)]
pub struct Table {
    rows: Vec<Vec<String>>,
    widths: Vec<usize>,
    numeric: Vec<usize>,
}

impl Table {
    /// The columns whose titles are in `numeric` are aligned to the right.
    pub fn titled(titles: &[&str], numeric: &[&str]) -> Self {
        let numeric = (0..titles.len()).filter(|at| numeric.contains(&titles[*at])).collect();
        let mut table = Self { numeric, ..Self::default() };
        table.push(titles.iter().map(|title| format!("{STRONG}{title}{STRONG:#}")).collect());
        table
    }

    pub fn push(&mut self, row: Vec<String>) {
        self.widths.resize(self.widths.len().max(row.len()), 0);
        for (width, cell) in self.widths.iter_mut().zip(&row) {
            *width = measure_text_width(cell).max(*width);
        }
        self.rows.push(row);
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        self.rows.iter().map(|row| {
            let padded = row.iter().enumerate().map(|(column, cell)| {
                let is_numeric = self.numeric.contains(&column);
                let side = if is_numeric { Alignment::Right } else { Alignment::Left };
                pad_str(cell, self.widths[column], side, None)
            });
            padded.collect::<Vec<_>>().join("  ").trim_end().to_owned()
        })
    }
}

impl FromIterator<Vec<String>> for Table {
    fn from_iter<Rows: IntoIterator<Item = Vec<String>>>(rows: Rows) -> Self {
        let mut table = Self::default();
        rows.into_iter().for_each(|row| table.push(row));
        table
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines().try_for_each(|line| writeln!(f, "{line}"))
    }
}
