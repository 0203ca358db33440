//! Where a rank stands at one moment.

use std::time::Duration;

use bytemuck::{CheckedBitPattern, NoUninit};
use serde::{Deserialize, Serialize};

use crate::{Amount, CommId, SignatureId, SiteId};

/// An [`Op`]'s peer or tag that matches all.
pub const ANY: i32 = -1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    pub phase: Phase,
    /// The call to `MPI_Init` or, once made, to `MPI_Finalize`.
    pub phase_site: SiteId,
    /// One for each thread that is inside MPI.
    pub calls: Vec<InCall>,
    /// In the order of posting.
    pub pending: Vec<Op>,
    /// Nothing changed since the reading before. Only then do ranks add up to one picture.
    pub steady: bool,
    /// How long the rank has got no further.
    pub waited: Duration,
    /// The library has had time to finish the call, if it was going to do so without a peer.
    pub settled: bool,
    /// Another thread could make an MPI call.
    pub threaded: bool,
    /// In a rank that is `threaded`, those that are in no call.
    pub others: Others,
    /// It polls, and does next to nothing else.
    pub is_spinning: bool,
    /// The process no longer exists.
    pub gone: bool,
    /// The record ran out of room, and is incomplete from there on.
    pub overflowed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Others {
    #[default]
    Busy,
    /// Only another thread can wake them, as at a barrier or a lock.
    Asleep,
    None,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, NoUninit, CheckedBitPattern,
)]
#[repr(u32)]
pub enum Phase {
    #[default]
    Starting,
    Running,
    /// Inside `MPI_Finalize` or past it.
    Finalized,
    /// Exiting with no `MPI_Finalize`.
    Exited,
    /// The library has refused a call, and the tracer is aborting the job in its place.
    Refused,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, NoUninit, CheckedBitPattern,
)]
#[repr(u32)]
pub enum Mode {
    Outside,
    /// Returns when all of its operations are complete.
    All,
    /// Returns when one is.
    Any,
    /// A test or probe that has found nothing so far.
    Polling,
    /// What it waits for is not known.
    Unmodelled,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct InCall {
    /// The operations that it waits for have this as their `waiter`.
    pub serial: u64,
    pub site: SiteId,
    pub mode: Mode,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, NoUninit, CheckedBitPattern,
)]
#[repr(u32)]
pub enum OpKind {
    Vacant,
    /// A standard or ready send, which the library may or may not buffer.
    Send,
    SynchronousSend,
    Receive,
    Probe,
    /// A collective that a member may leave before all have come.
    Collective,
    /// A collective that nobody leaves before all have come.
    Barrier,
    /// An access epoch's wait for its target's `MPI_Win_post`, which a library may put off.
    Access,
    SharedLock,
    ExclusiveLock,
    /// Completes without a peer, as a buffered or cancelled send does.
    Local,
    /// A request from a call that is not modelled.
    Unmodelled,
}

/// An operation that has begun, and that the program has not yet seen complete.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Op {
    pub comm: CommId,
    /// Grows with the time of posting.
    pub order: u64,
    /// A send's ticket, or how many collectives on the communicator came before this one.
    pub position: u64,
    pub waiter: u64,
    pub count: u64,
    pub signature: SignatureId,
    pub peer: i32,
    pub tag: i32,
    pub site: SiteId,
    pub kind: OpKind,
    /// Not 0 once the program has cancelled it or freed its request, and so need not wait.
    pub abandoned: u32,
}

impl Op {
    pub const fn new(kind: OpKind, comm: CommId, site: SiteId) -> Op {
        let (order, position, waiter, count, signature, abandoned) = (0, 0, 0, 0, 0, 0);
        let (peer, tag) = (ANY, ANY);
        Op { comm, order, position, waiter, count, signature, peer, tag, site, kind, abandoned }
    }

    pub fn amount(&self) -> Amount {
        Amount { signature: self.signature, count: self.count }
    }

    pub fn carrying(self, amount: Amount) -> Op {
        Op { signature: amount.signature, count: amount.count, ..self }
    }

    /// Whether a message from `source` with `tag` fits, on this operation's communicator.
    pub fn accepts(&self, source: u32, tag: i32) -> bool {
        (self.peer == ANY || self.peer as u32 == source) && (self.tag == ANY || self.tag == tag)
    }
}
