//! The command lines of Slurm's clients.

use std::process::Command;
use std::time::Duration;

use crate::applets::task::plan::Plan;
use crate::applets::task::site::{Site, setup};
use crate::common::config::cluster::Cluster;
use crate::common::error::{Error, Result};
use crate::common::process::Job;
use crate::common::search_path::SearchPath;
use crate::common::tasks::spool;

/// What the clients get besides weir's own. Not `SLURM_JOB_ID`, with which `srun` would start a
/// step in the caller's allocation.
pub const VARIABLES: [&str; 6] = [
    "SLURM_CONF",
    "SLURM_CONF_SERVER",
    "SLURM_ACCOUNT",
    "SLURM_PARTITION",
    "SLURM_QOS",
    "LD_LIBRARY_PATH",
];

/// For the checkouts, the captures and the graces after a timeout.
const MARGIN: Duration = Duration::from_secs(10 * 60);
const LONGEST_MINUTES: u64 = 365 * 24 * 60;
const SCANCEL_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Srun<'a> {
    pub site: &'a Site<'a>,
    pub plan: &'a Plan,
    pub cluster: &'a Cluster,
}

pub fn preflight() -> Result<()> {
    let missing = || {
        Error::runtime("--on needs Slurm's `srun`, which is not on PATH")
            .hint("run weir on a host that can submit jobs")
    };
    SearchPath::own().find("srun").map(drop).ok_or_else(missing)
}

impl Srun<'_> {
    pub fn command(&self) -> Result<Command> {
        let Cluster { partition, gres, cpus, memory, args, program, .. } = self.cluster;
        let mut command = client("srun");
        command
            .args(["--nodes=1", "--ntasks=1", "--export=NONE", "--chdir=/", "--mpi=none"])
            .arg(format!("--job-name={}", self.job_name()))
            .arg(format!("--time={}", self.minutes()))
            .args(partition.iter().map(|partition| format!("--partition={partition}")))
            .args(gres.iter().map(|gres| format!("--gres={gres}")))
            .args(cpus.map(|cpus| format!("--cpus-per-task={cpus}")))
            .args(memory.map(|memory| format!("--mem={}M", memory.as_u64().div_ceil(1 << 20))))
            .args(args)
            .arg(program.clone().map_or_else(std::env::current_exe, Ok)?)
            .args(["task", "node"]);
        Ok(command)
    }

    /// For a job that `srun` may have left behind. The name guards against another cluster's ids.
    pub fn cancel(&self, job_id: u64) -> Result<()> {
        let mut command = client("scancel");
        command.args(["--quiet", "--name", &self.job_name(), &job_id.to_string()]);
        let job = Job { timeout: Some(SCANCEL_TIMEOUT), ..Job::new(command) };
        job.run_quietly().map(drop)
    }

    fn job_name(&self) -> String {
        format!("weir-{}", self.site.id)
    }

    /// The longest that the task can take within its own timeouts.
    fn minutes(&self) -> u64 {
        let (plan, options) = (self.plan, &self.plan.options);
        let repairs = u32::from(options.repair);
        let steps = || plan.steps.iter().map(|step| plan.timeout(step));
        let checks: Duration = plan.checks.iter().map(|(_, check)| check.timeout()).sum();
        let setup = self.site.settings.setup.as_ref();
        let parts = [
            steps().sum(),
            steps().max().unwrap_or_default() * repairs,
            checks * (1 + repairs + u32::from(options.baseline)),
            setup.map_or(Duration::ZERO, |it| it.timeout.unwrap_or(setup::DEFAULT_TIMEOUT).0),
            options.wait_timeout.map_or(Duration::ZERO, |seconds| seconds.0),
            MARGIN,
        ];
        parts.iter().sum::<Duration>().as_secs().div_ceil(60).min(LONGEST_MINUTES)
    }
}

fn client(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env_clear().envs(spool::environment(&VARIABLES.map(String::from))).current_dir("/");
    // A job would inherit it even with --export=NONE, and the node may have no such folder.
    command.env_remove("TMPDIR");
    command
}
