//! `NAME=value` ahead of a command: only a shell could apply it, and the value may be a secret.

use crate::common::error::{Error, Result};

/// A shell would take the word after one of these for an assignment too.
const INTRODUCERS: &[&str] = &["env", "export", "&&", "||", "|"];

pub fn refuse(first_word: &str) -> Result<()> {
    let Some(name) = assigned_name(first_word) else { return Ok(()) };
    Err(Error::usage(format!("there is no shell, so {name} was not set and nothing ran")).hint(
        format!(r#"Set it with env: "env": {{"{name}": "…"}}, or --env {name}=… from a shell."#),
    ))
}

/// The words as they may be recorded.
pub fn without_values(words: &[String]) -> Vec<String> {
    let mut may_assign = true;
    let conceal = |word: &String| match assigned_name(word).filter(|_| may_assign) {
        Some(name) => format!("{name}=…"),
        None => {
            may_assign = INTRODUCERS.contains(&word.as_str())
                || word.ends_with(';')
                || (may_assign && word.starts_with('-'));
            word.clone()
        }
    };
    words.iter().map(conceal).collect()
}

fn assigned_name(word: &str) -> Option<&str> {
    let (name, _) = word.split_once('=')?;
    (!name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
        .then_some(name)
}
