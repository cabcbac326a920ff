//! `weir generate`: completions, man pages and the reference, all from the parser itself.

mod reference;

use std::fs;
use std::path::PathBuf;

use clap_complete::Shell;
use serde_json::json;

use crate::cli;
use crate::common::error::{Context, Result};
use crate::common::exit::Exit;
use crate::common::globals::Globals;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    what: What,
}

#[derive(clap::Subcommand)]
enum What {
    /// Print a shell's completion script
    Completions {
        /// The shell to complete in
        shell: Shell,
    },
    /// Write a man page for each command
    Man {
        /// The folder to write them to, such as ~/.local/share/man/man1
        dir: PathBuf,
    },
    /// Print every command and option as Markdown
    Reference,
}

pub fn run(args: Args, globals: &Globals) -> Result<Exit> {
    let mut command = cli::command().disable_help_subcommand(true);
    command.build();
    let text = match args.what {
        What::Completions { shell } => {
            let mut script = vec![];
            clap_complete::generate(shell, &mut command, "weir", &mut script);
            String::from_utf8_lossy(&script).into_owned()
        }
        What::Man { dir } => {
            fs::create_dir_all(&dir)
                .and_then(|()| clap_mangen::generate_to(command, &dir))
                .at(&dir)?;
            format!("wrote the man pages to {}", dir.display())
        }
        What::Reference => reference::of(&mut command),
    };
    globals.print(&json!({ "text": text }), &text)?;
    Ok(Exit::Success)
}
