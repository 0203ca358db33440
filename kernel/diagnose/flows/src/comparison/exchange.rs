//! Which step of an exchange is at fault.
//!
//! The right value is followed forwards, to see how far it came. The wrong one and those beside it are
//! followed backwards, to see where two steps disagree on their buffer.

use haloscope_base::Rank;
use haloscope_trail::transcript::Kind;

use super::Comparison;
use super::hop::Hop;
use super::route::{Due, FEW_OWNERS};
use crate::cause::{Aspect, Cause, Role};
use crate::graph::{NodeId, Operand};

/// A corner of a cube takes this many messages.
const MOST_HOPS: usize = 3;
const PACK: usize = 0;

/// How far the right value has come, each with its last step.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Progress {
    Nowhere,
    Packed(NodeId),
    SentElsewhere(NodeId),
    Received(NodeId),
    Unpacked(NodeId),
}

impl Comparison {
    /// Towards `user`'s rank, in this beat or since the value was computed.
    pub(crate) fn progress(&self, due: &Due, user: NodeId, beat: Option<u32>) -> Progress {
        let (run, rank) = (&self.run, self.run[user].rank);
        let is_timely = |it: NodeId| {
            beat.map_or((due.beat..=run[user].beat).contains(&run[it].beat), |beat| {
                run[it].beat == beat
            })
        };
        let bearers = run.ids().filter(|&it| {
            run[it].is_move() && self.bears(due, it) && is_timely(it) && !run[it].is_passing()
        });
        let progress = |it: NodeId| match run[it].kind {
            _ if run[it].rank == rank && it > user => Progress::Nowhere,
            Kind::Received if run[it].rank == rank => Progress::Received(it),
            Kind::Copy if run[it].rank == rank && run.arrival(&run.operands(it)[0]).is_some() => {
                match self.scatters(it) {
                    true => Progress::Unpacked(it),
                    false => Progress::Received(it),
                }
            }
            _ if run[it].rank == rank => Progress::Nowhere,
            Kind::Sent => Progress::SentElsewhere(it),
            Kind::Copy if run.arrival(&run.operands(it)[0]).is_none() && self.scatters(it) => {
                Progress::Packed(it)
            }
            _ => Progress::Nowhere,
        };
        bearers.take(4096).map(progress).max().unwrap_or(Progress::Nowhere)
    }

    /// Two receives into one place, if the wrong value has come that way, or the due one has been lost.
    pub(super) fn rival_receives(
        &self,
        due: &Due,
        user: NodeId,
        arrival: Option<NodeId>,
    ) -> Option<[NodeId; 2]> {
        arrival.and_then(|it| self.shared_buffer(it)).or_else(|| {
            let mut earlier = (self.run.beat_of(user).start..user).rev();
            let pair = earlier.find_map(|it| self.shared_buffer(it))?;
            let is_lost = matches!(self.progress(due, user, None), Progress::SentElsewhere(_));
            (is_lost && !due.owners.is_empty()).then_some(pair)
        })
    }

    fn name_hop(&self, cause: Cause, hop: &Hop, weight: f64) -> Cause {
        let share = |at| {
            if at == PACK || at == hop.unpack {
                1.0
            } else if at == hop.sent || at == hop.sent + 1 {
                0.85
            } else {
                0.6
            }
        };
        (0..hop.steps.len()).fold(cause, |cause, at| {
            cause.suspect(&self.run, hop.steps[at], self.role(hop, at), weight * share(at))
        })
    }

    /// Names all steps by which `brought` came.
    pub(crate) fn blame_way(&self, cause: Cause, brought: &Operand, weight: f64) -> Cause {
        match self.hop(brought) {
            Some(hop) => self.name_hop(cause, &hop, weight),
            None => cause,
        }
    }

    /// `user` has taken `wrong` for `due`. `beside` came the way that it should have.
    pub(crate) fn blame_exchange(
        &self,
        cause: Cause,
        user: NodeId,
        wrong: &Operand,
        beside: Option<&Operand>,
        due: &Due,
        hops: usize,
    ) -> Cause {
        let run = &self.run;
        let hop = self.hop(beside.unwrap_or(wrong));
        let progress = self.progress(due, user, hop.as_ref().map(|it| run[it.steps[it.sent]].beat));
        let name = |cause: Cause, step: Option<NodeId>, role, weight, aspect| {
            let is_misplaced = role == Role::Packs && step.is_some_and(|it| self.collides(it));
            let aspect = if is_misplaced { Aspect::Any } else { aspect };
            cause.suspect_of(run, step, role, weight, aspect)
        };
        let Some(hop) = hop else { return self.blame_progress(cause, progress) };
        let step = |cause, at: usize, weight, aspect| {
            name(cause, Some(hop.steps[at]), self.role(&hop, at), weight, aspect)
        };
        let (first, received) = (hop.steps[0], (hop.sent + 1).min(hop.steps.len() - 1));
        let is_sender = |rank: Rank| rank == run[first].rank;
        let is_passed_on =
            !due.owners.is_empty() && !due.owners.iter().any(|&it| is_sender(run[it].rank));
        let aspect = if beside.is_some() { Aspect::Bounds } else { Aspect::Any };

        if let Some(at) = self.wrong_buffer(&hop) {
            return self.name_hop(step(cause, at, 1.0, Aspect::Any), &hop, 0.6);
        }
        let sent = hop.steps[hop.sent];
        if run[sent].kind == Kind::Sent && self.is_unpacked(sent) && !due.is_wall {
            let cause = match (self.usual_pack(sent), progress) {
                (Some(pack), _) => {
                    Some(name(cause.clone(), Some(pack), Role::Packs, 1.0, Aspect::Bounds))
                }
                (None, Progress::Packed(pack)) => Some(step(
                    name(cause.clone(), Some(pack), Role::Packs, 1.0, Aspect::Any),
                    hop.sent,
                    0.95,
                    Aspect::Buffer,
                )),
                // A ghost may be sent on straight from its field.
                (None, _) => {
                    (!is_passed_on).then(|| step(cause.clone(), hop.sent, 0.9, Aspect::Buffer))
                }
            };
            if let Some(cause) = cause {
                return self.name_hop(cause, &hop, 0.6);
            }
        }
        let source = &run.operands(first)[0];
        let takes_ghost = run.arrival(source).is_some()
            || self.is_blank(first)
            || run.origin(source.from).is_some_and(|it| run[it].beat < due.beat);
        let is_far = !matches!(progress, Progress::Received(_) | Progress::Unpacked(_));
        if is_passed_on
            && due.owners.len() <= FEW_OWNERS
            && is_far
            && beside.is_none()
            && takes_ghost
            && hops < MOST_HOPS
        {
            let cause = self.blame_exchange(cause, first, source, None, due, hops + 1);
            return step(cause, 0, 0.45, Aspect::Any);
        }
        let seam = self.seam(&hop);
        if beside.is_some()
            && seam.is_none()
            && hop.unpack > received
            && self.has_unread(hop.steps[hop.unpack - 1])
        {
            return self.name_hop(step(cause, hop.unpack, 1.0, Aspect::Bounds), &hop, 0.6);
        }
        // Where many cells have the value, its whereabouts say little.
        let is_telling = cause.has_one_owner || progress == Progress::Nowhere && !is_passed_on;
        let cause = match (if due.is_wall { Progress::Nowhere } else { progress }, seam) {
            (_, None) if !is_telling => {
                step(step(cause, PACK, 1.0, aspect), hop.unpack, 0.95, aspect)
            }
            // It has come, and has been left in its buffer.
            (Progress::Received(last), _) if hop.unpack > received && seam.is_none() => {
                let own = name(
                    step(cause, hop.unpack, 1.0, aspect),
                    run.way(&Operand { from: last, ..*wrong })
                        .find(|&it| run[it].kind == Kind::Received),
                    Role::Receives,
                    0.8,
                    Aspect::Any,
                );
                step(own, received, 0.7, Aspect::Any)
            }
            (Progress::Nowhere, _)
                if !is_passed_on && !due.is_wall || beside.is_some() && seam.is_none() =>
            {
                step(cause, PACK, 1.0, aspect)
            }
            (_, Some(at)) => {
                let is_transfer = |at: usize| {
                    at != PACK && at != hop.unpack && self.run[hop.steps[at]].kind == Kind::Copy
                };
                let weight = |at| if is_transfer(at) { 0.7 } else { 1.0 };
                let aspect = if is_far { aspect } else { Aspect::Any };
                // Fewer have come than are unpacked.
                let cause = step(
                    cause,
                    hop.sent,
                    if at > received && beside.is_some() { 1.02 } else { 0.5 },
                    Aspect::Bounds,
                );
                // A transfer keeps the order, so the seam may lie at either of its ends.
                let call = if at <= hop.sent { hop.sent } else { received };
                let cause = step(
                    cause,
                    call,
                    if is_transfer(at) || is_transfer(at - 1) { 0.98 } else { 0.6 },
                    aspect,
                );
                step(step(cause, at, weight(at), aspect), at - 1, 0.97 * weight(at - 1), aspect)
            }
            (Progress::Packed(last), _) if !is_passed_on => {
                name(step(cause, hop.sent, 1.0, aspect), Some(last), Role::Packs, 0.9, Aspect::Any)
            }
            (Progress::SentElsewhere(_), _) if !is_passed_on => {
                step(step(cause, PACK, 0.95, aspect), hop.sent, 0.9, aspect)
            }
            (Progress::Received(last) | Progress::Unpacked(last), _) if !is_passed_on => {
                let cause = self.blame_way(cause, &Operand { from: last, ..*wrong }, 0.8);
                step(step(cause, hop.unpack, 1.0, Aspect::Any), PACK, 0.85, Aspect::Any)
            }
            // It has come from the wrong side.
            _ => {
                let cause =
                    step(step(cause, hop.unpack, 0.9, Aspect::Any), received, 0.95, Aspect::Peer);
                step(self.blame_progress(cause, progress), hop.sent, 0.85, Aspect::Peer)
            }
        };
        self.name_hop(cause, &hop, 0.5)
    }

    /// With no other evidence than where the right value has been left.
    fn blame_progress(&self, cause: Cause, progress: Progress) -> Cause {
        let run = &self.run;
        let way = |cause, last: NodeId, weight| {
            self.blame_way(cause, &Operand { from: last, ..run.operands(last)[0] }, weight)
        };
        match progress {
            Progress::Nowhere => cause,
            Progress::Packed(last) => cause
                .suspect_of(run, self.next_step(last), Role::Sends, 1.0, Aspect::Bounds)
                .suspect(run, last, Role::Packs, 0.8),
            Progress::SentElsewhere(last) => {
                cause.suspect_of(run, last, Role::Sends, 0.8, Aspect::Peer)
            }
            Progress::Received(last) => {
                let call = run
                    .way(&Operand { from: last, ..run.operands(last)[0] })
                    .find(|&it| run[it].kind == Kind::Received);
                way(
                    cause
                        .suspect_of(run, self.next_step(last), Role::Unpacks, 1.0, Aspect::Bounds)
                        .suspect(run, call, Role::Receives, 0.9),
                    last,
                    0.5,
                )
            }
            Progress::Unpacked(last) => {
                way(cause.suspect(run, last, Role::Unpacks, 1.0), last, 0.7)
            }
        }
    }
}
