//! One run of an experiment: where it is cut short, and what is read of it afterwards.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use haloscope_base::{Fact, Finding, LIKELY, RACE, Rank};
use haloscope_flows::{Sites, Transcript};
use haloscope_host::{Host, sweeper};
use haloscope_job::{Job, Jobs, Launch, Observer, rehearse};
use haloscope_report::{Output, Report, State};
use haloscope_trail::transcript::{EVENTS, Event, Loaded, MODULES, Orders, VARIABLE};
use tempfile::TempDir;

/// After a first error, the other ranks get this long to come to theirs.
const GRACE: Duration = Duration::from_millis(300);

pub struct Run {
    pub report: Report,
    pub transcript: Transcript,
    pub printed: String,
    /// It was ended, and could have gone on.
    pub is_cut: bool,
    /// The calls at which MPI had a choice, in the order of their first passes.
    pub choices: Vec<Finding>,
    /// The likely deadlock at which it was ended.
    pub stall: Option<Finding>,
    pub has_virtual_gpu: bool,
    pub took: Duration,
}

impl Run {
    pub fn errors(&self) -> impl Iterator<Item = &Finding> {
        self.report.findings.iter().filter(|it| it.is_error())
    }

    pub fn has_failed(&self) -> bool {
        let halt = self.report.halt.as_ref();
        !self.is_cut
            && halt.is_none_or(|it| {
                it.state != State::Exited || it.exit_codes.values().any(|&code| code != 0)
            })
    }
}

#[derive(Default)]
struct Seen {
    choices: Vec<Finding>,
    is_cut: bool,
}

/// Ends a job at its horizon, or when it has nothing more to tell.
struct Watch {
    title: String,
    output: Output,
    horizon: Duration,
    ends_at: fn(&Finding) -> bool,
    first_error: Option<Instant>,
    done: BTreeSet<Rank>,
    seen: Rc<RefCell<Seen>>,
}

impl Observer for Watch {
    fn hear(&mut self, rank: Rank, fact: &Fact) {
        match fact {
            Fact::Transcribed => _ = self.done.insert(rank),
            Fact::Suspect(it) if it.code == RACE => {
                self.seen.borrow_mut().choices.push(it.clone().on(rank))
            }
            _ => {}
        }
    }

    fn has_enough(&mut self, job: &mut Job) -> bool {
        let age = job.started.elapsed();
        self.output.progress(&self.title);
        if self.first_error.is_none()
            && job.observed().any(|it| it.is_error() && (self.ends_at)(it))
        {
            self.first_error = Some(Instant::now());
        }
        let has_enough = age > self.horizon
            || self.done.len() == job.ranks.len()
            || self.first_error.is_some_and(|it| it.elapsed() > GRACE);
        self.seen.borrow_mut().is_cut = has_enough;
        has_enough
    }
}

/// A run that is about to be made.
pub struct Trial {
    pub title: String,
    pub launch: Launch,
    pub orders: Orders,
    pub horizon: Duration,
    /// Which errors make the rest of it needless.
    pub ends_at: fn(&Finding) -> bool,
    pub observers: Vec<Box<dyn Observer>>,
}

pub struct Runner {
    pub sites: Sites,
    pub output: Output,
    /// In the cache, which the nodes reach.
    pub folder: TempDir,
}

impl Trial {
    pub fn new(
        title: impl Into<String>,
        launch: Launch,
        orders: Orders,
        horizon: Duration,
    ) -> Trial {
        Trial {
            title: title.into(),
            launch,
            orders,
            horizon,
            ends_at: |_| false,
            observers: Vec::new(),
        }
    }
}

impl Runner {
    pub fn new(host: &Host, output: &Output) -> Result<Runner> {
        let folder =
            std::fs::create_dir_all(&host.cache).and_then(|()| sweeper::folder_in(&host.cache));
        let folder = folder.with_context(|| format!("cannot write in {}", host.cache.display()))?;
        // Transcripts hold the user's data.
        std::fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        Ok(Runner { sites: Sites::default(), output: output.clone(), folder })
    }

    /// The job stays in `jobs`, and prints to `output`.
    pub fn run(&mut self, trial: Trial, jobs: &mut Jobs, output: &Output) -> Result<Run> {
        let Trial { title, mut launch, mut orders, horizon, ends_at, mut observers } = trial;
        let (folder, seen) = (tempfile::tempdir_in(&self.folder)?, Rc::<RefCell<Seen>>::default());
        orders.folder = folder.path().to_owned();
        launch.variables.insert(VARIABLE.into(), serde_json::to_string(&orders)?);
        let (first_error, done) = Default::default();
        observers.push(Box::new(Watch {
            title,
            output: self.output.clone(),
            horizon,
            ends_at,
            first_error,
            done,
            seen: seen.clone(),
        }));
        let report = jobs.launch_with(launch, observers, output)?;
        output.check_interrupt()?;

        let job = jobs.job()?;
        job.plan.launch.variables.remove(VARIABLE);
        job.drop_observer::<Watch>();
        let (took, mut transcript) = (job.started.elapsed(), Transcript::default());
        for rank in 0..job.ranks.len() {
            let (events, modules) = read(&folder.path().join(rank.to_string())).unwrap_or_default();
            transcript.add_rank(events, &modules, &mut self.sites);
        }
        let Seen { choices, is_cut } = seen.take();
        let stall = report.findings.iter().find(|it| it.details.contains_key(LIKELY)).cloned();
        let is_cut = is_cut || stall.as_ref().inspect(|_| job.end()).is_some();
        let is_cut =
            is_cut && !job.succeeded() || report.halt.as_ref().is_some_and(|it| it.timed_out);
        let has_virtual_gpu = job.ranks.iter().flat_map(|it| &it.devices).any(|it| it.is_virtual);
        Ok(Run {
            report,
            transcript,
            printed: job.printed().unwrap_or_default(),
            is_cut,
            choices,
            stall,
            has_virtual_gpu,
            took,
        })
    }

    /// Nothing of it is shown, and nothing stays.
    pub fn rehearse(&mut self, mut trial: Trial) -> Result<Run> {
        let (launch, output) = (std::mem::take(&mut trial.launch), self.output.silent());
        rehearse(&mut Jobs::default(), launch, |jobs, launch| {
            self.run(Trial { launch, ..trial }, jobs, &output)
        })
    }
}

fn read(path: &Path) -> Result<(Vec<Event>, Vec<Loaded>)> {
    let modules = std::fs::read_to_string(path.with_extension(MODULES))?;
    let mut file = std::fs::File::open(path.with_extension(EVENTS))?;
    let mut events = vec![Event::default(); file.metadata()?.len() as usize / size_of::<Event>()];
    std::io::Read::read_exact(&mut file, bytemuck::cast_slice_mut(&mut events))?;
    Ok((events, modules.lines().map_while(|it| serde_json::from_str(it).ok()).collect()))
}
