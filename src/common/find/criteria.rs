//! The tests that an entry must pass: name, type, age, size and exclusions.

use std::cmp::Ordering;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fs::Stat;

use super::glob::Glob;
use super::{Kind, Query};
use crate::common::error::{Context, Error, Result};

const AGE_UNITS: &[(&str, i64)] =
    &[("s", 1), ("m", 60), ("h", 3600), ("d", 86_400), ("w", 604_800)];
const SIZE_UNITS: &[(&str, i64)] =
    &[("", 1), ("b", 1), ("k", 1 << 10), ("K", 1 << 10), ("M", 1 << 20), ("G", 1 << 30)];

/// Cloned for each thread, since threads that share a matcher contend for its scratch space.
#[derive(Clone)]
pub struct Criteria {
    name: Option<Glob>,
    kind: Option<Kind>,
    age: Option<Comparison>,
    size: Option<Comparison>,
    now: i64,
    excluded_names: Vec<Glob>,
    excluded_paths: Vec<Glob>,
    /// A pasted path such as `app/[id]` is not meant as a glob.
    excluded_literally: Vec<PathBuf>,
    /// The start as given, absolute, resolved, and as nothing: a path to exclude may use any.
    spellings_of_start: Vec<PathBuf>,
}

#[derive(Clone, Copy)]
struct Comparison {
    wanted: Ordering,
    amount: i64,
}

impl Criteria {
    pub fn parse(query: &Query) -> Result<Criteria> {
        // Models send an empty string for an argument that they mean to leave out.
        let given = |value: &Option<String>| value.clone().filter(|text| !text.is_empty());
        let excluded = query.exclude.iter().map(|pattern| pattern.trim_end_matches('/'));
        let (paths, names): (Vec<_>, Vec<_>) = excluded.partition(|pattern| pattern.contains('/'));
        let absolute = std::path::absolute(&query.path).context("cannot resolve the path")?;
        let real = query.path.canonicalize().unwrap_or_default();
        let mut spellings_of_start = vec![query.path.clone(), absolute, real, PathBuf::new()];
        spellings_of_start.dedup();
        let literal = paths.iter().map(PathBuf::from);
        Ok(Criteria {
            excluded_literally: literal
                .flat_map(|path| [real_path(&path), Some(path)])
                .flatten()
                .collect(),
            name: given(&query.name).map(|text| parse_name(&text)).transpose()?,
            kind: given(&query.kind).map(|text| parse_kind(&text)).transpose()?,
            age: given(&query.mtime).map(|text| parse_age(&text)).transpose()?,
            size: given(&query.size).map(|text| parse_size(&text)).transpose()?,
            now: SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() as i64,
            excluded_names: names.into_iter().map(Glob::parse).collect::<Result<_>>()?,
            excluded_paths: paths.into_iter().map(Glob::parse).collect::<Result<_>>()?,
            spellings_of_start,
        })
    }

    /// `stat` is called only when the cheaper tests pass and the age or size matters.
    pub fn accepts(&self, name: &[u8], kind: Kind, stat: impl FnOnce() -> Option<Stat>) -> bool {
        if self.kind.is_some_and(|wanted| wanted != kind)
            || self.name.as_ref().is_some_and(|glob| !glob.matches(name))
        {
            return false;
        }
        if self.age.is_none() && self.size.is_none() {
            return true;
        }
        stat().is_some_and(|stat| {
            self.age.is_none_or(|age| age.holds(self.now.saturating_sub(stat.st_mtime)))
                && self.size.is_none_or(|size| size.holds(stat.st_size))
        })
    }

    /// `folder` is relative to the start.
    pub fn excludes(&self, folder: &Path, name: &Path) -> bool {
        let names_path = |start: &PathBuf| {
            let path = start.join(folder).join(name);
            self.excluded_paths.iter().any(|glob| glob.matches(path.as_os_str().as_bytes()))
                || self.excluded_literally.contains(&path)
        };
        self.excluded_names.iter().any(|glob| glob.matches(name.as_os_str().as_bytes()))
            || (!self.excluded_paths.is_empty() && self.spellings_of_start.iter().any(names_path))
    }
}

impl Comparison {
    fn parse(text: &str, units: &[(&str, i64)]) -> Option<Comparison> {
        let (wanted, quantity) = match text.split_at_checked(1)? {
            ("+", rest) => (Ordering::Greater, rest),
            ("-", rest) => (Ordering::Less, rest),
            _ => (Ordering::Equal, text),
        };
        let unit = quantity.trim_start_matches(|c: char| c.is_ascii_digit());
        let count: i64 = quantity.strip_suffix(unit)?.parse().ok()?;
        let (_, scale) = units.iter().find(|(name, _)| *name == unit)?;
        Some(Comparison { wanted, amount: count.checked_mul(*scale)? })
    }

    fn holds(self, actual: i64) -> bool {
        actual.cmp(&self.amount) == self.wanted
    }
}

fn parse_age(text: &str) -> Result<Comparison> {
    Comparison::parse(text, AGE_UNITS).filter(|age| age.wanted.is_ne()).ok_or_else(|| {
        Error::usage(format!("invalid mtime {text:?}")).hint(
            "write -1h for within the last hour, or +7d for over a week ago; units: m, h, d, w",
        )
    })
}

fn parse_size(text: &str) -> Result<Comparison> {
    Comparison::parse(text, SIZE_UNITS).ok_or_else(|| {
        Error::usage(format!("invalid size {text:?}"))
            .hint("write +1M for larger, or -10k for smaller; units: b, k, M, G")
    })
}

fn parse_kind(text: &str) -> Result<Kind> {
    match text {
        "f" | "file" => Ok(Kind::File),
        "d" | "dir" | "directory" => Ok(Kind::Dir),
        "l" | "symlink" => Ok(Kind::Symlink),
        _ => Err(Error::usage(format!("invalid type {text:?}"))
            .hint("use f (file), d (dir) or l (symlink)")),
    }
}

fn parse_name(pattern: &str) -> Result<Glob> {
    if pattern.trim_start_matches("**/").contains('/') {
        return Err(Error::usage(format!(
            "name {pattern:?} can never match: a base name has no slash"
        ))
        .hint("give the folder as the path"));
    }
    Glob::parse(pattern)
}

/// With the links and `..` that lead to it resolved. It may itself be a link.
fn real_path(path: &Path) -> Option<PathBuf> {
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}
