//! `%why --go`: back to the store that left a value.
//!
//! A trail knows the store's instruction, but not which of its passes it was. A scouting run to the
//! present tells that, and a second run then stops there.

use anyhow::{Context, Result, bail, ensure};
use haloscope_allocation::Cluster;
use haloscope_base::{Rank, RankSet};
use haloscope_inspection::Site;
use haloscope_job::{Back, Job, Jobs, Reached};
use haloscope_report::Report;
use haloscope_trail::sought::Sought;
use haloscope_trail::table::What;
use haloscope_wire::history::{Query, Reply, Step, Value};

use crate::why::{ask, follow_messages};

fn trail(job: &mut Job, ranks: &RankSet, expression: &str) -> Result<(Rank, Value)> {
    let mut failure = None;
    for rank in ranks.iter() {
        match ask(job, Query::Value { ranks: rank.into(), expression: expression.into() })?.pop() {
            Some((_, Reply::Value(mut value))) => {
                return follow_messages(job, &mut value).map(|()| (rank, value));
            }
            Some((_, Reply::Failed(why))) => {
                _ = failure.get_or_insert(format!("`{expression}` on rank {rank}: {why}"))
            }
            _ => {}
        }
    }
    bail!(failure.unwrap_or_default())
}

fn computes(step: &Step) -> bool {
    use What::*;
    matches!(step.what, Computed | Assigned | Partial | Passed | Input | Reduced | Made | Spread)
}

/// Among `ranks`, the value of the first that has one is followed.
pub fn go_to_store(
    jobs: &mut Jobs,
    cluster: &mut Cluster,
    ranks: &RankSet,
    expression: &str,
    at: Option<&Site>,
) -> Result<Report> {
    let (rank, value) = trail(jobs.job()?, ranks, expression)?;
    let is_wanted = |step: &Step| match at {
        Some(at) => {
            (computes(step) || step.what == What::Copied)
                && step.line.as_ref().is_some_and(|it| at.is_line(it))
        }
        None => computes(step),
    };
    let Some(index) = value.steps.iter().position(|it| it.store.is_some() && is_wanted(it)) else {
        let lacking = at.map_or("does not lead to a store that computed it".into(), |at| {
            format!("has no store at {at}")
        });
        bail!(
            "the trail of `{expression}` on rank {rank} {lacking}. `%why {expression}` shows it."
        );
    };
    let step = &value.steps[index];
    let (code, stamp) = step.store.clone().context("it has a store")?;
    let sought =
        Sought { rank: step.rank, code, clock: computes(step).then_some(stamp), bits: value.bits };
    if let Reached::Elsewhere(report) = jobs.scout(&sought, rank, cluster)? {
        return Ok(report);
    }

    let job = jobs.job()?;
    let (_, again) = trail(job, &rank.into(), expression)?;
    ensure!(
        again.bits == value.bits,
        "a second run has {} for `{expression}`, where the first had {}, so it is not the past. The job stands at the same point of that run.",
        again.text,
        value.text
    );
    let stores =
        again.steps.iter().filter(|it| it.rank == step.rank).filter_map(|it| it.store.as_ref());
    let stamp = stores.into_iter().find(|it| it.0 == sought.code).map_or(0, |it| it.1);
    let Some((_, Reply::Candidate(tick))) =
        ask(job, Query::Candidate { rank: step.rank, stamp })?.pop()
    else {
        bail!(
            "which pass of that line stored it cannot be told. `%back --at FILE:LINE --hit N` goes to any pass."
        );
    };
    let report =
        jobs.back(&Back::Store { rank: step.rank, tick, line: step.line.clone() }, None, cluster)?;
    Ok(report.note(format!(
        "This line is about to store the {} that reached `{expression}` on rank {rank}.",
        value.text
    )))
}
