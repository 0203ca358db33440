//! Tells the keeper of history what each message takes from memory and puts there.
//!
//! No message is added. Both sides count what goes through each channel, and so give a message the
//! same identity.

use haloscope_mpi_record::{ANY, Channel, Class, Op, SiteId};
use haloscope_trail::service::{Message, NOBODY, Piece, Service, Touch};
use rustc_hash::FxHashMap;

use crate::abi::abi;
use crate::arrival::{Arrival, Source};
use crate::buffers::{Region, is_mapped};
use crate::call::{Call, Checked};
use crate::comms::{Comm, digest, neighbours};
use crate::library::{Word, peek, pmpi};
use crate::pending::Place;
use crate::spec::{Direction, Pattern, Role};
use crate::{Tracer, device};

/// A message of more pieces than this has no trail.
const MOST_PIECES: u64 = 1 << 22;

pub struct History {
    service: &'static Service,
    /// By communicator, peer, tag, and whether they were sent.
    counts: FxHashMap<(u64, u32, i32, bool), u64>,
    /// The receives whose turn on their channel is not known yet.
    unnumbered: usize,
    guards: u64,
}

impl History {
    fn next(&mut self, Channel { comm, peer, tag }: Channel, is_sent: bool) -> u64 {
        *self.counts.entry((comm, peer, tag, is_sent)).and_modify(|it| *it += 1).or_insert(1)
    }

    /// What it cannot take apart may be written unseen.
    fn tell(
        &self,
        tell: unsafe extern "C" fn(&Message),
        region: &Region,
        bytes: u64,
        (identity, peer, pc): (u64, u32, u64),
    ) {
        match pieces(region, bytes) {
            // SAFETY: the pieces are mapped, and as many.
            Some(pieces) => unsafe {
                tell(&Message { pieces: pieces.as_ptr(), count: pieces.len(), identity, peer, pc })
            },
            None if region.direction == Direction::Receive => {
                (self.service.escaped)(region.base as u64)
            }
            None => {}
        }
    }
}

/// The first `bytes` of a buffer, in the order of the message.
fn pieces(region: &Region, mut bytes: u64) -> Option<Vec<Piece>> {
    let (layout, extent) = (&region.datatype.stretches, region.datatype.extent);
    let (mut all, is_whole) = (Vec::new(), layout.len() == 1 && region.datatype.is_dense());
    if bytes == 0 {
        return Some(all);
    }
    let span = region
        .span()
        .filter(|span| device::is_readable(span.start as Word) && is_mapped(span.clone()));
    span.filter(|_| is_whole || region.count.saturating_mul(layout.len() as u64) <= MOST_PIECES)?;
    for copy in 0..if is_whole { 1 } else { region.count as i64 } {
        for stretch in layout {
            let address = (region.base as i64 + copy * extent + stretch.offset) as u64;
            let length =
                if is_whole { bytes } else { bytes.min((stretch.end() - stretch.offset) as u64) };
            let (class, size) = (stretch.basic.class, stretch.basic.size);
            let element = if class == Class::Complex { size / 2 } else { size };
            let is_float = matches!(class, Class::Real | Class::Complex) && element <= 8;
            all.extend((length > 0).then_some(Piece { address, bytes: length, element, is_float }));
            bytes -= length;
        }
    }
    Some(all)
}

impl Tracer {
    pub fn find_history(&mut self) {
        let service = haloscope_runtime::history().filter(|it| (it.follow_messages)());
        self.history = service.map(|service| History {
            service,
            counts: FxHashMap::default(),
            unnumbered: 0,
            guards: 0,
        });
    }

    fn pc_of(&mut self, site: SiteId) -> u64 {
        self.sites.usage(site).pc
    }

    /// Has the program's loads and stores in a region noted, until the guard is lifted.
    pub fn guard(&mut self, region: &Region) -> Option<u64> {
        let history = self.history.as_mut().filter(|_| device::is_host(region.base))?;
        let (pieces, identity) = (pieces(region, region.bytes())?, history.guards);
        history.guards += 1;
        // SAFETY: the pieces are as many.
        unsafe {
            (history.service.guard)(&Message {
                pieces: pieces.as_ptr(),
                count: pieces.len(),
                identity,
                peer: NOBODY,
                pc: 0,
            })
        };
        Some(identity)
    }

    pub fn lift_guard(&self, identity: u64) -> Vec<Touch> {
        unsafe extern "C" fn keep(touches: *mut std::ffi::c_void, touch: &Touch) {
            // SAFETY: it is the vector below.
            unsafe { (*touches.cast::<Vec<Touch>>()).push(*touch) }
        }
        let mut touches = Vec::<Touch>::new();
        // SAFETY: `keep` gets the vector that it expects, which outlives the call.
        self.history
            .iter()
            .for_each(|it| unsafe { (it.service.lift)(identity, keep, (&raw mut touches).cast()) });
        touches
    }

    /// The allocation that an address lies in, if history knows it and the C library agrees.
    pub fn block_around(&self, address: Word) -> Option<std::ops::Range<Word>> {
        const MAPPED: Word = 2;
        let mut extent = [0; 2];
        (self.history.as_ref()?.service.block)(address as u64, &mut extent);
        let [start, end] = extent.map(|it| it as Word);
        (start < end && is_mapped(start as i64 - 8..start as i64)).then_some(())?;
        // A library may have freed it unseen, and its place have gone to a larger one.
        let size: Word = peek(start - 8, 0);
        let slack = if size & MAPPED != 0 { 4096 + 32 } else { 48 };
        ((size & !15).wrapping_sub(end - start) <= slack).then_some(start..end)
    }

    /// The call goes to the library unmodelled.
    pub fn lose_history(&self, call: &Call) {
        self.history.iter().for_each(|it| (it.service.escaped)(call.word(Role::RecvBuf) as u64));
    }

    /// After any call. Both MPIs pack a datatype's bytes side by side, with nothing added.
    pub fn follow_packing(&mut self, call: &Call) -> Checked<()> {
        let (direction, packed, position) = match call.spec.name.trim_end_matches('\0') {
            "MPI_Pack" => (Direction::Send, Role::RecvBuf, 5),
            "MPI_Unpack" => (Direction::Receive, Role::SendBuf, 2),
            _ => return Ok(()),
        };
        let Some(moved) = self.history.as_ref().map(|it| it.service.moved) else { return Ok(()) };
        let (region, pc, position) =
            (self.region(call, direction)?, self.pc_of(call.site), call.args[position]);
        let end: i64 =
            if call.is_wide() { peek(position, 0) } else { peek::<i32>(position, 0).into() };
        let Some(start) = (end as u64).checked_sub(region.bytes()) else { return Ok(()) };
        let mut at = call.word(packed) as u64 + start;
        for Piece { address, bytes, .. } in pieces(&region, region.bytes()).unwrap_or_default() {
            let (to, from) =
                if direction == Direction::Send { (at, address) } else { (address, at) };
            // SAFETY: the library has just copied these bytes.
            unsafe { moved(to, from, bytes, pc) };
            at += bytes;
        }
        Ok(())
    }

    pub fn begin_history(&mut self, place: Place, region: &Region) {
        let Op { comm, peer, tag, site, .. } = self.pending[place].op;
        let (pc, me) = (self.pc_of(site), self.comms.world_rank);
        let Some(history) = &mut self.history else { return };
        let channel = Channel { comm, peer: peer as u32, tag };
        if region.direction == Direction::Send {
            let identity = digest((comm, me, channel.peer, tag, history.next(channel, true)));
            return history.tell(
                history.service.sent,
                region,
                region.bytes(),
                (identity, channel.peer, pc),
            );
        }
        let is_in_turn = peer != ANY && tag != ANY && history.unnumbered == 0;
        history.unnumbered += usize::from(!is_in_turn);
        let source = Source::Message(is_in_turn.then(|| history.next(channel, false)));
        self.pending[place].arrivals.push(Arrival { region: region.clone(), pc, source });
    }

    /// With no status, the operation has ended unseen.
    pub fn end_history(&mut self, place: Place, status: Option<Word>) {
        for Arrival { region, pc, source } in std::mem::take(&mut self.pending[place].arrivals) {
            let is_message = matches!(source, Source::Message(_));
            let channel =
                status.filter(|_| is_message).and_then(|it| self.matched_channel(place, it));
            let Some(history) = &mut self.history else { return };
            history.unnumbered -= usize::from(matches!(source, Source::Message(None)));
            let Service { received, dealt, reduced, escaped, .. } = *history.service;
            match (source, status, channel) {
                (Source::Reduction, Some(_), _) => {
                    history.tell(reduced, &region, region.bytes(), (0, 0, pc))
                }
                (Source::Collective { peer, identity, is_for_all }, Some(_), _) => history.tell(
                    if is_for_all { dealt } else { received },
                    &region,
                    region.bytes(),
                    (identity, peer, pc),
                ),
                (
                    Source::Message(number),
                    Some(status),
                    Some(channel @ Channel { comm, peer, tag }),
                ) => {
                    let (mut bytes, mut cancelled) = (0i64, 0i32);
                    pmpi!(Test_cancelled(status, &raw mut cancelled));
                    if cancelled != 0 {
                        history
                            .counts
                            .entry((comm, peer, tag, false))
                            .and_modify(|it| *it -= u64::from(number.is_some()));
                        continue;
                    }
                    pmpi!(Get_elements_x(status, abi().named("MPI_BYTE"), &raw mut bytes));
                    let number = number.unwrap_or_else(|| history.next(channel, false));
                    let identity = digest((comm, peer, self.comms.world_rank, tag, number));
                    history.tell(
                        received,
                        &region,
                        region.bytes().min(bytes as u64),
                        (identity, peer, pc),
                    );
                }
                _ => escaped(region.base as u64),
            }
        }
    }

    fn join_neighbours(&mut self, call: &Call, comm: &Comm, place: Place) -> Checked<()> {
        let (pc, position) = (self.pc_of(call.site), self.pending[place].op.position);
        let [sources, destinations] = neighbours(call.handle(Role::Comm), comm);
        for (direction, peers) in [(Direction::Send, destinations), (Direction::Receive, sources)] {
            let is_sent = direction == Direction::Send;
            for (slot, &peer) in peers.iter().enumerate() {
                let Some(&world) = comm.local.get(peer as usize) else { continue };
                // A peer may be there twice. What goes up an axis arrives from below.
                let turn = match comm.cartesian {
                    Some(_) => slot ^ usize::from(is_sent),
                    None => peers[..slot].iter().filter(|&&it| it == peer).count(),
                };
                let (me, peer) = (comm.rank, peer as usize);
                let ends = if is_sent { (me, peer) } else { (peer, me) };
                let identity = digest((comm.id, position, ends, turn));
                let is_whole = is_sent && call.spec.name.contains("allgather");
                let region = self.part(call, direction, (!is_whole).then_some(slot))?;
                if let Some(it) = self.history.as_ref().filter(|_| is_sent) {
                    it.tell(it.service.sent, &region, region.bytes(), (identity, world, pc));
                    continue;
                }
                let source = Source::Collective { peer: world, identity, is_for_all: false };
                self.pending[place].arrivals.push(Arrival { region, pc, source });
            }
        }
        Ok(())
    }

    pub fn join_history(
        &mut self,
        call: &Call,
        comm: &Comm,
        pattern: Pattern,
        place: Place,
    ) -> Checked<()> {
        use Direction::{Receive, Send};
        use Pattern::*;
        if self.history.is_some() && pattern == Neighbours {
            return self.join_neighbours(call, comm, place);
        }
        if self.history.is_none()
            || comm.is_inter()
            || matches!(pattern, Barrier | Neighbours | ReduceScatter)
        {
            return Ok(());
        }
        let (pc, position) = (self.pc_of(call.site), self.pending[place].op.position);
        let (me, root, everyone) = (comm.rank, call.int(Role::Root) as usize, 0..comm.local.len());
        let is_in_place =
            [Role::SendBuf, Role::RecvBuf].iter().any(|&it| call.word(it) == abi().in_place);
        let giving = if is_in_place && pattern != Scatter { Receive } else { Send };
        let others = || everyone.clone().filter(|&it| !is_in_place || it != me);
        // Each as the peer, and the share of the buffer.
        let (sends, receives): (Vec<_>, Vec<_>) = match pattern {
            Broadcast if me == root => (vec![(None, None)], vec![]),
            Broadcast => (vec![], vec![(root, None)]),
            Gather if me == root => (
                Vec::from_iter((!is_in_place).then_some((Some(root), None))),
                others().map(|it| (it, Some(it))).collect(),
            ),
            Gather => (vec![(Some(root), None)], vec![]),
            Scatter if me == root => (
                others().map(|it| (Some(it), Some(it))).collect(),
                Vec::from_iter((!is_in_place).then_some((root, None))),
            ),
            Scatter => (vec![], vec![(root, None)]),
            Allgather => (
                vec![(None, is_in_place.then_some(me))],
                others().map(|it| (it, Some(it))).collect(),
            ),
            Alltoall => (
                others().map(|it| (Some(it), Some(it))).collect(),
                others().map(|it| (it, Some(it))).collect(),
            ),
            _ => {
                let operands = Region { direction: Send, ..self.part(call, giving, None)? };
                self.history.iter().for_each(|it| {
                    it.tell(it.service.contributed, &operands, operands.bytes(), (0, 0, pc))
                });
                let is_first_of_exclusive = me == 0 && call.spec.name.ends_with("xscan");
                if (pattern != Reduce || me == root) && !is_first_of_exclusive {
                    let region = self.part(call, Receive, None)?;
                    self.pending[place].arrivals.push(Arrival {
                        region,
                        pc,
                        source: Source::Reduction,
                    });
                }
                return Ok(());
            }
        };
        let identity = |from: usize, to: Option<usize>| digest((comm.id, position, from, to));
        for (to, share) in sends {
            let region = Region { direction: Send, ..self.part(call, giving, share)? };
            let envelope = (
                identity(me, to),
                to.filter(|_| pattern == Alltoall).map_or(NOBODY, |it| comm.local[it]),
                pc,
            );
            self.history
                .iter()
                .for_each(|it| it.tell(it.service.sent, &region, region.bytes(), envelope));
        }
        for (from, share) in receives {
            let identity =
                identity(from, Some(me).filter(|_| !matches!(pattern, Broadcast | Allgather)));
            let (region, source) = (
                self.part(call, Receive, share)?,
                Source::Collective {
                    peer: comm.local[from],
                    identity,
                    is_for_all: pattern != Alltoall,
                },
            );
            self.pending[place].arrivals.push(Arrival { region, pc, source });
        }
        Ok(())
    }
}
