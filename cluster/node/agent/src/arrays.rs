//! Reads and reduces the arrays of the node's ranks.

use std::collections::HashMap;

use anyhow::Result;
use haloscope_base::{Rank, RankSet};
use haloscope_grids::Cartesian;
use haloscope_memory::{Misfit, Reader, Recipes};
use haloscope_wire::arrays::{Answer, Batch, Description, Query, Reply, Visit};

use crate::rank::Ranks;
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
        for rank in ranks.iter() {
            let Some(folder) = all.get(&rank).map(|local| local.folder.clone()) else {
                continue;
            };
            let known = |visit: Visit| {
                self.recipes.remove(&(rank, visit.site)).unwrap_or_default().at_visit(visit.number)
            };
            let mut recipes = visit.map(known).unwrap_or_default();
            let cartesian = matches!(query, Query::Describe { .. })
                .then(|| mpi.cartesian(all, rank))
                .flatten()
                .map(cartesian);
            let debugger = debug.debugger(all, rank)?;
            let mut reader = Reader::new(debugger, rank, &folder, &mut recipes);
            let reply = match &query {
                Query::Work { batches, .. } => work(&mut reader, rank, batches),
                Query::Describe { integers, operands, .. } => {
                    describe(&mut reader, integers, operands)
                        .map(|found| Reply::Described(Description { cartesian, ..found }))
                }
            };
            if let (Some(visit), Ok(_)) = (visit, &reply) {
                self.recipes.insert((rank, visit.site), recipes);
            }
            replies.push((rank, reply.unwrap_or_else(refusal)));
        }
        Ok(replies)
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
