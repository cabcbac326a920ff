//! The four ways to install, each followed by a task as an ordinary user.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, OnceLock, PoisonError};

use crate::sandbox::{Ran, Run, Sandbox, source};
use crate::task::project::{Project, read};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn workshop(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("install").join(name)
}

/// All routes share one build of the dependencies. It is a release build, linked as releases are,
/// but not optimised: that would take most of the suite's time.
#[track_caller]
fn build(command: &mut Command) {
    // Each route leaves its binary at the same path.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    command.env("CARGO_TARGET_DIR", workshop("target")).current_dir(source(""));
    command.env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "0").env("CARGO_PROFILE_RELEASE_LTO", "off");
    command.run().ok();
}

/// The file with this ending that `packaging/build` makes, after checking its sum.
fn released(sandbox: &Sandbox, ending: &str) -> PathBuf {
    static DIST: OnceLock<PathBuf> = OnceLock::new();
    let dist = DIST.get_or_init(|| {
        let _ = fs::remove_dir_all(workshop("dist"));
        build(Command::new(source("packaging/build")).arg(workshop("dist")));
        workshop("dist")
    });
    dist.join(
        sandbox.sh(dist, &format!("sha256sum --check --quiet *{ending}.sha256; ls *{ending}")),
    )
}

/// Runs a task and applies its patch, with `bin` as the only place to find weir.
#[track_caller]
fn assert_runs_a_task(project: &Project, bin: &Path) {
    let script = "test $(id -u) != 0
        weir task run --worker shell --prompt 'echo hi > new' --check-cmd 'grep hi new'
        weir task apply last; cat new";
    let mut user = project.command("setpriv");
    if rustix::process::geteuid().is_root() {
        project.sh(&project.root, "chmod 755 .; chown -R 65534:65534 home 'my repo'");
        user.args(["--reuid=65534", "--regid=65534", "--clear-groups"]);
    }
    user.args(["--", "sh", "-ec", script]).current_dir(&project.repo);
    let ran = user.env("PATH", format!("{}:/usr/local/bin:/usr/bin:/bin", bin.display())).run();
    assert!(ran.ok().says("pass  grep hi new").stdout.ends_with("hi\n"));
}

#[track_caller]
fn assert_is_static(sandbox: &Sandbox, binary: &Path) {
    let headers = sandbox.command("readelf").arg("--program-headers").arg(binary).run().ok();
    assert!(!headers.says("LOAD").stdout.contains("INTERP"));
}

#[test]
fn the_tarball_installs_a_static_weir_that_runs_a_task_and_uninstalls_only_itself() {
    let project = Project::new();
    let name = format!("weir-{VERSION}-{}-unknown-linux-gnu", std::env::consts::ARCH);
    let tarball = released(&project, &format!("{name}.tar.gz"));
    project.command("tar").arg("-xzf").arg(tarball).run().ok();
    let prefix = project.root.join("stage/opt/R&D tools");
    project.script(prefix.join("bin/pi-worker"), "echo mine");
    project.write(prefix.join("share/weir/wt/task/work"), "");
    let install = |flags: &[&str]| {
        let mut script = project.command(project.root.join(&name).join("install.sh"));
        script.env("DESTDIR", "stage").env("PREFIX", "/opt/R&D tools").args(flags).run()
    };
    install(&[]).ok();
    install(&[]).ok();

    assert_is_static(&project, &prefix.join("bin/weir"));
    assert_eq!(prefix.join("bin/weir-task").read_link().unwrap(), Path::new("weir"));
    for file in ["man/man1/weir-task-run.1", "zsh/site-functions/_weir", "weir/apparmor/weir"] {
        assert!(prefix.join("share").join(file).is_file(), "{file}");
    }
    let unit = read(prefix.join("share/systemd/user/weir-supervisor.service"));
    assert!(unit.contains("ExecStart=\"/opt/R&D tools/bin/weir\" supervisor serve --stay"));
    assert_runs_a_task(&project, &prefix.join("bin"));

    install(&["--uninstall"]).ok();
    let left = project.sh(&prefix, "find . ! -type d | sort");
    assert_eq!(left, "./bin/pi-worker\n./share/weir/wt/task/work");
    install(&["--uninstall"]).exits(1).says("PREFIX");
}

/// On the folder `root`, as if it were a system with nothing else installed.
fn dpkg(project: &Project, action: &str, package: &Path) -> Ran {
    let mut dpkg = project.command("dpkg");
    dpkg.arg(format!("--root={}/root", project.root.display())).arg("--log=dpkg.log");
    dpkg.arg("--force-depends,not-root,bad-path,script-chrootless").arg(action).arg(package).run()
}

#[test]
fn the_deb_installs_a_static_weir_that_runs_a_task_and_its_profile_only_for_apparmor_4() {
    let project = Project::new();
    let (deb, root) = (released(&project, ".deb"), project.root.join("root"));
    project.write("root/var/lib/dpkg/status", "");
    project.write("root/etc/apparmor.d/abi/3.0", "");
    let profile = root.join("etc/apparmor.d/weir");
    dpkg(&project, "--install", &deb).ok();
    assert!(!profile.is_symlink());
    project.write("root/etc/apparmor.d/abi/4.0", "");
    dpkg(&project, "--install", &deb).ok();
    assert!(
        read(root.join(profile.read_link().unwrap().strip_prefix("/").unwrap()))
            .contains("userns,")
    );

    assert_is_static(&project, &root.join("usr/bin/weir"));
    project.command("man").args(["-M", "root/usr/share/man", "weir"]).run().ok().says("weir-task");
    assert_runs_a_task(&project, &root.join("usr/bin"));

    dpkg(&project, "--purge", Path::new("weir")).ok();
    assert_eq!(project.sh(&root, "find . -name '*weir*'"), "");
}

fn cargo_install(project: &Project, source: [&str; 2]) -> PathBuf {
    let root = project.root.join("cargo");
    build(
        Command::new("cargo").args(["install", "--locked"]).args(source).arg("--root").arg(&root),
    );
    root.join("bin")
}

#[test]
fn cargo_install_from_a_path_gives_a_static_weir_that_runs_a_task() {
    let project = Project::new();
    let bin = cargo_install(&project, ["--path", "."]);
    assert_is_static(&project, &bin.join("weir"));
    assert_runs_a_task(&project, &bin);
}

#[test]
fn cargo_install_from_git_gives_a_weir_that_runs_a_task() {
    let project = Project::new();
    // The same sources make the same commit at the same URL, which Cargo then builds only once.
    let commit = format!(
        "export GIT_DIR='{}' GIT_WORK_TREE=. GIT_AUTHOR_DATE='@0 +0000' GIT_COMMITTER_DATE='@0 +0000'
        rm -rf \"$GIT_DIR\"; mkdir -p \"$GIT_DIR\"; git init -q
        git add Cargo.toml Cargo.lock .cargo src benches; git commit -qm sources",
        workshop("weir.git").display()
    );
    project.sh(&source(""), &commit);
    let url = format!("file://{}", workshop("weir.git").display());
    assert_runs_a_task(&project, &cargo_install(&project, ["--git", &url]));
}
