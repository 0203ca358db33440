//! The report of a job that has stopped.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use haloscope_base::{Location, Rank, RankSet};
use haloscope_host::process::Interrupted;
use haloscope_inspection::{Origin, Place, Reason, Site, group_ranks};
use haloscope_report::{Block, Excerpt, Report, State, Tone};
use serde_json::json;

use super::{crash, stacks, subject};
use crate::Job;
use crate::summary::Outcome;

const CONTEXT_LINES: u32 = 3;
const MOST_EXCERPTS: usize = 4;
const MOST_SENTENCES: usize = 16;

impl Job {
    /// Describes the ranks in `moved`, or those that have crashed.
    pub(crate) fn describe_stop(&mut self, moved: &RankSet) -> Result<Outcome> {
        let living = self.living();
        if living.is_empty() {
            return Ok(Outcome::Ended);
        }
        if self.debug.has_crashed() {
            return Ok(Outcome::Open(State::Crashed, crash::report(self)?));
        }
        let (ranks, ended): (RankSet, RankSet) =
            moved.iter().partition(|&rank| living.contains(rank));
        let mut report = match self.places(if ranks.is_empty() { &living } else { &ranks }) {
            Ok(places) => describe(self, &places)?,
            Err(error) if error.is::<Interrupted>() => return Err(error),
            Err(error) => Report::titled(Tone::Warning, "The job is paused.")
                .block(Block::Text(format!("Its stacks cannot be shown: {error}"))),
        };
        let ended =
            (!ended.is_empty()).then(|| Block::Text(format!("{} exited.", subject(&ended))));
        report.blocks.extend(ended);
        Ok(Outcome::Open(State::Stopped, report))
    }

    /// Adds what the debugger has to tell at any halt.
    pub(crate) fn add_debuggers_news(&mut self, mut report: Report) -> Report {
        let state = &mut self.debug;
        if let passes @ 1.. = std::mem::take(&mut state.unchecked_passes) {
            let note = format!(
                "Not checked: {passes} of the passes, to which only some of the ranks came."
            );
            report = report
                .block(Block::Headline(Tone::Warning, note))
                .field("unchecked_passes", passes);
        }
        if let Some(halt) = &mut report.halt {
            halt.exit_codes
                .extend(state.crashes.iter().map(|(&rank, it)| (rank, crash::exit_code(it))));
        }
        let remarks = std::mem::take(&mut state.remarks).into_iter();
        report.blocks.extend(remarks.map(|remark| Block::Headline(Tone::Warning, remark)));
        if std::mem::take(&mut state.gdb_replaced) {
            state.breakpoints.retain(|breakpoint| !matches!(breakpoint.site, Site::Change(_)));
            report = report
                .note("gdb died, and another has taken its place. Set any watchpoints again.");
        }
        self.add_trace_news(report)
    }
}

/// Such as "in `saxpy` at saxpy.hip:12, block 0, thread 5 (wavefront 0, lane 5)".
pub fn position(place: &Place) -> String {
    let Some(frame) = place.frame() else { return "at an unknown place".into() };
    let line = frame.location.as_ref().map(|line| format!(" at {line}")).unwrap_or_default();
    let thread = place.gpu_thread().map(|gpu| format!(", {gpu}")).unwrap_or_default();
    format!("in `{}`{line}{thread}", frame.function)
}

fn describe(job: &mut Job, places: &BTreeMap<Rank, Place>) -> Result<Report> {
    let (state, host) = (&job.debug, &job.plan.host);
    let watched = |id| {
        let site = state.breakpoints.iter().find(|it| it.id == id).map(|it| &it.site);
        site.map_or_else(String::new, Site::to_string)
    };
    let reason = |rank| state.reason(rank).unwrap_or(&Reason::Paused);
    let event = |(&rank, place): (&Rank, &Place)| {
        let here = position(place);
        let (kind, text) = match (state.waiting.get(&rank), reason(rank)) {
            (Some(wait), _) => ("waiting", format!("cannot go on yet: waiting {wait}, {here}")),
            (_, Reason::Start) => ("start", format!("stopped at the start, {here}")),
            (_, Reason::Paused | Reason::Crashed) => ("paused", format!("paused {here}")),
            (_, Reason::Breakpoint { id, hit }) => {
                ("breakpoint", format!("stopped at breakpoint {id} (hit {hit}), {here}"))
            }
            (_, Reason::Changed { id, old, new }) => (
                "watchpoint",
                format!(
                    "changed `{}` from {old} to {new} (watchpoint {id}), and stopped just after, {here}",
                    watched(*id)
                ),
            ),
            (_, Reason::OutOfScope { id }) => (
                "watchpoint",
                format!(
                    "left the scope of `{}`, which ends watchpoint {id}, and stopped {here}",
                    watched(*id)
                ),
            ),
            (_, Reason::Returned { value: Some(value) }) => {
                ("finish", format!("returned {value}, and stopped {here}"))
            }
            (_, Reason::Returned { value: None }) => {
                ("finish", format!("returned, and stopped {here}"))
            }
            (_, Reason::Past { .. }) => ("back", format!("stopped {here}")),
            (_, Reason::Stepped) => ("step", format!("stopped {here}")),
            (_, Reason::Focused | Reason::Checkpoint) => ("arrived", format!("stopped {here}")),
            (_, Reason::Other(cause)) => {
                ("other", format!("stopped {here}: {}", cause.trim_end_matches('.')))
            }
        };
        (rank, (kind, text))
    };
    let mut events = group_ranks(places.iter().map(event));
    events.sort_by_key(|((kind, _), _)| ["arrived", "waiting"].iter().position(|it| it == kind));

    let mut report = Report::default();
    let mut shown: Vec<&Location> = Vec::new();
    let mut stops = Vec::new();
    for (index, ((kind, text), ranks)) in events.iter().enumerate() {
        let Some(place) = ranks.first().map(|rank| &places[&rank]) else { continue };
        let mut fields = place.frame().map_or(json!({}), |frame| stacks::frame_json(frame, host));
        (fields["ranks"], fields["reason"], fields["gpu"]) =
            (json!(ranks), json!(kind), json!(place.gpu));
        stops.push(fields);
        let sentence = format!("{} {text}.", subject(ranks));
        match index {
            0 => report.headline = Some((Tone::Plain, sentence)),
            MOST_SENTENCES => {
                report.blocks.push(Block::Note("%stacks shows the other ranks.".into()))
            }
            _ => report.blocks.extend((index < MOST_SENTENCES).then_some(Block::Text(sentence))),
        }
        let line = place.frame().and_then(|frame| frame.location.as_ref());
        if let Some(line) = line.filter(|line| !shown.contains(line) && shown.len() < MOST_EXCERPTS)
        {
            shown.push(line);
            let context = if *kind == "waiting" { 1 } else { CONTEXT_LINES };
            report.blocks.push(Excerpt::around(line, context, host).into());
        }
    }
    if events.iter().any(|((kind, _), _)| *kind == "paused") {
        let (tree, groups) = stacks::merged(places, true, host);
        report = report.block(tree).field("groups", groups);
    }
    if places.values().filter_map(Place::frame).any(|frame| frame.origin == Origin::Bare) {
        let note = "The program has no debug information. Build it with -g, as %build does, to see lines and variables.";
        report = report.block(Block::Note(note.into()));
    }
    let waiting: RankSet = state.waiting.keys().copied().collect();
    let lapsed = places.keys().filter_map(|&rank| match reason(rank) {
        Reason::OutOfScope { id } => Some(*id),
        _ => None,
    });
    for id in BTreeSet::from_iter(lapsed) {
        if job.debug.breakpoints.iter().any(|it| it.id == id) {
            job.remove_breakpoint(id)?;
        }
    }
    Ok(report.field("stops", stops).field("waiting", waiting))
}
