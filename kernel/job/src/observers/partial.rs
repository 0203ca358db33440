//! What the ranks say has been checked only in part.

use std::collections::BTreeMap;

use anyhow::Result;
use haloscope_base::{Fact, Rank, RankSet};
use haloscope_report::Output;

use super::Observer;
use crate::Job;
use crate::plan::Plan;

#[derive(Default)]
struct Partial(BTreeMap<String, RankSet>);

pub(super) fn prepare(_: &mut Plan, _: &Output) -> Result<Option<Box<dyn Observer>>> {
    Ok(Some(Box::new(Partial::default())))
}

impl Observer for Partial {
    fn hear(&mut self, rank: Rank, fact: &Fact) {
        if let Fact::Unchecked(what) = fact {
            self.0.entry(what.clone()).or_default().insert(rank);
        }
    }

    fn gaps(&self, job: &Job) -> Vec<String> {
        let said = self.0.iter().map(|(what, ranks)| format!("On {}, {what}", ranks.named()));
        let unseen = "The program is statically linked, so its MPI calls are not checked and a crash is not frozen.";
        said.chain(job.plan.launch.is_static().then(|| unseen.into())).collect()
    }
}
