//! From an agent's output to events, by the rules in its definition.

use memchr::memmem::Finder;
use regex::bytes::Regex;
use serde_json::Value;

use super::Tokens;
use crate::common::config::worker::{EventRule, Fault};
use crate::common::error::Result;
use crate::common::process::Stream;
use crate::common::text;

/// A longer line is logged, but not read for events.
const LINE_LIMIT: usize = 4 << 20;
/// Parsed JSON takes many times the space of its text, so the values in a line are bounded too.
const VALUE_LIMIT: usize = 30_000;
const ERROR_LIMIT: usize = 2000;

/// All that one line says.
#[derive(Default)]
pub struct Event {
    pub answer: Option<String>,
    pub answer_part: Option<String>,
    pub is_turn: bool,
    pub tokens: Option<Tokens>,
    pub cost: Option<f64>,
    pub resets_at: Option<i64>,
    pub error: Option<Reported>,
}

pub struct Reported {
    pub text: String,
    pub fault: Option<Fault>,
    pub is_retrying: bool,
}

pub struct Reader<'a> {
    /// Each with the text that a line must hold to be worth parsing.
    json_rules: Vec<(&'a EventRule, Vec<Finder<'static>>)>,
    stderr_rules: Vec<(&'a EventRule, Regex)>,
    stdout: Lines,
    stderr: Lines,
}

impl<'a> Reader<'a> {
    pub fn new(rules: &'a [EventRule]) -> Result<Self> {
        let (mut json_rules, mut stderr_rules) = (vec![], vec![]);
        for rule in rules {
            match rule.stderr_pattern()? {
                Some(pattern) => stderr_rules.push((rule, pattern)),
                None => json_rules.push((rule, telltales(rule))),
            }
        }
        Ok(Self { json_rules, stderr_rules, stdout: Lines::default(), stderr: Lines::default() })
    }

    pub fn read(&mut self, stream: Stream, bytes: &[u8], mut on_event: impl FnMut(Event)) {
        match stream {
            Stream::Stdout if !self.json_rules.is_empty() => self.stdout.split(bytes, |line| {
                from_json(&self.json_rules, line).into_iter().for_each(&mut on_event);
            }),
            Stream::Stderr if !self.stderr_rules.is_empty() => self.stderr.split(bytes, |line| {
                from_stderr(&self.stderr_rules, line).into_iter().for_each(&mut on_event);
            }),
            _ => {}
        }
    }
}

/// The plain words that a rule asks for, which every JSON writer spells alike.
fn telltales(rule: &EventRule) -> Vec<Finder<'static>> {
    let is_plain =
        |word: &&str| word.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    let words = rule.when.values().flat_map(Value::as_str).filter(is_plain);
    words.map(|word| Finder::new(&format!("\"{word}\"")).into_owned()).collect()
}

fn from_json(rules: &[(&EventRule, Vec<Finder>)], line: &[u8]) -> Option<Event> {
    let holds_all = |words: &[Finder]| words.iter().all(|word| word.find(line).is_some());
    if !line.starts_with(b"{")
        || !rules.iter().any(|(_, words)| holds_all(words))
        || memchr::memchr3_iter(b',', b'{', b'[', line).nth(VALUE_LIMIT).is_some()
    {
        return None;
    }
    let line: Value = serde_json::from_slice(line).ok()?;
    let has = |(pointer, wanted): (&String, &Value)| {
        select(&line, pointer).iter().any(|found| *found == wanted || wanted == "*")
    };
    let mut matching = rules.iter().filter(|(rule, _)| rule.when.iter().all(has)).peekable();
    matching.peek()?;
    Some(matching.fold(Event::default(), |event, (rule, _)| apply(rule, &line, event)))
}

/// Where two rules give the same field, the earlier one counts.
fn apply(rule: &EventRule, line: &Value, earlier: Event) -> Event {
    let count = |pointers| sum(line, pointers).map(|total| total as u64);
    let tokens = count(&rule.input).map(|input| Tokens {
        input,
        cached: count(&rule.cached).unwrap_or(0),
        output: count(&rule.output).unwrap_or(0),
    });
    let resets_at = sum(line, rule.resets_at.as_slice()).map(|seconds| seconds as i64);
    let is_failure = rule.reason.is_some() || !rule.error.is_empty();
    let error = || reported(rule, &joined(line, &rule.error, " ").unwrap_or_default());
    Event {
        answer: earlier.answer.or_else(|| joined(line, rule.answer.as_slice(), "\n")),
        answer_part: earlier.answer_part.or_else(|| joined(line, rule.answer_part.as_slice(), "")),
        is_turn: earlier.is_turn || rule.turn,
        tokens: earlier.tokens.or(tokens),
        cost: earlier.cost.or_else(|| sum(line, &rule.cost)),
        resets_at: earlier.resets_at.or(resets_at),
        error: earlier.error.or_else(|| is_failure.then(error)),
    }
}

/// The error's text is the pattern's first group, or else the whole line.
fn from_stderr(rules: &[(&EventRule, Regex)], line: &[u8]) -> Option<Event> {
    let (rule, pattern) = rules.iter().find(|(_, pattern)| pattern.is_match(line))?;
    let text = pattern.captures(line)?.get(1).map_or(line, |group| group.as_bytes());
    Some(Event { error: Some(reported(rule, &String::from_utf8_lossy(text))), ..Event::default() })
}

fn reported(rule: &EventRule, text: &str) -> Reported {
    let text = text::head(text.trim(), ERROR_LIMIT).to_owned();
    Reported { text, fault: rule.reason, is_retrying: rule.retrying }
}

/// What a JSON pointer leads to, with `*` for every member. Null counts as absent.
fn select<'a>(root: &'a Value, pointer: &str) -> Vec<&'a Value> {
    let Some((before, after)) = pointer.split_once("/*") else {
        return root.pointer(pointer).filter(|found| !found.is_null()).into_iter().collect();
    };
    match root.pointer(before) {
        Some(Value::Array(items)) => items.iter().flat_map(|it| select(it, after)).collect(),
        Some(Value::Object(members)) => members.values().flat_map(|it| select(it, after)).collect(),
        _ => vec![],
    }
}

fn sum(root: &Value, pointers: &[String]) -> Option<f64> {
    let terms = pointers.iter().flat_map(|pointer| {
        let (sign, pointer) = pointer.strip_prefix('-').map_or((1.0, &**pointer), |it| (-1.0, it));
        select(root, pointer).into_iter().flat_map(Value::as_f64).map(move |term| sign * term)
    });
    terms.reduce(|total, term| total + term)
}

fn joined(root: &Value, pointers: &[String], separator: &str) -> Option<String> {
    let as_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let parts: Vec<_> = pointers.iter().flat_map(|it| select(root, it)).map(as_text).collect();
    (!parts.is_empty()).then(|| parts.join(separator))
}

/// Whole lines out of a stream's chunks.
#[derive(Default)]
struct Lines {
    started: Vec<u8>,
    is_too_long: bool,
}

impl Lines {
    fn split(&mut self, chunk: &[u8], mut on_line: impl FnMut(&[u8])) {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', chunk) {
            self.extend(&chunk[start..end]);
            if !self.is_too_long {
                on_line(&self.started);
            }
            self.started.clear();
            self.is_too_long = false;
            start = end + 1;
        }
        self.extend(&chunk[start..]);
    }

    fn extend(&mut self, piece: &[u8]) {
        self.is_too_long |= self.started.len() + piece.len() > LINE_LIMIT;
        if !self.is_too_long {
            self.started.extend(piece);
        }
    }
}
