//! Nodes that are held, or waited for.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use haloscope_host::Host;
use haloscope_scheduler::{End, Scheduler, State, Status};
use haloscope_tunnel::{Listener, Tunnel};
use haloscope_wire::lead::Spread;

use crate::console::Timed;
use crate::record::{self, Record};
use crate::{Console, Site, spoken};

/// A launch may take this many times the site's `silence`.
const SILENCES_TO_START: u32 = 4;
/// How much earlier than our own reckoning the scheduler may call time.
const CLOCK_SLACK: Duration = Duration::from_secs(5);

pub struct Allocation {
    pub(crate) record: Record,
    /// What the scheduler last said, and when.
    known: RefCell<Option<(Status, Instant)>>,
    next_touch: Cell<Instant>,
    is_over: Cell<bool>,
    is_suspect: Cell<bool>,
    pub(crate) callbacks: OnceCell<Callbacks>,
}

/// Where the batch job's calls arrive.
pub(crate) struct Callbacks {
    pub listener: Listener,
    pub calls: Receiver<Tunnel>,
}

impl Allocation {
    pub(crate) fn of(record: Record) -> Allocation {
        Allocation {
            record,
            known: RefCell::new(None),
            next_touch: Cell::new(Instant::now()),
            is_over: Cell::new(false),
            is_suspect: Cell::new(false),
            callbacks: OnceCell::new(),
        }
    }

    /// All that the user's kernels have recorded, this notebook's first, whether or not they live.
    pub fn recorded(console: Console, notebook: &Path) -> Result<Vec<Allocation>> {
        let mut records = Record::all(console.host)?;
        records.sort_by_key(|record| record.notebook != notebook);
        Ok(records.into_iter().map(Allocation::of).collect())
    }

    /// The id of the job that the kernel itself runs in.
    pub fn surrounding(scheduler: Scheduler) -> Option<String> {
        std::env::var(scheduler.job_variable()).ok().filter(|id| !id.is_empty())
    }

    /// Takes over the job that the kernel runs in.
    pub fn adopt(
        site: &Site,
        scheduler: Scheduler,
        notebook: &Path,
        console: Console,
    ) -> Result<Allocation> {
        let id = Allocation::surrounding(scheduler).with_context(|| {
            format!("the kernel does not run inside a {scheduler} job, so there is none to adopt. Plain %alloc asks for one.")
        })?;
        let status = scheduler.status(&id, &Timed(console, site.silence))?;
        ensure!(
            status.state == State::Running,
            "job {id}, which the kernel came from, is not running. Plain %alloc asks for a new one."
        );
        let (nodes, ranks) = match scheduler {
            Scheduler::Slurm => (status.nodes, status.cpus / site.cpus_per_rank),
            Scheduler::Pbs => {
                let listing = std::fs::read_to_string(std::env::var("PBS_NODEFILE")?);
                let listing = listing.context("cannot read the job's PBS_NODEFILE")?;
                let slots = listing.lines().count() as u32;
                (
                    BTreeSet::from_iter(listing.lines()).len() as u32,
                    slots.max(status.cpus / site.cpus_per_rank),
                )
            }
        };
        let nodes = nodes.max(1);
        let site = Site { nodes, ranks_per_node: (ranks / nodes).max(1), ..site.clone() };
        let workspace = record::workspace(&site, &Timed(console, site.silence))?;
        let mut record =
            Record::draft(&site, scheduler, workspace.as_deref(), notebook, console.host)?;
        (record.id, record.is_adopted) = (id, true);
        record.make_folder().and_then(|()| record.save())?;
        let allocation = Allocation::of(record);
        allocation.known.replace(Some((status, Instant::now())));
        Ok(allocation)
    }

    pub fn id(&self) -> &str {
        &self.record.id
    }

    pub fn site(&self) -> &Site {
        &self.record.site
    }

    pub fn scheduler(&self) -> Scheduler {
        self.record.scheduler
    }

    pub fn is_adopted(&self) -> bool {
        self.record.is_adopted
    }

    /// An adopted job serves only the kernels that run inside it.
    pub fn is_open_to_us(&self) -> bool {
        !self.is_adopted()
            || Allocation::surrounding(self.scheduler()).as_deref() == Some(self.id())
    }

    /// Whether this machine has its scheduler.
    pub fn can_be_asked_about(&self, host: &Host) -> bool {
        Site::default().scheduler_on(host).or(self.site().scheduler) == Some(self.scheduler())
    }

    /// It has been released, or found to have ended.
    pub fn is_over(&self) -> bool {
        self.is_over.get()
    }

    /// Whether the last launch found a node out of reach.
    pub fn is_suspect(&self) -> bool {
        self.is_suspect.get()
    }

    pub fn set_suspect(&self, is_suspect: bool) {
        self.is_suspect.set(is_suspect);
    }

    pub fn workspace(&self) -> Option<PathBuf> {
        self.site().workspace.as_ref().and(self.record.folder.0.parent()).map(Path::to_owned)
    }

    /// As the scheduler last listed them.
    pub fn hosts(&self) -> String {
        self.known.borrow().as_ref().map(|(status, _)| status.hosts.clone()).unwrap_or_default()
    }

    /// Reckoned from what the scheduler last said, without asking it.
    pub fn time_left(&self) -> Option<Duration> {
        let known = self.known.borrow();
        let (status, when) = known.as_ref().filter(|(status, _)| status.state == State::Running)?;
        Some(status.left?.saturating_sub(when.elapsed()))
    }

    pub fn spread(&self, launcher_options: Vec<String>) -> Spread {
        let (folder, site) = (self.record.folder.clone(), self.site());
        Spread {
            folder,
            nodes: site.nodes,
            launcher_options,
            patience: site.silence * SILENCES_TO_START,
        }
    }

    /// Tells the batch job that a kernel is at work. Cheap enough to call at every turn.
    pub fn touch(&self) {
        if Instant::now() >= self.next_touch.get() {
            self.next_touch.set(Instant::now() + self.site().idle / 20);
            // If the folder has gone, so has the job, and the next launch says so.
            let _ = std::fs::write(self.record.folder.used(), format!("{:?}", SystemTime::now()));
        }
    }

    pub(crate) fn commands<'a>(&self, console: Console<'a>) -> Timed<'a> {
        Timed(console, self.site().silence)
    }

    /// Asks the scheduler.
    pub fn status(&self, console: Console) -> Result<Status> {
        let Record { id, name, scheduler, is_adopted, .. } = &self.record;
        let mut status = scheduler.status(id, &self.commands(console))?;
        let is_anothers = !is_adopted && !status.name.is_empty() && status.name != *name;
        if is_anothers && *scheduler == Scheduler::Slurm {
            status = Status::only(State::Ended(End::Forgotten));
        }
        if status.state == State::Running && self.was_terminated() {
            status.state = State::Ended(End::Unsaid);
        }
        if !matches!(status.state, State::Ended(_)) {
            self.known.replace(Some((status.clone(), Instant::now())));
        }
        Ok(status)
    }

    fn was_terminated(&self) -> bool {
        self.record.folder.terminated().exists()
    }

    /// Asks the scheduler. An allocation that has ended is forgotten.
    pub fn living_status(&self, console: Console) -> Result<Option<Status>> {
        let status = self.status(console)?;
        if matches!(status.state, State::Ended(_)) {
            self.forget();
        }
        Ok(Some(status).filter(|_| !self.is_over()))
    }

    pub fn release(&self, console: Console) -> Result<()> {
        let cancelled = match self.is_adopted() {
            true => Ok(()),
            false => self.scheduler().cancel(self.id(), &self.commands(console.uninterrupted())),
        };
        self.forget();
        cancelled.with_context(|| {
            format!(
                "job {} could not be cancelled. It has lost its key, so it ends by itself, now or when it starts. The cause",
                self.id()
            )
        })
    }

    pub(crate) fn forget(&self) {
        self.is_over.set(true);
        self.record.erase();
    }

    /// Why the allocation has ended, if it has; it is then forgotten. Where `is_likely`, the
    /// scheduler gets a few seconds to catch up with events.
    pub fn fate(&self, console: Console, is_likely: bool) -> Option<String> {
        let cause = if self.record.folder.idled().exists() {
            format!("gave itself back after {} without use", spoken(self.site().idle))
        } else if !self.record.folder.key().exists() {
            "was released by another notebook".to_owned()
        } else {
            self.ending(console, is_likely)?
        };
        self.forget();
        Some(format!(
            "the allocation, {} job {}, {cause}. %alloc asks for a new one.",
            self.scheduler(),
            self.id()
        ))
    }

    fn ending(&self, console: Console, is_likely: bool) -> Option<String> {
        let is_due = self.time_left().is_some_and(|left| left <= CLOCK_SLACK);
        let mut end = None;
        for pause in [0, 1, 2, 3] {
            console.sleep(Duration::from_secs(pause)).ok()?;
            match self.status(console).ok()?.state {
                // Slurm soon says why, and PBS not for ten seconds.
                State::Ended(End::Unsaid)
                    if self.scheduler() == Scheduler::Slurm || !self.was_terminated() =>
                {
                    end = Some(End::Unsaid)
                }
                State::Ended(said) => {
                    end = Some(said);
                    break;
                }
                _ if is_likely || is_due => {}
                _ => break,
            }
        }
        let log = self.record.quote_log();
        // PBS may keep no history, but its log tells.
        let logged = log.lines().find_map(|line| Some(line.split_once("PBS: job killed: ")?.1));
        Some(match (end?, logged) {
            (_, Some(cause)) if cause.starts_with("walltime") => End::TimeLimit.to_string(),
            (_, Some(cause)) => format!("was killed by PBS: {}", cause.trim()),
            (End::Unsaid | End::Forgotten, _) if is_due => End::TimeLimit.to_string(),
            (End::Other(words), _) => format!("has ended, its agent having died ({words})"),
            (end, _) => end.to_string(),
        })
    }
}
