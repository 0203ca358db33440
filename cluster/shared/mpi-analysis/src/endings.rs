//! What can be said only when the job halts: of calls under way, and of what was left undone.

use std::collections::BTreeMap;

use haloscope_base::{Finding, Rank, RankSet, counted};
use haloscope_mpi_record::Phase;

use crate::facts::at;
use crate::findings::{LEAK, MISMATCH};
use crate::receiving::Prospect;
use crate::wording::capitalised;
use crate::{Checker, Liveness};

/// What a call makes, what frees that, and how many it takes to be a leak. Programs keep a few for good.
fn kind_of(call: &str) -> (&'static str, &'static str, u64) {
    const SEVERAL: u64 = 32;
    match call {
        _ if call.starts_with("MPI_Type_") => ("datatype", "MPI_Type_free", SEVERAL),
        _ if call.ends_with("_init") => ("persistent request", "MPI_Request_free", SEVERAL),
        _ if call.starts_with("MPI_Win_") => ("window", "MPI_Win_free", 1),
        "MPI_File_open" => ("file handle", "MPI_File_close", 1),
        _ => ("communicator", "MPI_Comm_free", SEVERAL),
    }
}

impl Checker {
    /// The findings not given before or, once no rank is left, all of them.
    pub fn findings(&mut self, liveness: &dyn Fn(Rank) -> Liveness, over: bool) -> Vec<Finding> {
        self.compare_posted_receives();
        self.compare_open_collectives();
        self.report_missing_finalize(liveness);
        if self.all_ranks().all(|(rank, facts)| facts.has_ended(liveness(rank))) {
            self.report_unreceived();
            self.report_unjoined();
        }
        if over
            || self.ranks.iter().any(|it| it.standing.gone && it.standing.phase == Phase::Running)
        {
            self.report_unfreed();
        }
        self.findings.take(over)
    }

    /// A message that is too long ends the job before its receive is in the ledger.
    fn compare_posted_receives(&mut self) {
        let mut pairs = Vec::new();
        let in_order =
            |facts: &crate::facts::Facts| facts.is_reliable() && !facts.standing.threaded;
        for (to, facts) in self.all_ranks().filter(|(_, facts)| in_order(facts)) {
            let (inbox, receiving) = (&self.inboxes[to as usize], self.receiving(to));
            for op in facts.standing.pending.iter().filter(|op| self.modelled(op.comm).is_some()) {
                if let Some(&Prospect::Takes(origin, place)) = receiving.prospects.get(&op.order) {
                    let send = inbox[&origin].sends(place).next().filter(|send| send.in_order);
                    pairs.extend(send.map(|send| (to, origin, send, *op)));
                }
            }
        }
        for (to, origin, send, op) in pairs {
            self.compare(to, origin, send, op.amount(), op.site);
        }
    }

    fn compare_open_collectives(&mut self) {
        let open = self.comms.values().filter(|comm| comm.ahead > 0 && comm.unmodelled.is_none());
        let quarrels: Vec<_> = open.filter_map(|comm| self.quarrel(comm)).collect();
        for (subject, finding) in quarrels {
            self.findings.add(&format!("{subject:?}"), finding);
        }
    }

    fn report_missing_finalize(&mut self, liveness: &dyn Fn(Rank) -> Liveness) {
        for (rank, facts) in (0..).zip(&self.ranks) {
            if facts.standing.phase != Phase::Finalized && facts.has_ended(liveness(rank)) {
                let finding = Finding::error(
                    LEAK,
                    "The program exited without calling MPI_Finalize.",
                )
                .because("Every rank that calls MPI_Init must call MPI_Finalize before it exits.")
                .at(facts.place(facts.standing.phase_site));
                self.findings.add("finalize", finding.on(rank));
            }
        }
    }

    fn report_unfreed(&mut self) {
        let mut lines = BTreeMap::<_, (u64, RankSet, bool)>::new();
        for (rank, facts) in (0..).zip(&self.ranks) {
            let mut own = BTreeMap::<_, u64>::new();
            facts.unfreed.iter().for_each(|(&site, count)| {
                *own.entry((facts.place(site), facts.call(site))).or_default() += count
            });
            for (line, count) in
                own.into_iter().filter(|((_, call), count)| *count >= kind_of(call).2)
            {
                let (most, ranks, is_cut) = lines.entry(line).or_default();
                (*most, *is_cut) =
                    (count.max(*most), *is_cut || facts.standing.phase != Phase::Finalized);
                ranks.insert(rank);
            }
        }
        for ((place, call), (count, ranks, is_cut)) in lines {
            let (noun, remedy, _) = kind_of(call);
            let (about, each) = (
                if is_cut { "about " } else { "" },
                if ranks.len() > 1 { " on a rank" } else { "" },
            );
            let symptom = format!(
                "{call} has made {about}{}{each} that nothing has freed.",
                counted(count as usize, noun)
            );
            let diagnosis = format!(
                "Each holds memory in the MPI library. Call {remedy} when it is no longer needed, or make it once and use it again."
            );
            self.findings.add(
                call,
                Finding::warning(LEAK, symptom)
                    .because(diagnosis)
                    .on(ranks)
                    .at(place)
                    .with("handles", count),
            );
        }
    }

    fn report_unreceived(&mut self) {
        for to in 0..self.ranks.len() as Rank {
            for (origin, run) in self.unwanted(to) {
                let (from, sender, receiver) =
                    (origin.source, self.facts(origin.source), self.facts(to));
                let what = match run.count {
                    1 => "A message".to_owned(),
                    count => format!("Each of {count} messages"),
                };
                let symptom = format!(
                    "{what} with tag {} that rank {from} sent to rank {to}{} ({}) was never received.",
                    origin.tag,
                    self.comms[&origin.comm].on(),
                    sender.call_at(run.site)
                );
                let finalized = receiver
                    .place(receiver.standing.phase_site)
                    .filter(|_| receiver.standing.phase == Phase::Finalized);
                let finding = Finding::error(LEAK, symptom)
                    .because("The send returned only because MPI buffered it. A longer message would hang.")
                    .on(RankSet::from_iter([from, to]))
                    .at(sender.place(run.site))
                    .see(format!("rank {to} finalised here"), finalized);
                self.findings.add("unreceived", finding);
            }
        }
    }

    fn report_unjoined(&mut self) {
        for comm in self.comms.values().filter(|comm| comm.unmodelled.is_none()) {
            let mut ahead = comm
                .members
                .iter()
                .filter_map(|member| Some((member.rank, member.parts.front()?.0.site)));
            let Some((first, site)) = ahead.next() else { continue };
            let callers: RankSet = ahead.map(|(rank, _)| rank).chain([first]).collect();
            let absent: RankSet = comm.absent(comm.compared).collect();
            let (caller, absentee) = (
                &self.ranks[first as usize],
                absent.first().map(|rank| &self.ranks[rank as usize]),
            );
            let symptom = format!(
                "{} called {}{}{}, which {} never joined.",
                capitalised(&callers.named()),
                caller.call(site),
                at(&caller.place(site)),
                comm.on(),
                absent.named(),
            );
            let finding = Finding::error(MISMATCH, symptom)
                .because("Every member of the communicator must make the call. It returned only because MPI buffered the data.")
                .on(callers.iter().chain(absent.iter()).collect::<RankSet>())
                .at(caller.place(site))
                .see(format!("{} finished here", absent.named()), absentee.and_then(|facts| facts.place(facts.standing.phase_site)));
            self.findings.add("unjoined", finding);
        }
    }
}
