//! Names, global flags, errors and the config file.

use std::fs;
use std::os::unix::fs::symlink;

use crate::sandbox::{Run, Sandbox, WEIR, isolated};

#[test]
fn the_binary_is_plain_weir_under_any_other_name() {
    let sandbox = Sandbox::new();
    symlink(WEIR, sandbox.root.join("weir-1.2")).unwrap();
    let version = sandbox.command("./weir-1.2").args(["version", "--json"]).run().ok().json();
    assert_eq!(version["version"], env!("CARGO_PKG_VERSION"));
}

#[test]
fn a_wrong_flag_is_one_json_value_and_exit_2() {
    let error = Sandbox::new().weir(&["--json", "task", "--nope"]).run().exits(2).json();
    assert_eq!((&error["schema"], &error["status"]), (&"weir.task/1".into(), &"usage".into()));
    assert!(error["error"].as_str().unwrap().contains("--nope"));
}

#[test]
fn links_never_replace_or_remove_anothers_file() {
    let sandbox = Sandbox::new();
    let own = sandbox.script("bin/pi-worker", "echo mine");
    symlink("/bin/true", sandbox.root.join("bin/agent-jail")).unwrap();
    for _ in 0..2 {
        sandbox.weir(&["links", "install", "bin"]).run().ok().says("pi-worker alone");
    }
    sandbox.command("weir-lease").arg("--help").run().ok().says("weir lease");
    sandbox.weir(&["links", "remove", "bin"]).run().ok();
    assert_eq!(sandbox.sh(&sandbox.root, "ls bin"), "agent-jail\npi-worker");
    assert!(fs::read_to_string(own).unwrap().contains("mine"));
}

#[test]
fn the_config_is_found_by_flag_then_variable_then_xdg_then_home_and_never_in_the_folder() {
    let sandbox = Sandbox::new();
    let file = |name: &str| sandbox.write(name, "version = 2");
    let mut weir = sandbox.weir(&["config", "path", "--json"]);
    file("weir.toml");
    assert_eq!(weir.run().ok().json()["exists"], false);
    weir.env("XDG_CONFIG_HOME", sandbox.root.join("xdg"));
    for name in ["home/.config/weir/weir.toml", "xdg/weir/weir.toml", "variable", "flag"] {
        let path = file(name);
        match name {
            "variable" => weir.env("WEIR_CONFIG", &path),
            "flag" => weir.args(["-c", "flag"]),
            _ => &mut weir,
        };
        assert_eq!(weir.run().ok().json()["path"], path.to_str().unwrap());
    }
    sandbox.weir(&["-c", "gone.toml", "config", "path"]).run().exits(1).says("gone.toml");
}

#[test]
fn a_closed_pipe_is_quiet() {
    isolated(|| {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(Sandbox::new().weir(&["schema"]).stdout(writer).run().ok().stderr, "");
    });
}
