//! Bad input is named, and leaves nothing behind.

use super::project::{Project, text};
use crate::sandbox::Run;

#[test]
fn bad_input_is_refused_before_anything_is_created() {
    let project = Project::new();
    project.config("[ladder.cheap]\nsteps = [\"shell\"]\n[check.lint]\ncmd = [\"true\"]");
    project.git("git branch wt/taken");
    let huge = project.write("huge.md", vec![b'x'; 17 << 20]);
    let latin = project.write("latin.md", b"caf\xe9");
    let shell =
        |flags: &[&'static str]| [&["--worker", "shell", "--prompt", "touch x"], flags].concat();
    let cases: [(Vec<&str>, &str); 22] = [
        (shell(&["--nope"]), "--nope"),
        (shell(&["--repo", "/no/such"]), "/no/such"),
        (shell(&["--repo", ".."]), "not in a git checkout"),
        (shell(&["--base", "nobranch"]), "nobranch"),
        (shell(&["--base", "HEAD^{tree}"]), "not a commit"),
        (shell(&["--check", "lnit"]), "lint"),
        (shell(&["--check-cmd", " "]), "empty"),
        (shell(&["--id", "Bad_Id"]), "Bad_Id"),
        (shell(&["--id", "taken"]), "taken"),
        (shell(&["--id", "last"]), "reserved"),
        (shell(&["--timeout", "0"]), "--timeout"),
        (shell(&["--priority", "11"]), "--priority"),
        (shell(&["--protect", "a["]), "--protect"),
        (shell(&["--ladder", "cheap"]), "--ladder"),
        (vec!["--worker", "shell", "--prompt", " \n"], "empty"),
        (vec!["--worker", "shell"], "no prompt"),
        (vec!["--worker", "shell", "--prompt-file", "gone.md"], "gone.md"),
        (vec!["--worker", "shell", "--prompt-file", huge.to_str().unwrap()], "limit"),
        (vec!["--worker", "shell", "--prompt-file", latin.to_str().unwrap()], "UTF-8"),
        (vec!["--worker", "nobody", "--prompt", "x"], "nobody"),
        (vec!["--prompt", "x"], "shell"),
        (vec!["--ladder", "cheap", "--model", "m", "--prompt", "x"], "--model"),
    ];
    for (flags, named) in cases {
        let error = project.task(&["run", "--json"]).args(&flags).run().exits(2).json();
        assert_eq!(
            error.as_object().unwrap().keys().collect::<Vec<_>>(),
            ["schema", "status", "exit", "error"]
        );
        assert!(text(&error["error"]).contains(named), "{flags:?}: {error}");
        assert!(!project.home.join(".local").exists(), "{flags:?}");
    }
}

#[test]
fn a_bad_config_names_its_line_and_the_nearest_key() {
    let project = Project::new();
    for (body, named) in [
        (
            "\n[check.c]\ncmd = [\"x\"]\ntimout = 3",
            "line 5: unknown key `timout`; the nearest known key is `timeout`",
        ),
        (
            "[slots]\na = { capcity = 1 }",
            "line 3: unknown key `capcity`; the nearest known key is `capacity`",
        ),
        ("[slots]\na = { capacity = \"two\" }", "line 3"),
        ("[slots]\na = { capacity = 0 }", "slots.a"),
        ("[check.c]\ncmd = [\"x\"]\ncwd = \"../up\"", "../up"),
        ("[paths]\nstate_dir = \"relative\"", "paths.state_dir"),
        ("[ladder.l\n", "line 2"),
    ] {
        project.config(body);
        project.shell("touch x", &[]).run().exits(1).says(named).says("weir.toml");
    }
    for (file, named) in [("[slots]", "no `version`"), ("version = 1\n[backend.x]", "version 1")] {
        project.write("home/.config/weir/weir.toml", file);
        project.shell("touch x", &[]).run().exits(1).says(named);
    }
    assert!(!project.home.join(".local").exists());
}

#[test]
fn without_bubblewrap_a_task_fails_closed() {
    let project = Project::new();
    project.script("bin/bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1");
    let record = project.edit("touch ran", &[], 5);
    assert_eq!(record["status"], "jail_refused");
    assert_eq!(project.sh(&project.root, "find . -name ran"), "");
}

#[test]
fn a_value_of_the_wrong_type_is_told_what_to_be() {
    let project = Project::new();
    for (line, wanted) in
        [("cmd = 'npm test'", "a list"), ("cmd = ['x']\ntimeout = '15m'", "a number of seconds")]
    {
        project.config(&format!("[check.c]\n{line}"));
        project.weir(&["validate"]).run().exits(1).says(wanted);
    }
}

#[test]
fn a_repo_section_that_could_apply_to_nothing_is_named() {
    let project = Project::new();
    project.config(&format!("[repo.{:?}]\nprotect = ['b.txt']", project.repo.join("src")));
    project.shell("echo 2 > src/b.txt", &[]).run().exits(1).says("not the top of a checkout");
    project.config("[repo.'~/mistyped']");
    project.weir(&["validate", "--deep"]).run().exits(1).says("~/mistyped is not the top");
}

#[test]
fn a_branch_in_the_way_is_named_and_left_alone() {
    let project = Project::new();
    project.git("git branch wt; git pack-refs --all");
    project.shell("touch x", &[]).run().exits(1).says("refs/heads/wt' exists");
    assert_eq!(project.git("git branch --list wt"), "  wt");
    project.assert_nothing_is_left();
}
