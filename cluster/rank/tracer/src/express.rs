//! A short way for a blocking send or receive that repeats its site's last call exactly.
//!
//! Its arguments were checked and translated then. Short messages in a tight loop are the only
//! traffic for which doing so again would cost as much as the message.

use haloscope_mpi_record::{ANY, Channel, Entry, Mode, Op, OpKind, Transfer};

use crate::buffers::Region;
use crate::call::Call;
use crate::library::Word;
use crate::pending::{EXPRESS_PLACE, VACANT, matched};
use crate::spec::Role;
use crate::{Locked, Tracer, device};

/// Buffer, count, datatype, peer, tag and communicator.
const ARGUMENTS: usize = 6;

#[derive(Clone, Copy)]
pub struct Express {
    args: [Word; ARGUMENTS],
    /// The tracer's count of freed handles. After another, an argument may mean something else.
    frees: u64,
    op: Op,
    extent: (Word, u64),
}

impl Tracer {
    /// Remembers a call that has been checked, if it is of a kind that can go the short way.
    pub fn remember(&mut self, call: &Call, op: Op, region: &Region) {
        let one_way = call.has(Role::Dest) != call.has(Role::Source);
        let exact = op.peer != ANY && op.tag != ANY;
        if let (true, Some(&args)) =
            (one_way && exact && !self.strict && self.history.is_none(), call.args.first_chunk())
        {
            let express = Express { args, frees: self.frees, op, extent: region.extent() };
            self.sites.usage(call.site).express = Some(express);
        }
    }

    /// With other operations or threads about, buffers and the order of receives need care.
    #[inline]
    pub fn express(&mut self, call: &Call) -> Option<Op> {
        let alone = self.in_flight.is_empty() && !self.pending.has_receives() && self.keeps_order();
        let last = self.sites.usage(call.site).express.as_ref()?;
        let same = last.args.iter().zip(&call.args).all(|(last, now)| last == now);
        let Express { op, extent, .. } =
            *(alone && same && last.frees == self.frees).then_some(last)?;
        device::announce(call, extent.0, extent.1, op.kind == OpKind::Receive);
        if op.kind != OpKind::Receive {
            self.sample(extent);
        }
        self.mark(call);
        Some(op)
    }
}

#[inline(always)]
pub fn run(mut tracer: Locked, call: &Call, mut op: Op) -> i32 {
    let channel = Channel { comm: op.comm, peer: op.peer as u32, tag: op.tag };
    let transfer = Transfer { channel, amount: op.amount(), site: op.site, in_order: true };
    if op.kind != OpKind::Receive {
        op.position = tracer.record.enter(Entry::Send(transfer));
    }
    (op.order, op.waiter) = (tracer.pending.next_order(), tracer.serial);
    tracer.record.set_op(EXPRESS_PLACE, op);
    tracer.show(call, Mode::All);
    drop(tracer);
    let result = call.forward();

    let mut tracer = crate::lock();
    if !matched(result) {
        tracer.give_up_on(op.comm, call.site);
    } else if op.kind == OpKind::Receive {
        let in_order = tracer.keeps_order();
        tracer.record.enter(Entry::Receive(Transfer { in_order, ..transfer }));
    }
    tracer.record.set_op(EXPRESS_PLACE, VACANT);
    tracer.leave(call);
    result
}
