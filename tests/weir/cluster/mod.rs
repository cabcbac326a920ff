//! `--on`: the cases of `tests/slurm`, each on a real cluster of its own, and what needs none.

use std::process::Command;

use crate::sandbox::{Run, WEIR, source};
use crate::task::project::Project;

macro_rules! on_slurm {
    ($($case:ident,)*) => {$(
        #[test]
        fn $case() {
            let (mut script, case) = (Command::new(source("tests/slurm/run")), stringify!($case));
            script.arg(case).env("WEIR", WEIR).run().ok().says(&format!("ok {case}"));
        }
    )*};
}

on_slurm! {
    a_task_comes_home_whole,
    verdicts_are_those_of_a_local_run,
    a_jail_has_the_granted_gpu_and_the_declared_variables_alone,
    a_batch_spreads_over_both_nodes_and_keeps_the_queue_short,
    cancelling_a_task_cancels_its_job,
    scancel_ends_a_task_with_its_patch,
    preemption_ends_a_task_with_its_patch,
    the_time_limit_ends_a_task_with_its_patch,
    a_job_that_cannot_run_says_why,
    a_killed_runner_takes_its_job_along,
    a_killed_node_leaves_its_last_checkpoint,
    lfs_files_go_both_ways_and_no_filter_runs_outside_a_jail,
}

#[test]
fn a_task_that_no_cluster_can_take_leaves_nothing_behind() {
    let project = Project::new();
    project.config("[cluster.lab]");
    project.shell("true", &["--on", "lap"]).run().exits(2).says("the clusters are: lab");
    project.shell("true", &["--on", "lab", "--replica", "z"]).run().exits(2).says("no replica");
    project.sh(&project.root, "mkdir bin; ln -s $(command -v git) bin");
    let mut without_slurm = project.shell("true", &["--on", "lab"]);
    without_slurm.env("PATH", project.root.join("bin")).run().exits(1).says("`srun`");
    project.assert_nothing_is_left();
    assert!(project.ledger().is_empty());
}

#[test]
fn a_bad_cluster_key_is_named() {
    let project = Project::new();
    for line in
        ["cpus = 0", "max_jobs = 0", "memory = \"16\"", "scratch = \"tmp\"", "checkpoint = \"0s\""]
    {
        project.config(&format!("[cluster.lab]\n{line}"));
        let key = line.split(' ').next().unwrap();
        project.weir(&["validate"]).run().exits(1).says("cluster.lab").says(key);
    }
}
