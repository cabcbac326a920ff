//! The flags that every command takes.

use std::fmt::Display;
use std::path::PathBuf;

use serde::Serialize;
use tracing::level_filters::LevelFilter;

use super::config::Config;
use super::error::Result;
use super::output;

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Globals {
    /// Print one JSON value on stdout, on failure too
    #[arg(long, global = true)]
    pub json: bool,
    /// The config file [default: $WEIR_CONFIG, else ~/.config/weir/weir.toml]
    #[arg(short, long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// What to log on stderr: off, error, warn, info, debug or trace
    #[arg(long, global = true, value_name = "LEVEL", default_value = "warn")]
    log_level: LevelFilter,
    /// The form of a log line
    #[arg(long, global = true, value_name = "FORMAT", default_value = "pretty")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Pretty,
    Json,
}

impl Globals {
    pub fn load_config(&self) -> Result<Config> {
        Config::load(self.config.as_deref())
    }

    /// A command's result on stdout: `value` with `--json`, else `text`.
    pub fn print(&self, value: &impl Serialize, text: impl Display) -> Result<()> {
        if self.json { output::json(value) } else { output::line(text) }
    }

    pub fn start_logging(&self) {
        let logger = tracing_subscriber::fmt()
            .with_max_level(self.log_level)
            .with_writer(|| output::Log)
            .with_target(false);
        match self.log_format {
            LogFormat::Pretty => logger.init(),
            LogFormat::Json => logger.json().init(),
        }
    }
}
