//! What the ranks have too little of: cores for their threads, and standard input.

use std::collections::BTreeMap;

use anyhow::Result;
use haloscope_base::crash::NO_INPUT;
use haloscope_base::{Fact, Finding, Location, Rank, RankSet, counted, merge_across_ranks};
use haloscope_report::{Output, Report};

use super::Observer;
use crate::Job;
use crate::plan::Plan;

#[derive(Default)]
struct Resources {
    /// Each rank's largest team, and the cores that it may use.
    teams: BTreeMap<Rank, (u32, RankSet)>,
    has_told_of_cores: bool,
    /// Where each rank has come to the end of its standard input.
    starved: BTreeMap<Rank, Option<Location>>,
}

pub(super) fn prepare(_: &mut Plan, _: &Output) -> Result<Option<Box<dyn Observer>>> {
    Ok(Some(Box::new(Resources::default())))
}

impl Resources {
    /// Of the first node that has too few.
    fn crowding(&self, job: &Job) -> Option<String> {
        let mut nodes = BTreeMap::<_, (usize, usize, RankSet)>::new();
        for (&rank, (team, own)) in &self.teams {
            let (ranks, threads, cores) = nodes.entry(&job.ranks[rank as usize].host).or_default();
            (*ranks, *threads) = (*ranks + 1, *threads + *team as usize);
            cores.extend(own.iter());
        }
        let (ranks, threads, cores) =
            nodes.into_values().find(|it| (1..it.1).contains(&it.2.len()))?;
        Some(format!(
            "{threads} OpenMP threads of {} share {}. Threads that wait for each other can then make a run many times slower. `%env OMP_NUM_THREADS={}` gives each a core, as far as that goes.",
            counted(ranks, "rank"),
            counted(cores.len(), "core"),
            (cores.len() / ranks).max(1)
        ))
    }

    fn explain_input(&mut self, job: &Job, report: &mut Report) {
        let has_input = job.plan.program.input.is_some();
        let cause = match has_input {
            true => {
                "Only rank 0 has standard input; on the others it is empty. Read it on rank 0, and share it with MPI_Bcast."
            }
            false => {
                "The job has no standard input. End the command with `< FILE`, which rank 0 then reads."
            }
        };
        self.starved.retain(|&rank, _| rank > 0 || !has_input);
        let is_read = |it: &&mut Finding| {
            it.code == "crash.signal"
                && it.ranks.iter().all(|rank| self.starved.get(&rank) == Some(&it.location))
        };
        let mut explained = RankSet::default();
        for crash in report.findings.iter_mut().filter(is_read) {
            crash.diagnosis = cause.into();
            explained.extend(crash.ranks.iter());
        }
        let others = self.starved.iter().filter(|it| has_input && !explained.contains(*it.0));
        report.findings.extend(merge_across_ranks(others.map(|(&rank, place)| {
            let symptom = "The program read its standard input, and found nothing there.";
            Finding::warning(NO_INPUT, symptom).because(cause).on(rank).at(place.clone())
        })));
        if !job.living().is_empty() {
            self.starved.clear();
        }
    }
}

impl Observer for Resources {
    fn hear(&mut self, rank: Rank, fact: &Fact) {
        match fact {
            Fact::Team { threads, cores } => {
                drop(self.teams.insert(rank, (*threads, cores.clone())))
            }
            Fact::Suspect(it) if it.code == NO_INPUT => {
                self.starved.entry(rank).or_insert_with(|| it.location.clone());
            }
            _ => {}
        }
    }

    fn annotate(&mut self, job: &mut Job, mut report: Report) -> Result<Report> {
        self.explain_input(job, &mut report);
        let crowding =
            self.crowding(job).filter(|_| !std::mem::replace(&mut self.has_told_of_cores, true));
        Ok(crowding.into_iter().fold(report, Report::note))
    }
}
