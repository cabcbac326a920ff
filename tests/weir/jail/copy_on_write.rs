//! Copy-on-write mounts behave alike with overlays and without.

use std::path::Path;

use serde_json::json;

use super::Jail;

#[test]
fn successive_commands_share_a_layer_and_the_workdir_stays_as_it_was() {
    for mut jail in Jail::on_both_bubblewraps() {
        jail.sh(&jail.workdir, "mkdir src; echo old > src/a; echo old > gone; ln -s src link");
        let layer = jail.root.join("a, layer: odd");
        jail.follow(json!({"layer": layer, "mount_at": jail.home.join("repo")}));
        jail.output("echo new > link/a; rm gone; mkdir build; echo built > build/out");
        assert_eq!(jail.output("cat src/a build/out; ls | xargs"), "new\nbuilt\nbuild link src");
        assert_eq!(jail.workdir_listing(), "./gone ./link ./src ./src/a");
        assert_eq!(jail.sh(&jail.workdir, "cat src/a"), "old");
        assert_eq!(jail.sh(&layer, "find . ! -type l ! -type c ! -perm -u+r"), "");
        jail.sh(&jail.root, "rm -r 'a, layer: odd'");
    }
}

#[test]
fn the_last_command_sees_the_layer_and_leaves_it_removable() {
    for mut jail in Jail::on_both_bubblewraps() {
        let layer = jail.root.join("layer");
        jail.follow(json!({"layer": layer}));
        jail.output("echo first > file");
        jail.follow(json!({"layer": layer, "is_last": true}));
        let ran = jail.run("cat file; echo last > file").ok();
        assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), ("first\n", ""));
        assert_eq!(jail.sh(&jail.root, "cat layer/*/file; rm -r layer"), "last");
        assert_eq!(jail.workdir_listing(), "");
    }
}

#[test]
fn dependencies_keep_their_times_and_modes_and_the_users_copy_is_unchanged() {
    for mut jail in Jail::on_both_bubblewraps() {
        let from = jail.script("repo/node_modules/pkg/run", "echo ran");
        let modules = from.ancestors().nth(2).unwrap();
        let file = jail.write("repo/settings", "old");
        jail.sh(modules, "touch -d @1000000000.5 pkg/run pkg");
        let mount = |from: &Path, name| {
            let (to, layer) = (jail.workdir.join(name), jail.root.join("layers").join(name));
            json!({"copy_on_write": {"from": from, "to": to, "layer": layer}})
        };
        let mounts = [mount(modules, "node_modules"), mount(&file, "settings")];
        jail.follow(json!({"mounts": mounts}));
        let seen = jail.output(
            "cd node_modules; pkg/run; stat -c %.1Y pkg/run pkg; rm -r pkg; echo new > ../settings",
        );
        assert_eq!(seen, "ran\n1000000000.5\n1000000000.5");
        assert_eq!(jail.output("ls node_modules; cat settings"), "new");
        assert_eq!(jail.sh(modules, "pkg/run; cat ../settings"), "ran\nold");
        assert_eq!(jail.workdir_listing(), "");
    }
}

#[test]
fn a_folder_of_another_owners_can_be_changed_too() {
    let mut jail = Jail::new();
    let mut from = Path::new("/usr/share/base-files").to_owned();
    if rustix::process::geteuid().is_root() {
        jail.sh(&jail.root, &format!("cp -r {} theirs; chown -R 4242:4242 theirs", from.display()));
        from = jail.root.join("theirs");
    }
    let (to, layer) = (jail.workdir.join("theirs"), jail.root.join("layer"));
    jail.follow(json!({"mounts": [{"copy_on_write": {"from": from, "to": to, "layer": layer}}]}));
    assert_eq!(jail.output("echo mine >> theirs/profile; tail -n1 theirs/profile"), "mine");
}

#[test]
fn a_layer_is_an_overlay_exactly_where_bubblewrap_has_them() {
    for mut jail in Jail::on_both_bubblewraps() {
        let help = jail.command("bwrap").envs(jail.env.clone()).arg("--help").output().unwrap();
        let has_overlays = String::from_utf8_lossy(&help.stdout).contains("--overlay");
        // In memory, since not every disk's file system can hold an overlay's writes.
        let layer = tempfile::tempdir_in("/dev/shm").unwrap();
        jail.follow(json!({"layer": layer.path()}));
        assert_eq!(jail.output("stat -f -c %T .") == "overlayfs", has_overlays);
    }
}
