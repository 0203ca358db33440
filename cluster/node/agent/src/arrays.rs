//! Reads and reduces the arrays of the node's ranks.

use std::collections::HashMap;

use anyhow::Result;
use haloscope_base::{Rank, RankSet};
use haloscope_debugger::Debugger;
use haloscope_grids::Cartesian;
use haloscope_memory::{Misfit, Reader, Recipes};
use haloscope_wire::arrays::{Answer, Batch, Description, Query, Reply, Visit};

use crate::rank::{LocalRank, Ranks};
use crate::{debug, mpi};

#[derive(Default)]
pub struct State {
    /// By rank and site.
    recipes: HashMap<(Rank, u32), Recipes>,
}

impl State {
    pub fn answer(
        &mut self,
        all: &Ranks,
        debug: &mut debug::State,
        mpi: &mut mpi::State,
        query: Query,
    ) -> Result<Answer> {
        let (ranks, visit) = match &query {
            Query::Describe { ranks, .. } => (ranks.clone(), None),
            Query::Work { batches, visit } => {
                let blocks = batches.iter().flat_map(|batch| &batch.blocks);
                (blocks.map(|block| block.rank).collect::<RankSet>(), *visit)
            }
        };
        let mut replies = Vec::new();
        for local in ranks.iter().filter_map(|rank| all.get(&rank)) {
            let rank = local.rank;
            let cartesian = matches!(query, Query::Describe { .. })
                .then(|| mpi.cartesian(all, rank))
                .flatten()
                .map(cartesian);
            let reply =
                self.read(debug.debugger(all, rank)?, local, visit, |reader| match &query {
                    Query::Work { batches, .. } => work(reader, rank, batches),
                    Query::Describe { integers, operands, .. } => {
                        describe(reader, integers, operands)
                            .map(|found| Reply::Described(Description { cartesian, ..found }))
                    }
                });
            replies.push((rank, reply.unwrap_or_else(refusal)));
        }
        Ok(replies)
    }

    /// With what earlier visits to the line have shown of the rank's arrays.
    pub fn read<T>(
        &mut self,
        debugger: &mut Debugger,
        local: &LocalRank,
        visit: Option<Visit>,
        look: impl FnOnce(&mut Reader) -> Result<T>,
    ) -> Result<T> {
        let key = |visit: Visit| (local.rank, visit.site);
        let known = |it| self.recipes.remove(&key(it)).unwrap_or_default().at_visit(it.number);
        let mut recipes = visit.map(known).unwrap_or_default();
        let seen = look(&mut Reader::new(debugger, local.rank, &local.folder, &mut recipes))?;
        self.recipes.extend(visit.map(|it| (key(it), recipes)));
        Ok(seen)
    }
}

fn cartesian(found: haloscope_mpi_record::Cartesian) -> Cartesian {
    let [dims, coords] =
        [found.dims, found.coords].map(|all| all.into_iter().map(i64::from).collect());
    Cartesian { dims, periods: found.periods, coords }
}

fn describe(reader: &mut Reader, integers: &[String], operands: &[String]) -> Result<Description> {
    Ok(Description {
        integers: integers.iter().map(|text| reader.integer(text)).collect::<Result<_>>()?,
        operands: operands.iter().map(|text| reader.declared(text)).collect::<Result<_>>()?,
        cartesian: None,
    })
}

fn work(reader: &mut Reader, rank: Rank, batches: &[Batch]) -> Result<Reply> {
    let tasks = batches.iter().flat_map(|batch| batch.tasks.iter().map(move |task| (batch, task)));
    let mut outcomes = Vec::new();
    for (number, (batch, task)) in tasks.enumerate() {
        for block in batch.blocks.iter().filter(|block| block.rank == rank) {
            outcomes.push((
                number,
                block.id(),
                task.run(block, &mut reader.over(block, batch.dims))?,
            ));
        }
    }
    Ok(Reply::Done(outcomes))
}

fn refusal(error: anyhow::Error) -> Reply {
    match error.downcast_ref::<Misfit>() {
        Some(why) => Reply::Misfit(format!("{error} {why}")),
        None => Reply::Failed(format!("{error:#}")),
    }
}
