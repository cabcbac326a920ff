//! The patch for a large new file, in constant memory: git's own diff would hold it several times over.
//!
//! It is a binary patch: the content, deflated, in lines of git's Base85.

use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use flate2::Compression;
use flate2::read::ZlibEncoder;

use super::tree::Entry;
use crate::common::error::Result;
use crate::common::git::Git;
use crate::common::tasks::record::FileChange;

pub const THRESHOLD: ByteSize = ByteSize::mib(32);

const BYTES_A_LINE: usize = 52;
/// A line starts with the one for its number of bytes, counted from 1.
const LENGTHS: &[u8; BYTES_A_LINE] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const DIGITS: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

pub struct LargeFile {
    pub path: PathBuf,
    pub entry: Entry,
}

impl LargeFile {
    pub fn change(&self) -> FileChange {
        let path = self.path.to_string_lossy().into();
        FileChange { path, renamed_from: None, insertions: None, deletions: None }
    }

    pub fn write_patch(&self, git: &Git, patch: &mut impl Write) -> Result<()> {
        let Entry { mode, hash } = &self.entry;
        let size = git.clone().args(["cat-file", "-s", hash]).text()?;
        let (name, nothing) = (escaped(&self.path), "0".repeat(hash.len()));
        writeln!(patch, "diff --git \"a/{name}\" \"b/{name}\"\nnew file mode {mode}")?;
        writeln!(patch, "index {nothing}..{hash}\nGIT binary patch\nliteral {size}")?;
        let content = git.clone().args(["cat-file", "blob", hash]).expression().stdin_null();
        let deflated = ZlibEncoder::new(content.reader()?, Compression::fast());
        write_base85(io::BufReader::new(deflated), patch)?;
        Ok(writeln!(patch)?)
    }
}

fn write_base85(mut source: impl Read, patch: &mut impl Write) -> io::Result<()> {
    let (mut bytes, mut line) = (vec![], vec![]);
    while source.by_ref().take(BYTES_A_LINE as u64).read_to_end(&mut bytes)? > 0 {
        line.push(LENGTHS[bytes.len() - 1]);
        bytes.resize(bytes.len().next_multiple_of(4), 0);
        for group in bytes.as_chunks().0 {
            let digit =
                |place| DIGITS[(u32::from_be_bytes(*group) / 85u32.pow(place) % 85) as usize];
            line.extend([4, 3, 2, 1, 0].map(digit));
        }
        line.push(b'\n');
        patch.write_all(&line)?;
        bytes.clear();
        line.clear();
    }
    Ok(())
}

/// As between git's quotes.
fn escaped(path: &Path) -> String {
    let spell = |byte: &u8| match byte {
        b' '..=b'~' if !b"\"\\".contains(byte) => char::from(*byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    path.as_os_str().as_bytes().iter().map(spell).collect()
}
