//! The operations that have begun and not yet completed.
//!
//! A receive enters the ledger when it completes, because only then is a wildcard's source known.
//! Yet receives *match* in the order of posting, and the ledger must keep that order.

use std::collections::BTreeMap;
use std::rc::Rc;

use haloscope_mpi_record::{ANY, Channel, CommId, Entry, Mode, Op, OpKind, Record, Transfer};

use crate::abi::abi;
use crate::arrival::Arrival;
use crate::buffers::Watch;
use crate::call::Call;
use crate::comms::Comm;
use crate::library::{Word, pmpi};
use crate::spec::Role;
use crate::{Locked, Tracer, errors};

/// An operation's place, here and in the record.
pub type Place = usize;

/// Kept for the calls that go the short way.
pub const EXPRESS_PLACE: Place = 0;
/// Kept for a probe that has found nothing, so that it shows between the calls of a loop.
pub const PROBE_PLACE: Place = 1;
const FIRST_PLACE: Place = 2;

pub const VACANT: Op = Op::new(OpKind::Vacant, 0, 0);

pub struct Operation {
    pub op: Op,
    /// Translates a wildcard receive's source.
    pub comm: Option<Rc<Comm>>,
    /// The program's buffers that it uses.
    pub watches: Vec<Watch>,
    /// The window and the turn of a one-sided call.
    pub access: Option<(CommId, u64)>,
    /// Where the program had its request put.
    pub request_address: Word,
    /// The request of the barrier that strict mode adds to a non-blocking collective.
    pub barrier: Option<Word>,
    /// The channel of a send that the program has asked to cancel.
    pub cancelled_send: Option<Channel>,
    /// Its request is known to share a handle with others.
    pub shared: bool,
    pub arrivals: Vec<Arrival>,
    listed: bool,
}

#[derive(Default)]
pub struct Pending {
    operations: Vec<Operation>,
    vacant: Vec<Place>,
    posted: u64,
    /// Non-blocking receives that are not in the ledger yet, by pattern and order.
    receives: BTreeMap<(CommId, i32, i32, u64), Place>,
    /// A receive posted before this may enter the ledger after one that matched later.
    overtaken_before: u64,
}

impl std::ops::Index<Place> for Pending {
    type Output = Operation;

    #[inline]
    fn index(&self, place: Place) -> &Operation {
        &self.operations[place - FIRST_PLACE]
    }
}

impl std::ops::IndexMut<Place> for Pending {
    #[inline]
    fn index_mut(&mut self, place: Place) -> &mut Operation {
        &mut self.operations[place - FIRST_PLACE]
    }
}

impl Pending {
    #[inline]
    pub fn next_order(&mut self) -> u64 {
        self.posted += 1;
        self.posted
    }

    #[inline]
    pub fn has_receives(&self) -> bool {
        !self.receives.is_empty()
    }
}

fn key(op: &Op) -> (CommId, i32, i32, u64) {
    (op.comm, op.peer, op.tag, op.order)
}

impl Tracer {
    /// Adds an operation, for which the call now being entered waits.
    #[inline]
    pub fn add(&mut self, op: Op) -> Place {
        let op = Op { order: self.pending.next_order(), waiter: self.serial, ..op };
        let operation = Operation {
            op,
            comm: None,
            watches: Vec::new(),
            access: None,
            request_address: 0,
            barrier: None,
            cancelled_send: None,
            shared: false,
            arrivals: Vec::new(),
            listed: false,
        };
        let place =
            self.pending.vacant.pop().unwrap_or(FIRST_PLACE + self.pending.operations.len());
        match self.pending.operations.get_mut(place - FIRST_PLACE) {
            Some(vacant) => *vacant = operation,
            None => self.pending.operations.push(operation),
        }
        self.record.set_op(place, op);
        place
    }

    #[inline]
    pub fn change(&mut self, place: Place, change: impl FnOnce(&mut Op)) {
        change(&mut self.pending[place].op);
        self.record.set_op(place, self.pending[place].op);
    }

    /// Makes the call now being entered wait for an earlier operation.
    pub fn await_op(&mut self, place: Place) {
        let serial = self.serial;
        self.change(place, |op| op.waiter = serial);
    }

    /// Notes that a receive outlasts its call, so that later ones can see it ahead of them.
    pub fn list_receive(&mut self, place: Place) {
        if self.pending[place].op.kind == OpKind::Receive {
            self.pending[place].listed = true;
            self.pending.receives.insert(key(&self.pending[place].op), place);
        }
    }

    #[inline]
    fn unlist(&mut self, place: Place) {
        if std::mem::take(&mut self.pending[place].listed) {
            self.pending.receives.remove(&key(&self.pending[place].op));
        }
    }

    #[inline]
    pub fn release_buffers(&mut self, place: Place, completing: Option<&Call>) {
        for watch in std::mem::take(&mut self.pending[place].watches) {
            self.unwatch(watch, completing);
        }
        if let Some(access) = self.pending[place].access.take() {
            self.complete_request(completing, access);
        }
    }

    #[inline]
    pub fn remove(&mut self, place: Place) {
        self.release_buffers(place, None);
        self.end_history(place, None);
        self.close_match(place, None);
        self.unlist(place);
        if let Some(barrier) = self.pending[place].barrier.take() {
            self.keep_stray_barrier(barrier);
        }
        self.pending[place].comm = None;
        self.change(place, |op| *op = VACANT);
        self.pending.vacant.push(place);
    }

    /// Whether settling the operation takes its status.
    #[inline]
    pub fn needs_status(&self, place: Place) -> bool {
        let Operation { op, cancelled_send, arrivals, .. } = &self.pending[place];
        let open = op.peer == ANY || op.tag == ANY || op.abandoned != 0;
        (op.kind == OpKind::Receive && open)
            || cancelled_send.is_some()
            || arrivals.iter().any(Arrival::needs_status)
    }

    /// Enters what a completed operation turned out to do.
    #[inline]
    pub fn settle(&mut self, place: Place, status: Word) {
        self.end_history(place, Some(status));
        let op = self.pending[place].op;
        let cancelled = || {
            let mut cancelled = 0i32;
            pmpi!(Test_cancelled(status, &raw mut cancelled));
            cancelled != 0
        };
        if let Some(channel) = self.pending[place].cancelled_send.take().filter(|_| cancelled()) {
            self.record.record(&Record::Withdrawn(channel));
        }
        let has_matched = op.kind == OpKind::Receive && (op.abandoned == 0 || !cancelled());
        if op.abandoned != 0 && op.kind == OpKind::Receive {
            self.note_course(has_matched.into());
        }
        if has_matched {
            // A script cannot choose for a persistent receive, but it can tell when that chooses otherwise.
            if !self.close_match(place, Some(status)) && (op.peer == ANY || op.tag == ANY) {
                let (source, tag) = abi().source_and_tag(status);
                self.note_course((source as u64) << 32 ^ tag as u64);
            }
            match self.matched_channel(place, status) {
                Some(channel) => self.enter_receive(place, channel),
                None => self.give_up_on(op.comm, op.site),
            }
        }
        self.unlist(place);
    }

    #[inline]
    pub fn matched_channel(&self, place: Place, status: Word) -> Option<Channel> {
        let Operation { op, comm, .. } = &self.pending[place];
        let found = || abi().source_and_tag(status);
        let peer = match op.peer {
            ANY => *comm.as_ref()?.peers().get(found().0 as usize)?,
            peer => peer as u32,
        };
        Some(Channel { comm: op.comm, peer, tag: if op.tag == ANY { found().1 } else { op.tag } })
    }

    #[inline]
    fn enter_receive(&mut self, place: Place, channel: Channel) {
        self.unlist(place);
        let certain = self.pending.receives.is_empty() || self.enter_earlier(place, channel);
        self.enter_one(place, channel, certain);
    }

    /// Enters a receive that is bound to match on its channel some day.
    pub fn enter_unseen_receive(&mut self, place: Place) {
        self.unlist(place);
        let op = self.pending[place].op;
        let alone = self.pending.receives.is_empty();
        if !alone {
            self.pending.overtaken_before = self.pending.posted + 1;
        }
        self.enter_one(place, Channel { comm: op.comm, peer: op.peer as u32, tag: op.tag }, alone);
    }

    /// Earlier receives that could have taken this message must have matched others before it.
    /// Enters those whose channel is known, and returns whether that was all of them.
    fn enter_earlier(&mut self, place: Place, channel: Channel) -> bool {
        let (order, source) = (self.pending[place].op.order, channel.peer as i32);
        let earlier = |peer, tag| (channel.comm, peer, tag, 0)..(channel.comm, peer, tag, order);
        let wildcards = [(ANY, channel.tag), (source, ANY), (ANY, ANY)];
        let receives = &self.pending.receives;
        let exact: Vec<Place> =
            receives.range(earlier(source, channel.tag)).map(|r| *r.1).collect();
        let certain =
            wildcards.iter().all(|&(p, t)| receives.range(earlier(p, t)).next().is_none())
                && exact.iter().all(|&place| self.pending[place].op.abandoned == 0);
        if !certain {
            self.pending.overtaken_before = self.pending.overtaken_before.max(order);
        }
        for place in exact {
            if self.pending[place].op.abandoned == 0 {
                self.unlist(place);
                self.enter_one(place, channel, certain);
                self.change(place, |op| op.kind = OpKind::Local);
            }
        }
        certain
    }

    #[inline]
    fn enter_one(&mut self, place: Place, channel: Channel, certain: bool) {
        let op = self.pending[place].op;
        let in_order = certain && op.order >= self.pending.overtaken_before && self.keeps_order();
        let (amount, site) = (op.amount(), op.site);
        self.record.enter(Entry::Receive(Transfer { channel, amount, site, in_order }));
    }
}

/// A message that was too long for its receive has matched it all the same.
#[inline]
pub fn matched(result: i32) -> bool {
    result == 0 || errors::class_of(result) == abi().int("MPI_ERR_TRUNCATE")
}

impl Locked {
    /// Runs a call that began `ops`. They end with it, or pass to the request that it makes.
    #[inline]
    pub fn run(self, call: &Call, ops: &[Place]) -> (Locked, i32) {
        self.run_by(call, ops, Call::forward)
    }

    #[inline]
    pub fn run_by(
        mut self,
        call: &Call,
        ops: &[Place],
        by: impl FnOnce(&Call) -> i32,
    ) -> (Locked, i32) {
        let blocks = !call.has(Role::Request);
        self.mark(call);
        self.show(call, if blocks { Mode::All } else { Mode::Outside });
        drop(self);
        let result = by(call);
        let mut tracer = crate::lock();
        for &place in ops {
            if !blocks && result == 0 {
                tracer.attach(call.word(Role::Request), 0, place);
                continue;
            }
            if blocks && matched(result) {
                tracer.settle(place, call.word(Role::Status));
            } else {
                let comm = tracer.pending[place].op.comm;
                tracer.give_up_on(comm, call.site);
            }
            tracer.remove(place);
        }
        tracer.ask_after_overtaken();
        tracer.leave(call);
        (tracer, result)
    }
}
