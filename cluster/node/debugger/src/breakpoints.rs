//! What happens at a breakpoint.
//!
//! gdb tests most conditions. Its hit counts run over all ranks together, so each rank's are kept here.

use std::collections::{BTreeMap, HashMap};

use haloscope_base::{Rank, RankSet};
use haloscope_inspection::{
    Action, Breakpoint, BreakpointId, Hit, Reading, Reason, Site, TraceRow, shorten_floats,
};
use serde_json::Value;

use crate::command::ThreadId;
use crate::goal::Goal;
use crate::mi::Field;
use crate::tally::Counted;
use crate::{Debugger, Result};

/// On `main`, to start a program without MPI.
pub(crate) const START: BreakpointId = BreakpointId::MAX;
/// Where the virtual GPU says that it has come to the block that was asked for.
pub(crate) const BLOCK_REACHED: BreakpointId = BreakpointId::MAX - 1;

/// Where a GPU thread is about to end. It is armed only on the way to a later block's thread.
pub(crate) const THREAD_CLOSING: BreakpointId = BreakpointId::MAX - 3;
/// A catchpoint for each library that a rank loads.
pub(crate) const LIBRARY_LOADED: BreakpointId = BreakpointId::MAX - 2;
/// On a real GPU, where a later block's thread is awaited, and where its launch returns.
pub(crate) const THREAD_SOUGHT: BreakpointId = BreakpointId::MAX - 4;
/// Where a Python rank says that it has come to a line. No breakpoint of ours has a lower number.
pub(crate) const PYTHON_STOP: BreakpointId = BreakpointId::MAX - 5;

pub(crate) const FALSE: [&str; 4] = ["0", "0x0", "false", ".FALSE."];

/// gdb's number for a breakpoint.
pub(crate) type Number = u32;

/// One of gdb's breakpoints. One of ours may need one for each rank.
#[derive(Clone)]
pub(crate) struct Entry {
    pub id: BreakpointId,
    pub ranks: RankSet,
    /// Its addresses in GPU code. On a real GPU they are not kept.
    pub on_device: BTreeMap<Rank, Vec<u64>>,
    /// It is a watchpoint on memory that the virtual GPU's kernels may write.
    pub watches_device: bool,
    /// One that is tested here, and not by gdb.
    pub condition: Option<String>,
    /// That one and the wavefront's together, for gdb to test if the rank cannot.
    pub gdbs_condition: Option<String>,
    /// The ranks that may pass it by themselves.
    pub sifted: RankSet,
    /// The user has been told that its condition does not fit.
    pub was_refused: bool,
}

impl Entry {
    pub fn new(id: BreakpointId, ranks: RankSet) -> Self {
        Entry {
            id,
            ranks,
            on_device: BTreeMap::new(),
            watches_device: false,
            condition: None,
            gdbs_condition: None,
            sifted: RankSet::default(),
            was_refused: false,
        }
    }
}

#[derive(Default)]
pub(crate) struct Table {
    pub planted: BTreeMap<BreakpointId, Breakpoint>,
    pub entries: HashMap<Number, Entry>,
    pub hits: BTreeMap<(BreakpointId, Rank), u64>,
    /// gdb's own counts. A stop names only one of the breakpoints at its address, but the count of
    /// each goes up just before it is reported.
    counts: HashMap<Number, u64>,
    pending: Hits,
    pub log: Vec<TraceRow>,
    /// Hits that the kernel has yet to hear of.
    pub noted: Vec<Hit>,
    pub counted: Vec<Counted>,
    pub remarks: Vec<String>,
}

/// What gdb has said about the stop that it is about to report.
#[derive(Default)]
pub(crate) struct Hits {
    /// The breakpoints whose counts have gone up, each with its addresses. A watchpoint has none.
    counted: BTreeMap<Number, Vec<u64>>,
    complaint: Option<String>,
}

impl Hits {
    pub fn of(number: Number) -> Hits {
        Hits { counted: [(number, Vec::new())].into(), complaint: None }
    }

    pub fn numbers(&self) -> Vec<Number> {
        self.counted.keys().copied().collect()
    }
}

/// What the breakpoints make of a thread's stop.
#[derive(Default)]
pub(crate) struct Verdict {
    pub reason: Option<Reason>,
    pub checkpoints: Vec<BreakpointId>,
    /// The reason is a breakpoint on a function.
    pub at_entry: bool,
}

impl Table {
    pub fn note_count(&mut self, breakpoint: &Value) {
        if let (Some(number), Some(count)) =
            (breakpoint["number"].number(), breakpoint["times"].number())
            && self.counts.insert(number, count).unwrap_or(0) < count
        {
            let spots = breakpoint["locations"].items().iter().chain([breakpoint]);
            self.pending
                .counted
                .insert(number, spots.filter_map(|spot| spot["addr"].address()).collect());
        }
    }

    pub fn note_complaint(&mut self, text: &str) {
        match &mut self.pending.complaint {
            Some(complaint) => complaint.push_str(text),
            none if text.starts_with("Error in testing") => *none = Some(String::new()),
            None => {}
        }
    }

    pub fn take_pending(&mut self) -> Hits {
        std::mem::take(&mut self.pending)
    }
}

impl Debugger {
    /// How often each rank has hit each breakpoint.
    pub fn hits(&mut self) -> impl Iterator<Item = (BreakpointId, Rank, u64)> {
        self.drain_sieves();
        self.breakpoints.hits.iter().map(|(&(id, rank), &count)| (id, rank, count))
    }

    /// What tracepoints have logged since the last call.
    pub fn take_trace(&mut self) -> Vec<TraceRow> {
        self.drain_sieves();
        std::mem::take(&mut self.breakpoints.log)
    }

    /// What the user should hear of, even if no rank stops for it.
    pub fn take_remarks(&mut self) -> Vec<String> {
        std::mem::take(&mut self.breakpoints.remarks)
    }

    pub(crate) fn replant(&mut self, Table { planted, hits, .. }: Table) -> Result<()> {
        for breakpoint in planted.values().filter(|it| !matches!(it.site, Site::Change(_))) {
            self.plant(breakpoint)?;
        }
        self.breakpoints.hits = hits;
        Ok(())
    }

    fn note_hit(&mut self, mut hit: Hit, thread: ThreadId, pc: u64) -> Result<()> {
        if let Some(clock) = self.clock(hit.rank)?
            && self.inferior(hit.rank)?.kernel.is_none()
            && let Some(tick) = self.tick_of(hit.rank, thread, &clock)?
        {
            hit.moment = Some(self.moment_at(hit.rank, &clock, tick, pc)?);
        }
        self.breakpoints.noted.push(hit);
        Ok(())
    }

    pub(crate) fn judge(
        &mut self,
        rank: Rank,
        thread: ThreadId,
        mut hits: Hits,
        event: &Value,
    ) -> Result<Verdict> {
        self.drain_sieves();
        let mut verdict = Verdict::default();
        let here = event["frame"]["addr"].address().unwrap_or_default();
        let is_astray = self.mode.is_astray(self, rank)?;
        for (number, addresses) in hits.counted {
            // gdb also counts, without stopping, when a signal comes just as a thread leaves.
            if !addresses.is_empty() && !addresses.contains(&here) {
                continue;
            }
            let Some(entry) = self.breakpoints.entries.get(&number) else {
                verdict.reason = Some(Reason::Other(format!("gdb's breakpoint {number}")));
                continue;
            };
            let (id, on_device) = (entry.id, entry.on_device.contains_key(&rank));
            if id == THREAD_CLOSING || (on_device && is_astray) {
                continue;
            }
            if id == THREAD_SOUGHT {
                if self.inferiors[&rank].goal == Goal::Sought {
                    verdict.reason = Some(Reason::Focused);
                }
                continue;
            }
            if id == LIBRARY_LOADED {
                self.read_own_libraries(rank)?;
                continue;
            }
            if id == PYTHON_STOP {
                self.judge_python(rank, thread, &mut verdict)?;
                continue;
            }
            let planted = self.breakpoints.planted.get(&id).filter(|_| entry.ranks.contains(rank));
            let Some(breakpoint) = planted.cloned() else { continue };
            if id == BLOCK_REACHED {
                self.reach_block(rank)?;
                continue;
            }
            if let Some(condition) = entry.condition.clone() {
                match self.read_in(rank, thread, &event["frame"], &condition)? {
                    Reading::Value(value) if FALSE.contains(&value.as_str()) => continue,
                    Reading::Value(_) => {}
                    Reading::Unreadable(cause) => hits.complaint = Some(cause),
                }
            }
            if on_device && matches!(breakpoint.action, Action::Stop | Action::Note) {
                self.quieten(rank)?;
            }
            let read =
                |this: &mut Self, _, text: &str| this.read_in(rank, thread, &event["frame"], text);
            self.act(&breakpoint, (rank, thread), event, read, &mut verdict)?;
        }
        if let Some(complaint) = hits.complaint {
            verdict.reason = Some(failed_condition(&complaint));
        } else if let Some(id) =
            event["wpnum"].number().and_then(|it| Some(self.breakpoints.entries.remove(&it)?.id))
        {
            verdict.reason = Some(Reason::OutOfScope { id });
        } else if event["reason"] == "signal-received" && event["signal-name"] != "0" {
            verdict.reason = Some(Reason::Other(event["signal-name"].text().to_owned()));
        }
        Ok(verdict)
    }

    fn judge_python(&mut self, rank: Rank, thread: ThreadId, verdict: &mut Verdict) -> Result<()> {
        let news = self.python_news(rank);
        for hit in news.hits {
            let Some(breakpoint) = self.breakpoints.planted.get(&hit.id).cloned() else { continue };
            match hit.complaint {
                Some(cause) => verdict.reason = Some(failed_condition(&cause)),
                None => self.act(
                    &breakpoint,
                    (rank, thread),
                    &Value::Null,
                    |_, at, _| Ok(hit.values[at].clone()),
                    verdict,
                )?,
            }
        }
        verdict.at_entry = false;
        if let (true, Goal::Python { arrival, .. }) =
            (news.has_arrived, &self.inferiors[&rank].goal)
        {
            verdict.reason.get_or_insert(arrival.clone());
        }
        Ok(())
    }

    /// Counts a hit, and does what the breakpoint is for. `read` gives a traced expression's value.
    fn act(
        &mut self,
        breakpoint: &Breakpoint,
        (rank, thread): (Rank, ThreadId),
        event: &Value,
        read: impl Fn(&mut Self, usize, &str) -> Result<Reading>,
        verdict: &mut Verdict,
    ) -> Result<()> {
        let (id, here) = (breakpoint.id, event["frame"]["addr"].address().unwrap_or_default());
        let hit = *self.breakpoints.hits.entry((id, rank)).and_modify(|hit| *hit += 1).or_insert(1);
        if matches!(breakpoint.action, Action::Stop | Action::Note)
            && id < PYTHON_STOP
            && breakpoint.is_in_step(hit)
        {
            self.note_hit(Hit { id, rank, number: hit, moment: None }, thread, here)?;
        }
        if !breakpoint.acts_at(hit) || (id == START && hit > 1) {
            return Ok(());
        }
        match (&breakpoint.action, &breakpoint.site) {
            (Action::Note, _) => {}
            (Action::Checkpoint, _) => verdict.checkpoints.push(id),
            (Action::Trace(expressions), _) => {
                let values = expressions
                    .iter()
                    .enumerate()
                    .map(|(at, text)| read(self, at, text))
                    .collect::<Result<Vec<Reading>>>()?;
                self.breakpoints.log.push(TraceRow { id, rank, hit, values });
            }
            (Action::Stop, Site::Change(_)) => {
                let [old, new] = ["old", "new"].map(|it| shorten_floats(event["value"][it].text()));
                verdict.reason = Some(Reason::Changed { id, old, new });
            }
            (Action::Stop, site) => {
                verdict.at_entry = matches!(site, Site::Function(_));
                let reason =
                    if id == START { Reason::Start } else { Reason::Breakpoint { id, hit } };
                verdict.reason.get_or_insert(reason);
            }
        }
        Ok(())
    }
}

fn failed_condition(complaint: &str) -> Reason {
    Reason::Other(format!("a breakpoint's condition failed: {}", complaint.trim()))
}
