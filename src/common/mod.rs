//! What two or more applets use. Nothing here imports an applet.

pub mod bytes;
pub mod comma_list;
pub mod config;
pub mod cooldown;
pub mod cores;
pub mod error;
pub mod exit;
pub mod fifo;
pub mod files;
pub mod find;
pub mod git;
pub mod globals;
pub mod gpu;
pub mod jail;
pub mod json;
pub mod lease;
pub mod live;
pub mod output;
pub mod paths;
pub mod process;
pub mod reactor;
pub mod rejection;
pub mod run;
pub mod schema;
pub mod search_path;
pub mod snapshot;
#[allow(unsafe_code)]
pub mod sys;
pub mod table;
pub mod tasks;
pub mod telemetry;
pub mod text;
pub mod units;
pub mod worker;
