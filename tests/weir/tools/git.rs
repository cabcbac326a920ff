//! Read-only git really is: it writes nothing, and runs nothing that a repository names.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::client::Client;
use crate::sandbox::{Sandbox, isolated};

/// A repository with one file changed and one merely touched.
fn edited_repo(sandbox: &Sandbox, name: &str) -> PathBuf {
    let repo = sandbox.repo(
        name,
        &[("edited", "old\n"), ("touched", "same\n"), (".gitattributes", "* diff=x filter=x=y\n")],
    );
    sandbox.sh(&repo, "echo new > edited; touch -d 2001-01-01 touched");
    repo
}

fn git(client: &mut Client, repo: &Path, arguments: &str) -> String {
    client.call("run", json!({ "command": format!("git {arguments}"), "cwd": repo })).ok()
}

#[test]
fn flags_that_write_or_run_are_refused_in_every_spelling() {
    let sandbox = Sandbox::new();
    let repo = edited_repo(&sandbox, "repo");
    let mut client = Client::allowing(&sandbox, "git", &[]);
    for arguments in [
        "diff --output=f",
        "diff --output f",
        "log --outpu=f",
        "diff --ext-diff",
        "log -p --ext-d",
        "show --textconv",
        "log --help",
        "log --show-signature",
        "diff --submodule=diff",
        "log -S --grep --output=f",
        "-C . log --output=f",
        "-c alias.x=!true x",
        "--config-env=alias.x=HOME x",
        "--exec-path=. x",
        "-p log",
        "grep -nOtrue x",
        "grep --open=true x",
        "grep -e -- -O",
        "cat-file --text HEAD:edited",
        "fetch --upload=true .",
        "rebase -x true",
        "clone -qu true . f",
        "archive --output=f HEAD",
        "archive -vof HEAD",
    ] {
        client
            .call("run", json!({ "command": format!("git {arguments}"), "cwd": repo }))
            .fails_with("not allowed");
    }
    assert!(!repo.join("f").exists());
    for arguments in [
        "log -p",
        "diff --text",
        "diff --output-indicator-new=N",
        "log --grep --output --invert-grep -p",
        "diff -- --output edited",
        "grep -eOld -i HEAD",
        "-C .. -C repo diff",
    ] {
        assert!(git(&mut client, &repo, arguments).contains("old"), "{arguments}");
    }
}

#[test]
fn programs_in_a_repositorys_config_never_run() {
    let sandbox = Sandbox::new();
    let (ran, repo) = (sandbox.root.join("ran"), edited_repo(&sandbox, "repo"));
    let spy = sandbox.script("spy", &format!("echo \"$0 $*\" >> {}; exit 1", ran.display()));
    sandbox.script("repo/.git/hooks/post-index-change", &format!("exec {}", spy.display()));
    let signed = "(git cat-file commit HEAD | sed '/^committer/a gpgsig -----BEGIN PGP SIGNATURE-----\\n -----END PGP SIGNATURE-----') | git hash-object -wt commit --stdin";
    sandbox.sh(&repo, &format!("git update-ref HEAD $( {signed}); git config log.showSignature true; git config filter.x=y.required true"));
    for key in [
        "core.fsmonitor",
        "core.pager",
        "diff.external",
        "diff.x.command",
        "diff.x.textconv",
        "filter.x=y.clean",
        "filter.x=y.process",
        "gpg.program",
    ] {
        sandbox.sh(&repo, &format!("git config {key} {}", spy.display()));
    }
    let mut client = Client::allowing(&sandbox, "git:status;log;diff;show;blame;reflog", &[]);
    assert_eq!(git(&mut client, &repo, "status --short"), " M edited\n");
    for arguments in [
        "diff",
        "diff HEAD",
        "status -vv",
        "log -p",
        "show --format=%G?",
        "blame edited",
        "reflog -p",
        "reflog show -p",
    ] {
        let text = git(&mut client, &repo, arguments);
        assert!(
            !text.contains("exit_code") && (text.contains("old") || text.contains("new")),
            "{arguments}: {text}"
        );
    }
    assert!(!ran.exists(), "{:?}", fs::read_to_string(&ran));
    sandbox.sh(&repo, "git diff || true");
    assert!(ran.exists(), "git by itself does run them");
}

#[test]
fn programs_in_a_nested_repositorys_config_never_run() {
    let sandbox = Sandbox::new();
    let (repo, nested) =
        (sandbox.repo("repo", &[("dir/file", "")]), edited_repo(&sandbox, "repo/nested"));
    sandbox.sh(&repo, "git add nested; git commit -qm nested; git config diff.submodule diff");
    let spy = format!("'touch {}/ran; cat'", sandbox.root.display());
    sandbox
        .sh(&nested, &format!("git config filter.x=y.clean {spy}; git config diff.external {spy}"));
    let mut client = Client::allowing(&sandbox, "git:status;diff", &[]);
    assert_eq!(git(&mut client, &repo.join("dir"), "status --short"), " m ../nested\n");
    assert!(git(&mut client, &repo, "diff").contains("-dirty"));
    assert!(!sandbox.root.join("ran").exists());
    sandbox.sh(&repo, "git status");
    assert!(sandbox.root.join("ran").exists(), "git by itself does run it");
}

#[test]
fn the_users_own_filters_still_apply() {
    let sandbox = Sandbox::new();
    let repo = edited_repo(&sandbox, "repo");
    sandbox.sh(&repo, "git config --global filter.x=y.clean 'sed s/new/old/'");
    assert_eq!(git(&mut Client::allowing(&sandbox, "git:diff", &[]), &repo, "diff"), "");
}

#[test]
fn status_and_diff_take_no_lock_and_leave_the_index_alone() {
    let sandbox = Sandbox::new();
    let repo = edited_repo(&sandbox, "repo");
    // Making a lock file, however briefly, would change the folder's time.
    let state = || {
        (
            fs::read(repo.join(".git/index")).unwrap(),
            repo.join(".git").metadata().unwrap().modified().unwrap(),
        )
    };
    sandbox.sh(&repo, "touch -d 2001-01-01 .git");
    let before = state();
    let mut client = Client::allowing(&sandbox, "git:status;diff", &[]);
    assert_eq!(git(&mut client, &repo, "status --short"), " M edited\n");
    assert_eq!(git(&mut client, &repo, "diff --name-only"), "edited\n");
    assert!(state() == before);
    sandbox.write("repo/.git/index.lock", "");
    assert_eq!(git(&mut client, &repo, "status --short"), " M edited\n");
}

#[test]
fn a_partial_clone_fetches_nothing() {
    let sandbox = Sandbox::new();
    let origin = sandbox.repo("origin", &[("file", "text\n")]);
    sandbox.sh(&origin, "git config uploadpack.allowFilter true; git clone -qn --filter=blob:none file://$PWD ../clone");
    let clone = sandbox.root.join("clone");
    sandbox.sh(&clone, "git config remote.origin.uploadpack 'touch ran; git-upload-pack'");
    assert!(
        git(&mut Client::allowing(&sandbox, "git:log", &[]), &clone, "log -p")
            .contains("exit_code=128")
    );
    assert!(!clone.join("ran").exists());
}

#[test]
fn outside_a_repository_git_speaks_for_itself() {
    let sandbox = Sandbox::new();
    let text = git(&mut Client::allowing(&sandbox, "git:status", &[]), &sandbox.home, "status");
    assert!(text.contains("exit_code=128\nstderr=fatal: not a git repository"), "{text}");
}

#[test]
fn a_repositorys_converter_never_runs_and_binary_files_stay_binary() {
    let sandbox = Sandbox::new();
    let repo = edited_repo(&sandbox, "repo");
    sandbox.sh(&repo, "printf 'a\\0' > edited; git stash -q; printf 'b\\0' > edited; git config diff.x.textconv 'touch ran; cat'");
    let mut server = sandbox.weir(&["mcp", "--run-allow", "git"]);
    let mut client = Client::connect(server.env("GIT_CONFIG", "/dev/null"));
    for arguments in ["diff", "show stash -m", "stash list -p", "stash show -p"] {
        let text = git(&mut client, &repo, arguments);
        assert!(text.contains("Binary files"), "{arguments}: {text}");
    }
    assert!(git(&mut client, &repo, "stash show").contains("1 file changed"));
    assert_eq!(git(&mut client, &repo, "reflog exists HEAD"), "");
    assert!(!repo.join("ran").exists());
}

#[test]
fn the_users_own_converter_runs_but_caches_nothing() {
    let sandbox = Sandbox::new();
    let repo = edited_repo(&sandbox, "repo");
    sandbox.sh(&repo, "git config --global diff.x.textconv 'sed s/old/converted/'; git config --global diff.x.cachetextconv true");
    let text = git(&mut Client::allowing(&sandbox, "git:log", &[]), &repo, "log -p");
    assert!(text.contains("+converted"), "{text}");
    assert_eq!(sandbox.sh(&repo, "git for-each-ref refs/notes"), "");
}

#[test]
fn a_timeout_while_reading_the_config_is_a_timeout_like_any_other() {
    isolated(|| {
        let sandbox = Sandbox::new();
        let repo = edited_repo(&sandbox, "repo");
        sandbox.sh(&repo, "mkfifo .git/stuck; git config include.path stuck");
        let mut client = Client::allowing(&sandbox, "git:status", &["--timeout", "0.2"]);
        assert!(git(&mut client, &repo, "status").contains("exit_code=-1\ntimed out"));
    });
}
