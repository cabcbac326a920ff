//! What people see, what agents read, and the ways to install.

mod generated;
mod install;
mod ledger;
mod live;
mod terminal;
