//! A launcher of the wrong MPI starts each rank as a world of its own, and all seems well.

use anyhow::Result;
use haloscope_base::Finding;
use haloscope_report::Output;

use super::Observer;
use crate::Job;
use crate::plan::Plan;

struct World;

pub(super) fn prepare(_: &mut Plan, _: &Output) -> Result<Option<Box<dyn Observer>>> {
    Ok(Some(Box::new(World)))
}

impl Observer for World {
    fn findings(&mut self, job: &mut Job) -> Result<Vec<Finding>> {
        Ok(Vec::from_iter(wrong_world(job)))
    }
}

fn wrong_world(job: &Job) -> Option<Finding> {
    let asked = job.ranks.len() as u32;
    let seen = job.ranks.iter().filter_map(|rank| rank.world).find(|&size| size != asked)?;
    let symptom =
        format!("{asked} ranks were started, but each sees an MPI_COMM_WORLD of size {seen}.");
    let diagnosis = format!(
        "The program was built with another MPI than the one that launched it, {}, so its ranks never meet. Choose the launcher with `--mpi`, or build the program again.",
        job.plan.mpi.as_ref()?.flavour
    );
    let ranks = job.ranks_where(|rank| rank.world == Some(seen));
    Some(
        Finding::error("mpi.world-size", symptom)
            .because(diagnosis)
            .on(ranks)
            .with("asked", asked)
            .with("seen", seen),
    )
}
