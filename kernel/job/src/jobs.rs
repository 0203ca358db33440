//! One job after another, and what each hands on to the next.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use haloscope_allocation::Cluster;
use haloscope_base::RankSet;
use haloscope_host::Host;
use haloscope_host::process::Interrupted;
use haloscope_inspection::{Breakpoint, BreakpointId, Motion, Placement, Site};
use haloscope_report::{Output, Report};

use crate::debug::{Anchor, displacement};
use crate::merge::Merger;
use crate::past::Past;
use crate::plan::{Launch, LaunchOptions, Start};
use crate::wait::Lull;
use crate::{Job, Jobs, Observer};

impl Jobs {
    /// The last launch, which is open to inspection until the next.
    pub fn current(&mut self) -> Option<&mut Job> {
        self.last.as_mut().filter(|_| !self.is_killed)
    }

    pub fn job(&mut self) -> Result<&mut Job> {
        self.current().context("there is no job. Start one with %run or %debug.")
    }

    /// As [`Jobs::current`], but also one that was killed.
    pub fn last(&mut self) -> Option<&mut Job> {
        self.last.as_mut()
    }

    /// The job, if it has a rank left.
    pub fn open(&mut self) -> Option<&mut Job> {
        self.current().filter(|job| !job.living().is_empty())
    }

    /// Tells one launch from another. Going back is none.
    pub fn last_start(&self) -> Option<Instant> {
        self.last.as_ref().map(|job| job.past.as_ref().map_or(job.started, |it| it.began))
    }

    /// Gives the ranks that were left.
    pub fn kill(&mut self) -> RankSet {
        let living = self.current().map(|job| job.living()).unwrap_or_default();
        self.last.iter_mut().for_each(Job::abandon);
        self.is_killed = true;
        living
    }

    /// Under the debugger, it gets the breakpoints that were set while there was no job.
    pub fn launch(&mut self, launch: Launch, output: &Output) -> Result<Report> {
        self.launch_with(launch, Vec::new(), output)
    }

    /// With further observers.
    pub fn launch_with(
        &mut self,
        launch: Launch,
        observers: Vec<Box<dyn Observer>>,
        output: &Output,
    ) -> Result<Report> {
        self.replace(launch, output)?.observers.extend(observers);
        self.begin()
    }

    /// Makes a restart repeat a command that was run in a job of its own.
    pub fn remember(&mut self, options: &LaunchOptions, folder: &Path) {
        self.command = Some((options.clone(), folder.to_owned(), None));
    }

    /// The last launch again, with the program as it is now. Breakpoints and checks are kept.
    pub fn restart(&mut self, cluster: &mut Cluster) -> Result<Report> {
        let last = self.command.as_ref();
        let (options, folder, start) =
            last.context("there is nothing to restart. Start a job with %run or %debug.")?;
        let mut launch = Launch::new(options, folder, cluster)?;
        let stops_at_start = start.filter(|&start| start != Start::Running);
        let heirs = self.last.as_mut().map(Job::heirs).unwrap_or_default();
        let breakpoints = self.breakpoints();
        let needs_gdb = !heirs.is_empty() || !breakpoints.is_empty();
        launch.start = stops_at_start.or(needs_gdb.then_some(Start::Running));
        self.replace(launch, cluster.output)?.observers.extend(heirs);
        self.waiting = breakpoints;
        self.begin()
    }

    fn replace(&mut self, mut launch: Launch, output: &Output) -> Result<&mut Job> {
        let mut past = Past::begin(&mut launch);
        // Only at the last moment, so that a mistake in the cell does not cost the job being looked at.
        let mut job = Job::start(launch, output, || drop(self.kill()))?;
        past.iter_mut().for_each(|it| it.files.note_launch(&job.plan));
        job.past = past;
        let Launch { options, host, start, .. } = &job.plan.launch;
        self.command = Some((options.clone(), host.directory.clone(), *start));
        (self.is_killed, self.last_number) = (false, 0);
        Ok(self.last.insert(job))
    }

    /// Replaces the job with a second run of it. The breakpoints wait for that to arrive.
    pub(crate) fn take_over(
        &mut self,
        launch: Launch,
        breakpoints: Vec<Breakpoint>,
        output: &Output,
    ) -> Result<&mut Job> {
        let old = self.job()?;
        let (mut past, merger) =
            (old.past.take(), std::mem::replace(&mut old.merger, Merger::new(0)));
        self.kill();
        past.iter_mut().try_for_each(Past::rewind)?;
        let job = Job::start(launch, output, || {})?;
        (self.is_killed, self.waiting) = (false, breakpoints);
        Ok(self.last.insert(Job { past, merger, ..job }))
    }

    fn begin(&mut self) -> Result<Report> {
        let job = self.job()?;
        let Some(start) = job.plan.launch.start else { return job.run_on() };
        if let Some(report) = job.reach_first_line()? {
            return Ok(report);
        }
        let remarks = self.plant_waiting()?;
        let job = self.job()?;
        job.consult((), |observer, job, ()| observer.begin(job))?;
        let report = match start {
            Start::Running => job.resume(None, Motion::Continue)?,
            _ => job.conclude(Lull::Stopped, &job.ranks_where(|_| true))?,
        };
        Ok(remarks.into_iter().fold(report, Report::note))
    }

    /// Breakpoints, watchpoints and tracepoints, by number.
    pub fn breakpoints(&self) -> Vec<Breakpoint> {
        let planted = self.last.iter().flat_map(|job| &job.debug.breakpoints);
        let mut all = Vec::from_iter(planted.chain(&self.waiting).cloned());
        all.sort_by_key(|breakpoint| breakpoint.id);
        all
    }

    /// Gives the breakpoint its number and plants it; one that is set already keeps its number.
    /// With no job open it waits for the next `%debug` or `%restart`, and there are no placements.
    pub fn add_breakpoint(
        &mut self,
        wanted: Breakpoint,
    ) -> Result<(BreakpointId, Option<Vec<Placement>>)> {
        let known = self.breakpoints();
        self.last_number = known.iter().map(|it| it.id).fold(self.last_number, u32::max);
        let twin = known.iter().find(|it| Breakpoint { id: wanted.id, ..(*it).clone() } == wanted);
        let id = twin.map_or(self.last_number + 1, |twin| twin.id);
        if twin.is_some() {
            self.delete_breakpoint(id)?;
        }
        self.anchors.remove(&id);
        let breakpoint = Breakpoint { id, ..wanted };
        let placements = self.open().map(|job| job.plant(&breakpoint)).transpose()?;
        self.last_number = self.last_number.max(id);
        // The ranks may have been killed in the meantime.
        match self.open() {
            Some(job) => job.adopt(breakpoint),
            None => self.waiting.push(breakpoint),
        }
        Ok((id, self.open().and(placements)))
    }

    /// Has a breakpoint follow its line through later edits.
    pub fn anchor(&mut self, id: BreakpointId, site: &Site, placements: &[Placement], host: &Host) {
        self.anchors.extend(Anchor::of(site, placements, host).map(|anchor| (id, anchor)));
    }

    pub fn delete_breakpoint(&mut self, id: BreakpointId) -> Result<()> {
        ensure!(
            self.breakpoints().iter().any(|breakpoint| breakpoint.id == id),
            "there is no breakpoint {id}. %break lists them."
        );
        self.waiting.retain(|breakpoint| breakpoint.id != id);
        self.last.as_mut().map_or(Ok(()), |job| job.remove_breakpoint(id))
    }

    /// Remarks on those that have moved or gone.
    pub(crate) fn plant_waiting(&mut self) -> Result<Vec<String>> {
        let job = self.last.as_mut().context("there is no job")?;
        let mut remarks = Vec::new();
        while let Some(breakpoint) = self.waiting.first_mut() {
            let id = breakpoint.id;
            let anchor = self.anchors.get_mut(&id);
            let moved = anchor.and_then(|anchor| anchor.follow(&mut breakpoint.site, job));
            remarks.extend(moved.map(|how| format!("Number {id} {how}.")));
            let is_name =
                |text: &str| text.chars().all(|it| it.is_alphanumeric() || "_:".contains(it));
            let planted = match &breakpoint.site {
                // Pointers and indices have no value yet, so it would watch the wrong memory.
                Site::Change(text) if !is_name(text) => {
                    Err(anyhow!("set it again once `{text}` exists"))
                }
                _ => job.plant(breakpoint),
            };
            let site = &breakpoint.site;
            match planted {
                Ok(placements) => {
                    let displaced = displacement(site, &placements);
                    remarks.extend(displaced.map(|sentence| format!("Number {id}: {sentence}")));
                    job.adopt(breakpoint.clone());
                }
                Err(error) if error.is::<Interrupted>() => return Err(error),
                Err(error) => {
                    remarks.push(format!("Number {id}, on `{site}`, was dropped: {error}"))
                }
            }
            self.waiting.remove(0);
        }
        Ok(remarks)
    }

    /// From what the user typed to a place for a breakpoint.
    pub fn site(&mut self, text: &str, host: &Host) -> Result<Site> {
        let text = text.replace(['"', '\''], "");
        if let Ok(line @ 1..) = text.parse() {
            let job = self.job()?;
            let ranks = job.choose_to_look(None)?;
            let mut places = job.places(&ranks)?.into_values();
            let here = places.find_map(|place| place.frame()?.location.clone());
            let file = here.context("name the file too, as in solver.c:42")?.file;
            return Ok(Site::Line { file, line });
        }
        Ok(match text.parse().map_err(|cause: String| anyhow!(cause))? {
            // gdb matches the end of a path, in which `.` and `..` have no place.
            Site::Line { file, line } if file.starts_with('.') => {
                let path = host.path(&file).canonicalize();
                Site::Line { file: path.map_or(file, |path| path.display().to_string()), line }
            }
            site => site,
        })
    }
}
