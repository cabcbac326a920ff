//! This process's own variables.

use std::collections::BTreeMap;
use std::{env, fs, io};

/// Refused once there is a second thread.
pub fn replace_environment(variables: &BTreeMap<String, String>) -> io::Result<()> {
    if fs::read_dir("/proc/self/task")?.count() > 1 {
        return Err(io::Error::other("the environment cannot change beside other threads"));
    }
    // SAFETY: there is no other thread to read the environment meanwhile.
    unsafe {
        env::vars_os().for_each(|(name, _)| env::remove_var(name));
        variables.iter().for_each(|(name, value)| env::set_var(name, value));
    }
    Ok(())
}
