//! A launched program, as the kernel sees it.
//!
//! A [`Job`] is started from a [`Launch`], reaches its nodes through a [`Link`], and is checked by its
//! [`Observer`]s. [`Jobs`] keeps what outlasts one: the breakpoints, and the way to launch it again.

mod deaths;
pub mod debug;
mod gutter;
mod jobs;
mod link;
mod merge;
pub mod observers;
mod past;
mod plan;
mod rehearsal;
mod sources;
mod summary;

#[cfg(test)]
mod tests;
mod wait;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use haloscope_base::{Device, Event, Fact, Finding, Growth, Rank, RankSet, merge_across_ranks};
use haloscope_host::process::Interrupted;
use haloscope_inspection::{Breakpoint, BreakpointId};
use haloscope_report::Output;
use haloscope_wire::{Answer, Ending, Notice, Query, Request};

pub use gutter::Gutter;
pub use haloscope_allocation::time::read as duration;
pub use link::Link;
pub use observers::Observer;
pub use past::{Back, Reached, Scripts};
pub use plan::{Launch, LaunchOptions, Plan, Start, rank_count};
pub use rehearsal::rehearse;

use merge::Merger;

const ENDED: &str = "the job has ended. Start another with %run or %debug.";

/// How long a wait goes without looking up.
pub const TICK: Duration = Duration::from_millis(20);
/// More distinct findings than this, from inside ranks, would only fill memory.
const MOST_FINDINGS: usize = 10_000;

/// One job after another.
#[derive(Default)]
pub struct Jobs {
    /// Kept after it is killed too, for a restart.
    last: Option<Job>,
    is_killed: bool,
    /// What a restart repeats, in which folder, and where it first stops.
    command: Option<(LaunchOptions, PathBuf, Option<Start>)>,
    /// Breakpoints for the next job under the debugger.
    waiting: Vec<Breakpoint>,
    /// Of those that the user has set on a line. A front end moves its own.
    anchors: BTreeMap<BreakpointId, debug::Anchor>,
    /// Within a launch no number is used twice.
    last_number: BreakpointId,
}

/// Dropping it ends every rank.
pub struct Job {
    pub plan: Plan,
    /// By rank.
    pub ranks: Vec<RankState>,
    pub started: Instant,
    pub output: Output,
    pub debug: debug::State,
    observers: Vec<Box<dyn Observer>>,
    /// What the observers have yet to hear.
    facts: Vec<(Rank, Fact)>,
    sources: sources::State,
    /// `None` once the job has been ended.
    link: Option<Box<dyn Link>>,
    /// After the link, since its files can be put back only once no rank is left.
    past: Option<past::Past>,
    merger: Merger,
    /// From inside the ranks, by rank and key, each with whether a report has shown it.
    observed: BTreeMap<(Rank, String), (Finding, bool)>,
    /// Whether it succeeded, and what it printed.
    launcher_end: Option<(bool, String)>,
    /// Why the job cannot go on, until a cell has said so. Not every caller passes an error on.
    breakage: Option<String>,
    next_request: u64,
}

#[derive(Clone, Debug, Default)]
pub struct RankState {
    /// Known once the rank has started.
    pub host: Option<String>,
    pub pid: u32,
    pub devices: Vec<Device>,
    /// The size of `MPI_COMM_WORLD`, once `MPI_Init` has returned.
    pub world: Option<u32>,
    pub ending: Option<Ending>,
    is_ending_told: bool,
    /// Known once it has been killed.
    growth: Option<Growth>,
}

impl Job {
    /// `make_way` is called once nothing in the launch itself can be wrong.
    pub fn start(launch: Launch, output: &Output, make_way: impl FnOnce()) -> Result<Job> {
        let mut plan = Plan::new(launch)?;
        let observers = observers::prepare(&mut plan, output)?;
        let orders = plan.finish()?;
        make_way();
        let link = link::Lead::open(&orders, plan.launch.allocation.clone(), &plan.host, output)?;
        Ok(Job::over(Box::new(link), plan, observers, output))
    }

    fn over(
        link: Box<dyn Link>,
        plan: Plan,
        observers: Vec<Box<dyn Observer>>,
        output: &Output,
    ) -> Job {
        let mut sources = sources::prepare(&plan);
        sources.look(output);
        let size = plan.launch.options.ranks;
        Job {
            plan,
            ranks: vec![RankState::default(); size as usize],
            started: Instant::now(),
            output: output.clone(),
            debug: debug::State::default(),
            observers,
            facts: Vec::new(),
            sources,
            link: Some(link),
            past: None,
            merger: Merger::new(size),
            observed: BTreeMap::new(),
            launcher_end: None,
            breakage: None,
            next_request: 0,
        }
    }

    pub fn ranks_where(&self, holds: impl Fn(&RankState) -> bool) -> RankSet {
        (0..).zip(&self.ranks).filter(|(_, state)| holds(state)).map(|(rank, _)| rank).collect()
    }

    /// What the user's sources define.
    pub fn names(&self) -> &haloscope_binary::Names {
        self.sources.names()
    }

    pub fn living(&self) -> RankSet {
        self.ranks_where(|rank| rank.ending.is_none())
    }

    pub fn succeeded(&self) -> bool {
        self.ranks.iter().all(|rank| rank.ending == Some(Ending::Exited(0)))
    }

    /// What has been found inside the ranks so far.
    pub fn observed(&self) -> impl Iterator<Item = &Finding> {
        self.observed.values().map(|it| &it.0)
    }

    /// What the ranks have written to standard output, a merged line once.
    pub fn printed(&mut self) -> Result<String> {
        self.merger.printed()
    }

    /// Asks every node that has a rank, and returns each one's answer.
    pub fn ask(&mut self, query: Query) -> Result<Vec<Answer>> {
        self.next_request += 1;
        let request = Request { id: self.next_request, query };
        self.link()?.send(&request)?;
        let mut answers = Vec::new();
        loop {
            match self.link()?.receive(TICK)? {
                Some(Notice::Answer { id, answer }) if id == request.id => answers.push(answer),
                Some(Notice::AllAnswered { id }) if id == request.id => break,
                Some(notice) => self.absorb(notice)?,
                None if self.output.check_interrupt().is_ok() => {}
                None => {
                    self.next_request += 1;
                    let abandon = Request { id: self.next_request, query: Query::Abandon };
                    self.link()?.send(&abandon)?;
                    return Err(Interrupted.into());
                }
            }
        }
        answers.into_iter().map(|answer| answer.map_err(|cause| anyhow!(cause))).collect()
    }

    /// Takes in what has arrived, waiting up to `patience` for the first of it.
    pub fn listen(&mut self, patience: Duration) -> Result<()> {
        let deadline = Instant::now() + TICK;
        let mut next = self.link()?.receive(patience)?;
        while let Some(notice) = next.take() {
            self.absorb(notice)?;
            // A flood of output must not keep the caller from its timeout or an interrupt.
            if Instant::now() < deadline {
                next = self.link()?.receive(Duration::ZERO)?;
            }
        }
        self.merger.show_ripe(&self.output);
        self.output.tick();
        Ok(())
    }

    /// Takes in and shows all that the ranks have printed or recorded so far.
    pub fn catch_up(&mut self) -> Result<()> {
        // Ranks that have all failed may have lost their launcher, and the answer would bring that news.
        if self.link.is_some() && !self.succeeded() {
            self.ask(Query::Flush)?;
        }
        self.merger.show_all(&self.output);
        Ok(())
    }

    /// Ends every rank that is left. What is known of the job stays.
    pub fn end(&mut self) {
        self.link = None;
        self.past.iter_mut().for_each(|it| it.files.settle());
        self.merger.show_all(&self.output);
        for rank in &mut self.ranks {
            rank.ending.get_or_insert(Ending::Terminated);
        }
    }

    /// As [`Job::end`], and its output is dropped.
    fn abandon(&mut self) {
        self.merger = Merger::new(0);
        self.end();
    }

    /// Findings from inside the ranks that no report has shown yet, or all of them once it is over.
    fn take_findings(&mut self) -> Vec<Finding> {
        let over = self.living().is_empty();
        let fresh = self.observed.values_mut().filter_map(|(finding, shown)| {
            (!std::mem::replace(shown, true) || over).then(|| finding.clone())
        });
        merge_across_ranks(fresh)
    }

    fn absorb(&mut self, notice: Notice) -> Result<()> {
        match notice {
            Notice::Started { rank, host, pid } => {
                let state = self.rank(rank)?;
                (state.host, state.pid) = (Some(host), pid);
            }
            Notice::Output { rank, stream, bytes } => {
                let pid = self.rank(rank)?.pid;
                let new = self.past.as_mut().map(|it| it.shown.sift(rank, pid, stream, &bytes));
                self.merger.push(rank, stream, new.as_ref().unwrap_or(&bytes), &self.output)
            }
            Notice::Track { rank, name, bytes } => {
                if let Some(past) = &mut self.past {
                    past.tapes.hear(rank, name, bytes.into_vec())
                }
            }
            Notice::Event(rank, Event::Fact(Fact::LastLine(tick))) => {
                self.past.iter_mut().for_each(|it| _ = it.last_lines.insert(rank, tick))
            }
            Notice::Ended { rank, ending } => self.rank(rank)?.ending = Some(ending),
            Notice::Event(rank, Event::Fact(Fact::Device(device))) => {
                self.rank(rank)?.devices.push(device)
            }
            Notice::Event(rank, Event::Fact(Fact::World(size))) => {
                self.rank(rank)?.world = Some(size)
            }
            Notice::Event(rank, Event::Fact(Fact::Killed(growth))) => {
                self.rank(rank)?.growth = Some(growth)
            }
            Notice::Event(rank, Event::Fact(fact)) => self.facts.push((rank, fact)),
            Notice::Event(rank, Event::Suspect(it)) => self.facts.push((rank, Fact::Suspect(it))),
            Notice::Files(accesses) => {
                self.past.iter_mut().for_each(|it| it.files.hear(&accesses));
                self.plan.host.witness.extend(accesses)
            }
            Notice::Event(rank, Event::Finding { key, finding: None }) => {
                drop(self.observed.remove(&(rank, key)))
            }
            Notice::Event(rank, Event::Finding { key, finding: Some(finding) }) => {
                let finding = finding.on(rank);
                self.past.iter_mut().for_each(|it| it.hear_finding(&finding));
                let room = self.observed.len() < MOST_FINDINGS;
                match self.observed.get_mut(&(rank, key.clone())) {
                    Some((earlier, _)) => *earlier = finding,
                    None if room => drop(self.observed.insert((rank, key), (finding, false))),
                    None => {
                        let rest = self.observed.entry((Rank::MAX, String::new()));
                        let fresh = || (Finding::too_many(MOST_FINDINGS, "findings"), false);
                        rest.or_insert_with(fresh).0.stand_for(&finding);
                    }
                }
            }
            Notice::Debug(notice) => self.debug.absorb(notice),
            // To a question that an interrupt cut short.
            Notice::Answer { .. } | Notice::AllAnswered { .. } => {}
            Notice::LauncherEnded { success, output } => {
                self.launcher_end = Some((success, output))
            }
            Notice::Broken { cause } => {
                self.end();
                self.breakage = Some(cause.clone());
                bail!(cause);
            }
        }
        Ok(())
    }

    fn link(&mut self) -> Result<&mut Box<dyn Link>> {
        self.link.as_mut().context(ENDED)
    }

    fn rank(&mut self, rank: Rank) -> Result<&mut RankState> {
        self.ranks
            .get_mut(rank as usize)
            .ok_or_else(|| anyhow!("the launcher started a rank {rank}, which was not asked for"))
    }
}
