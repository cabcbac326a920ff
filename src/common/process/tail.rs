//! The end of a stream, in bounded memory.

const LINES: usize = 60;
const BYTES: usize = 32 << 10;

/// The last 60 lines, and at most 32 KiB.
#[derive(Clone, Default)]
pub struct Tail(Vec<u8>);

impl Tail {
    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(last(bytes, BYTES));
        if self.0.len() > 2 * BYTES {
            self.0.drain(..self.0.len() - BYTES);
        }
    }

    /// With no newline at its end.
    pub fn text(&self) -> String {
        last(&self.lines(), LINES).join("\n")
    }

    /// stdout's end, then stderr's. Each has half of the lines, and those that the other leaves.
    pub fn merged(stdout: &Self, stderr: &Self) -> String {
        let (stdout, stderr) = (stdout.lines(), stderr.lines());
        let stderr = last(&stderr, LINES - stdout.len().min(LINES / 2));
        [last(&stdout, LINES - stderr.len()), stderr].concat().join("\n")
    }

    fn lines(&self) -> Vec<String> {
        String::from_utf8_lossy(last(&self.0, BYTES)).lines().map(String::from).collect()
    }
}

fn last<T>(items: &[T], count: usize) -> &[T] {
    &items[items.len().saturating_sub(count)..]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn numbered(name: &str, lines: std::ops::RangeInclusive<u32>) -> String {
        lines.map(|number| format!("{name} {number}")).collect::<Vec<_>>().join("\n")
    }

    fn tail_of(name: &str, lines: u32) -> Tail {
        let mut tail = Tail::default();
        numbered(name, 1..=lines).as_bytes().chunks(7).for_each(|chunk| tail.push(chunk));
        tail
    }

    #[test]
    fn keeps_the_last_sixty_lines_in_bounded_memory() {
        let tail = tail_of("out", 50_000);
        assert_eq!(tail.text(), numbered("out", 49_941..=50_000));
        assert!(tail.0.len() <= 2 * BYTES);
    }

    #[test]
    fn neither_stream_crowds_the_other_out() {
        for (out, err, out_kept, err_kept) in [(900, 2, 58, 2), (900, 900, 30, 30), (2, 900, 2, 58)]
        {
            let stdout = numbered("out", out - out_kept + 1..=out);
            let stderr = numbered("err", err - err_kept + 1..=err);
            let merged = Tail::merged(&tail_of("out", out), &tail_of("err", err));
            assert_eq!(merged, format!("{stdout}\n{stderr}"));
        }
    }
}
