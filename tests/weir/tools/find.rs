//! What `find` lists, in what order, and where it may not go.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde_json::{Value, json};

use super::client::Client;
use crate::sandbox::{Run, Sandbox, WEIR, isolated};

fn small_tree() -> Sandbox {
    let sandbox = Sandbox::new();
    for file in ["t/a/x.c", "t/a/deep/y.h", "t/a.c", "t/B.txt", "t/.hidden", "t/[id]/page"] {
        sandbox.write(file, "");
    }
    sandbox.write("t/big", vec![0; 2048]);
    sandbox.sh(&sandbox.root, "ln -s a t/link; touch -d '8 days ago' t/B.txt");
    sandbox
}

fn find(sandbox: &Sandbox, args: &[&str]) -> String {
    sandbox.weir(&["find"]).args(args).run().ok().stdout.replace('\n', " ").trim_end().to_owned()
}

#[test]
fn lists_in_walk_order_with_marks_and_a_count() {
    let sandbox = small_tree();
    let mut client = Client::allowing(&sandbox, "rg", &["--max-find-results", "12"]);
    let expected = "t/ t/.hidden t/B.txt t/[id]/ t/[id]/page t/a/ t/a/deep/ t/a/deep/y.h t/a/x.c t/a.c t/big t/link@ ";
    assert_eq!(
        client.call("find", json!({ "path": "t" })).ok(),
        expected.replace(' ', "\n") + "--- 12 matches"
    );
    sandbox.write("t/z", "");
    assert!(
        client
            .call("find", json!({ "path": "t/" }))
            .ok()
            .ends_with("t/link@\n--- 12 matches shown; results truncated")
    );
    assert_eq!(
        client.call("find", json!({ "path": "t", "name": "*.rs" })).ok(),
        "no matches found"
    );
    let as_strings =
        json!({ "path": "t", "maxdepth": "1", "type": "dir", "exclude": "[id]", "size": "" });
    assert_eq!(client.call("find", as_strings).ok(), "t/\nt/[id]/\nt/a/\n--- 3 matches");
}

#[test]
fn each_criterion_selects_what_it_says() {
    let sandbox = small_tree();
    let absolute = sandbox.root.join("t/a").display().to_string();
    for (args, expected) in [
        (&["t", "--name", "*.{c,h}"][..], "t/a/deep/y.h t/a/x.c t/a.c"),
        (&["t", "--type", "l"], "t/link"),
        (&["t", "--type", "d", "--maxdepth", "1"], "t t/[id] t/a"),
        (&["t", "--mtime", "+7d"], "t/B.txt"),
        (&["t", "--mtime", "-1w", "--name", "[Bb]*"], "t/big"),
        (&["t", "--size", "+1k", "--type", "f"], "t/big"),
        (&["t", "--size", "-2k", "--name", "big"], ""),
        (&["t", "--name", "*.[ch]", "--exclude", "de*", "--exclude", "a.c"], "t/a/x.c"),
        (&["t", "--name", "*.[ch]", "--exclude", &absolute], "t/a.c"),
        (&["./t", "--name", "*.[ch]", "--exclude", "a/deep/"], "./t/a/x.c ./t/a.c"),
        (&["t", "--name", "page", "--exclude", "t/[id]"], ""),
        (&["home/../t", "--name", "*.c", "--exclude", &absolute], "home/../t/a.c"),
        (&["t", "--name", "*.[ch]", "--exclude", "home/../t/link/deep"], "t/a/x.c t/a.c"),
        (&["t/big"], "t/big"),
        (&["t/link"], "t/link"),
        (&["t/link/", "--name", "*.c"], "t/link/x.c"),
    ] {
        assert_eq!(find(&sandbox, args), expected, "{args:?}");
    }
}

#[test]
fn bad_arguments_are_named() {
    let sandbox = small_tree();
    let mut client = Client::allowing(&sandbox, "rg", &[]);
    for (key, value, expected) in [
        ("type", "x", "invalid type"),
        ("mtime", "7d", "+7d"),
        ("size", "+1X", "units"),
        ("name", "{a", "invalid glob"),
        ("name", "a/*.c", "no slash"),
        ("path", "absent", "No such file"),
    ] {
        let mut arguments = json!({ "path": "t" });
        arguments[key] = value.into();
        client.call("find", arguments).fails_with(expected);
    }
    sandbox.weir(&["find", "t", "--size", "big"]).run().exits(2);
    sandbox.weir(&["find", "absent"]).run().exits(1);
}

#[test]
fn a_denied_folder_is_refused_or_pruned_however_it_is_reached() {
    let sandbox = small_tree();
    sandbox.sh(&sandbox.root, "ln -s / slash; mkdir home/keys");
    let mut client = Client::allowing(&sandbox, "rg", &["--find-deny", "t/link,t/big,/,~/keys,"]);
    for path in [
        "/",
        "/tmp/..",
        "slash/",
        "/proc",
        "/sys/kernel",
        "/dev/null",
        "t/a",
        "t/a/deep",
        "t/a/absent",
        "t/link/",
        "t/link/deep",
        "home/../t/a",
        "t/big",
        "home/keys",
    ] {
        client.call("find", json!({ "path": path })).fails_with("denied");
    }
    let text = client.call("find", json!({ "path": "t" })).ok();
    assert!(text.contains("t/a.c") && !text.contains("t/a/") && !text.contains("big"), "{text}");
    sandbox.weir(&["find", "/proc"]).run().exits(6);
}

#[test]
fn a_denied_path_stays_hidden_on_every_kind_of_mount() {
    // Over two file systems, an overlay lists other inode numbers than `stat` gives.
    let overlay = "mount -t tmpfs none top && mkdir top/upper top/work \
        && mount -t overlay -o lowerdir=t,upperdir=top/upper,workdir=top/work,xino=off,userxattr none m";
    for mount in ["mount --bind t m", "mount -t tmpfs none m && cp -r t/. m", overlay] {
        let sandbox = Sandbox::new();
        let line = format!(
            "mkdir -p t/keys t/alias t/app m top && touch t/keys/key t/app/env t/app/code && {mount} \
             && mount --bind m/keys m/alias && {WEIR} find m --type f --find-deny m/keys,m/app/env"
        );
        let found = sandbox.command("unshare").args(["-rm", "sh", "-c", &line]).run().ok().stdout;
        assert_eq!(found, "m/app/code\n", "{mount}");
    }
}

#[test]
fn an_unreadable_folder_is_reported_and_the_search_goes_on() {
    let sandbox = small_tree();
    sandbox.sh(&sandbox.root, "chmod 0 t/a");
    // A user namespace with no mapping takes away root's right to read anything.
    let ran = sandbox.command("unshare").args(["--user", WEIR, "find", "t", "--name", "*.c"]).run();
    let text =
        Client::connect(sandbox.command("unshare").args(["--user", WEIR, "--run-allow", "rg"]))
            .call("find", json!({ "path": "t", "name": "*.c" }))
            .ok();
    sandbox.sh(&sandbox.root, "chmod 700 t/a");
    assert_eq!(ran.ok().says("could not read \"t/a\" (permission denied)").stdout, "t/a.c\n");
    assert_eq!(text, "t/a.c\n--- 1 matches\n--- could not read \"t/a\" (permission denied)");
}

#[test]
fn odd_names_are_exact_for_a_shell_and_one_line_each_for_a_model() {
    let sandbox = Sandbox::new();
    sandbox.write(OsStr::from_bytes(b"t\xff/a\nb\x1b."), "");
    let output = sandbox
        .weir(&["find", "-0", "--name", "a*."])
        .arg(OsStr::from_bytes(b"t\xff"))
        .output()
        .unwrap();
    assert_eq!(output.stdout, b"t\xff/a\nb\x1b.\0");
    let text = Client::allowing(&sandbox, "rg", &[])
        .call("find", json!({ "path": ".", "name": "a*" }))
        .ok();
    assert_eq!(text, "./t\\xff/a\\nb\\u{1b}.\n--- 1 matches");
}

#[test]
fn json_holds_the_matches_and_whether_they_were_cut() {
    let sandbox = small_tree();
    let found: Value =
        sandbox.weir(&["find", "t", "--json", "--max-find-results", "1"]).run().ok().json();
    assert_eq!(
        (&found["matches"], &found["truncated"]),
        (&json!([{ "path": "t", "type": "dir" }]), &json!(true))
    );
    sandbox.weir(&["find", "t", "--max-find-results", "1"]).run().ok().says("results truncated");
}

#[test]
fn gitignore_is_honoured_on_request_as_git_does() {
    let sandbox = Sandbox::new();
    let repo = sandbox.repo(
        "repo",
        &[
            (".gitignore", "\u{feff}*.log\r\n/sub/top\r\nbuild/\r\n"),
            ("sub/.gitignore", "!keep.log\n"),
        ],
    );
    sandbox.write("home/.config/git/ignore", "*.swp\n");
    sandbox.write("repo/.git/info/exclude", "private\n");
    sandbox.sh(&repo, "git worktree add -q ../linked");
    for folder in ["repo", "linked", "repo/sub"] {
        let folder = sandbox.root.join(folder);
        for file in [
            "a.log",
            "a.swp",
            "private",
            "top",
            "build/x",
            "sub/top",
            "sub/keep.log",
            "sub/b.log",
            "sub/in/build",
        ] {
            sandbox.write(folder.join(file), "");
        }
        let ours =
            sandbox.sh(&folder, &format!("{WEIR} find . --type f --gitignore | cut -c3- | sort"));
        assert_eq!(ours, sandbox.sh(&folder, "git ls-files -co --exclude-standard | sort"));
    }
    assert_eq!(find(&sandbox, &["linked", "--name", "a.log"]), "linked/a.log");
}

#[test]
fn a_search_that_blocks_obeys_the_timeout() {
    isolated(|| {
        let sandbox = Sandbox::new();
        // Reading this FIFO blocks, as a dead file server would.
        sandbox.sh(&sandbox.root, "mkdir -p t/.git; mkfifo t/.git/commondir");
        let mut client = Client::allowing(&sandbox, "echo", &["--timeout", "0.1"]);
        client.call("find", json!({ "path": "t", "gitignore": true })).fails_with("timed out");
        assert_eq!(
            client.call("run", json!({ "command": "echo alive", "timeout": 60 })).ok(),
            "alive\n"
        );
    });
}

#[test]
fn globs_match_characters_and_fall_back_to_bytes() {
    let sandbox = Sandbox::new();
    for name in ["t/é.txt".as_bytes(), "t/ü.txt".as_bytes(), b"t/\xff.bin", r"t/\x41é".as_bytes()]
    {
        sandbox.write(OsStr::from_bytes(name), "");
    }
    let mut client = Client::allowing(&sandbox, "rg", &[]);
    for (name, expected) in [
        ("[é]*", "t/é.txt\n"),
        ("[!é].txt", "t/ü.txt\n"),
        ("[à-ë].txt", "t/é.txt\n"),
        ("?.txt", "t/é.txt\nt/ü.txt\n"),
        ("?.bin", "t/\\xff.bin\n"),
        (r"\\x41?", "t/\\x41é\n"),
    ] {
        let text = client.call("find", json!({ "path": "t", "name": name })).ok();
        assert_eq!(text.split("---").next(), Some(expected), "{name}");
    }
}

#[test]
fn a_model_gets_no_more_than_max_bytes_of_paths() {
    let sandbox = small_tree();
    let mut client = Client::allowing(&sandbox, "rg", &["--max-bytes", "20"]);
    assert_eq!(
        client.call("find", json!({ "path": "t" })).ok(),
        "t/\nt/.hidden\n--- 2 matches shown; results truncated"
    );
}
