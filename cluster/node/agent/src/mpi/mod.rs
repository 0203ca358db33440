//! Reads the MPI records of the node's ranks for the kernel.

mod declarations;
mod fortran;
mod places;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anyhow::Result;
use haloscope_base::Rank;
use haloscope_mpi_record::{Cartesian, CommId, Reader, Record, Update};
use haloscope_wire::mpi::{Answer, Query};
use serde_bytes::ByteBuf;

use crate::node::Node;
use places::Places;

#[derive(Default)]
pub struct State {
    ranks: BTreeMap<Rank, Followed>,
    places: Places,
    /// What has been sent and may not have arrived, with its round.
    unconfirmed: Vec<(u64, ByteBuf)>,
}

struct Followed {
    reader: Reader,
    /// Read for another purpose, and not yet passed on.
    kept: Vec<Record>,
    /// Of the communicators that are not freed, oldest first.
    cartesians: Vec<(CommId, Cartesian)>,
}

impl Followed {
    fn read(&mut self) -> Update {
        let mut update = self.reader.read();
        for record in &update.records {
            match record {
                Record::Communicator(comm) => {
                    self.cartesians.extend(comm.cartesian.clone().map(|grid| (comm.id, grid)));
                }
                Record::Freed(freed) => self.cartesians.retain(|(id, _)| id != freed),
                _ => {}
            }
        }
        update.records.splice(..0, self.kept.drain(..));
        update
    }
}

/// Opens the records of ranks that have made their first MPI call.
fn open_records(node: &mut Node) {
    for (&rank, local) in &node.ranks {
        if let Entry::Vacant(entry) = node.mpi.ranks.entry(rank)
            && let Some(reader) = Reader::open(&local.folder)
        {
            entry.insert(Followed { reader, kept: Vec::new(), cartesians: Vec::new() });
        }
    }
}

pub fn answer(node: &mut Node, Query { round, absorbed }: Query) -> Result<Answer> {
    open_records(node);
    let state = &mut node.mpi;
    state.unconfirmed.retain(|&(sent, _)| sent > absorbed);
    let mut crowded = false;
    for (&rank, followed) in &mut state.ranks {
        let update = followed.read();
        crowded |= update.crowded;
        let news = state.places.news(rank, update, &mut node.lines);
        state.unconfirmed.push((round, news.pack().into()));
    }
    Ok(Answer { news: state.unconfirmed.iter().map(|(_, news)| news.clone()).collect(), crowded })
}

/// The layout of the rank's Cartesian communicator. Of several, it is the latest of those with the
/// most axes, since rows and columns are cut from the whole grid.
pub fn cartesian(node: &mut Node, rank: Rank) -> Option<Cartesian> {
    open_records(node);
    let followed = node.mpi.ranks.get_mut(&rank)?;
    followed.kept = followed.read().records;
    followed.cartesians.iter().map(|(_, grid)| grid).max_by_key(|grid| grid.dims.len()).cloned()
}
