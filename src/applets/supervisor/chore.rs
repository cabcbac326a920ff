//! Making spares and emptying the trash, out of everyone's way.

use std::path::Path;

use crate::common::error::Result;
use crate::common::files;
use crate::common::git::repo::Repo;
use crate::common::git::spares::Pool;
use crate::common::tasks::spool::Chore;

pub fn run(file: &Path) -> Result<()> {
    // The disk's priority follows the CPU's.
    rustix::process::setpriority_process(None, 19)?;
    let chore: Chore = files::read_json(file)?;
    let pool = Pool::under(&chore.wt_root);
    let replenished = chore.spares.map_or(Ok(()), |wanted| {
        pool.replenish(&Repo::open(&wanted.repo)?, &wanted.tree, wanted.count)
    });
    pool.sweep(chore.max_age.0).and(replenished)
}
