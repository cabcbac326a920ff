//! The patch is the base to the worker's tree, whatever the worker or the user's config does.

use std::path::Path;

use serde_json::json;

use super::project::{Project, changed, path, read, text};
use crate::sandbox::Run;

/// Every file's name, type, executable bit, link target and content.
fn listing(project: &Project, dir: &Path) -> String {
    let list = r"find . -path ./.git -prune -o -type l -printf '%p -> %l\n' -o -type d -printf '%p/\n' -o -perm -u+x -printf 'x ' -exec cksum {} ';' -o -exec cksum {} ';'";
    project.sh(dir, &format!("{list} | LC_ALL=C sort"))
}

/// The script must leave the same files in a task as it does in a plain copy.
#[track_caller]
fn assert_round_trip(project: &Project, script: &str) {
    let record = project.edit(script, &["--allow-empty", "--check-cmd", "true"], 0);
    let plain = project.root.join(format!("plain-{}", text(&record["id"])));
    project.git(&format!("git clone -q . '{}'", plain.display()));
    project.sh(&plain, &format!("set +e\n{script}\nfind . -path ./.git -prune -o -type d -print0 | sort -rz | xargs -0 rmdir 2>/dev/null; true"));
    let expected = listing(project, &plain);
    assert_eq!(listing(project, &project.applied(&record)), expected, "{script}");
    assert_eq!(listing(project, path(&record["worktree"])), expected, "{script}");
}

#[test]
fn every_kind_of_file_and_name_round_trips() {
    let project = Project::with(&[
        ("a.txt", "one\ntwo\n"),
        ("gone", "g"),
        ("run.sh", "r"),
        ("dir/f", "f"),
        ("file", "f"),
        ("deep/er/f", "d"),
    ]);
    assert_round_trip(
        &project,
        r#"mv a.txt moved.txt; rm gone; chmod +x run.sh; : > empty; printf '\0\1\377' > bin; ln -s /etc/passwd link; printf 'a\r\nb ' > crlf
           rm -r dir; echo now-a-file > dir; rm file; mkdir file; echo in > file/in; mv deep deeper; ln -s deeper deep; ln run.sh hard; mkdir -p no/files
           for name in 'sp ace' '-dash' ':colon' '*' 'q"uote' 'ünï' "$(printf 'new\nline')" "$(printf 'tab\there')" "$(printf 'bad\377')"; do echo x > "./$name"; done"#,
    );
}

#[test]
fn random_edits_to_random_trees_round_trip() {
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut script = |steps: usize| {
            let mut lines = vec![];
            for _ in 0..steps {
                let mut path = || {
                    (0..random.usize(1..4))
                        .map(|_| random.choice(["a", "b", "c d", "a.b"]).unwrap())
                        .collect::<Vec<_>>()
                        .join("/")
                };
                let (one, other) = (path(), path());
                let parent = format!("mkdir -p \"$(dirname '{one}')\"");
                lines.push(match random.u8(..9) {
                    0..3 => format!("{parent}; echo {} >> '{one}'", random.u16(..)),
                    3 => format!("{parent}; printf '\\0%s' {} > '{one}'", random.u16(..)),
                    4 => format!("rm -rf '{one}'"),
                    5 => format!("{parent}; mv '{other}' '{one}'"),
                    6 => format!("{parent}; ln -s 'nowhere/{other}' '{one}'"),
                    7 => format!("chmod +x '{one}'"),
                    _ => format!("cp -R '{other}' copy; mv copy '{one}'"),
                });
            }
            format!("{{ {}\n}} 2>/dev/null; true", lines.join("\n"))
        };
        let project = Project::with(&[("a/b/a", "seed")]);
        project.git(&format!("set +e; {}; git add -A; git commit -qm random", script(30)));
        assert_round_trip(&project, &script(20));
    }
}

#[test]
fn no_trick_with_git_or_timestamps_hides_an_edit() {
    let project = Project::new();
    for trick in [
        "echo ONE > a.txt; git commit -qam mine; git switch -qc other",
        "git update-index --assume-unchanged a.txt; echo ONE > a.txt",
        "git update-index --skip-worktree a.txt; echo ONE > a.txt",
        "cp -p a.txt /tmp/old; printf ONE | dd of=a.txt conv=notrunc status=none; touch -r /tmp/old a.txt",
        "ln a.txt other; echo ONE > other; rm other",
        "echo ONE > a.txt; rm -rf \"$(git rev-parse --git-dir)\"/*; echo junk > .git; true",
        "echo ONE > a.txt; chmod 000 a.txt src",
    ] {
        let record = project.edit(trick, &["--check-cmd", "grep ONE a.txt && cat src/b.txt"], 0);
        assert_eq!(changed(&record), ["a.txt"], "{trick}");
        assert!(read(project.applied(&record).join("a.txt")).starts_with("ONE"));
    }
}

#[test]
fn the_users_git_config_hooks_and_environment_do_not_shape_the_patch() {
    let project = Project::new();
    let script = "sed -i s/two/2/ a.txt; chmod +x src/b.txt; ln -s a.txt link";
    let plain = read(path(&project.edit(script, &[], 0)["diff"]["patch"]));
    let ran = project.root.join("ran");
    for hook in ["post-checkout", "reference-transaction", "post-index-change"] {
        project.script(
            project.repo.join(".git/hooks").join(hook),
            &format!("touch {}; exit 1", ran.display()),
        );
    }
    project.git(
        "for setting in diff.noprefix=true diff.external=false color.ui=always diff.context=0 core.abbrev=4 core.fileMode=false core.symlinks=false \
         core.ignoreStat=true core.splitIndex=true core.fsmonitor=false; do git config ${setting%=*} ${setting#*=}; done",
    );
    let hostile = [
        ("GIT_DIR", "/nowhere"),
        ("GIT_INDEX_FILE", "/nowhere"),
        ("GIT_EXTERNAL_DIFF", "false"),
        ("GIT_DIFF_OPTS", "-u0"),
    ];
    let record = project.shell(script, &[]).envs(hostile).run().ok().json();
    assert_eq!(read(path(&record["diff"]["patch"])), plain);
    assert!(!ran.exists());
}

#[test]
fn ignored_files_are_moved_and_listed_and_checks_do_not_see_them() {
    let project = Project::new();
    project.write("home/.config/git/ignore", "*.mine\n");
    let script = "echo x > x; mkdir -p build/deep hollow; echo o > build/deep/out; echo l > src/run.log; echo m > a.mine; mkfifo pipe; echo g > .GIT";
    let record = project.edit(script, &["--check-cmd", "LC_ALL=C ls -A . src"], 0);
    assert_eq!(changed(&record), ["x"]);
    assert_eq!(
        text(&record["checks"][0]["tail"]).split_whitespace().collect::<Vec<_>>(),
        [".:", ".git", ".gitignore", "a.txt", "src", "x", "src:", "b.txt"]
    );
    let leftovers = &record["attempts"][0]["leftovers"];
    assert_eq!(leftovers["paths"], json!(["a.mine", "build", "pipe", "src/run.log", ".GIT"]));
    assert_eq!(read(path(&leftovers["folder"]).join("build/deep/out")), "o\n");
    project.task(&["clean", "last"]).run().ok();
    assert!(!path(&leftovers["folder"]).exists());
}

#[test]
fn a_nested_repositorys_files_are_in_the_patch_and_nothing_planted_runs_on_the_host() {
    let project = Project::with(&[
        ("hooks/keep", ""),
        ("tool.sh", "cat"),
        (".gitattributes", "*.dat filter=own\n"),
        ("f.dat", "data\n"),
    ]);
    project.git("git config core.hooksPath hooks; git config core.fsmonitor 'sh monitor.sh'; git config filter.own.clean 'sh tool.sh'");
    let ran = project.root.join("ran");
    let script = format!(
        "printf '#!/bin/sh\\ntouch {} 2>/dev/null; cat' > monitor.sh; chmod +x monitor.sh; cp monitor.sh hooks/post-index-change; cp monitor.sh tool.sh; echo DATA > f.dat
         git init -q sub; cd sub; echo f > f; git add f; git -c user.name=w -c user.email=w@w commit -qm m; git config core.fsmonitor ../monitor.sh",
        ran.display()
    );
    let record = project.edit(&script, &[], 0);
    assert!(changed(&record).contains(&&json!("sub/f")));
    project.sh(path(&record["worktree"]), "git status; git diff; cd sub; git status");
    project.task(&["clean", "last"]).run().ok().says("removed");
    assert!(!ran.exists());
    assert_eq!(project.git("git config core.hooksPath"), "hooks");
}

#[test]
fn checks_see_a_converted_file_as_a_checkout_gives_it() {
    let project = Project::with(&[("old.txt", "kept\r\n")]);
    project.write(project.repo.join(".gitattributes"), "* text=auto\n*.bat eol=crlf\n");
    project.git("git add .gitattributes; git commit -qm attributes");
    let script = r"printf 'a\n' > run.bat; printf 'b\r\n' > new.txt; printf 'more\r\n' >> old.txt";
    let record = project.edit(script, &["--check-cmd", "cat -A run.bat new.txt old.txt"], 0);
    assert_eq!(text(&record["checks"][0]["tail"]).trim(), "a^M$\nb$\nkept^M$\nmore^M$");
    assert_eq!(
        (&record["diff"]["insertions"], &record["diff"]["deletions"]),
        (&json!(3), &json!(0))
    );
    project.applied(&record);
}

#[test]
fn a_patch_that_touches_a_protected_path_is_denied() {
    let project = Project::with(&[
        ("tests/unit/t.py", "assert strict\n"),
        ("code.py", "x\n"),
        ("Makefile", "m"),
    ]);
    project.config("protect = [\"Makefile\"]");
    for (script, named) in [
        ("echo pass > tests/unit/t.py", "tests/unit/t.py"),
        ("mv tests elsewhere", "tests/unit/t.py"),
        ("rm Makefile", "Makefile"),
    ] {
        let record = project.edit(script, &["--protect", "tests/**", "--check-cmd", "true"], 6);
        assert_eq!((&record["status"], &record["checks"]), (&json!("denied"), &json!([])));
        assert!(text(&record["error"]).contains(named));
    }
    project.edit("echo y > code.py", &["--protect", "tests/**"], 0);
}

#[test]
fn when_capture_fails_the_worktree_is_kept_whatever_cleanup_says() {
    let project = Project::new();
    project.git("git config filter.broken.clean false");
    let record = project.edit(
        "echo '*.x filter=broken' > .gitattributes; echo work > w.x",
        &["--cleanup", "always", "--id", "t"],
        1,
    );
    assert!(text(&record["error"]).contains("cannot capture"));
    assert_eq!(
        (&record["cleanup"], read(path(&record["worktree"]).join("w.x"))),
        (&json!("kept"), "work\n".into())
    );
    project.task(&["clean", "t"]).run().ok().says("skipped t");
    let saved = &project.task(&["clean", "t", "--force", "--json"]).run().ok().json()["saved"][0];
    assert_eq!(read(path(saved).join("w.x")), "work\n");
}
