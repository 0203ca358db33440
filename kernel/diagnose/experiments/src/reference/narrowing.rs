//! Closes in on the beats in which samples or output first part.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::Result;
use haloscope_flows::{Sampled, SiteId, Transcript, compare_outputs};
use haloscope_trail::transcript::Orders;

use super::search::{Search, Seen};
use super::{Compared, unknown};
use crate::account::Doubt;
use crate::{design, wording};

/// Of a window in one run. More are taken only if a few beats need them.
const USUAL_EVENTS: u64 = 5_000_000;
/// In both runs' transcripts and graphs together.
const BYTES_PER_EVENT: u64 = 160;
static MOST_EVENTS: LazyLock<u64> = LazyLock::new(|| {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let limit = system.cgroup_limits().map_or(u64::MAX, |it| it.total_memory - it.rss);
    // The jobs need memory too, and so do the machine's other users.
    (system.available_memory().min(limit) / 2 / BYTES_PER_EVENT).min(64_000_000)
});
/// For each value that is stored in a field, where nothing better is known.
const EVENTS_PER_STORE: u64 = 10;
const SAMPLES_IN_ROUND: u32 = 32;
const MOST_ROUNDS: usize = 8;

impl Search<'_> {
    /// The last beat known to agree, and the first known not to. All before `cleared` have been looked at.
    fn bracket(&self, cleared: u32) -> Option<[u32; 2]> {
        let later = || self.samples.range(cleared.saturating_sub(1)..);
        let differs = |it: &Sampled| !it.differing.is_subset(&self.excused);
        let grave = later()
            .find(|it| differs(it.1))
            .map(|it| *it.0)
            .into_iter()
            .chain(self.first_output(cleared).map(|it| it.beat))
            .min()?;
        let first = later()
            .find(|it| !it.1.inexact.is_subset(&self.noisy) || differs(it.1))
            .map_or(grave, |it| grave.min(*it.0));
        let good = self
            .samples
            .range(..first)
            .next_back()
            .map_or(0, |it| *it.0)
            .max(cleared.saturating_sub(2));
        Some([good.min(first), first])
    }

    pub(super) fn close_in(
        &mut self,
        mut cleared: u32,
        end: u32,
        mut finer: Option<SiteId>,
    ) -> Result<Compared> {
        let (mut end, mut before) = (end, 0);
        self.compared[1] = self.samples.len();
        for _ in 0..MOST_ROUNDS {
            let Some([good, bad]) = self.bracket(cleared) else { return Ok(self.after_all()) };
            let stores = self.samples.range(..=bad).next_back().map_or(0, |it| it.1.stores);
            let per_beat = if cleared > 2 { self.per_beat } else { EVENTS_PER_STORE * stores };
            if let Some(beat) = finer.take() {
                let [ours, theirs] = self.change_beat(beat)?;
                end = ours.reached(beat).min(theirs.reached(beat));
                (cleared, before) = match self.look(&ours, &theirs, false) {
                    (_, Seen::Verdict(compared)) => return Ok(compared),
                    (beats, _) => (beats.end, 0),
                };
                continue;
            }
            // A beat on each side is better, where there is room.
            let room = (*MOST_EVENTS / per_beat.max(1)).max(1) as u32;
            let start = if good <= 1 && bad + 3 <= room {
                0
            } else {
                good.saturating_sub(u32::from(room > 5))
                    .max((bad + 1).saturating_sub(room))
                    .min(bad)
            };
            let start = start.saturating_sub(before);
            let window = start..(bad + 3).min(end).min(start + room).max(bad + 1);
            if u64::from(bad + 3 - good) * per_beat > USUAL_EVENTS && bad - good > 1 {
                let sampled = Vec::from_iter(
                    (good + 1..bad)
                        .step_by((bad - good).div_ceil(SAMPLES_IN_ROUND) as usize)
                        .chain([bad]),
                );
                let known = self.samples.len();
                self.run_both(Orders { sampled, last: Some(bad + 2), ..Orders::default() })?;
                if self.samples.len() > known {
                    continue;
                }
            }
            let last = Some(window.end).filter(|&it| it < end || self.clock.1.is_none());
            let whole = window.start..if last.is_some() { window.end } else { u32::MAX };
            let [ours, theirs] = self.run_both(Orders {
                whole,
                most_events: *MOST_EVENTS,
                last,
                sampled: vec![0],
                ..Orders::default()
            })?;
            match self.look(&ours, &theirs, false) {
                (_, Seen::Verdict(compared)) => return Ok(compared),
                (_, Seen::Earlier) => before = 3 * before + 1,
                (beats, Seen::Nothing)
                    if beats.end <= bad.min(window.end - 1) || beats.is_empty() =>
                {
                    return Ok(self.too_large(bad, per_beat));
                }
                (beats, Seen::Nothing) => (cleared, before) = (beats.end.max(bad + 2), 0),
            }
        }
        Ok(unknown(
            format!(
                "the run differs from {}, and the first difference could not be found",
                self.reference.name
            ),
            "a smaller problem, or one that differs sooner",
        ))
    }

    /// Starts again, with the time told by a reduction.
    fn change_beat(&mut self, beat: SiteId) -> Result<[Transcript; 2]> {
        (self.beats, self.clock, self.samples) = ([beat; 2], ("iteration", None), BTreeMap::new());
        let [ours, theirs] = self.run_both(Orders {
            whole: 0..u32::MAX,
            most_events: USUAL_EVENTS,
            ..Orders::default()
        })?;
        self.outputs = compare_outputs((&ours, beat), (&theirs, beat)).0;
        self.outputs.retain(|it| !design::is_timing(it, &self.runner.sites, self.sources));
        self.per_beat = ours.events() as u64 / u64::from(ours.whole(beat).end.max(1));
        Ok([ours, theirs])
    }

    fn too_large(&self, beat: u32, per_beat: u64) -> Compared {
        let why = format!(
            "the run differs from {} {} or before, and a step is too large to follow",
            self.reference.name,
            wording::when(beat, self.clock)
        );
        unknown(
            why,
            format!(
                "a problem with at most 1/{} of the cells",
                (5 * per_beat).div_ceil(*MOST_EVENTS).max(2)
            ),
        )
    }

    /// Nothing is left to look at.
    fn after_all(&mut self) -> Compared {
        let unexplained = self.first_output(0);
        match (self.doubt.take(), unexplained) {
            (Some(found), Some(_)) if found.cause.lasts => Compared::Unknown(self.doubted(
                Doubt::new(
                    "the runs part in the last bits, and the program makes that grow",
                    "fewer steps, or sums that are made in one order on any number of ranks",
                ),
                &found,
            )),
            (None, Some(output)) => {
                let place = self
                    .sources
                    .line(&self.runner.sites, output.site)
                    .map_or(String::new(), |it| format!(" at {it}"));
                let why = format!(
                    "{} prints {}{place} and this run does not, for no reason that could be followed",
                    self.reference.name, output.right
                );
                unknown(why, "a rule (`%invariant`), or `%diverge` with the arrays' names")
            }
            _ => self.misprint.take().map_or(Compared::Agree, Compared::Misprint),
        }
    }
}
