//! `--on`: a task as a Slurm job. This host keeps the record, and the node runs the usual runner.

mod ending;
mod inbox;
mod job;
pub mod node;
pub mod result;
mod srun;
mod wire;

use super::plan::Plan;
use super::recover;
use super::runner::Journal;
use super::site::Site;
use crate::common::config::cluster::Cluster;
use crate::common::error::Result;
use crate::common::lease::Lease;
use crate::common::tasks::record::Status;
use srun::Srun;
pub use srun::{VARIABLES, preflight};

/// Leaves the journal concluded, and the task's folder and worktree as a local run would.
pub fn run(site: &Site, plan: &Plan, name: &str, cluster: &Cluster, journal: &mut Journal) {
    let outcome = run_job(site, plan, name, cluster, journal);
    recover::add_lost_attempt(&site.folder, &mut journal.record);
    journal.conclude(outcome);
    let record = &mut journal.record;
    let keep = !plan.options.cleanup.removes_after(record.status);
    if let Err(error) = result::bring_home(site, record, keep) {
        record.notices.push(error.with_hints());
    }
}

fn run_job(
    site: &Site,
    plan: &Plan,
    name: &str,
    cluster: &Cluster,
    journal: &mut Journal,
) -> Result<Status> {
    let seat = journal.lease(plan, vec![cluster.slot(name)], "srun")?;
    let srun = Srun { site, plan, cluster };
    job::follow(&srun, seat.as_ref().map(Lease::guard), journal)
}
