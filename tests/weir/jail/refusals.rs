//! Where there can be no jail, nothing runs: exit 5, with the remedy.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::Jail;
use crate::sandbox::{Ran, Run};

/// Runs a command after `change` has altered user and mount namespaces of the test's own.
fn on_a_host_after(change: &str) -> Ran {
    let mut jail = Jail::new();
    jail.follow(json!({}));
    let script = format!("{change}; exec \"$@\"");
    let wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-ec", &script, "sh"];
    let ran = jail.under(&wrapper, &["touch", "ran"]).run().exits(5);
    assert_eq!(jail.workdir_listing(), "");
    assert_eq!(jail.reported("Refusal").len(), 1);
    ran
}

const NO_USER_NAMESPACES: &str = "echo 0 > /proc/sys/user/max_user_namespaces";

#[test]
fn blocked_user_namespaces_get_the_remedy_for_what_blocks_them() {
    let settings = |apparmor: u8| {
        format!(
            "{NO_USER_NAMESPACES}; mount -t tmpfs tmpfs /proc/sys/kernel; cd /proc/sys/kernel
             echo 65534 | tee overflowuid > overflowgid; echo {apparmor} > apparmor_restrict_unprivileged_userns"
        )
    };
    on_a_host_after(&settings(0)).says("sysctl user.max_user_namespaces=");
    on_a_host_after(&settings(1)).says("apparmor_parser -r /etc/apparmor.d/bwrap");
}

#[test]
fn a_jail_never_starts_without_its_own_network_namespace() {
    on_a_host_after("echo 0 > /proc/sys/user/max_net_namespaces").says("user.max_.*_namespaces");
}

#[test]
fn a_container_that_forbids_a_fresh_proc_gets_its_remedy() {
    on_a_host_after("mount --bind /dev/null /proc/uptime").says("systempaths=unconfined");
}

#[test]
fn without_bubblewrap_it_says_what_to_install_and_runs_no_planted_one() {
    let mut jail = Jail::new();
    jail.script(jail.workdir.join("bwrap"), ": > ran");
    jail.set("PATH", format!(".:{}", jail.workdir.display()));
    jail.shell("true").current_dir(&jail.workdir).run().exits(5).says("apt install bubblewrap");
    assert_eq!(jail.workdir_listing(), "./bwrap");
}

#[test]
fn any_other_failure_of_bubblewraps_is_passed_on_as_a_refusal() {
    let mut jail = Jail::new();
    jail.follow(json!({"mounts": [{"empty": {"at": "/usr/no/such/folder"}}]}));
    jail.run("true").exits(5).says("cannot build the jail").says("Read-only file system");
}

#[test]
fn a_folder_outside_the_roots_is_refused_by_its_real_path() {
    let mut jail = Jail::new();
    let outside = jail.write("home/.local/share/weir/wt-other/file", "").with_file_name("");
    symlink(&outside, jail.wt_root().join("link")).unwrap();
    for workdir in
        [outside.clone(), jail.wt_root().join("link"), jail.wt_root().join("../wt-other")]
    {
        jail.workdir = workdir;
        jail.run("true").exits(5).says("wt_roots");
    }
    jail.set("WT_ROOTS", format!("/no/such/root:{}", outside.display()));
    jail.output("test -f file");
    jail.workdir = outside.join("missing");
    jail.run("true").exits(5).says("missing");
}

#[test]
fn a_spec_serves_its_own_folder_alone() {
    let mut jail = Jail::new();
    jail.follow(json!({}));
    jail.workdir = jail.write(jail.workdir.join("sub/file"), "").with_file_name("");
    assert_eq!(jail.output("ls"), "file");
    jail.workdir = jail.wt_root();
    jail.run("true").exits(5).says("WEIR_JAIL_SPEC allows");
    jail.write("spec.json", "{");
    jail.run("true").exits(5).says("spec.json");
}
