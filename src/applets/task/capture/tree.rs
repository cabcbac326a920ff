//! Editing a git tree while reading and writing only the folders on the way to a change.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, PipeWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;

use crate::common::error::{Error, Result};
use crate::common::git::Git;

const FOLDER: &str = "40000";
const SUBMODULE: &str = "160000";

#[derive(Clone)]
pub struct Entry {
    pub mode: String,
    pub hash: String,
}

pub enum Found {
    Nothing,
    File(Entry),
    Folder,
    Submodule,
    InSubmodule,
}

enum Node {
    Stored(Entry),
    Opened(Children),
}

type Children = BTreeMap<Vec<u8>, Node>;

pub struct TreeEditor {
    root: Node,
    reader: Batch,
    writer: Batch,
}

impl TreeEditor {
    pub fn open(git: &Git, tree: &str) -> Result<Self> {
        Ok(Self {
            root: Node::Stored(Entry { mode: FOLDER.into(), hash: tree.into() }),
            reader: Batch::start(git.clone().args(["cat-file", "--batch"]))?,
            writer: Batch::start(git.clone().args(["mktree", "--batch", "--missing", "-z"]))?,
        })
    }

    pub fn find(&mut self, path: &Path) -> Result<Found> {
        let mut node = &mut self.root;
        for name in path {
            if matches!(node, Node::Stored(entry) if entry.mode == SUBMODULE) {
                return Ok(Found::InSubmodule);
            }
            match node
                .children(&mut self.reader)?
                .and_then(|children| children.get_mut(name.as_bytes()))
            {
                Some(child) => node = child,
                None => return Ok(Found::Nothing),
            }
        }
        Ok(match node {
            Node::Stored(entry) if entry.mode == SUBMODULE => Found::Submodule,
            Node::Stored(entry) if entry.mode != FOLDER => Found::File(entry.clone()),
            _ => Found::Folder,
        })
    }

    /// Replaces whatever is at `path`, or in the way to it.
    pub fn set(&mut self, path: &Path, entry: Option<Entry>) -> Result<()> {
        if entry.is_none() && matches!(self.find(path)?, Found::Nothing) {
            return Ok(());
        }
        let mut node = &mut self.root;
        for name in path {
            if node.children(&mut self.reader)?.is_none() {
                *node = Node::Opened(Children::new());
            }
            let Node::Opened(children) = node else { unreachable!("it was opened above") };
            node = children.entry(name.as_bytes().into()).or_insert(Node::Opened(Children::new()));
        }
        // An empty folder is not written.
        *node = entry.map_or(Node::Opened(Children::new()), Node::Stored);
        Ok(())
    }

    pub fn write(&mut self) -> Result<String> {
        match self.root.write(&mut self.writer)? {
            Some(entry) => Ok(entry.hash),
            None => self.writer.ask(b"\0"),
        }
    }
}

impl Node {
    /// None for anything but a folder.
    fn children(&mut self, reader: &mut Batch) -> Result<Option<&mut Children>> {
        if let Self::Stored(entry) = self
            && entry.mode == FOLDER
        {
            *self = Self::Opened(read_tree(reader, &entry.hash)?);
        }
        Ok(if let Self::Opened(children) = self { Some(children) } else { None })
    }

    fn write(&self, writer: &mut Batch) -> Result<Option<Entry>> {
        let children = match self {
            Self::Stored(entry) => return Ok(Some(entry.clone())),
            Self::Opened(children) => children,
        };
        let mut listing = vec![];
        for (name, child) in children {
            let Some(Entry { mode, hash }) = child.write(writer)? else { continue };
            let kind = match mode.as_str() {
                FOLDER => "tree",
                SUBMODULE => "commit",
                _ => "blob",
            };
            listing.extend([format!("{mode} {kind} {hash}\t").as_bytes(), name, b"\0"].concat());
        }
        if listing.is_empty() {
            return Ok(None);
        }
        listing.push(0);
        Ok(Some(Entry { mode: FOLDER.into(), hash: writer.ask(&listing)? }))
    }
}

/// A tree object is a run of `MODE NAME`, a NUL and a raw hash.
fn read_tree(reader: &mut Batch, hash: &str) -> Result<Children> {
    let unreadable = || Error::runtime(format!("cannot read the tree {hash}"));
    let heading = reader.ask(format!("{hash}\n").as_bytes())?;
    let size: usize =
        heading.rsplit(' ').next().and_then(|size| size.parse().ok()).ok_or_else(unreadable)?;
    let mut object = vec![0; size + "\n".len()];
    reader.answers.read_exact(&mut object)?;
    let (mut rest, mut children) = (&object[..size], Children::new());
    while let Some((label, tail)) = rest.split_once_str("\0") {
        let (mode, name) = label.split_once_str(" ").ok_or_else(unreadable)?;
        let raw_hash;
        (raw_hash, rest) = tail.split_at_checked(hash.len() / 2).ok_or_else(unreadable)?;
        // Some old tools padded a folder's mode.
        let mode = mode.to_str_lossy().trim_start_matches('0').into();
        children.insert(name.into(), Node::Stored(Entry { mode, hash: hex::encode(raw_hash) }));
    }
    Ok(children)
}

/// A git process that answers each question with a line.
struct Batch {
    questions: PipeWriter,
    answers: BufReader<duct::ReaderHandle>,
}

impl Batch {
    fn start(git: Git) -> Result<Self> {
        let (stdin, questions) = io::pipe()?;
        Ok(Self {
            questions,
            answers: BufReader::new(git.expression().stdin_file(stdin).reader()?),
        })
    }

    fn ask(&mut self, question: &[u8]) -> Result<String> {
        self.questions.write_all(question)?;
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        Ok(line.trim_end().into())
    }
}
