//! What weir costs to start, and how that grows with the ledger, the patch and the number of tasks.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant, UNIX_EPOCH};

use serde_json::json;

use crate::measure::{Target, compare, compare_in, report, side_by_side, time};
use crate::sandbox::{Run, Sandbox, WEIR};

/// A task's git work without weir, and with no jail: `NAME SCRIPT`.
const BY_HAND: &str = r#"
flock .git git worktree add -q -b "hand/$1" "../hand/$1"
cd "../hand/$1"
sh -c "$2"
git add -A
git diff --cached --binary > "../$1.diff"
"#;
const ONE_FILE: &str = "echo x > x";

pub fn run() {
    start_up();
    long_ledger();
    large_patches();
    tasks_at_once();
    clean_many();
    submit_many();
}

/// A repository of 100 files.
struct Project {
    sandbox: Sandbox,
    repo: PathBuf,
    rounds_by_hand: Cell<usize>,
}

impl Project {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        let repo = sandbox.repo("repo", &[]);
        sandbox.sh(
            &repo,
            "mkdir src; seq 10000 | split -l 100 - src/; git add .; git commit -qm files",
        );
        Self { sandbox, repo, rounds_by_hand: Cell::new(0) }
    }

    fn quiet(&self, program: &str, args: &[&str]) -> Command {
        let mut command = self.sandbox.command(program);
        command.args(args).current_dir(&self.repo).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }

    fn task(&self, script: &str) -> Command {
        self.quiet(WEIR, &["task", "run", "--worker", "shell", "--prompt", script])
    }

    fn by_hand(&self, script: &str) -> Command {
        let round = self.rounds_by_hand.replace(self.rounds_by_hand.get() + 1);
        self.quiet("sh", &["-ec", BY_HAND, "sh", &round.to_string(), script])
    }
}

fn start_up() {
    let sandbox = Sandbox::new();
    sandbox.weir(&["links", "install", "bin"]).run().ok();
    for (name, program, args) in [
        ("weir version", WEIR.into(), &["version"][..]),
        ("weir status", WEIR.into(), &["status"]),
        ("weir lease status", WEIR.into(), &["lease", "status"]),
        ("weir-lease status", sandbox.root.join("bin/weir-lease"), &["status"]),
    ] {
        let mut weir = || time(sandbox.command(&program).args(args));
        let [weir, floor] =
            side_by_side(500, [&mut weir, &mut || time(&mut sandbox.command("/bin/true"))]);
        compare(&format!("`{name}`"), weir, "/bin/true", floor, Target::Within(2.0));
    }
}

/// A real record, repeated. The last 100 are from the past day, and the others a minute apart before it.
fn with_ledger(tasks: u64) -> Project {
    let project = Project::new();
    let mut task = project.task(ONE_FILE);
    let mut record =
        task.args(["--json", "--check-cmd", "true"]).stdout(Stdio::piped()).run().ok().json();
    let now = UNIX_EPOCH.elapsed().unwrap().as_secs();
    let mut ledger = BufWriter::new(File::create(ledger_of(&project)).unwrap());
    for age in (0..tasks).rev() {
        let created = now - 60 * age - if age < 100 { 0 } else { 24 * 3600 };
        record["id"] = json!(format!("task-{age:06}"));
        record["created_at"] = json!(created);
        record["created_at_ms"] = json!(created * 1000);
        record["attempts"][0]["started_ms"] = json!(created * 1000);
        // As in a real history, where every task has its folder.
        let folder = project.sandbox.state_dir().join(format!("tasks/task-{age:06}"));
        fs::create_dir(&folder).unwrap();
        if age % 50 == 0 {
            fs::write(folder.join("record.json"), record.to_string()).unwrap();
        }
        writeln!(ledger, "{record}").unwrap();
    }
    ledger.flush().unwrap();
    rustix::fs::sync();
    project
}

fn ledger_of(project: &Project) -> PathBuf {
    project.sandbox.state_dir().join("ledger.jsonl")
}

fn long_ledger() {
    let (long, short) = (with_ledger(100_000), with_ledger(100));
    let row = |case: &str, command: &dyn Fn(&Project) -> Command| {
        let [weir, peer] = side_by_side(
            21,
            [&mut || time(&mut command(&long)), &mut || time(&mut command(&short))],
        );
        compare(&format!("`{case}`, ledger of 100,000"), weir, "of 100", peer, Target::Within(2.0));
    };
    for case in ["task list --since 24h", "task show task-000050", "task show last"] {
        row(case, &|project| project.quiet(WEIR, &case.split(' ').collect::<Vec<_>>()));
    }
    row("task run", &|project| project.task(ONE_FILE));

    let mut stats = || time(&mut long.quiet(WEIR, &["task", "stats"]));
    let mut jq = || time(long.quiet("jq", &["empty"]).arg(ledger_of(&long)));
    let [weir, peer] = side_by_side(3, [&mut stats, &mut jq]);
    compare(
        "`task stats`, ledger of 100,000",
        weir,
        "jq, only reading it",
        peer,
        Target::Faster(5.0),
    );
}

fn large_patches() {
    for (case, script) in [
        ("10,000 files", "mkdir new; seq 500000 | split -a 4 -l 50 - new/"),
        ("500 MB in 500 files", "base64 /dev/urandom | head -c 500000000 | split -C 1000000 - new"),
        ("500 MB in one file", "base64 /dev/urandom | head -c 500000000 > new"),
    ] {
        let project = Project::new();
        let (weir, peaks) = with_peaks(project.task(script));
        rustix::fs::sync();
        let (peer, peer_peaks) = with_peaks(project.by_hand(script));
        compare(&format!("A patch of {case}"), weir, "git by hand", peer, Target::None);
        report("… weir's own peak memory", &format!("{:.1} MiB", peaks.weir), None);
        compare_in(
            "MiB",
            "… git's peak memory",
            peaks.git,
            "by hand",
            peer_peaks.git,
            Target::None,
        );
    }
}

/// The largest resident size that any process of each program reached, in MiB.
#[derive(Default)]
struct Peaks {
    weir: f64,
    git: f64,
}

fn with_peaks(mut command: Command) -> (Duration, Peaks) {
    let (start, mut child, mut peaks) =
        (Instant::now(), command.spawn().unwrap(), Peaks::default());
    while child.try_wait().unwrap().is_none() {
        peaks.sample(&Path::new("/proc").join(child.id().to_string()));
        std::thread::sleep(Duration::from_millis(10));
    }
    assert!(child.wait().unwrap().success(), "{command:?}");
    (start.elapsed(), peaks)
}

impl Peaks {
    /// Takes in a process and its descendants. Any may end meanwhile.
    fn sample(&mut self, process: &Path) -> Option<()> {
        let status = fs::read_to_string(process.join("status")).ok()?;
        let kibibytes: f64 =
            status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
        match fs::read_link(process.join("exe")).ok()?.file_name()?.to_str()? {
            "weir" => self.weir = self.weir.max(kibibytes / 1024.0),
            "git" => self.git = self.git.max(kibibytes / 1024.0),
            _ => {}
        }
        for thread in fs::read_dir(process.join("task")).ok()?.flatten() {
            for child in fs::read_to_string(thread.path().join("children")).ok()?.split_whitespace()
            {
                self.sample(&process.with_file_name(child));
            }
        }
        Some(())
    }
}

fn all_at_once(count: usize, command: impl Fn() -> Command) -> Duration {
    let start = Instant::now();
    let children: Vec<Child> = (0..count).map(|_| command().spawn().unwrap()).collect();
    for mut child in children {
        assert!(child.wait().unwrap().success());
    }
    start.elapsed()
}

fn tasks_at_once() {
    let project = Project::new();
    let mut tasks = || all_at_once(64, || project.task(ONE_FILE));
    let mut by_hand = || all_at_once(64, || project.by_hand(ONE_FILE));
    let [weir, peer] = side_by_side(3, [&mut tasks, &mut by_hand]);
    compare("64 tasks at once", weir, "git by hand, no jail", peer, Target::None);
}

fn clean_many() {
    const REMOVE: &str = r#"for n in $(seq 0 999); do git worktree remove --force "../hand/$n"; git branch -qD "hand/$n"; done"#;
    let (ours, theirs) = (Project::new(), Project::new());
    for _ in 0..250 {
        all_at_once(4, || ours.task(ONE_FILE));
        all_at_once(4, || theirs.by_hand(ONE_FILE));
    }
    rustix::fs::sync();
    let weir = time(&mut ours.quiet(WEIR, &["task", "clean", "--older-than", "0s"]));
    assert_eq!(ours.sandbox.sh(&ours.repo, "git worktree list | wc -l"), "1");
    rustix::fs::sync();
    let peer = time(&mut theirs.quiet("sh", &["-ec", REMOVE]));
    compare("Cleaning 1,000 worktrees", weir, "git by hand, unchecked", peer, Target::None);
}

/// In a PID namespace, so that the supervisor and its runners end with the submitter.
fn submit_many() {
    let submit = |tasks: usize| {
        let project = Project::new();
        project.sandbox.write("batch", "{\"prompt\":\"sleep 600\"}\n".repeat(tasks));
        let mut batch =
            project.quiet("unshare", &["--map-current-user", "--pid", "--fork", "--mount-proc"]);
        time(batch.args([WEIR, "task", "batch", "../batch", "--detach", "--worker", "shell"]))
    };
    let [many, few] = side_by_side(3, [&mut || submit(10_000), &mut || submit(1000)]);
    compare("Submitting a batch of 10,000", many, "of 1,000", few, Target::Within(10.0));
}
