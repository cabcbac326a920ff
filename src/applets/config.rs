//! `weir config path`.

use serde_json::json;

use crate::common::config;
use crate::common::error::Result;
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
    /// Print the file in use, or where one would be read
    Path,
}

pub fn run(Args { action: Action::Path }: Args, globals: &Globals) -> Result<Exit> {
    let found = config::find(globals.config.as_deref())?;
    let exists = found.is_some();
    let path = found.map_or_else(config::default_path, Ok)?;
    if !exists && !globals.json {
        output::note(
            "no config file yet, so the built-in defaults serve; `weir init` writes one at:",
        );
    }
    globals.print(&json!({ "path": path.to_string_lossy(), "exists": exists }), path.display())?;
    Ok(Exit::Success)
}
