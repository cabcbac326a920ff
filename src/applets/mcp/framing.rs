//! Splits the input into messages, one a line, in bounded memory.

use regex::bytes::Regex;
use serde_json::Value;

pub const MAX_MESSAGE_BYTES: usize = 4 << 20;
/// How much is kept from each end of an oversized message.
const END_BYTES: usize = 256;

pub enum Frame {
    Message(Vec<u8>),
    Oversized { id: Value },
}

#[derive(Default)]
pub struct Framer {
    line: Vec<u8>,
    is_oversized: bool,
}

impl Framer {
    pub fn push(&mut self, chunk: &[u8]) -> Vec<Frame> {
        let mut frames = vec![];
        for piece in chunk.split_inclusive(|&byte| byte == b'\n') {
            let rest_of_line = piece.strip_suffix(b"\n");
            self.line.extend_from_slice(rest_of_line.unwrap_or(piece));
            self.is_oversized |= self.line.len() > MAX_MESSAGE_BYTES;
            if self.is_oversized {
                self.line.drain(END_BYTES..self.line.len() - END_BYTES);
            }
            if rest_of_line.is_some() {
                frames.extend(self.end_line());
            }
        }
        frames
    }

    pub fn end_line(&mut self) -> Option<Frame> {
        let Framer { mut line, is_oversized } = std::mem::take(self);
        if is_oversized {
            return Some(Frame::Oversized { id: id_at_either_end(&line).unwrap_or_default() });
        }
        if line.starts_with("\u{feff}".as_bytes()) {
            line.drain(..'\u{feff}'.len_utf8());
        }
        (!line.trim_ascii().is_empty()).then_some(Frame::Message(line))
    }
}

/// Clients write the id first or last. Without it, the caller would wait out its own timeout.
fn id_at_either_end(ends: &[u8]) -> Option<Value> {
    let id = r#""id"\s*:\s*(-?[0-9]+|"[^"\\]*")\s*"#;
    let pattern =
        format!(r#"(?-u)^\s*\{{\s*(?:"jsonrpc"\s*:\s*"2\.0"\s*,\s*)?{id},|,\s*{id}\}}\s*$"#);
    let (_, [id]) = Regex::new(&pattern).ok()?.captures(ends)?.extract();
    serde_json::from_slice(id).ok()
}
