//! Programs under HOME work, read-only, and the credentials beside them stay hidden.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use serde_json::json;

use super::Jail;
use crate::sandbox::{Run, isolated};

const FIND_SECRETS: &str = "grep -rls s3cre[t] ~ /tmp || true";

/// A program that prints a file, which it finds from its own real path as packages do.
fn install(jail: &Jail, program: &str, data: &str) {
    let program = jail.script(
        jail.home.join(program),
        &format!("cat \"$(dirname \"$(realpath \"$0\")\")/{data}\""),
    );
    jail.write(program.with_file_name(data), "ran ");
}

fn hide(jail: &Jail, secrets: &[&str]) {
    for path in secrets {
        jail.write(jail.home.join(path), "s3cret");
    }
}

fn put_on_path(jail: &mut Jail, folders: &[&str]) {
    let folders: Vec<PathBuf> = folders.iter().map(|folder| jail.home.join(folder)).collect();
    jail.lead_path(&folders.iter().map(PathBuf::as_path).collect::<Vec<_>>());
}

#[test]
fn version_managers_work_without_their_credentials() {
    for mut jail in Jail::on_both_bubblewraps() {
        install(&jail, ".pyenv/shims/from-pyenv", "../versions/3.12/lib/data");
        install(&jail, ".nvm/versions/node/v22/bin/from-nvm", "../lib/node_modules/npm/data");
        install(&jail, ".local/share/mise/installs/node/22/bin/from-mise", "../lib/data");
        install(&jail, "miniconda3/envs/ml/bin/from-conda", "../share/data");
        install(&jail, ".cargo/bin/from-rustup", "../../.rustup/toolchains/data");
        hide(
            &jail,
            &[
                ".cargo/credentials.toml",
                ".nvm/versions/node/v22/etc/npmrc",
                ".local/share/mise/installs/node/22/etc/npmrc",
                ".local/share/keyrings/login",
                "miniconda3/.condarc",
                "miniconda3/envs/ml/.condarc",
                "miniconda3/envs/ml/etc/conda/activate.d/keys.sh",
                ".m2/settings.xml",
            ],
        );
        jail.write("home/.config/mise/config.toml", "[tools]\nnode = '22'\n[env]\nKEY = 's3cret'");
        put_on_path(
            &mut jail,
            &[
                ".pyenv/shims",
                ".nvm/versions/node/v22/bin",
                ".local/share/mise/installs/node/22/bin",
                "miniconda3/envs/ml/bin",
                ".cargo/bin",
            ],
        );
        let all =
            "from-pyenv; from-nvm; from-mise; from-conda; from-rustup; grep node ~/.config/mise/*";
        assert_eq!(jail.output(all), "ran ran ran ran ran node = \"22\"");
        assert_eq!(jail.output(FIND_SECRETS), "");
        jail.run("touch ~/.cargo/bin/planted").exits(1).says("Read-only");
    }
}

#[test]
fn links_on_path_bring_their_packages_and_no_neighbours() {
    for mut jail in Jail::on_both_bubblewraps() {
        install(
            &jail,
            ".npm-global/lib/node_modules/@a/cli/bin/cli.js",
            "../../../dependency/data",
        );
        install(&jail, ".local/share/agent/versions/2.1.0/agent", "data");
        install(&jail, "tools/node_modules/local/cli.js", "../dependency/data");
        jail.script("home/project/script", "printf 'ran '");
        jail.script("home/scripts/loose", "printf ran");
        hide(&jail, &["project/.env", "scripts/token", ".local/share/agent/login", "tools/.npmrc"]);
        jail.sh(
            &jail.home,
            "mkdir .local/bin .npm-global/bin tools/node_modules/.bin
             ln -s ../lib/node_modules/@a/cli/bin/cli.js .npm-global/bin/global
             ln -s ../local/cli.js tools/node_modules/.bin/local-cli
             ln -s versions/2.1.0 .local/share/agent/current
             ln -s ~/.local/share/agent/current/agent ~/project/script ~/project/.env ~/gone .local/bin/
             ln -s loop .local/bin/loop",
        );
        put_on_path(
            &mut jail,
            &[".local/bin", ".npm-global/bin", "tools/node_modules/.bin", "scripts", ""],
        );
        assert_eq!(jail.output("global; agent; local-cli; script; loose"), "ran ran ran ran ran");
        assert_eq!(jail.output(FIND_SECRETS), "");
    }
}

#[test]
fn a_command_given_by_its_path_runs_with_its_interpreter() {
    let jail = Jail::new();
    install(&jail, "runtime/bin/interpreter", "../lib/data");
    jail.sh(
        &jail.home,
        "mkdir mine; echo \"#!$HOME/runtime/bin/interpreter\" > mine/agent; chmod +x mine/agent",
    );
    let agent = jail.home.join("mine/agent");
    assert_eq!(jail.under(&[], &[agent.to_str().unwrap()]).run().ok().stdout, "ran ");
}

#[test]
fn a_home_behind_a_link_works() {
    let mut jail = Jail::new();
    install(&jail, ".local/bin/tool", "../lib/data");
    jail.sh(&jail.root, "ln -s home linked");
    jail.set("HOME", jail.root.join("linked"));
    jail.lead_path(&[&jail.root.join("linked/.local/bin")]);
    jail.workdir = jail.root.join("linked").join(jail.workdir.strip_prefix(&jail.home).unwrap());
    let login = jail.write("linked/.cli/auth", "login");
    let line =
        format!("tool; touch ~/file; cd '{}'; cat {}", jail.workdir.display(), login.display());
    jail.follow(json!({"mount_at": jail.root.join("linked/repo"), "logins": [{"file": login}]}));
    assert_eq!(jail.output(&line), "ran login");
}

#[test]
fn a_virtualenv_brings_its_interpreter() {
    let mut jail = Jail::new();
    jail.sh(
        &jail.home,
        "python=$(realpath /usr/bin/python3); mkdir -p own/bin own/lib
         cp $python own/bin/python3; ln -s /usr/lib/${python##*/} own/lib/
         own/bin/python3 -m venv --without-pip repo/.venv",
    );
    let (checkout, layer) = (jail.home.join("repo"), jail.root.join("layer"));
    let virtualenv = checkout.join(".venv");
    let mount = json!({"copy_on_write": {"from": virtualenv, "to": virtualenv, "layer": layer}});
    jail.follow(json!({"mount_at": checkout, "mounts": [mount]}));
    let seen = jail.output(".venv/bin/python -c 'import json, sys; print(sys.base_prefix)'");
    assert_eq!(Path::new(&seen), jail.home.join("own"));
}

#[test]
fn links_that_a_worker_planted_bring_nothing() {
    let mut jail = Jail::new();
    jail.script("home/private/bin/python", "echo s3cret");
    jail.output(
        "mkdir -p .venv/bin; ln -s ~/private/bin/python .venv/bin/; touch .venv/pyvenv.cfg",
    );
    jail.lead_path(&[&jail.workdir.join(".venv/bin")]);
    assert_eq!(jail.output(FIND_SECRETS), "");
    jail.under(&[], &["python"]).run().exits(127);
}

/// Serves one crate, `answer`, as a sparse registry, and returns its URL.
fn serve_registry(jail: &Jail) -> String {
    jail.write("answer-1.0.0/Cargo.toml", "[package]\nname = 'answer'\nversion = '1.0.0'");
    jail.write("answer-1.0.0/src/lib.rs", "pub const IT: u8 = 42;");
    let checksum = jail.sh(&jail.root, "tar czf crate answer-1.0.0; sha256sum crate | cut -c-64");
    let archive = fs::read(jail.root.join("crate")).unwrap();
    let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.server_addr());
    let settings = json!({"dl": url}).to_string();
    let entry =
        json!({"name": "answer", "vers": "1.0.0", "deps": [], "features": {}, "cksum": checksum});
    thread::spawn(move || {
        for request in server.incoming_requests() {
            let body = match request.url() {
                "/config.json" => settings.clone().into(),
                "/an/sw/answer" => entry.to_string().into(),
                _ => archive.clone(),
            };
            request.respond(tiny_http::Response::from_data(body)).unwrap();
        }
    });
    url
}

#[test]
fn cargo_tests_offline_from_the_users_registry_cache() {
    isolated(|| {
        let sysroot = Command::new("rustc").args(["--print", "sysroot"]).run().ok().stdout;
        let programs = Path::new(sysroot.trim_end()).join("bin");
        for mut jail in Jail::on_both_bubblewraps() {
            jail.lead_path(&[&programs]);
            let url = serve_registry(&jail);
            jail.write(
                "home/.cargo/config.toml",
                format!(
                    "source.crates-io.replace-with = 'mirror'\n\
                     registries.mirror = {{ index = 'sparse+{url}/', token = 's3cret' }}"
                ),
            );
            let manifest =
                "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\nanswer = '1'";
            jail.write(jail.workdir.join("Cargo.toml"), manifest);
            jail.write(
                jail.workdir.join("src/main.rs"),
                "#[test] fn it() { assert_eq!(answer::IT, 42) }",
            );
            jail.command("cargo")
                .arg("fetch")
                .envs(jail.env.clone())
                .current_dir(&jail.workdir)
                .run()
                .ok();
            // As cargo's own clean-up leaves a cache: downloaded, but not unpacked.
            jail.sh(&jail.home, "rm -r .cargo/registry/src");
            jail.run("cargo test").ok().says("1 passed");
            assert_eq!(jail.sh(&jail.home, "ls .cargo/registry | grep -c src || true"), "0");
            assert_eq!(jail.output(FIND_SECRETS), "");
        }
    });
}
