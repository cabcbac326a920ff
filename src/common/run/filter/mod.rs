//! The filters, and the pipeline that passes a command's output through them as it arrives.

mod ends;
mod grep;
mod jq;
mod lines;
mod sort;
mod uniq;
mod wc;

use std::time::Instant;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::common::error::{Error, Result};
use ends::{Head, Tail};
use lines::ByLines;

pub const TYPES: [&str; 8] = ["grep", "grep_v", "head", "tail", "sort", "uniq", "wc", "jq"];
const MAX_FILTERS: usize = 32;
const DEFAULT_COUNT: usize = 10;

/// A filter as the caller wrote it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Spec {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default)]
    pub expr: String,
}

/// Why the output stopped flowing.
pub enum Halt {
    /// More came than a `head` wants, or than `jq` reads.
    Satisfied,
    ReaderLeft,
    /// More came out of the last filter than the budget allows.
    Overflowed,
    TimedOut,
    Failed(Error),
}

pub type Flow = Result<(), Halt>;

trait Filter {
    fn push(&mut self, chunk: &[u8], next: &mut Next) -> Flow;

    fn finish(&mut self, _next: &mut Next) -> Flow {
        Ok(())
    }

    /// The bytes that it must keep in order to go on.
    fn held(&self) -> usize {
        0
    }

    fn is_satisfied(&self) -> bool {
        false
    }
}

struct Stage {
    kind: String,
    filter: Box<dyn Filter>,
    budget: usize,
}

pub struct Pipeline(Vec<Stage>);

/// All that lies downstream of a filter.
struct Next<'a> {
    stages: &'a mut [Stage],
    sink: &'a mut dyn FnMut(&[u8]) -> Flow,
}

impl Pipeline {
    pub fn new(specs: &[Spec], budget: usize, deadline: Option<Instant>) -> Result<Pipeline> {
        if specs.len() > MAX_FILTERS {
            return Err(Error::usage(format!("more than {MAX_FILTERS} filters")));
        }
        let stage = |spec: &Spec| {
            let budget = if spec.kind == "sort" { budget.min(sort::MAX_BYTES) } else { budget };
            let filter = build(spec, budget, deadline)
                .map_err(|error| error.within(format_args!("filter {}", spec.kind)))?;
            Ok(Stage { kind: spec.kind.clone(), filter, budget })
        };
        specs.iter().map(stage).collect::<Result<_>>().map(Pipeline)
    }

    pub fn push(&mut self, chunk: &[u8], sink: &mut dyn FnMut(&[u8]) -> Flow) -> Flow {
        // A filter ahead of `head` might never pass on the line that is one too many.
        if self.0.iter().any(|stage| stage.filter.is_satisfied()) {
            return Err(Halt::Satisfied);
        }
        Next { stages: &mut self.0, sink }.write(chunk)
    }

    /// Empties each filter into the next.
    pub fn finish(mut self, sink: &mut dyn FnMut(&[u8]) -> Flow) -> Flow {
        let mut remaining = self.0.as_mut_slice();
        while let Some((first, stages)) = remaining.split_first_mut() {
            if !stages.iter().any(|stage| stage.filter.is_satisfied()) {
                match first.filter.finish(&mut Next { stages, sink }) {
                    Ok(()) | Err(Halt::Satisfied) => {}
                    halted => return halted,
                }
            }
            remaining = stages;
        }
        Ok(())
    }
}

impl Next<'_> {
    fn write(&mut self, chunk: &[u8]) -> Flow {
        if chunk.is_empty() {
            return Ok(());
        }
        let Some((first, stages)) = self.stages.split_first_mut() else {
            return (self.sink)(chunk);
        };
        first.filter.push(chunk, &mut Next { stages, sink: self.sink })?;
        if first.filter.held() > first.budget {
            let budget = ByteSize(first.budget as u64);
            let cause = format!(
                "filter {} cannot finish within its budget of {budget} (--max-stream-bytes)",
                first.kind
            );
            return Err(Error::runtime(cause)
                .hint("give it less: narrow the command, or put grep or head before it")
                .into());
        }
        Ok(())
    }
}

impl<E: Into<Error>> From<E> for Halt {
    fn from(error: E) -> Halt {
        Halt::Failed(error.into())
    }
}

fn build(spec: &Spec, budget: usize, deadline: Option<Instant>) -> Result<Box<dyn Filter>> {
    let option = spec.expr.trim();
    let expected =
        |what: &str| Error::usage(format!("invalid expr {option:?}")).hint(format!("use {what}"));
    let count = || {
        if option.is_empty() {
            Ok(DEFAULT_COUNT)
        } else {
            parse_count(option).ok_or_else(|| expected("a count of lines"))
        }
    };
    Ok(match spec.kind.as_str() {
        "grep" => Box::new(ByLines::new(grep::Grep::new(&spec.expr, true)?)),
        "grep_v" => Box::new(ByLines::new(grep::Grep::new(&spec.expr, false)?)),
        "head" => Box::new(Head { wanted: count()? }),
        "tail" => Box::new(Tail::new(count()?)),
        "sort" => Box::new(
            sort::Sort::parse(option)
                .ok_or_else(|| expected("nothing, reverse, numeric or numeric,reverse"))?,
        ),
        "uniq" => Box::new(ByLines::new(
            uniq::Uniq::parse(option).ok_or_else(|| expected("nothing, or count"))?,
        )),
        "wc" => {
            Box::new(wc::Wc::parse(option).ok_or_else(|| expected("lines, words, chars or bytes"))?)
        }
        "jq" => Box::new(jq::Jq::start(&spec.expr, budget, deadline)?),
        _ => {
            return Err(
                Error::usage("unknown type").hint(format!("use one of {}", TYPES.join(", ")))
            );
        }
    })
}

/// No sign: `tail +5` and `head -5` mean other things to coreutils.
fn parse_count(text: &str) -> Option<usize> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}
