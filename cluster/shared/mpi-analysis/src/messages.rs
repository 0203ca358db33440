//! Pairs each send with the receive that took it.

use std::collections::VecDeque;

use haloscope_base::{Finding, Rank, RankSet, Severity};
use haloscope_mpi_record::{Amount, Channel, CommId, SiteId, Ticket, Transfer};
use rustc_hash::FxHashMap;

use crate::Checker;
use crate::findings::MISMATCH;
use crate::signatures::Misfit;

const MOST_CHANNELS: usize = 1 << 16;

/// What is unmatched on the channels to one rank.
pub type Inbox = FxHashMap<Origin, Queue>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Origin {
    pub comm: CommId,
    pub source: Rank,
    pub tag: i32,
}

/// Holds sends, or receives whose sends have not been read yet.
#[derive(Default)]
pub struct Queue {
    runs: VecDeque<Run>,
    holds_sends: bool,
}

/// Like transfers that follow each other on a channel.
#[derive(Clone, Copy)]
pub struct Run {
    pub amount: Amount,
    pub site: SiteId,
    pub in_order: bool,
    pub ticket: Ticket,
    pub count: u64,
}

impl Queue {
    /// The unmatched sends after the first `skipped`.
    pub fn sends(&self, mut skipped: u64) -> impl Iterator<Item = Run> + '_ {
        self.runs.iter().filter(|_| self.holds_sends).filter_map(move |run| {
            let gone = skipped.min(run.count);
            skipped -= gone;
            (gone < run.count).then(|| Run {
                ticket: run.ticket + gone,
                count: run.count - gone,
                ..*run
            })
        })
    }
}

impl Checker {
    pub(crate) fn send(&mut self, from: Rank, send: Transfer, ticket: Ticket, count: u64) {
        let Transfer { channel: Channel { comm, peer: to, tag }, amount, site, in_order } = send;
        if let Some(data) = self.ranks[from as usize].data(amount) {
            let traffic = self.traffic.entry((from, to)).or_default();
            traffic.messages += count;
            traffic.bytes = traffic.bytes.saturating_add(data.bytes().saturating_mul(count));
        }
        let run = Run { amount, site, in_order, ticket, count };
        self.pair(to, Origin { comm, source: from, tag }, run, true);
    }

    pub(crate) fn receive(&mut self, to: Rank, receive: Transfer, count: u64) {
        let Transfer { channel: Channel { comm, peer: source, tag }, amount, site, in_order } =
            receive;
        let run = Run { amount, site, in_order, ticket: 0, count };
        self.pair(to, Origin { comm, source, tag }, run, false);
    }

    /// A cancelled send is gone as if it had been received. Which of the channel's it was is not
    /// known, so what is queued there can no longer be compared.
    pub(crate) fn withdraw(&mut self, from: Rank, channel: Channel) {
        let origin = Origin { comm: channel.comm, source: from, tag: channel.tag };
        let run = Run { amount: Amount::default(), site: 0, in_order: false, ticket: 0, count: 1 };
        self.pair(channel.peer, origin, run, false);
        let queue =
            self.inboxes.get_mut(channel.peer as usize).and_then(|inbox| inbox.get_mut(&origin));
        queue.into_iter().flat_map(|queue| &mut queue.runs).for_each(|run| run.in_order = false);
    }

    fn pair(&mut self, to: Rank, origin: Origin, mut run: Run, is_send: bool) {
        let size = self.ranks.len();
        if self.modelled(origin.comm).is_none() || to.max(origin.source) as usize >= size {
            return;
        }
        let mut queue = self.inboxes[to as usize].remove(&origin).unwrap_or_default();
        self.unmatched -= queue.runs.len();
        while queue.holds_sends != is_send
            && run.count > 0
            && let Some(head) = queue.runs.front_mut()
        {
            let count = head.count.min(run.count);
            let (send, receive) = if is_send { (run, *head) } else { (*head, run) };
            // A program may use a new tag at every step.
            if self.senders.len() == MOST_CHANNELS {
                self.senders.clear();
            }
            self.senders.insert((to, origin), send.site);
            if send.in_order && receive.in_order {
                self.compare(to, origin, send, receive.amount, receive.site);
            } else if send.amount.signature != 0 && receive.amount.signature != 0 {
                self.uncompared += count;
            }
            for paired in [&mut run, &mut *head] {
                (paired.ticket, paired.count) = (paired.ticket + count, paired.count - count);
            }
            if head.count == 0 {
                queue.runs.pop_front();
            }
        }
        if run.count > 0 {
            queue.holds_sends = is_send;
            queue.runs.push_back(run);
        }
        self.unmatched += queue.runs.len();
        if !queue.runs.is_empty() {
            self.inboxes[to as usize].insert(origin, queue);
        }
    }

    /// Compares a send with the receive at `site` that takes it.
    pub(crate) fn compare(
        &mut self,
        to: Rank,
        origin: Origin,
        send: Run,
        room: Amount,
        site: SiteId,
    ) {
        let (from, sender, receiver) = (origin.source, self.facts(origin.source), self.facts(to));
        let Some((sent, room)) = sender.data(send.amount).zip(receiver.data(room)) else { return };
        let Some(misfit) = sent.misfit(room, false) else { return };
        let (verb, diagnosis) = match misfit {
            Misfit::Longer => {
                ("has room for only", "A receive's count must be at least its message's.")
            }
            Misfit::Untyped => (
                "receives it as",
                "MPI_BYTE matches only MPI_BYTE. Name the same datatype on both sides.",
            ),
            _ => (
                "receives it as",
                "MPI does not convert between types: the bytes are taken as they come. Name the same datatype on both sides.",
            ),
        };
        let symptom = format!(
            "Rank {from} sends {sent} with tag {} ({}), but rank {to} {verb} {room} ({}).",
            origin.tag,
            sender.call_at(send.site),
            receiver.call_at(site)
        );
        let mut finding = Finding::error(MISMATCH, symptom)
            .because(diagnosis)
            .on(RankSet::from_iter([from, to]))
            .at(receiver.place(site))
            .see("sent here", sender.place(send.site));
        if misfit == Misfit::Untyped {
            finding.severity = Severity::Warning;
        }
        self.findings.add(&format!("{misfit:?}"), finding);
    }
}
