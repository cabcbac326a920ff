//! How long a call may take, and how much it may print.

use std::io::Write;
use std::time::Instant;

use bytesize::ByteSize;
use serde::Deserialize;

use super::cut::Cut;
use crate::common::units::{self, Seconds};

#[derive(clap::Args, Clone, Copy)]
pub struct Limits {
    /// Stop a call after this long; 0 is unlimited
    #[arg(long, value_name = "SECS", default_value = "60")]
    pub timeout: Seconds,
    /// Lines to show, after all filters; 0 is unlimited
    #[arg(long, value_name = "N", default_value_t = 1000)]
    pub max_lines: usize,
    /// Bytes to show, after all filters; 0 is unlimited
    #[arg(long, value_name = "N", default_value = "48KiB")]
    pub max_bytes: ByteSize,
    /// The most that a filter may hold, and the last one put out; 0 is unlimited
    #[arg(long, value_name = "N", default_value = "32MiB")]
    pub max_stream_bytes: ByteSize,
}

/// A call's own limits, which replace those that weir was started with.
#[derive(Clone, Copy, Default, Deserialize)]
pub struct Overrides {
    pub timeout: Option<Seconds>,
    pub max_lines: Option<usize>,
    pub max_bytes: Option<usize>,
}

impl Limits {
    pub fn with(self, overrides: Overrides) -> Limits {
        Limits {
            timeout: overrides.timeout.unwrap_or(self.timeout),
            max_lines: overrides.max_lines.unwrap_or(self.max_lines),
            max_bytes: overrides.max_bytes.map_or(self.max_bytes, |bytes| ByteSize(bytes as u64)),
            ..self
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        (!self.timeout.0.is_zero()).then(|| Instant::now() + self.timeout.0)
    }

    pub fn budget(&self) -> usize {
        unlimited_if_zero(self.max_stream_bytes.as_u64() as usize)
    }

    pub fn bytes_to_show(&self) -> usize {
        unlimited_if_zero(self.max_bytes.as_u64() as usize).min(self.budget())
    }

    pub fn cut<'a>(&self, out: &'a mut dyn Write) -> Cut<'a> {
        Cut::new(out, unlimited_if_zero(self.max_lines), self.bytes_to_show())
    }

    pub fn describe_timeout(&self) -> String {
        format!("timed out after {}", units::brief(self.timeout.0))
    }
}

fn unlimited_if_zero(limit: usize) -> usize {
    if limit == 0 { usize::MAX } else { limit }
}
