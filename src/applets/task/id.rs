//! Task ids, and the names that follow from one.

use std::path::Path;

use crate::common::error::{Error, Result};

const SLUG_CHARS: usize = 24;
/// Stands for the newest task wherever an id is wanted.
pub const LAST: &str = "last";

pub fn is_valid(id: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    (1..=64).contains(&id.len()) && !id.starts_with('-') && id.bytes().all(is_allowed)
}

pub fn validate(id: &str) -> Result<()> {
    if is_valid(id) {
        return Ok(());
    }
    Err(Error::usage(format!("`{id}` is not a valid id"))
        .hint("use up to 64 of a-z, 0-9 and -, and start with a letter or digit"))
}

pub fn generate(prompt_file: Option<&Path>, prompt: &str) -> String {
    let from_name =
        prompt_file.and_then(Path::file_stem).and_then(|name| slug(&name.to_string_lossy()));
    let slug = from_name.or_else(|| slug(prompt)).unwrap_or_else(|| "task".into());
    format!("{}-{slug}-{:04x}", jiff::Timestamp::now().strftime("%Y%m%d"), fastrand::u16(..))
}

/// As many whole words as fit.
fn slug(text: &str) -> Option<String> {
    let mut words = text
        .split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    let mut slug: String = words.next()?.chars().take(SLUG_CHARS).collect();
    for word in words {
        if slug.len() + 1 + word.len() > SLUG_CHARS {
            break;
        }
        slug = format!("{slug}-{word}");
    }
    Some(slug.to_lowercase())
}

/// The name of the worktree of a ladder's step, counted from 0.
pub fn worktree_name(id: &str, step: usize) -> String {
    if step == 0 { id.to_owned() } else { format!("{id}-s{}", step + 1) }
}

pub fn branch_of(worktree: &Path) -> String {
    format!("wt/{}", worktree.file_name().unwrap_or_default().display())
}
