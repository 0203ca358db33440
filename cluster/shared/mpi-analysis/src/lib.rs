//! Proves deadlocks and finds mismatches in what ranks have recorded. Nothing here does I/O.
//!
//! A [`Checker`] is fed each rank's news in rounds. It keeps only what is still unmatched, so its
//! memory does not grow with the length of a run. Wherever knowledge is missing it assumes that the
//! program can go on: a verdict may come late or not at all, but it is never a guess.

mod collectives;
mod comms;
mod deadlock;
mod endings;
mod facts;
mod findings;
mod knots;
mod likely;
mod messages;
mod near_miss;
mod overview;
mod receiving;
mod signatures;
mod waits;
mod windows;
mod wording;

use haloscope_base::{Location, Rank};
use haloscope_mpi_record::{CommId, Entry, Fault, Phase, Record, SiteId, Standing};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

pub use deadlock::{Deadlock, Link, Part, Waiting};
pub use overview::{Message, Pending, Stall};

use comms::Comm;
use facts::Facts;
use findings::Findings;
use messages::Inbox;
use windows::{Step, Windows};

/// With more unmatched entries than this, the checker gives up and says so.
const MOST_UNMATCHED: usize = 1 << 20;

/// What is new of one rank.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct News {
    pub rank: Rank,
    pub records: Vec<Record>,
    /// The user's line for each new site that has one.
    pub places: Vec<(SiteId, Location)>,
    pub standing: Standing,
}

impl News {
    /// A busy rank has tens of thousands of records a round, so they travel without field names.
    pub fn pack(&self) -> Vec<u8> {
        postcard::to_allocvec(self).expect("news is plain data")
    }

    pub fn unpack(bytes: &[u8]) -> Option<News> {
        postcard::from_bytes(bytes).ok()
    }
}

/// What is known of a rank's process from outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    Running,
    /// Stopped in the debugger, crashed or failed. Those who wait for it are not deadlocked.
    Stopped,
    /// Exited with code 0.
    Exited,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Traffic {
    pub messages: u64,
    pub bytes: u64,
}

pub struct Checker {
    /// By rank, as are the inboxes.
    ranks: Vec<Facts>,
    inboxes: Vec<Inbox>,
    comms: FxHashMap<CommId, Comm>,
    /// Communicators that every member has freed, with the round in which the last did.
    freed: Vec<(CommId, u64)>,
    traffic: FxHashMap<(Rank, Rank), Traffic>,
    /// For each channel that has delivered a message, where the last one was sent.
    senders: FxHashMap<(Rank, messages::Origin), haloscope_mpi_record::SiteId>,
    windows: Windows,
    findings: Findings,
    /// Tells apart the accesses that begin at one byte.
    serial: usize,
    /// A receive that may have a message is taken to have none.
    is_guessing: bool,
    round: u64,
    unmatched: usize,
    overflowed: bool,
    /// Messages whose datatypes were not compared, since their order was not known.
    uncompared: u64,
}

impl Checker {
    pub fn new(size: u32) -> Checker {
        Checker {
            ranks: (0..size).map(|_| Facts::default()).collect(),
            inboxes: (0..size).map(|_| Inbox::default()).collect(),
            comms: FxHashMap::default(),
            freed: Vec::new(),
            traffic: FxHashMap::default(),
            senders: FxHashMap::default(),
            findings: Findings::default(),
            windows: Windows::default(),
            serial: 0,
            is_guessing: false,
            round: 0,
            unmatched: 0,
            overflowed: false,
            uncompared: 0,
        }
    }

    /// Takes in one reading of the ranks, begun after the one before it had ended.
    pub fn absorb(&mut self, round: impl IntoIterator<Item = News>) {
        self.round += 1;
        // What is known of a rank that no longer answers may be out of date.
        for standing in self.ranks.iter_mut().map(|facts| &mut facts.standing) {
            standing.steady &= standing.gone || standing.phase == Phase::Finalized;
        }
        for News { rank, records, places, standing } in round {
            let Some(facts) = self.ranks.get_mut(rank as usize) else { continue };
            facts.standing = standing;
            let mut places: FxHashMap<SiteId, Location> = places.into_iter().collect();
            for record in records {
                self.absorb_record(rank, record, &mut places);
            }
        }
        self.check_windows();
        self.forget_freed();
        if self.unmatched > MOST_UNMATCHED {
            self.overflowed = true;
            self.inboxes.fill_with(Inbox::default);
            self.comms.clear();
            self.unmatched = 0;
        }
    }

    fn absorb_record(
        &mut self,
        rank: Rank,
        record: Record,
        places: &mut FxHashMap<SiteId, Location>,
    ) {
        let facts = &mut self.ranks[rank as usize];
        match record {
            Record::Site { id, call, is_unwinding, .. } => {
                facts.add_site(id, call, places.remove(&id));
                facts.unwinding.extend(is_unwinding.then_some(id));
            }
            Record::Unfreed { site, count } => drop(facts.unfreed.insert(site, count)),
            Record::Signature(id, signature) => facts.add_signature(id, signature),
            Record::Fault(fault) => self.report_fault(rank, *fault),
            _ if self.overflowed || facts.misfit => {}
            Record::Run { entry: Entry::Send(send), ticket, count } => {
                self.send(rank, send, ticket, count)
            }
            Record::Run { entry: Entry::Receive(receive), count, .. } => {
                self.receive(rank, receive, count)
            }
            Record::Run { entry: Entry::Collective(part), count, .. } => {
                self.join(rank, *part, count)
            }
            Record::Withdrawn(channel) => self.withdraw(rank, channel),
            Record::Communicator(comm) => self.introduce(rank, comm),
            Record::Freed(comm) => self.free(comm),
            Record::Unmodelled(site, comm) => self.abandon(rank, site, comm),
            Record::Window { window, bytes, unit } => {
                self.windows.describe(window, rank, bytes, unit)
            }
            Record::Exposure(window, origins) => self.windows.expose(window, rank, &origins),
            Record::Access(access) => self.windows.note(rank, Step::Access(access)),
            Record::Completion(completion) => self.windows.note(rank, Step::Completion(completion)),
            // The agent compares these with the program's declarations.
            Record::Buffer(_) => {}
        }
    }

    fn report_fault(&mut self, rank: Rank, fault: Fault) {
        let facts = &self.ranks[rank as usize];
        let finding = fault.located(|site| facts.place(site)).on(rank);
        self.findings.add_seen_by_rank(finding);
    }

    /// Point-to-point traffic so far, by sender and receiver.
    pub fn traffic(&self) -> impl Iterator<Item = (Rank, Rank, Traffic)> + '_ {
        self.traffic.iter().map(|(&(from, to), &traffic)| (from, to, traffic))
    }

    fn all_ranks(&self) -> impl Iterator<Item = (Rank, &Facts)> {
        (0..).zip(&self.ranks)
    }

    fn facts(&self, rank: Rank) -> &Facts {
        &self.ranks[rank as usize]
    }
}
