//! Which variables a request may set.

use super::denial;
use super::rules::{HARMLESS, NEVER_SET, SET_ONLY_IF_ALLOWED};
use crate::common::error::{Error, Result};
use crate::common::rejection::{Reason, Rejection};

pub fn check_allowance(allowed: &[String]) -> Result<()> {
    match allowed.iter().find(|name| is_among(name, NEVER_SET)) {
        Some(name) => Err(Error::usage(format!(
            "--env-allow cannot allow {name}: it decides which code runs"
        ))
        .hint("set it in weir's own environment")),
        None => Ok(()),
    }
}

pub fn check(name: &str, is_guarded: bool, allowed: &[String]) -> Result<(), Rejection> {
    let why = if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        "it is not a variable's name".to_owned()
    } else if is_among(name, NEVER_SET) {
        "it decides which code runs".to_owned()
    } else if is_among(name, HARMLESS) || is_among(name, allowed) {
        return Ok(());
    } else if is_guarded {
        format!("this command takes only {}, and what --env-allow names", HARMLESS.join(", "))
    } else if is_among(name, SET_ONLY_IF_ALLOWED) {
        "it can make a tool run another program, and --env-allow does not name it".to_owned()
    } else {
        return Ok(());
    };
    Err(denial(Reason::EnvNotAllowed, format!("setting {name:?} is not allowed: {why}"))
        .naming(name))
}

fn is_among(name: &str, patterns: &[impl AsRef<str>]) -> bool {
    patterns.iter().map(AsRef::as_ref).any(|pattern| match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == pattern,
    })
}
