//! What a command sees, and what it can change.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use super::{Jail, finish};
use crate::sandbox::Run;

#[test]
fn only_writes_to_the_workdir_last() {
    for jail in Jail::on_both_bubblewraps() {
        jail.output(
            "echo kept > file; for d in ~ /tmp /var/tmp /dev/shm ..; do echo > $d/lost; done",
        );
        assert_eq!(jail.workdir_listing(), "./file");
        assert_eq!(jail.sh(&jail.root, "find . -name lost"), "");
        for path in ["/new", "/usr/new", "/etc/passwd", "/dev/new"] {
            jail.run(&format!("touch {path}")).exits(1).says("Read-only file system");
        }
        jail.run("chmod u+x /run/weir/weir").exits(1).says("Read-only file system");
    }
}

#[test]
fn nothing_else_of_the_users_is_there() {
    let jail = Jail::new();
    for path in
        [".ssh/id_ed25519", ".aws/credentials", ".npmrc", "other/.env", ".local/share/weir/wt/b/x"]
    {
        jail.write(jail.home.join(path), "SECRET");
    }
    jail.write("outside/file", "SECRET");
    assert_eq!(jail.output("find /tmp ~ -type f; ls -A /run"), "weir");
    jail.output("for path in /etc/shadow /etc/ssl/private /etc/apt /var/log; do test ! -e $path || exit; done");
}

#[test]
fn variables_stay_out_unless_the_config_names_them() {
    let mut jail = Jail::new();
    for name in ["AWS_SECRET_ACCESS_KEY", "SSH_AUTH_SOCK", "HTTPS_PROXY", "MINE_A", "MINE_B"] {
        jail.set(name, "s3cret");
    }
    assert!(!jail.output("env").contains("s3cret"));
    jail.config("[jail]\npass_env = ['MINE_*']\nenv = { FIXED = 'a b' }");
    let seen = jail.output("env | grep -e s3cret -e FIXED | sort");
    assert_eq!(seen, "FIXED=a b\nMINE_A=s3cret\nMINE_B=s3cret");
}

#[test]
fn the_config_adds_paths() {
    let jail = Jail::new();
    jail.write("home/sdk/header", "text");
    let cache = jail.write("home/cache/entry", "");
    jail.config("[jail]\nread_only = ['~/sdk']\nwritable = ['~/cache']");
    jail.run("cat ~/sdk/header > ~/cache/entry; touch ~/sdk/new").exits(1).says("Read-only");
    assert_eq!(fs::read_to_string(cache).unwrap(), "text");
    jail.config("[jail]\nread_only = ['~/gone']");
    jail.run("true").exits(5).says("home/gone").says("read_only");
}

#[test]
fn the_command_is_never_root_and_has_no_capabilities() {
    let seen = Jail::new().output("id -u; id -un; grep -e CapPrm -e NoNewPrivs /proc/self/status");
    let (uid, rest) = seen.split_once('\n').unwrap();
    assert_ne!(uid, "0");
    assert_eq!(rest, "user\nCapPrm:\t0000000000000000\nNoNewPrivs:\t1");
}

#[test]
fn no_descriptor_of_the_callers_or_of_process_1_is_in_reach() {
    let jail = Jail::new();
    let holding_a_folder = ["sh", "-c", "exec \"$@\" 7<.", "sh"];
    let seen = jail.under(&holding_a_folder, &["ls", "-m", "/proc/self/fd"]).run().ok();
    // The fourth is the listing's own.
    assert_eq!(seen.stdout, "0, 1, 2, 3\n");
    jail.run("cat /proc/1/fd/0").exits(1).says("Permission denied");
}

#[test]
fn the_kernels_keyrings_are_shut() {
    let keyctl = libc::SYS_keyctl;
    let get_thread_keyring = format!(
        "python3 -c 'import ctypes; c = ctypes.CDLL(None, use_errno=True); \
         print(c.syscall({keyctl}, 0, -1, 1), ctypes.get_errno())'"
    );
    assert_eq!(Jail::new().output(&get_thread_keyring), format!("-1 {}", libc::ENOSYS));
}

#[test]
fn a_workdirs_own_git_entry_cannot_be_planted() {
    let jail = Jail::new();
    let attempts = "git init; mkdir -p .git/hooks; touch .git/hooks/planted; echo planted >> .git/config; \
                    mv .git planted; rm -rf .git; echo 'gitdir: planted' > .git; true";
    let attempt = || jail.under(&[], &["sh", "-c", attempts]).run().ok();
    attempt();
    assert_eq!(jail.workdir_listing(), "");
    for make in ["git init -q", "rm -rf .git; echo 'gitdir: elsewhere' > .git"] {
        let state = || jail.sh(&jail.workdir, "find . -type f | sort | xargs cksum");
        jail.sh(&jail.workdir, make);
        let before = state();
        attempt();
        assert_eq!(state(), before);
    }
}

#[test]
fn a_jail_that_ends_leaves_anothers_git_guard_in_place() {
    let jail = Jail::new();
    let first = jail.start("echo ready; cat");
    let second = jail.start("echo ready; cat; ! mkdir -p .git/hooks 2>&1");
    finish(first).ok();
    finish(second).ok().says("Read-only");
}

#[test]
fn the_workdir_appears_at_the_checkouts_path_and_keeps_its_own() {
    for checkout in ["home/my repo", "home", "home/.local", "elsewhere/repo"] {
        let mut jail = Jail::new();
        let checkout = jail.root.join(checkout);
        jail.write(checkout.join(".env"), "SECRET");
        jail.write(jail.workdir.join("sub/file"), "");
        let extra = jail.write("extra", "extra");
        let mount = json!({"read_only": {"from": extra, "to": checkout.join("extra")}});
        jail.follow(
            json!({"mount_at": checkout, "needs_own_path": true, "cwd": "sub", "mounts": [mount]}),
        );
        let workdir = jail.workdir.display();
        let seen =
            jail.output(&format!("pwd; test ! -e ../.env; touch ~/state; cat '{workdir}/extra'"));
        assert_eq!(seen, format!("{}/sub\nextra", checkout.display()));
        assert_eq!(jail.workdir_listing(), "./sub ./sub/file");
    }
}

#[test]
fn mount_points_leave_no_placeholders() {
    for mut jail in Jail::on_both_bubblewraps() {
        let file = jail.write("shared/file", "");
        let at = |path| jail.workdir.join(path);
        let mounts = json!([
            {"read_only": {"from": file, "to": at("deep/er/file")}},
            {"writable": {"from": file.parent(), "to": at("used/folder")}},
            {"empty": {"at": at("empty")}},
        ]);
        jail.follow(json!({"mounts": mounts}));
        jail.output("test -f deep/er/file; touch used/new empty/lost");
        assert_eq!(jail.workdir_listing(), "./used ./used/new");
    }
}

#[test]
fn a_link_in_the_workdir_never_steers_a_mount_or_its_removal() {
    for mut jail in Jail::on_both_bubblewraps() {
        let bystander = jail.write("outside/file", "");
        let mount = json!({"read_only": {"from": bystander, "to": jail.workdir.join("sub/file")}});
        jail.follow(json!({"mounts": [mount]}));
        jail.output(&format!("mv sub moved; ln -s {}/outside sub", jail.root.display()));
        assert!(bystander.exists());
        symlink(jail.root.join("outside"), jail.workdir.join("sub")).ok();
        jail.run("true").exits(5).says("sub is a symbolic link");
    }
}

#[test]
fn a_gpu_slot_shows_its_own_card_alone() {
    let fake_devices = "mkdir -p dev; cd dev
        for node in null zero full random urandom tty; do : > $node; mount --bind /dev/$node $node; done
        for node in nvidiactl nvidia-uvm nvidia0 nvidia3; do : > $node; mount --bind /dev/zero $node; done
        mount --rbind . /dev; exec \"$@\"";
    let wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-ec", fake_devices, "sh"];
    let look = ["sh", "-ec", "echo /dev/nvidia* $CUDA_VISIBLE_DEVICES; head -c1 /dev/nvidia3"];
    let mut jail = Jail::new();
    jail.set("CUDA_VISIBLE_DEVICES", "1");
    assert_eq!(jail.under(&wrapper, &look).run().exits(1).stdout, "/dev/nvidia*\n");
    jail.follow(json!({"gpus": [{"index": 1, "uuid": "GPU-ab", "minor": 3}]}));
    let seen = jail.under(&wrapper, &look).run().ok().stdout;
    assert_eq!(seen, "/dev/nvidia-uvm /dev/nvidia3 /dev/nvidiactl 0\n\0");
}

#[test]
fn explain_lists_the_view_and_no_value() {
    let mut jail = Jail::new();
    jail.set("KEY", "s3cret");
    let network = json!({"allow_hosts": ["api.example.com"]});
    jail.follow(json!({"network": network, "pass_env": ["KEY"], "env": {"SET": "s3cret"}}));
    let explain = |args: &[&str]| jail.weir(args).envs(jail.env.clone()).run().ok();
    let text =
        explain(&["jail", "--explain"]).says("through the relay: api.example.com").says(" KEY ");
    assert!(!text.stdout.contains("s3cret"));
    let explained = explain(&["jail", "--explain", "--json"]).json();
    let paths = explained["paths"].as_array().unwrap();
    assert!(paths.contains(&json!({"path": jail.workdir, "access": "writable", "source": null})));
    let mut tops: Vec<_> =
        paths.iter().map(|it| it["path"].as_str().unwrap().split('/').nth(1).unwrap()).collect();
    tops.dedup();
    assert_eq!(jail.output("ls -A /"), tops.join("\n"));
}
