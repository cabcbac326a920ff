//! Input past a stated limit is refused by name, within a memory cap.

use std::fs::{self, File};
use std::process::Command;

use super::under;
use crate::sandbox::{Ran, Run};
use crate::task::project::{Project, each};

fn capped(command: &Command) -> Command {
    under(&["prlimit", "--data=600000000"], command)
}

#[test]
fn an_endless_prompt_config_or_batch_is_refused() {
    let project = Project::new();
    let refused = |args: &[&str], code| -> Ran {
        let zeros = File::open("/dev/zero").unwrap();
        capped(&project.task(args)).stdin(zeros).run().exits(code)
    };
    refused(&["run", "--worker", "shell", "--prompt-file", "/dev/zero"], 2)
        .says("limit of 8.0 MiB");
    refused(&["run", "--worker", "shell", "--prompt-stdin"], 2).says("limit of 8.0 MiB");
    refused(&["list", "--config", "/dev/zero"], 1).says("limit of 1.0 MiB");
    refused(&["batch", "-"], 2).says("limit of");
    project.assert_nothing_is_left();
}

#[test]
fn a_batch_of_too_many_lines_is_refused() {
    let project = Project::new();
    project.write("batch", "{\"prompt\":\"x\"}\n".repeat(100_001));
    let batch = project.task(&["batch", "../batch", "--worker", "shell"]);
    capped(&batch).run().exits(2).says("the limit is 100000");
}

#[test]
fn a_batch_line_of_millions_of_values_is_refused() {
    let project = Project::new();
    project.write("batch", format!("{{\"protect\":[{}1]}}", "1,".repeat(20_000_000)));
    let batch = project.task(&["batch", "../batch", "--worker", "shell"]);
    capped(&batch).run().exits(2).says("line 1").says("limit");
}

#[test]
fn a_change_past_the_limit_is_refused_and_kept() {
    let project = Project::new();
    let task = project.shell("truncate -s 5G big", &["--id", "t", "--cleanup", "always"]);
    capped(&task).run().exits(1).says("limit of 4.0 GiB");
    assert_eq!(fs::metadata(project.wt_root().join("t/big")).unwrap().len(), 5 << 30);
}

#[test]
fn a_huge_hole_in_the_ledger_is_skipped() {
    let project = Project::new();
    project.edit("touch x", &["--id", "before"], 0);
    project.sh(&project.state_dir(), "truncate -s +700M ledger.jsonl");
    project.edit("touch x", &["--id", "after"], 0);
    let tasks = capped(&project.task(&["list", "--json"])).run().ok().json();
    assert_eq!(each(&tasks, "id"), ["before", "after"]);
}

#[test]
fn a_large_new_file_is_captured_in_less_memory_than_it_takes() {
    let project = Project::new();
    let edit = r#"rm -r src; seq 3 > small; head -c 99999 /dev/urandom > src; truncate -s 150M src
                  chmod +x src; truncate -s 33M "$(printf 'odd "\377\n')""#;
    let task = project.shell(edit, &["--id", "t", "--check-cmd", "true"]);
    let record = under(&["prlimit", "--data=100000000"], &task).run().ok().json();
    assert_eq!(record["diff"]["files"], 4);
    project.applied(&record);
    project.task(&["apply", "t"]).run().ok();
    project.git("git add -A; git commit -qm large");
    project.task(&["clean", "--merged"]).run().ok().says("removed t");

    let moved = project.edit("mv src moved", &[], 0);
    assert_eq!(moved["diff"]["changes"][0]["renamed_from"], "src");
}
