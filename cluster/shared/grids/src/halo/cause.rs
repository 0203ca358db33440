//! What wrong ghost values can turn out to be, and where that points.

use haloscope_base::Rank;

use super::{Mismatch, Side};
use crate::{AXES, Number};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// Copied from a halo of another side, which was wrong already.
    Inherited(Rank, Side),
    /// The values that were right this many passes ago.
    PreviousPass(usize),
    /// History shows them to be copies of the right cells.
    Stale,
    NeverWritten(Number),
    /// Each ghost holds what lies `by` cells along `axis` from its source.
    Shifted {
        axis: usize,
        by: i64,
        in_pack: bool,
    },
    /// The sender's edge that faces the other way, or what belongs in the opposite halo.
    OppositeSide {
        in_pack: bool,
    },
    OwnEdge,
    Transposed,
    /// The layers are in reverse order.
    Reversed,
    WrongNeighbour(Rank),
    SinglePrecision,
    /// The right values in some other order.
    Reordered,
}

impl Cause {
    pub fn code(&self) -> &'static str {
        match self {
            Cause::Inherited(..) => "inherited",
            Cause::PreviousPass(_) => "previous-pass",
            Cause::Stale => "stale",
            Cause::NeverWritten(_) => "never-written",
            Cause::Shifted { .. } => "shifted",
            Cause::OppositeSide { .. } => "opposite-side",
            Cause::OwnEdge => "own-edge",
            Cause::Transposed => "transposed",
            Cause::Reversed => "reversed",
            Cause::WrongNeighbour(_) => "wrong-neighbour",
            Cause::SinglePrecision => "single-precision",
            Cause::Reordered => "reordered",
        }
    }

    /// Completes "The values are …".
    pub fn name(&self) -> String {
        match *self {
            Cause::Inherited(rank, side) => format!("passed on from rank {rank}'s {side} halo"),
            Cause::PreviousPass(1) => "stale: the previous pass's".into(),
            Cause::PreviousPass(age) => format!("stale: those of a previous pass, {age} ago"),
            Cause::Stale => "true copies of the right cells, which have changed since".into(),
            Cause::NeverWritten(value) => format!("all {value}, as if never written"),
            Cause::Shifted { axis, by, .. } => {
                let count = if by.abs() == 1 { "one".into() } else { by.abs().to_string() };
                let (axis, way) = (AXES[axis], if by > 0 { "higher" } else { "lower" });
                format!("shifted by {count}: they come from {way} {axis}")
            }
            Cause::OppositeSide { .. } => "the opposite side's".into(),
            Cause::OwnEdge => "this rank's own edge".into(),
            Cause::Transposed => "transposed".into(),
            Cause::Reversed => "the right layers in reverse order".into(),
            Cause::WrongNeighbour(rank) => format!("rank {rank}'s"),
            Cause::SinglePrecision => "rounded to single precision".into(),
            Cause::Reordered => "the right ones in the wrong order".into(),
        }
    }

    fn advice(&self, mismatch: &Mismatch) -> &'static str {
        match self {
            Cause::Inherited(..) => "Mend that one first.",
            Cause::PreviousPass(_) => {
                "The message or a copy has not landed: look for a missing wait or \
                 synchronisation, or a pack that runs before the update."
            }
            Cause::Stale => {
                "That is no fault unless the job stands just after the exchange. If it does, look \
                 for a missing wait or synchronisation, or a pack that runs before the update."
            }
            Cause::NeverWritten(_) if mismatch.side.normal().is_none() => {
                "Corners need a diagonal message, or a second exchange that includes the first \
                 one's ghosts. If the stencil never reads them, add --no-corners."
            }
            Cause::NeverWritten(_) if mismatch.wrong.len() < mismatch.compared => {
                "Part of the side is right: look at the message's count, and at the loop bounds \
                 of the pack and the unpack."
            }
            Cause::NeverWritten(_) => {
                "Look for a message that is not sent or not waited for, or a missing unpack."
            }
            Cause::Shifted { in_pack: true, .. } => {
                "Cells outside the right ones were sent, so look at the sender's pack index."
            }
            Cause::Shifted { .. } => {
                "Only the right cells arrived, so look at the unpack index, then at the pack's."
            }
            Cause::OppositeSide { in_pack: true } => {
                "They are from the far edge of the right neighbour: look at which edge it packs, \
                 and at the tags if it is the neighbour on both sides."
            }
            Cause::OppositeSide { .. } => {
                "They belong in the opposite halo: look at the messages' peers and tags, and at \
                 which buffer is unpacked where."
            }
            Cause::OwnEdge => {
                "The send buffer was unpacked, a wall's rule was applied here, or the sender \
                 packed its ghosts and not its own cells."
            }
            Cause::Transposed | Cause::Reversed | Cause::Reordered => {
                "The pack and the unpack disagree on the order of the cells, or on which index is \
                 which."
            }
            Cause::WrongNeighbour(_) => "Look at how the message's peer is worked out.",
            Cause::SinglePrecision => "Look at the type of the buffer and of the message.",
        }
    }
}

pub(super) fn explain(mismatch: &Mismatch) -> String {
    if mismatch.senders().is_empty() {
        return "These cells lie beyond a physical boundary: look at the boundary condition."
            .into();
    }
    let Some((cause, others)) = mismatch.causes.split_first() else {
        return "The values fit no known mistake. If the array has changed since the exchange, \
                check just after it; with --at, stale values are recognised."
            .into();
    };
    let mut text = format!("The values are {}. {}", cause.name(), cause.advice(mismatch));
    if let Some(other) = others.iter().find(|other| other.code() != cause.code()) {
        text += &format!(" They could also be {}.", other.name());
    }
    text
}
