//! Reading what Slurm says on `srun`'s stderr. Its exit code can be 0 after any of these.

use crate::common::tasks::record::Status;

/// Words of `srun` and `slurmstepd`, the most telling first.
const ENDINGS: [(&str, Status, &str); 9] = [
    ("DUE TO TIME LIMIT", Status::Timeout, "reached its time limit"),
    ("DUE TO PREEMPTION", Status::Lost, "was preempted"),
    ("DUE TO NODE FAILURE", Status::Lost, NODE_FAILED),
    ("Node failure on", Status::Lost, NODE_FAILED),
    ("Out Of Memory", Status::Error, "ran out of memory"),
    ("CANCELLED AT", Status::Cancelled, CANCELLED),
    ("has been cancelled", Status::Cancelled, CANCELLED),
    ("has been revoked", Status::Cancelled, CANCELLED),
    ("Unable to allocate resources", Status::Error, "was rejected"),
];
const NODE_FAILED: &str = "ended because its node failed";
const CANCELLED: &str = "was cancelled from outside weir, as by scancel";

/// The status of a job that Slurm ended, and what became of the job.
pub fn by_slurm(stderr: &str) -> Option<(Status, &'static str)> {
    let ending = ENDINGS.into_iter().find(|(words, ..)| stderr.contains(words));
    ending.map(|(_, status, cause)| (status, cause))
}

/// The id of a job that has had to queue.
pub fn queued_job(stderr: &str) -> Option<u64> {
    stderr.split_once(" queued and waiting")?.0.rsplit(' ').next()?.parse().ok()
}
