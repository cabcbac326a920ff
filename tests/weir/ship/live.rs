//! Live progress and `status --watch`, seen through a real terminal.

use serde_json::json;

use super::terminal::Terminal;
use crate::sandbox::{Run, isolated};
use crate::task::project::Project;

/// `say WORDS` prints a line, then waits for the test to `release` its task.
const SAY: &str = "say() { printf '%b\\n' \"$*\"; until rm go 2>/dev/null; do sleep 0.05; done; }";

fn project() -> Project {
    let project = Project::new();
    project.config(
        "[slots]\ngpu = {}\nidle = {}\n[worker.local]\ncmd = ['sh']\nslots = { a = 'gpu' }\ntimeout = 300",
    );
    project.write("home/say", format!("{SAY}; say reading a.txt; touch new"));
    project
}

fn release(project: &Project, id: &str) {
    project.write(project.wt_root().join(id).join("go"), "");
}

fn detach(project: &Project, id: &str) {
    let prompt = project.home.join("say");
    let mut run = project.task(&["run", "--detach", "--worker", "local", "--id", id]);
    run.arg("--prompt-file").arg(prompt).run().ok();
}

#[test]
fn a_task_shows_its_place_then_its_time_and_last_line_and_leaves_only_notes() {
    isolated(|| {
        let project = project();
        let terminal = Terminal::open(&project);
        detach(&project, "first");
        terminal.enter("weir task wait first --wait-timeout 600");
        terminal.until("^  reading a.txt");
        terminal.interrupt();
        assert!(!terminal.until("^exit=130").contains("reading"));

        terminal.enter("weir task run --worker local --id second --prompt-file ~/say");
        terminal.until(r"^queued #1  0:\d\d  local  second$");
        release(&project, "first");
        terminal.until(r"^worker  0:\d\d of 5:00  local:a  second\n  reading a.txt$");
        assert!(terminal.has_styles());
        release(&project, "second");
        let screen = terminal.until("^exit=0");
        let starts = ["weir: task second", "weir: waiting for gpu", "ok  second  local, "];
        assert!(
            screen.lines().zip(starts).all(|(line, start)| line.starts_with(start)),
            "{screen}"
        );
        assert!(!screen.contains("5:00"), "{screen}");
    });
}

#[test]
fn a_last_line_is_plain_text_that_fits_and_ctrl_c_still_cancels() {
    isolated(|| {
        let project = project();
        let event = json!({ "type": "item", "item": { "id": 1, "command": "cargo test" } });
        let wide = format!(r"\033[2J\033[31m\a{}", "界".repeat(100));
        let script = format!("{SAY}; echo '{event}'; say '{{\"type\":\"ping\"}}'; say '{wide}'");
        project.write("home/say", script);
        let terminal = Terminal::open(&project);
        terminal.enter("NO_COLOR=1 weir task run --worker local --id t --prompt-file ~/say");
        terminal.until("^  cargo test$");
        release(&project, "t");
        terminal.until(r"\Aweir: task t\nworker .*\n  \\u\{7\}界+…\n\n");
        assert!(!terminal.has_styles());
        terminal.interrupt();
        terminal.until(r"\Aweir: task t\ncancelled  t(?s:.*)^exit=130");
    });
}

#[test]
fn a_batch_prints_each_end_above_those_that_are_live() {
    isolated(|| {
        let project = project();
        project.write("home/batch", "{\"id\":\"a\"}\n{\"id\":\"b\",\"priority\":-1}\n");
        let terminal = Terminal::open(&project);
        terminal.enter("weir task batch ~/batch --worker local --prompt-file ~/say");
        let screen = terminal.until(r"^0 of 2 ended\nworker .*\n  reading a.txt\nqueued #1 ");
        let order = if screen.contains("local:a  a") { ["a", "b"] } else { ["b", "a"] };
        release(&project, order[0]);
        terminal.until(r"^\[1/2\] .  ok .*\n1 of 2 ended\nworker .*\n  reading a.txt\n\n");
        release(&project, order[1]);
        terminal.until(r"\Aweir: queued 2 tasks\n\[1/2\].*\n\[2/2\].*\nweir: 2 of 2 ok\nexit=0");
    });
}

#[test]
fn status_watch_follows_slots_queue_and_tasks_and_prints_once_without_a_terminal() {
    isolated(|| {
        let project = project();
        let terminal = Terminal::open(&project);
        terminal.enter("weir status --watch");
        terminal.until(r"^gpu +free\nidle  free\n\ntasks: 0 live");
        detach(&project, "first");
        terminal.until("^gpu +held .* by task first");
        detach(&project, "second");
        terminal.until(r"^1\. gpu awaited .* second(?s:.*)^  reading a.txt\nqueued #1 .* second");

        let once = project.weir(&["status", "--watch"]).run().ok().says("tasks: 2 live");
        assert!(!once.stdout.contains('\x1b'));
        let report = project.weir(&["status", "--watch", "--json"]).run().ok().json();
        assert_eq!(report["live"], json!(["first", "second"]));

        project.task(&["cancel", "first", "second"]).run().ok();
        terminal.until("^tasks: 0 live");
        terminal.interrupt();
        assert_eq!(terminal.until("^exit=0").matches("tasks:").count(), 1);
    });
}

#[test]
fn with_no_terminal_a_task_prints_only_its_id() {
    let project = project();
    let ran = project.shell("sleep 0.5; touch new", &["--id", "t"]).run().ok();
    assert_eq!(ran.stderr, "weir: task t\n");
}
