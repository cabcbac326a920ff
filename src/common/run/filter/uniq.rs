//! `uniq`: one line for each run of equal lines, with or without the run's length.

use memchr::memchr_iter;

use super::lines::LineFilter;

const COUNT_WIDTH: usize = 7;

#[derive(Default)]
pub struct Uniq {
    counts: bool,
    /// The line of the run that the last block ended in.
    line: Vec<u8>,
    run: u64,
}

impl Uniq {
    pub fn parse(expr: &str) -> Option<Uniq> {
        let counts = matches!(expr.trim_start_matches('-'), "count" | "c");
        (counts || expr.is_empty()).then(|| Uniq { counts, ..Uniq::default() })
    }
}

impl LineFilter for Uniq {
    fn take(&mut self, lines: &[u8], out: &mut Vec<u8>) {
        let mut previous = self.line.as_slice();
        let mut start = 0;
        for newline in memchr_iter(b'\n', lines) {
            let line = &lines[start..=newline];
            start = newline + 1;
            if line != previous {
                // A count must wait for its run to end; a bare line need not.
                if self.counts {
                    write_counted(self.run, previous, out);
                } else {
                    out.extend_from_slice(line);
                }
                self.run = 0;
            }
            previous = line;
            self.run += 1;
        }
        self.line = previous.to_vec();
    }

    fn finish(&mut self, out: &mut Vec<u8>) {
        if self.counts {
            write_counted(self.run, &self.line, out);
        }
    }
}

/// By hand, since `write!` would take most of this filter's time.
fn write_counted(mut count: u64, line: &[u8], out: &mut Vec<u8>) {
    if count == 0 {
        return;
    }
    let mut field = [b' '; 21];
    let mut first = field.len() - 1;
    while count > 0 {
        first -= 1;
        field[first] = b'0' + (count % 10) as u8;
        count /= 10;
    }
    out.extend_from_slice(&field[first.min(field.len() - 1 - COUNT_WIDTH)..]);
    out.extend_from_slice(line);
}
