//! Reads the MPI records of the node's ranks for the kernel.

mod declarations;
mod places;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anyhow::Result;
use haloscope_base::Rank;
use haloscope_binary::Lines;
use haloscope_mpi_record::{Cartesian, CommId, Reader, Record, Update};
use haloscope_wire::mpi::{Answer, Query};
use serde_bytes::ByteBuf;

use crate::rank::Ranks;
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

impl State {
    /// Opens the records of ranks that have made their first MPI call.
    fn open_records(&mut self, ranks: &Ranks) {
        for (&rank, local) in ranks {
            if let Entry::Vacant(entry) = self.ranks.entry(rank)
                && let Some(reader) = Reader::open(&local.folder)
            {
                entry.insert(Followed { reader, kept: Vec::new(), cartesians: Vec::new() });
            }
        }
    }

    pub fn answer(
        &mut self,
        ranks: &Ranks,
        lines: &mut Lines,
        Query { round, absorbed }: Query,
    ) -> Result<Answer> {
        self.open_records(ranks);
        self.unconfirmed.retain(|&(sent, _)| sent > absorbed);
        let mut crowded = false;
        for (&rank, followed) in &mut self.ranks {
            let update = followed.read();
            crowded |= update.crowded;
            let news = self.places.news(rank, update, lines);
            self.unconfirmed.push((round, news.pack().into()));
        }
        Ok(Answer {
            news: self.unconfirmed.iter().map(|(_, news)| news.clone()).collect(),
            crowded,
        })
    }

    /// The layout of the rank's Cartesian communicator. Of several, it is the latest of those with the
    /// most axes, since rows and columns are cut from the whole grid.
    pub fn cartesian(&mut self, ranks: &Ranks, rank: Rank) -> Option<Cartesian> {
        self.open_records(ranks);
        let followed = self.ranks.get_mut(&rank)?;
        followed.kept = followed.read().records;
        followed.cartesians.iter().map(|(_, grid)| grid).max_by_key(|grid| grid.dims.len()).cloned()
    }
}
