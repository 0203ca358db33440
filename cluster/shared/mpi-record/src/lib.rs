//! The record of MPI calls that a rank shares with its node's agent.
//!
//! It is one mapped file of fixed size, so it outlives a crash and never grows. It has two parts:
//! a *ledger* of all that the rank has sent, received and joined, which the agent drains, and the
//! rank's *standing*, which is the call that it is in and the operations that it has pending.

mod access;
mod buffer;
mod datatype;
mod ledger;
mod reader;
mod rest;
mod shared;
mod standing;
pub mod task;
mod writer;

pub use access::{Access, Completion, Cover, Effect, shared_bytes};
pub use buffer::{BufferUse, FrameSlot, Home, Part};
pub use datatype::{Amount, Basic, Class, Signature, SignatureId};
pub use ledger::{
    COMPLETE_TAG, Cartesian, Channel, Collective, Communicator, Entry, FREED_HERE, Fault, Group,
    IN_USE, POST_TAG, REFUSED, Record, Root, Share, Ticket, Transfer,
};
pub use reader::{Reader, Update};
pub use shared::{MOST_OPS, MOST_THREADS};
pub use standing::{ANY, InCall, Mode, Op, OpKind, Others, Phase, Standing};
pub use writer::Writer;

/// An MPI function called from one stack. Counted by each rank for itself, from 1.
pub type SiteId = u32;

/// The same on all members of a communicator or window.
pub type CommId = u64;
