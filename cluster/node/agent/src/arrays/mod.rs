//! Reads and reduces the arrays of the node's ranks.

use std::collections::HashMap;

use anyhow::Result;
use haloscope_base::{Rank, RankSet};
use haloscope_grids::Cartesian;
use haloscope_memory::{Misfit, Reader, Recipes};
use haloscope_wire::arrays::{Answer, Batch, Description, Query, Reply, Visit};

use crate::node::Node;

#[derive(Default)]
pub struct State {
    /// By rank and site.
    recipes: HashMap<(Rank, u32), Recipes>,
}

pub fn answer(node: &mut Node, query: Query) -> Result<Answer> {
    let (ranks, visit) = match &query {
        Query::Describe { ranks, .. } => (ranks.clone(), None),
        Query::Work { batches, visit } => {
            let blocks = batches.iter().flat_map(|batch| &batch.blocks);
            (blocks.map(|block| block.rank).collect::<RankSet>(), *visit)
        }
    };
    let mut replies = Vec::new();
    for rank in ranks.iter() {
        let Some(folder) = node.ranks.get(&rank).map(|local| local.folder.clone()) else {
            continue;
        };
        let known = |visit: Visit| {
            node.arrays
                .recipes
                .remove(&(rank, visit.site))
                .unwrap_or_default()
                .at_visit(visit.number)
        };
        let mut recipes = visit.map(known).unwrap_or_default();
        let cartesian =
            matches!(query, Query::Describe { .. }).then(|| cartesian(node, rank)).flatten();
        let debugger = node.debug.debugger(&node.ranks, rank)?;
        let mut reader = Reader::new(debugger, rank, &folder, &mut recipes);
        let reply = match &query {
            Query::Work { batches, .. } => work(&mut reader, rank, batches),
            Query::Describe { integers, operands, .. } => describe(&mut reader, integers, operands)
                .map(|found| Reply::Described(Description { cartesian, ..found })),
        };
        if let (Some(visit), Ok(_)) = (visit, &reply) {
            node.arrays.recipes.insert((rank, visit.site), recipes);
        }
        replies.push((rank, reply.unwrap_or_else(refusal)));
    }
    Ok(replies)
}

fn cartesian(node: &mut Node, rank: Rank) -> Option<Cartesian> {
    let found = crate::mpi::cartesian(node, rank)?;
    let [dims, coords] =
        [found.dims, found.coords].map(|all| all.into_iter().map(i64::from).collect());
    Some(Cartesian { dims, periods: found.periods, coords })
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
        if let Some(block) = batch.blocks.iter().find(|block| block.rank == rank) {
            outcomes.push((number, task.run(block, &mut reader.over(block, batch.dims))?));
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
