//! Why bubblewrap cannot start a jail on this host, found by trying one capability at a time.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::common::error::Error;
use crate::common::jail::refusal;
use crate::common::process;

const IN_A_CONTAINER: &str = "in a container, start it with `--security-opt seccomp=unconfined \
     --security-opt apparmor=unconfined --security-opt systempaths=unconfined`";

/// A setting, the value with which it blocks user namespaces, and what to do then.
const USER_NAMESPACE_SETTINGS: [(&str, &str, &str); 3] = [
    (
        "kernel/apparmor_restrict_unprivileged_userns",
        "1",
        "AppArmor restricts them. Allow them for bubblewrap alone: echo 'abi <abi/4.0>, profile \
         bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' | sudo tee /etc/apparmor.d/bwrap \
         && sudo apparmor_parser -r /etc/apparmor.d/bwrap",
    ),
    (
        "kernel/unprivileged_userns_clone",
        "0",
        "run: sudo sysctl kernel.unprivileged_userns_clone=1",
    ),
    ("user/max_user_namespaces", "0", "run: sudo sysctl user.max_user_namespaces=15000"),
];

pub fn not_installed() -> Error {
    refusal("bubblewrap is not installed: there is no `bwrap` on PATH")
        .hint("install it: sudo apt install bubblewrap (or dnf, pacman, zypper)")
}

/// The capability that this host lacks, if it lacks one.
pub fn diagnose(bubblewrap: &Path) -> Option<Error> {
    if !works(bubblewrap, &[]) {
        let blocking = USER_NAMESPACE_SETTINGS.iter().find(|(name, blocks, _)| {
            fs::read_to_string(format!("/proc/sys/{name}")).is_ok_and(|it| it.trim() == *blocks)
        });
        let remedy = blocking.map_or(IN_A_CONTAINER, |(.., remedy)| remedy);
        Some(refusal("this host does not let bubblewrap use a user namespace").hint(remedy))
    } else if !works(bubblewrap, &["--unshare-all"]) {
        Some(
            refusal("this host does not let bubblewrap use network, PID or IPC namespaces")
                .hint("raise whichever is 0 in: sysctl -a -r 'user.max_.*_namespaces'"),
        )
    } else if !works(bubblewrap, &["--unshare-pid", "--proc", "/proc"]) {
        Some(refusal("this host forbids a fresh /proc, since parts of its own are masked").hint(
            "start the container with `--security-opt systempaths=unconfined` (Docker), \
             `--security-opt unmask=ALL` (Podman) or `procMount: Unmasked` (Kubernetes)",
        ))
    } else {
        None
    }
}

fn works(bubblewrap: &Path, options: &[&str]) -> bool {
    let mut command = Command::new(bubblewrap);
    command.args(["--unshare-user", "--ro-bind", "/", "/"]).args(options);
    // The one program that is sure to be there.
    command.arg(bubblewrap).arg("--version");
    process::prepare(command.stdin(Stdio::null()));
    command.output().is_ok_and(|ran| ran.status.success())
}
