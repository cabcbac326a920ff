//! The MCP server against Python's, filters against coreutils and grep, and find against fd.

#[path = "../../tests/weir/tools/client.rs"]
mod client;

use std::mem::MaybeUninit;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use rustix::fs::{Mode, OFlags, RawDir, mkdirat, open, openat};
use serde_json::{Value, json};

use crate::measure::{Target, compare, compare_in, report, side_by_side};
use crate::sandbox::{Sandbox, tool};
use client::{Client, initialize, tool_call};

pub fn run() {
    let sandbox = Sandbox::new();
    server(&sandbox);
    filters(&sandbox);
    find_in_sources(&sandbox);
    find_at_scale(&sandbox);
    many_calls(&sandbox);
}

fn server(sandbox: &Sandbox) {
    let peers = [
        (
            "mcp-shell-server",
            tool_call(
                1,
                "shell_execute",
                json!({ "command": ["true"], "directory": sandbox.root }),
            ),
        ),
        ("cli-mcp-server", tool_call(1, "run_command", json!({ "command": "true" }))),
    ];
    for (name, peer_call) in peers {
        let mut weir = sandbox.weir(&["--run-allow", "true"]);
        let mut peer = sandbox.command(tool("mcp-peers").join("bin").join(name));
        peer.env("ALLOW_COMMANDS", "true")
            .env("ALLOWED_COMMANDS", "true")
            .env("ALLOWED_DIR", &sandbox.root)
            .stderr(Stdio::null());
        let [ours, theirs] =
            side_by_side(9, [&mut || first_response(&mut weir), &mut || first_response(&mut peer)]);
        compare("MCP: start to first response", ours, name, theirs, Target::Faster(100.0));

        let (mut weir, mut peer) = (Client::connect(&mut weir), Client::connect(&mut peer));
        let our_call = tool_call(1, "run", json!({ "command": "true" }));
        let [ours, theirs] = side_by_side(
            500,
            [&mut || round_trip(&mut weir, &our_call), &mut || round_trip(&mut peer, &peer_call)],
        );
        compare("MCP: round trip of `true`", ours, name, theirs, Target::Faster(2.0));
        let [ours, theirs] = [weir, peer].map(|client| client.memory_kib("Pss:") as f64 / 1024.0);
        compare_in(
            "MiB",
            "MCP: memory of all its processes (PSS)",
            ours,
            name,
            theirs,
            Target::Faster(10.0),
        );
    }
}

fn first_response(server: &mut Command) -> Duration {
    let start = Instant::now();
    let mut client = Client::spawn(server);
    assert!(client.ask(&initialize("2025-06-18"))["result"].is_object());
    start.elapsed()
}

fn round_trip(client: &mut Client, call: &Value) -> Duration {
    let start = Instant::now();
    let reply = client.ask(call);
    let elapsed = start.elapsed();
    assert!(reply["result"]["isError"] == false && !reply.to_string().contains("rror:"), "{reply}");
    elapsed
}

fn many_calls(sandbox: &Sandbox) {
    let mut client = Client::allowing(sandbox, "true", &[]);
    let mut after = |calls: usize| {
        for _ in 0..calls / 2 {
            client.run("true").ok();
            client.call("find", json!({ "path": "home", "maxdepth": 1 })).ok();
        }
        client.run("false").fails_with("not allowed");
        (client.memory_kib("Anonymous:"), client.descriptors())
    };
    let (early, late) = (after(1000), after(99_000));
    let figure =
        format!("{} to {} KiB of heap, {} to {} descriptors", early.0, late.0, early.1, late.1);
    report(
        "MCP: from call 1,000 to call 100,000",
        &figure,
        Some(("flat", late.0 <= early.0 + 128 && late.1 <= early.1)),
    );
}

/// Both sides read from `cat` and write to a pipe.
fn filters(sandbox: &Sandbox) {
    let sources = tool("corpus/linux").display().to_string();
    sandbox.sh(
        &sandbox.root,
        &format!("cat {sources}/fs/*/*.c {sources}/net/*/*.c | head -c 30000000 > text"),
    );
    sandbox.sh(&sandbox.root, "shuf -i 1-999999999 -n 3000000 --random-source=text > numbers");
    let cases: [(&[&str], &str, &str, f64); 17] = [
        (&["grep=spin_lock"], "grep -a spin_lock", "text", 1.0),
        (&["grep=^static .*[a-z_]+\\("], "grep -aE '^static .*[a-z_]+\\('", "text", 1.0),
        (&["grep=(?i)fixme|todo"], "grep -aiE 'fixme|todo'", "text", 1.0),
        (&["grep_v=^\\s*$"], "grep -avE '^\\s*$'", "text", 1.0),
        (&["head=1000000"], "head -n 1000000", "text", 1.0),
        (&["tail=100"], "tail -n 100", "text", 1.0),
        (&["sort"], "sort", "text", 1.0),
        (&["sort=reverse"], "sort -r", "text", 1.0),
        (&["sort=numeric"], "sort -sn", "numbers", 1.0),
        (&["uniq"], "uniq", "text", 1.0),
        (&["uniq=count"], "uniq -c", "numbers", 1.0),
        (&["wc=lines"], "wc -l", "text", 1.0),
        (&["wc=words"], "wc -w", "numbers", 1.0),
        (&["wc=chars"], "wc -m", "numbers", 1.0),
        (&["wc=bytes"], "wc -c", "text", 1.0),
        (&["sort", "uniq"], "sort | uniq", "text", 2.0),
        (&["sort", "uniq=count"], "sort | uniq -c", "text", 2.0),
    ];
    for (filters, twin, input, target) in cases {
        let mut weir = sandbox.weir(&[
            "run",
            "--run-allow",
            "cat",
            "--max-lines",
            "0",
            "--max-bytes",
            "0",
            "--max-stream-bytes",
            "64MiB",
        ]);
        weir.args(filters.iter().flat_map(|filter| ["--filter", filter]))
            .args(["--", "cat", input]);
        let mut peer = sandbox.command("sh");
        peer.args(["-c", &format!("cat {input} | {twin}")]).env("LC_ALL", "C");
        assert!(weir.output().unwrap().stdout == peer.output().unwrap().stdout, "{twin}");
        let [ours, theirs] =
            side_by_side(7, [&mut || drained(&mut weir), &mut || drained(&mut peer)]);
        let case = format!("`{}` on 30 MB of {input}", filters.join("`, `")).replace('|', "\\|");
        compare(
            &case,
            ours,
            &format!("`{}`", twin.replace('|', "\\|")),
            theirs,
            Target::Faster(target),
        );
    }
}

/// Not into /dev/null, where grep stops at its first match.
fn drained(command: &mut Command) -> Duration {
    let start = Instant::now();
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    io::copy(child.stdout.as_mut().unwrap(), &mut io::sink()).unwrap();
    assert!(child.wait().unwrap().success(), "{command:?}");
    start.elapsed()
}

fn find_in_sources(sandbox: &Sandbox) {
    let (linux, django) = (tool("corpus/linux"), tool("corpus/django"));
    against_fd(sandbox, "`find` by name in Linux", &linux, "*lock*.h", Target::Faster(1.6));
    against_the_kernel(sandbox, &linux, "*lock*.h");
    against_fd(sandbox, "`find` of everything in Linux", &linux, "*", Target::None);
    against_fd(sandbox, "`find` by name in Django", &django, "*.py", Target::None);
    against_fd(
        sandbox,
        "`find` by name in a small folder",
        &django.join("django/db"),
        "*.py",
        Target::None,
    );
}

/// Every core only reads folders, whose names it has been told, and looks at no entry.
fn against_the_kernel(sandbox: &Sandbox, root: &Path, glob: &str) {
    let folders = sandbox.sh(root, "find . -type d");
    let folders: Vec<&str> = folders.lines().collect();
    let top = open(root, OFlags::PATH, Mode::empty()).unwrap();
    let cores = thread::available_parallelism().unwrap().get();
    let read = |first: usize| {
        let mut buffer = [MaybeUninit::uninit(); 64 << 10];
        for path in folders.iter().skip(first).step_by(cores) {
            let folder = openat(&top, *path, OFlags::DIRECTORY, Mode::empty()).unwrap();
            let mut entries = RawDir::new(folder, &mut buffer);
            while entries
                .next()
                .is_some_and(|it| it.unwrap().next_entry_cookie() != i64::MAX as u64)
            {}
        }
    };
    let mut bare = || {
        let start = Instant::now();
        thread::scope(|scope| (0..cores).for_each(|core| drop(scope.spawn(move || read(core)))));
        start.elapsed()
    };
    let mut weir = weir_find(sandbox, root, glob);
    let [ours, floor] = side_by_side(15, [&mut || drained(&mut weir), &mut bare]);
    compare("`find` by name in Linux", ours, "bare `getdents`", floor, Target::None);
}

fn find_at_scale(sandbox: &Sandbox) {
    let wide = generated("wide", |root| {
        (0..10_000).for_each(|n| fill(&root.join(format!("{}/{}", n / 100, n % 100)), 100))
    });
    against_fd(sandbox, "`find` by name in a million entries", &wide, "*77", Target::None);
    let flat = generated("flat", |root| fill(root, 500_000));
    against_fd(sandbox, "`find` of all 500,000 in one folder", &flat, "*", Target::None);

    let deep = generated("deep", |root| {
        let mut folder = open(root, OFlags::DIRECTORY, Mode::empty()).unwrap();
        for _ in 0..2000 {
            mkdirat(&folder, "level", Mode::RWXU).unwrap();
            folder = openat(&folder, "level", OFlags::DIRECTORY, Mode::empty()).unwrap();
        }
    });
    let (mut weir, mut peer) = (weir_find(sandbox, &deep, "level"), sandbox.command("find"));
    peer.arg(&deep).args(["-name", "level"]);
    let [ours, theirs] = side_by_side(9, [&mut || drained(&mut weir), &mut || drained(&mut peer)]);
    compare(
        "`find` to a depth of 2,000, which fd cannot reach",
        ours,
        "GNU find",
        theirs,
        Target::None,
    );
}

fn weir_find(sandbox: &Sandbox, root: &Path, glob: &str) -> Command {
    let mut weir = sandbox.weir(&["find", "--max-find-results", "0", "--name", glob]);
    weir.arg(root);
    weir
}

fn against_fd(sandbox: &Sandbox, case: &str, root: &Path, glob: &str, target: Target) {
    let (mut weir, mut fd) = (weir_find(sandbox, root, glob), sandbox.command(tool("fd/bin/fd")));
    fd.args(["-u", "--case-sensitive", "--glob", glob]).arg(root);
    let [ours, theirs] = [&mut weir, &mut fd]
        .map(|command| command.output().unwrap().stdout.split(|&byte| byte == b'\n').count());
    assert_eq!(ours - usize::from(glob == "*"), theirs, "fd leaves out only the root");
    let [ours, theirs] = side_by_side(15, [&mut || drained(&mut weir), &mut || drained(&mut fd)]);
    compare(case, ours, "`fd -u`, unordered", theirs, target);
}

/// A tree that is made once and kept for later runs.
fn generated(name: &str, make: impl FnOnce(&Path)) -> PathBuf {
    let root = tool(".").join("trees").join(name);
    if !root.exists() {
        fs::create_dir_all(root.parent().unwrap()).unwrap();
        let draft = tempfile::tempdir_in(root.parent().unwrap()).unwrap();
        make(draft.path());
        fs::rename(draft.keep(), &root).unwrap();
    }
    root
}

/// Hard links, to spare inodes.
fn fill(folder: &Path, files: usize) {
    fs::create_dir_all(folder).unwrap();
    let path = |serial: usize| folder.join(format!("file-{serial}"));
    for serial in 0..files {
        match serial % 1000 {
            0 => fs::write(path(serial), "").unwrap(),
            offset => fs::hard_link(path(serial - offset), path(serial)).unwrap(),
        }
    }
}
