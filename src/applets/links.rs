//! `weir links`: the symlink farm.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::cli;
use crate::common::error::{Context, Result};
use crate::common::exit::Exit;
use crate::common::globals::Globals;
use crate::common::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Link every applet's and built-in worker's name in DIR to this binary
    Install {
        /// A folder on PATH, such as ~/.local/bin
        dir: PathBuf,
    },
    /// Remove weir's own links from DIR
    Remove {
        /// The folder that they were installed in
        dir: PathBuf,
    },
}

pub fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let binary = std::env::current_exe().context("cannot find weir's own file")?;
    let (dir, verb, install) = match args.action {
        Action::Install { dir } => (dir, "installed", true),
        Action::Remove { dir } => (dir, "removed", false),
    };
    if install {
        fs::create_dir_all(&dir).at(&dir)?;
    }
    let dir = dir.canonicalize().at(&dir)?;
    // A link beside the binary is relative, so that the folder can be packaged or moved.
    let target = binary.strip_prefix(&dir).unwrap_or(&binary);

    let (mut done, mut skipped) = (vec![], vec![]);
    for (name, _) in cli::links() {
        let link = dir.join(&name);
        let exists = link.symlink_metadata().is_ok();
        if exists && !is_own_link(&link, &binary) {
            output::note(format_args!("left {} alone: it is not weir's own link", link.display()));
            skipped.push(name);
            continue;
        }
        if exists {
            fs::remove_file(&link).at(&link)?;
        }
        if install {
            symlink(target, &link).at(&link)?;
        }
        if exists || install {
            done.push(name);
        }
    }
    let summary = format!("{verb} {} links in {}", done.len(), dir.display());
    globals.print(&json!({ verb: done, "skipped": skipped }), summary)?;
    Ok(Exit::Success)
}

/// A link to this binary, or to a `weir` that has since moved away.
fn is_own_link(link: &Path, binary: &Path) -> bool {
    let Ok(target) = link.read_link() else { return false };
    link.canonicalize().map_or_else(|_| target.ends_with("weir"), |resolved| resolved == binary)
}
