//! Submitting an allocation's job, and waiting for it to start.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use haloscope_host::Host;
use haloscope_host::process::Interrupted;
use haloscope_scheduler::{End, Scheduler, State, Status};

use crate::console::Timed;
use crate::record::{self, Record};
use crate::{Allocation, Connect, Console, Site, script, spoken};

/// The scheduler is asked after this long, and then half as often each time.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// The job's start shows in its folder, which costs the scheduler nothing.
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// For a prologue, and for a shared file system to show a new file.
const AGENT_START: Duration = Duration::from_secs(180);
/// A scheduler under load fails now and then.
const MOST_FAILURES: u32 = 2;

fn script(record: &Record, host: &Host) -> Result<String> {
    let text = |path: &Path| path.display().to_string();
    let mut command = vec![
        text(&host.installed("haloscope-agent")?),
        "hold".into(),
        text(&record.folder.0),
        format!("--idle={}", record.site.idle.as_secs()),
    ];
    command.extend((record.site.connect == Connect::Reverse).then(|| "--call-back".into()));
    script::write(record.scheduler, &record.name, &record.site, &command)
}

impl Allocation {
    /// The job script that `submit` would write. Nothing is made, not even the workspace.
    pub fn script(site: &Site, scheduler: Scheduler, host: &Host) -> Result<String> {
        let workspace = site.workspace.as_ref().map(|name| format!("(the workspace {name})"));
        let workspace = workspace.as_deref().map(Path::new);
        script(&Record::draft(site, scheduler, workspace, &host.directory, host)?, host)
    }

    pub fn submit(
        site: &Site,
        scheduler: Scheduler,
        notebook: &Path,
        console: Console,
    ) -> Result<Allocation> {
        let workspace = record::workspace(site, &Timed(console, site.silence))?;
        let mut record =
            Record::draft(site, scheduler, workspace.as_deref(), notebook, console.host)?;
        let (file, text) = (record.folder.0.join("job.sh"), script(&record, console.host)?);
        let mut host = console.host.clone();
        host.directory = record.folder.0.clone();
        // sbatch lets these variables overrule the script. The user's usual ones only fill gaps.
        let gaps = [
            ("ACCOUNT", &site.account),
            ("PARTITION", &site.queue),
            ("QOS", &site.qos),
            ("RESERVATION", &site.reservation),
        ];
        host.environment.retain(|name, _| {
            let setting = name.strip_prefix("SBATCH_");
            setting.is_none_or(|setting| gaps.contains(&(setting, &None)))
        });
        let submitted = record.make_folder().and_then(|()| {
            std::fs::write(&file, text)
                .with_context(|| format!("cannot write {}", file.display()))?;
            // Cut short, it could leave a job whose id nobody knows.
            let commands = Timed(Console { host: &host, ..console.uninterrupted() }, site.silence);
            record.id = scheduler.submit(&file, &record.log(), &commands)?;
            record.save()
        });
        submitted.inspect_err(|_| record.erase())?;
        Ok(Allocation::of(record))
    }

    /// Returns once the nodes take launches. If they never will, or the wait is interrupted, the
    /// job is cancelled.
    pub fn wait(&self, console: Console, progress: &dyn Fn(&str)) -> Result<()> {
        self.wait_for_agent(console, progress).map_err(|error| {
            let (scheduler, id) = (self.scheduler(), self.id());
            match self.release(console) {
                _ if error.is::<Interrupted>() => error,
                Ok(()) => error.context(format!("{scheduler} job {id} was given up")),
                Err(also) => error.context(also.to_string()),
            }
        })
    }

    fn wait_for_agent(&self, console: Console, progress: &dyn Fn(&str)) -> Result<()> {
        let since = Instant::now();
        let (mut pause, mut next_poll) = (FIRST_PAUSE, since + FIRST_PAUSE / 2);
        let (mut line, mut running_since, mut failures) = ("submitted".to_owned(), None, 0);
        while !self.is_ready() {
            if Instant::now() >= next_poll {
                let asked = Instant::now();
                match self.status(console) {
                    Ok(status) => {
                        line = self.describe_wait(&status, console)?;
                        running_since = (status.state == State::Running)
                            .then(|| running_since.unwrap_or(asked));
                        failures = 0;
                    }
                    Err(error) => {
                        failures += 1;
                        let took_long = asked.elapsed() > self.site().silence / 2;
                        if failures > MOST_FAILURES || took_long || error.is::<Interrupted>() {
                            return Err(error);
                        }
                        pause = FIRST_PAUSE;
                    }
                }
                next_poll = Instant::now() + pause;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
            if running_since.is_some_and(|start| start.elapsed() > AGENT_START) {
                bail!(
                    "it runs, but its agent has not reported in {}.{}",
                    spoken(AGENT_START),
                    self.start_advice()
                );
            }
            let waited = spoken(since.elapsed());
            progress(&format!(
                "{} job {}: {line} ({waited}). Interrupt to cancel it.",
                self.scheduler(),
                self.id()
            ));
            console.sleep(LOOK_EVERY)?;
        }
        self.touch();
        // For the hosts and the time left. The nodes serve whether or not the scheduler answers.
        let _ = self.status(console);
        self.probe(console)
    }

    fn is_ready(&self) -> bool {
        // Listing the folder makes NFS drop what it remembers of a missing file.
        let mut files = std::fs::read_dir(&self.record.folder.0).into_iter().flatten().flatten();
        self.is_adopted() || files.any(|file| file.path() == self.record.folder.address())
    }

    fn describe_wait(&self, status: &Status, console: Console) -> Result<String> {
        match &status.state {
            State::Running => Ok(format!("starting on {}", status.hosts)),
            State::Queued(reason) => {
                let place =
                    self.scheduler().place(self.id(), &status.queue, &self.commands(console));
                let place = place.map_or("waiting".into(), |place| format!("number {place}"));
                let reason = if reason.is_empty() { "not given yet" } else { reason };
                Ok(format!("{place} in the queue {}, reason: {reason}", status.queue))
            }
            State::Stuck(reason) => bail!(
                "it can never start ({reason}). Ask for fewer nodes, ranks or minutes, or name another queue or account."
            ),
            State::Ended(end @ End::Cancelled) => bail!("it {end} while it waited"),
            // A job that has run leaves a log, if only an empty one.
            State::Ended(End::Forgotten) if !self.record.log().exists() => bail!(
                "the scheduler no longer lists it, and it left no log: it was cancelled while it waited, or could not start.{}",
                self.start_advice()
            ),
            State::Ended(End::Forgotten) => {
                bail!("it ended before its agent reported.{}", self.start_advice())
            }
            State::Ended(end) => {
                bail!("it {end} before its agent reported.{}", self.start_advice())
            }
        }
    }

    fn start_advice(&self) -> String {
        format!(
            " The nodes must see Haloscope's installation and {}.{}",
            self.record.folder.0.display(),
            self.record.quote_log()
        )
    }
}
