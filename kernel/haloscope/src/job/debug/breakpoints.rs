//! The user's breakpoints, watchpoints and tracepoints, which outlast a restart.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use haloscope_analysis::Rank;
use haloscope_inspection::{Breakpoint, BreakpointId, Placement, Site};
use haloscope_toolchain::process::Interrupted;
use haloscope_wire::debug::{Answer, Query};

use super::anchor::{Anchor, displacement, loop_left};
use super::launch::LastLaunch;
use crate::job::Job;
use crate::session::Session;

/// What the session keeps from one job to the next.
#[derive(Default)]
pub struct Memory {
    pub(super) last_launch: Option<LastLaunch>,
    /// Each with the launch that it is planted in. With none, it waits for the next.
    breakpoints: Vec<(Breakpoint, Option<u64>)>,
    /// Of those that the user has set on a line. A front end moves its own.
    anchors: BTreeMap<BreakpointId, Anchor>,
    /// The last number given out, and in which launch. Within a launch none is used twice.
    last_number: (Option<u64>, BreakpointId),
}

impl Memory {
    pub(super) fn carry_over(&mut self) {
        self.breakpoints.iter_mut().for_each(|(_, launch)| *launch = None);
    }

    fn next_number(&mut self) -> BreakpointId {
        let launch = self.last_launch.as_ref().map(|launch| launch.id);
        let given = if self.last_number.0 == launch { self.last_number.1 } else { 0 };
        let highest = self.breakpoints.iter().map(|(it, _)| it.id).fold(given, u32::max);
        self.last_number = (launch, highest);
        highest + 1
    }

    /// A new launch starts afresh.
    fn forget_earlier_launches(&mut self) {
        let last = self.last_launch.as_ref().map(|launch| launch.id);
        self.breakpoints.retain(|(_, launch)| launch.is_none() || *launch == last);
    }
}

pub fn breakpoints(session: &mut Session) -> Vec<Breakpoint> {
    session.debug.forget_earlier_launches();
    session.debug.breakpoints.iter().map(|(breakpoint, _)| breakpoint.clone()).collect()
}

/// Gives the breakpoint its number and plants it; one that is set already keeps its number.
/// With no job open it waits for the next `%debug` or `%restart`, and there are no placements.
pub fn add_breakpoint(
    session: &mut Session,
    wanted: Breakpoint,
) -> Result<(BreakpointId, Option<Vec<Placement>>)> {
    let known = breakpoints(session);
    let twin = known.iter().find(|it| Breakpoint { id: wanted.id, ..(*it).clone() } == wanted);
    let id = twin.map_or_else(|| session.debug.next_number(), |twin| twin.id);
    if twin.is_some() {
        delete_breakpoint(session, id)?;
    }
    session.debug.anchors.remove(&id);
    let breakpoint = Breakpoint { id, ..wanted };
    let placements = open_job(session).map(|job| job.plant(&breakpoint)).transpose()?;
    // The ranks may have been killed in the meantime.
    let launch = open_job(session).map(|job| job.debug.launch);
    let placements = launch.and(placements);
    session.debug.breakpoints.push((breakpoint, launch));
    session.debug.last_number.1 = session.debug.last_number.1.max(id);
    session.debug.breakpoints.sort_by_key(|(breakpoint, _)| breakpoint.id);
    Ok((id, placements))
}

/// Has a breakpoint follow its line through later edits.
pub fn anchor(session: &mut Session, id: BreakpointId, site: &Site, placements: &[Placement]) {
    session.debug.anchors.extend(Anchor::of(site, placements, &session.host).map(|it| (id, it)));
}

pub fn delete_breakpoint(session: &mut Session, id: BreakpointId) -> Result<()> {
    ensure!(
        breakpoints(session).iter().any(|breakpoint| breakpoint.id == id),
        "there is no breakpoint {id}. %break lists them."
    );
    session.debug.breakpoints.retain(|(breakpoint, _)| breakpoint.id != id);
    open_job(session).map_or(Ok(()), |job| job.ask_debugger(Query::Remove(id)).map(drop))
}

/// Plants the breakpoints that wait for a job, and remarks on those that have moved or gone.
pub(super) fn plant_waiting(session: &mut Session) -> Result<Vec<String>> {
    let mut remarks = Vec::new();
    for mut breakpoint in breakpoints(session) {
        let id = breakpoint.id;
        session.debug.breakpoints.retain(|(other, _)| other.id != id);
        let job = session.job.as_mut().context("there is no job")?;
        let anchor = session.debug.anchors.get_mut(&id);
        let moved = anchor.and_then(|anchor| anchor.follow(&mut breakpoint.site, job));
        remarks.extend(moved.map(|how| format!("Number {id} {how}.")));
        let planted = match &breakpoint.site {
            // Pointers and indices have no value yet, so it would watch the wrong memory.
            Site::Change(text)
                if !text.chars().all(|it| it.is_alphanumeric() || "_:".contains(it)) =>
            {
                Err(anyhow::anyhow!("set it again once `{text}` exists"))
            }
            _ => job.plant(&breakpoint),
        };
        let launch = Some(job.debug.launch);
        match planted {
            Ok(placements) => {
                let displaced = displacement(&breakpoint.site, &placements);
                remarks.extend(displaced.map(|sentence| format!("Number {id}: {sentence}")));
                session.debug.breakpoints.push((breakpoint, launch));
            }
            Err(error) if error.is::<Interrupted>() => return Err(error),
            Err(error) => remarks.push(format!(
                "Number {}, on `{}`, was dropped: {error}",
                breakpoint.id, breakpoint.site
            )),
        }
    }
    Ok(remarks)
}

/// Forgets watchpoints that gdb no longer has.
pub(super) fn forget_watchpoints(session: &mut Session) {
    session.debug.breakpoints.retain(|(breakpoint, _)| !matches!(breakpoint.site, Site::Change(_)));
}

fn open_job(session: &mut Session) -> Option<&mut Job> {
    session.job.as_mut().filter(|job| !job.living().is_empty())
}

impl Job {
    /// Plants on every node or on none. One on a line with no code stays in its loop.
    pub(super) fn plant(&mut self, breakpoint: &Breakpoint) -> Result<Vec<Placement>> {
        let placements = self.plant_as_it_is(breakpoint)?;
        let Some(site) = loop_left(&breakpoint.site, &placements) else { return Ok(placements) };
        self.ask_debugger(Query::Remove(breakpoint.id))?;
        self.plant_as_it_is(&Breakpoint { site, ..breakpoint.clone() })
    }

    fn plant_as_it_is(&mut self, breakpoint: &Breakpoint) -> Result<Vec<Placement>> {
        self.choose(breakpoint.ranks.as_ref())?;
        let answers = self.ask_debugger(Query::Plant(breakpoint.clone())).inspect_err(|_| {
            // The first error is the one to tell.
            let _ = self.ask_debugger(Query::Remove(breakpoint.id));
        })?;
        let placements = answers.into_iter().flat_map(|answer| match answer {
            Answer::Planted(placements) => placements,
            _ => Vec::new(),
        });
        Ok(BTreeSet::from_iter(placements).into_iter().collect())
    }

    /// How often each breakpoint has been hit on each rank. Empty once the job has ended.
    pub fn hits(&mut self) -> Result<BTreeMap<BreakpointId, BTreeMap<Rank, u64>>> {
        let mut counts = BTreeMap::<_, BTreeMap<_, _>>::new();
        if !self.living().is_empty() {
            for answer in self.ask_debugger(Query::Hits)? {
                let Answer::Hits(hits) = answer else { continue };
                for (id, rank, count) in hits {
                    counts.entry(id).or_default().insert(rank, count);
                }
            }
        }
        Ok(counts)
    }
}
