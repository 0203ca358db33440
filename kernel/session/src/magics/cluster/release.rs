use std::rc::Rc;

use anyhow::{Result, ensure};
use haloscope_allocation::Allocation;
use haloscope_report::{Report, Tone};

use crate::magics::Magic;
use crate::session::Session;

/// End the job, and give the nodes back
///
/// An adopted job is let go of, and runs on.
#[derive(clap::Parser)]
#[command(name = "release")]
pub struct Release {
    /// One of those that %jobs shows; by default the one that a launch would use
    #[arg(value_name = "JOB")]
    job: Option<String>,
    /// All of your allocations, other notebooks' too
    #[arg(long, conflicts_with = "job")]
    all: bool,
}

impl Magic for Release {
    fn run(self, session: &mut Session) -> Result<Report> {
        let is_wanted =
            |allocation: &Allocation| self.job.as_ref().is_none_or(|id| id == allocation.id());
        let mut chosen = Vec::from_iter(session.nodes.held().filter(|held| is_wanted(held)));
        if !chosen.is_empty() && !session.nodes.is_local {
            session.jobs.kill();
        }
        let host = &session.host.clone();
        let is_other = |allocation: &Allocation| {
            is_wanted(allocation)
                && allocation.can_be_asked_about(host)
                && chosen.iter().all(|held| held.id() != allocation.id())
        };
        let mut others = Vec::new();
        if self.all {
            for allocation in session.cluster().recorded()? {
                if is_other(&allocation)
                    && allocation.living_status(session.cluster().console())?.is_some()
                {
                    others.push(allocation);
                }
            }
        } else if chosen.is_empty() && (self.job.is_some() || session.nodes.allocation.is_none()) {
            // After a restart. A second %release, though, must not take another notebook's nodes.
            others.extend(session.cluster().find_again(is_other)?);
        }
        chosen.extend(others.into_iter().map(Rc::new));
        if let Some(id) = &self.job {
            ensure!(
                !chosen.is_empty(),
                "job {id} is not one of your allocations. %jobs lists them."
            );
        }

        let mut sentences = Vec::new();
        for allocation in &chosen {
            allocation.release(session.cluster().console())?;
            let (scheduler, id) = (allocation.scheduler(), allocation.id());
            sentences.push(match allocation.is_adopted() {
                true => format!("Let go of {scheduler} job {id}, which runs on."),
                false => format!("Gave back {scheduler} job {id}."),
            });
            session.nodes.allocation.get_or_insert_with(|| allocation.clone());
        }
        if sentences.is_empty() {
            sentences.push("No nodes were held.".into());
        }
        let ids = Vec::from_iter(chosen.iter().map(|allocation| allocation.id()));
        Ok(Report::titled(Tone::Plain, sentences.join(" ")).field("released", ids))
    }
}
