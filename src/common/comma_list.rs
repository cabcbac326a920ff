//! Flags whose value is a comma-separated list.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;

/// The entries of every use of the flag, trimmed, and without the empty ones.
pub fn entries(lists: &[impl AsRef<OsStr>]) -> impl Iterator<Item = &OsStr> {
    let entries = lists.iter().flat_map(|list| list.as_ref().as_bytes().split_str(","));
    entries.map(|entry| OsStr::from_bytes(entry.trim())).filter(|entry| !entry.is_empty())
}
