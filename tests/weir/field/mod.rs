//! weir as it is met in use: real projects, broken machines and careless or hostile workers.

mod breakage;
mod full_disk;
mod limits;
mod mid_task;
mod projects;
mod trust;

use std::path::Path;
use std::process::Command;

/// `command` as the last arguments of `wrapper`, in the same folder and environment.
fn under(wrapper: &[&str], command: &Command) -> Command {
    let mut wrapped = Command::new(wrapper[0]);
    wrapped.args(&wrapper[1..]).arg(command.get_program()).args(command.get_args());
    wrapped.env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    wrapped.current_dir(command.get_current_dir().unwrap_or(Path::new("/")));
    wrapped
}
