//! The run has the right value somewhere, and an operation has got another: where did it go astray?

use haloscope_trail::transcript::Kind;

use crate::cause::{Cause, Fault, Moment, Role};
use crate::comparison::Comparison;
use crate::graph::{NONE, NodeId, Operand};
use crate::matching::Likeness;

/// How many operations back the cells before one are looked for.
const SWEEP_WITHIN: usize = 4000;

/// The value that was due, as the run has it.
pub(crate) struct Due {
    bits: u64,
    flags: u8,
    /// The operations that have computed it, in order. None has if it is an input.
    owners: Vec<NodeId>,
    beat: u32,
}

impl Comparison {
    fn due(&self, right: &Operand) -> Due {
        let source = self.reference.origin(right.from);
        let twin = source.and_then(|it| self.twin(it)).map(|it| &self.run[it]);
        let bits = twin.map_or(right.bits, |it| it.bits);
        let passes = twin.map_or(&[][..], |it| self.passes(it.site, it.beat)[0]);
        let owners = passes
            .iter()
            .copied()
            .filter(|&it| self.run[it].bits == bits && !self.run[it].is_move())
            .collect();
        Due { bits, flags: right.flags, owners, beat: twin.map_or(0, |it| it.beat) }
    }

    fn bears(&self, due: &Due, id: NodeId) -> bool {
        let node = &self.run[id];
        node.holds(due.bits, due.flags)
            && (due.owners.is_empty() || due.owners.binary_search(&node.origin).is_ok())
    }

    pub(crate) fn route(
        &self,
        mut cause: Cause,
        wanted: NodeId,
        right: &Operand,
        found: NodeId,
        wrong: &Operand,
    ) -> Cause {
        let (run, due) = (&self.run, self.due(right));
        let (source, stand_in, arrival) =
            (self.reference.origin(right.from), run.origin(wrong.from), run.arrival(wrong));
        let elsewhere = due.owners.iter().copied().find(|&it| run[it].rank != run[found].rank);
        let sender = arrival.map(|it| run.operands(it)[0].from).filter(|&it| it != NONE);
        let on_sender = sender
            .and_then(|sent| due.owners.iter().copied().find(|&it| run[it].rank == run[sent].rank));
        cause.owner = on_sender.or(elsewhere).map(|it| Moment::of(run, it));
        cause.arrival = arrival.map(|it| Moment::of(run, it));

        if source.is_none()
            && stand_in.is_none()
            && (!run.has_seen(right.bits) || arrival.is_none() && wrong.bits != 0)
        {
            let first = run.way(wrong).last().or(Some(found));
            return cause
                .being(if run.beats.start > 0 { Fault::Earlier } else { Fault::Unseen })
                .suspect(run, first, Role::Stores, 1.0);
        }
        if source.is_some_and(|it| self.is_swept(wanted, right, it)) {
            return cause.being(Fault::Sweep).suspect(run, found, Role::Uses, 1.0);
        }
        let writer = run.way(wrong).chain(stand_in).find(|&it| !run[it].is_passing());
        let was_right = |it: &NodeId| {
            let before = run[*it].previous;
            before != NONE
                && !due.owners.is_empty()
                && self.bears(&due, before)
                && run.is_in_field(*it)
                && (arrival.is_none() || run[before].beat == run[*it].beat)
        };
        if let Some(writer) = writer.filter(was_right) {
            let cause = cause.being(Fault::Overwritten).suspect(run, writer, Role::Stores, 1.0);
            return self.blame_way(cause, wrong, None).suspect(run, found, Role::Uses, 0.3);
        }
        let is_old = sender.is_some_and(|it| self.is_old(wrong, it, found, &due));
        if arrival.is_some() && !is_old {
            return self.blame_way(cause.being(Fault::WrongCell), wrong, Some(&due)).suspect(
                run,
                found,
                Role::Uses,
                0.3,
            );
        }
        let reads_field = run.reads_field(wrong)
            || run.way(wrong).any(|it| run.reads_field(&run.operands(it)[0]));
        let is_fresh = source.zip(stand_in).is_some_and(|(a, b)| {
            (self.class(self.reference[a].site), self.reference[a].beat)
                == (self.class(run[b].site), run[b].beat)
                && !run.operands(b).is_empty()
                || run.share_region(found, b)
        });
        if arrival.is_none()
            && (!reads_field || is_fresh || elsewhere.is_none() && !due.owners.is_empty())
        {
            return self.local(cause, right, found, wrong, reads_field && run.reads_field(wrong));
        }
        self.unrefreshed(cause, found, wrong, &due, writer)
    }

    /// No message has a part in it.
    fn local(
        &self,
        cause: Cause,
        right: &Operand,
        found: NodeId,
        wrong: &Operand,
        is_in_field: bool,
    ) -> Cause {
        let (run, mut weight) = (&self.run, 1.0);
        let mut cause = cause.being(if is_in_field { Fault::Misread } else { Fault::Leftover });
        let is_shared = |&it: &NodeId| {
            self.reference.way(right).any(|other| self.reference[other].site == run[it].site)
        };
        // A copy that only the run has made comes first.
        let (shared, own): (Vec<_>, Vec<_>) = run.way(wrong).partition(is_shared);
        for copy in own.into_iter().chain(shared).take(3) {
            cause = cause.suspect(run, copy, Role::Stores, weight);
            weight *= 0.7;
        }
        let source = self
            .reference
            .origin(right.from)
            .filter(|_| !is_in_field && !self.setting.is_other_build);
        let cause = cause.suspect(run, found, Role::Uses, weight.max(0.8));
        cause.suspect(&self.reference, source, Role::Computes, 0.6).suspect(
            run,
            run.origin(wrong.from),
            Role::Stores,
            0.4,
        )
    }

    /// The ghost has missed the last exchange, if there has been one.
    fn unrefreshed(
        &self,
        cause: Cause,
        found: NodeId,
        wrong: &Operand,
        due: &Due,
        writer: Option<NodeId>,
    ) -> Cause {
        let (run, arrival) = (&self.run, self.run.arrival(wrong));
        let slot = cause.clash.and_then(|it| it.slot).unwrap_or(0);
        if let Some(neighbour) = self.filled_neighbour(found, slot, arrival) {
            return self.blame_way(cause.being(Fault::Missed), neighbour, Some(due)).suspect(
                run,
                found,
                Role::Uses,
                0.3,
            );
        }
        let earlier = (0..found)
            .rev()
            .take_while(|&it| run[it].rank == run[found].rank && run[it].beat >= due.beat);
        let has_come = |it: NodeId| {
            run[it].kind == Kind::Received || run.arrival(&run.operands(it)[0]).is_some()
        };
        let astray = earlier.clone().find(|&it| {
            !due.owners.is_empty()
                && run[it].is_move()
                && run[it].kind != Kind::Sent
                && !run[it].is_passing()
                && self.bears(due, it)
                && has_come(it)
        });
        if let Some(last) = astray {
            let brought = Operand { from: last, ..*wrong };
            let mut cause = self
                .blame_way(cause.being(Fault::WrongCell), &brought, Some(due))
                .being(Fault::Missed);
            let reads_buffer = |&it: &NodeId| {
                run[it].kind == Kind::Copy
                    && run
                        .nodes
                        .get(run.operands(it)[0].from as usize)
                        .is_some_and(|it| it.site == run[last].site)
            };
            cause = cause.suspect(run, (last..found).find(reads_buffer), Role::Unpacks, 1.1);
            return cause.suspect(run, found, Role::Uses, 0.65);
        }
        let is_wall = |&it: &NodeId| {
            let [done, due] = self.counts(run[it].site, run[it].beat);
            arrival.is_none()
                && run[it].beat > 0
                && 2 * done > 3 * due
                && !self.setting.is_other_build
        };
        let cause = cause
            .being(if arrival.is_some() { Fault::Stale } else { Fault::Unfilled })
            .suspect(run, found, Role::Uses, 1.0);
        let owner = cause.owner.map(|it| it.node);
        let cause = cause.suspect(run, writer.filter(is_wall), Role::Stores, 0.9).suspect(
            run,
            owner,
            Role::Owns,
            0.3,
        );
        let latest = earlier.filter(|&it| run[it].kind == Kind::Sent).take(1).next();
        let sent = arrival.map(|it| run.operands(it)[0].from).filter(|&it| it != NONE).or(latest);
        let packed =
            sent.and_then(|it| run.way(&run.operands(it)[0]).find(|&it| !run[it].is_passing()));
        cause.suspect(run, sent, Role::Sends, 0.5).suspect(run, packed, Role::Packs, 0.45)
    }

    /// Whether the message left before the owner had the value.
    fn is_old(&self, wrong: &Operand, sent: NodeId, found: NodeId, due: &Due) -> bool {
        let run = &self.run;
        let mut own = due.owners.iter().filter(|&&it| run[it].rank == run[sent].rank).peekable();
        if own
            .peek()
            .map_or(!due.owners.is_empty() && run[sent].beat < due.beat, |&&first| first > sent)
        {
            return true;
        }
        let places = run
            .way(wrong)
            .chain(run.origin(wrong.from))
            .filter(|&it| run[it].rank == run[sent].rank && it < sent && !run[it].is_passing());
        let places = Vec::from_iter(places.map(|it| run[it].address));
        let mut later = (sent..run.ids().end)
            .take_while(|&it| run[it].rank == run[sent].rank && run[it].beat <= run[found].beat);
        !due.owners.is_empty()
            && later.any(|it| {
                run[it].previous != NONE
                    && places.contains(&run[it].address)
                    && self.bears(due, it)
                    && run[sent].beat + u32::from(run[it].kind != Kind::Copy) <= run[found].beat + 1
                    && !self.is_packing(it)
            })
    }

    /// Whether it fills a buffer that is sent before anything is computed.
    fn is_packing(&self, id: NodeId) -> bool {
        let run = &self.run;
        let mut later =
            (id..run.ids().end).take_while(|&it| run[it].is_move() && run[it].rank == run[id].rank);
        run[id].kind == Kind::Copy
            && later.any(|it| run[it].kind == Kind::Sent && run.operands(it)[0].from == id)
    }

    /// Whether the value comes from an earlier cell of a sweep in which each takes the last one's.
    fn is_swept(&self, wanted: NodeId, right: &Operand, source: NodeId) -> bool {
        let graph = &self.reference;
        let earlier = (0..=source)
            .rev()
            .take(SWEEP_WITHIN)
            .filter(|&it| graph[it].site == graph[source].site);
        let cells = Vec::from_iter(earlier.take(6));
        let takes_last = |pair: &[NodeId]| {
            let between = (pair[1] + 1..=pair[0]).filter(|&it| !graph[it].is_move());
            let mut operands =
                between.flat_map(|it| graph.operands(it)).filter(|it| graph.reads_field(it));
            graph[pair[0]].address != graph[pair[1]].address
                && operands.clone().any(|it| it.site == right.site)
                && operands.any(|it| it.from == pair[1])
        };
        graph[source].beat == graph[wanted].beat
            && graph.is_in_field(source)
            && cells.windows(2).any(takes_last)
    }

    /// The same operand of the nearest cell in the same sweep, for which it is right and has come since `arrival`.
    fn filled_neighbour(
        &self,
        found: NodeId,
        slot: usize,
        arrival: Option<NodeId>,
    ) -> Option<&Operand> {
        let (run, node) = (&self.run, &self.run[found]);
        let is_in_sweep = |&it: &NodeId| {
            (run[it].rank, run[it].beat) == (node.rank, node.beat)
                && !matches!(run[it].kind, Kind::Sent | Kind::Received)
        };
        let sweep = (0..found)
            .rev()
            .take_while(is_in_sweep)
            .chain((found..run.ids().end).take_while(is_in_sweep));
        let right = sweep.filter(|&it| {
            run[it].site == node.site
                && run[it].caller == node.caller
                && self.matching.found[it as usize] <= Likeness::Close
        });
        let (own, since) = (run.operands(found)[slot].address, arrival.map(|it| run[it].beat));
        let is_newer = |it: NodeId| since.is_none_or(|beat| run[it].beat > beat);
        let filled = right
            .filter_map(|it| run.operands(it).get(slot))
            .filter(|it| run.arrival(it).is_some_and(is_newer));
        filled.min_by_key(|it| it.address.abs_diff(own))
    }

    /// Names the steps by which `brought` came. The first that the right value has not taken is the likeliest.
    pub(crate) fn blame_way(
        &self,
        mut cause: Cause,
        brought: &Operand,
        due: Option<&Due>,
    ) -> Cause {
        let run = &self.run;
        let mut steps = Vec::from_iter(run.way(brought).filter(|&it| !run[it].is_passing()));
        let Some(arrival) = steps.iter().position(|&it| run[it].kind == Kind::Received) else {
            return cause;
        };
        // What was copied in earlier beats is no part of this exchange.
        let beat = run[steps[arrival]].beat;
        steps = steps
            .into_iter()
            .enumerate()
            .filter(|&(at, it)| at <= arrival + 1 || run[it].beat == beat)
            .map(|it| it.1)
            .rev()
            .collect();
        let arrival = steps.len() - 1 - arrival;
        let has_taken = |&step: &NodeId| {
            let alike = self.passes(run[step].site, run[step].beat)[0].iter();
            due.is_some_and(|due| {
                alike.copied().any(|it| {
                    (run[it].site, run[it].kind, run[it].rank)
                        == (run[step].site, run[step].kind, run[step].rank)
                        && self.bears(due, it)
                })
            })
        };
        let parting = steps.iter().rposition(has_taken).map_or(0, |it| it + 1);
        let scatters = |at: usize| self.scatters(steps[at]);
        let pack = (0..arrival.saturating_sub(1))
            .rev()
            .find(|&it| scatters(it))
            .unwrap_or(arrival.saturating_sub(1));
        let unpack = (arrival + 1..steps.len()).find(|&it| scatters(it)).unwrap_or(arrival);
        for (at, &step) in steps.iter().enumerate() {
            let role = match run[step].kind {
                Kind::Sent => Role::Sends,
                Kind::Received => Role::Receives,
                _ if at < arrival => Role::Packs,
                _ => Role::Unpacks,
            };
            let weight = match at {
                _ if due.is_none() => {
                    if at == pack || at == unpack {
                        0.7
                    } else {
                        0.4
                    }
                }
                _ if parting == steps.len() => {
                    if at == unpack {
                        1.0
                    } else if at == pack {
                        0.75
                    } else {
                        0.45
                    }
                }
                _ if at == parting => 1.0,
                _ if at == pack && parting < pack => 0.9,
                _ if at + 1 == parting && at >= pack => 0.72,
                _ if at == pack || at == unpack => 0.5,
                _ => 0.35,
            };
            cause = cause.suspect(run, step, role, weight);
        }
        cause
    }

    /// Whether a copy is the program's own loop over part of an array, and no transfer of a block.
    fn scatters(&self, step: NodeId) -> bool {
        let (run, node) = (&self.run, &self.run[step]);
        let distance = |it: NodeId| run[it].address.wrapping_sub(run.operands(it)[0].address);
        let alike = self.passes(node.site, node.beat)[0]
            .iter()
            .filter(|&&it| run[it].site == node.site && run[it].rank == node.rank);
        let (count, sent) = (
            alike.clone().count(),
            (0..run.ids().end)
                .filter(|&it| {
                    run[it].kind == Kind::Sent
                        && (run[it].rank, run[it].beat) == (node.rank, node.beat)
                })
                .count(),
        );
        let is_block = node.caller == 0
            && alike
                .filter(|&&it| it.abs_diff(step) == 1)
                .all(|&it| distance(it) == distance(step));
        node.kind == Kind::Copy && !is_block && count <= 2 * sent.max(1)
    }
}
