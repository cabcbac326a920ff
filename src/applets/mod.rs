//! One module a command. Each has `Args` and `run`, and none imports another.

pub mod config;
pub mod find;
pub mod generate;
pub mod init;
pub mod jail;
pub mod lease;
pub mod links;
pub mod mcp;
pub mod run;
pub mod schema;
pub mod status;
pub mod supervisor;
pub mod task;
pub mod validate;
pub mod version;
pub mod worker;
