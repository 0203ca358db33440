//! Takes the job to where a cause lies, and reports from there.

use anyhow::Result;
use haloscope_allocation::Cluster;
use haloscope_arrays::disputed_borders;
use haloscope_base::moment::Tick;
use haloscope_base::{BACK, Finding, Rank, counted};
use haloscope_flows::Fault;
use haloscope_job::{Back, Jobs};
use haloscope_report::{Block, Report};

use super::{Inquiry, codes, ended, is_symptom, may_be_harmless, saying};
use crate::runs::Run;
use crate::wording::{self, Found};
use crate::{picture, suspects};

/// By then two buffers in turn have both been exchanged.
const HALO_STEP: u32 = 4;

impl Inquiry<'_> {
    /// Its report, if the job has got there.
    fn go_to(
        &self,
        rank: Rank,
        tick: Tick,
        line: Option<haloscope_base::Location>,
        jobs: &mut Jobs,
        cluster: &mut Cluster,
    ) -> Result<Option<Report>> {
        let output = cluster.output;
        let (arrived, _) =
            output.capture(|| jobs.back(&Back::Store { rank, tick, line }, None, cluster));
        output.check_interrupt()?;
        let is_there = |it: &Report| {
            it.is_stopped() && it.findings.iter().all(|it| it.code != haloscope_base::tape::STRAYED)
        };
        let report = arrived.ok().filter(is_there);
        if report.is_none() {
            jobs.kill();
        }
        Ok(report)
    }

    pub(super) fn stand_at(
        &mut self,
        found: Found,
        run: &Run,
        jobs: &mut Jobs,
        cluster: &mut Cluster,
    ) -> Result<Report> {
        // Values tell little in a flat field, so the borders are asked too.
        let is_plain =
            found.cause.is_pinned && found.cause.has_one_owner && found.cause.fault.is_in_halo();
        let is_doubtful =
            found.cause.fault == Fault::Skipped && found.cause.counts[0] >= found.cause.counts[1];
        let is_open = is_doubtful
            || !is_plain
                && matches!(
                    found.cause.fault,
                    Fault::WrongCell
                        | Fault::Missed
                        | Fault::Overwritten
                        | Fault::Misread
                        | Fault::Leftover
                );
        let mut border = if is_open { self.ask_borders(run, jobs, cluster)? } else { None };
        if let Some((border, stop)) = border.take_if(|_| !found.cause.fault.is_in_halo()) {
            return Ok(saying(stop, suspects::widen(border, &[], &mut self.sources), Vec::new()));
        }
        let moment = found.cause.moment.filter(|it| it.tick.lines != 0);
        let line = moment.and_then(|it| self.sources.line(&self.runner.sites, it.site));
        let stop = moment
            .map(|it| self.go_to(it.rank, it.tick, line.clone(), jobs, cluster))
            .transpose()?
            .flatten();
        let mut element = None;
        if let (Some(_), Some(moment), Some(line)) = (&stop, moment, &line) {
            element =
                wording::element(&found.cause, moment.rank, line, jobs.job()?, &mut self.sources)?;
        }
        let mut finding = wording::finding(
            &found,
            (element.as_deref(), border.as_ref().map(|it| &it.0)),
            &self.runner.sites,
            &mut self.sources,
        );
        wording::blame_wildcard(&mut finding, &run.choices);
        let mut blocks = Vec::from_iter(
            found
                .patch
                .as_ref()
                .map(|it| picture::draw(it, &found.cause, element.as_deref()))
                .transpose()?,
        );
        blocks.extend(
            stop.iter()
                .filter_map(|it| it.headline.as_ref())
                .map(|it| Block::Text(it.1.replace("Went back. ", "The job stands there. "))),
        );
        let report = saying(stop.unwrap_or(ended(run)), finding, blocks);
        let (old, new): (Vec<_>, Vec<_>) = run.errors().partition(|it| self.is_shared(it));
        let note = codes(old.into_iter())
            .map(|it| format!("Both runs also had {it}, which `%run` shows."));
        Ok(note.into_iter().fold(with_consequences(report, new.into_iter()), Report::note))
    }

    pub(super) fn report_checks(
        &mut self,
        run: Run,
        mut errors: Vec<Finding>,
        jobs: &mut Jobs,
        cluster: &mut Cluster,
    ) -> Result<Report> {
        let mut report = run.report;
        // A rank that is frozen has often only met what an earlier error has left.
        let is_last = |it: &Finding| {
            (is_symptom(it), ["crash.signal", "mpi.deadlock", "mpi.leak"].contains(&&*it.code))
        };
        errors.sort_by_key(|it| {
            (self.is_shared(it) && may_be_harmless(it), is_last(it), it.code == "value.nan")
        });
        let mut cause = suspects::widen(errors.remove(0), &run.choices, &mut self.sources);
        if let Some((rank, tick)) = cause.moment.filter(|_| jobs.open().is_none())
            && let Some(stop) = self.go_to(rank, tick, cause.location.clone(), jobs, cluster)?
        {
            cause.details.remove(BACK);
            let place = stop.headline.iter().map(|it| {
                Block::Text(it.1.replace("Went back. ", "The job stands just before it. "))
            });
            let blocks = place.collect();
            report = saying(stop, cause, blocks);
        } else if jobs.open().is_none() {
            report = saying(report, cause, Vec::new());
        } else {
            report.findings = vec![cause];
        }
        Ok(with_consequences(report, errors.iter()))
    }

    /// A border on which two ranks disagree, with the stop at which they were asked.
    pub(super) fn ask_borders(
        &mut self,
        run: &Run,
        jobs: &mut Jobs,
        cluster: &mut Cluster,
    ) -> Result<Option<(Finding, Report)>> {
        let (transcript, beat) = (&run.transcript, run.transcript.time_loop(None));
        let start =
            transcript.start_of(beat, HALO_STEP.min(transcript.last(beat).saturating_sub(1)));
        let is_possible = run.stall.is_none()
            && self.launch.options.ranks > 1
            && beat != 0
            && jobs.current().is_some();
        let Some(tick) = start.filter(|_| is_possible) else { return Ok(None) };
        let Some(stop) = self.go_to(0, tick, None, jobs, cluster)? else { return Ok(None) };
        let (findings, ghosts) = disputed_borders(self.arrays, jobs).unwrap_or_default();
        cluster.output.check_interrupt()?;
        let border = findings.into_iter().find(Finding::is_error);
        let outcome = codes(border.iter())
            .map_or(format!("None is disputed, among {}", counted(ghosts, "ghost")), |it| {
                format!("Found {it}")
            });
        self.account.note("The borders, as each rank sees them", outcome);
        Ok(border.map(|it| (it, stop)))
    }
}

fn with_consequences<'a>(report: Report, errors: impl Iterator<Item = &'a Finding>) -> Report {
    match codes(errors) {
        Some(codes) => report.note(format!(
            "The run also had {codes}, which may follow from it. `%run` shows them."
        )),
        None => report,
    }
}
