//! The comparison with a reference: its runs, and what each window of them shows.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use haloscope_base::{Finding, Severity, counted};
use haloscope_flows::{
    Comparison, Difference, Fault, Graph, Growth, Sampled, SiteId, Transcript, compare_outputs,
    compare_samples, reductions,
};
use haloscope_job::{Launch, Scripts};
use haloscope_trail::transcript::Orders;

use super::{Compared, Reference, unknown};
use crate::account::Doubt;
use crate::design;
use crate::runs::{Run, Runner, Trial};
use crate::source::Sources;
use crate::wording::{self, Found};

const OTHER_REFERENCE: &str = "a reference that solves the same problem, which `--reference 'ARG…'` and `--reference-np K` describe";

impl Reference {
    /// With the outcome in a few words, and the reference's own errors.
    pub fn compare(
        &self,
        launch: &Launch,
        run: &Run,
        scripts: &Scripts,
        runner: &mut Runner,
        sources: &mut Sources,
    ) -> Result<(Compared, String, Vec<Finding>)> {
        let (samples, outputs, excused, noisy, incidental, doubt, compared, per_beat) =
            Default::default();
        let beats = [run.transcript.time_loop(None); 2];
        let mut search = Search {
            reference: self,
            launch,
            scripts,
            runner,
            sources,
            beats,
            clock: ("step", None),
            took: run.took,
            shared: Vec::new(),
            misprint: None,
            opening: Transcript::default(),
            samples,
            outputs,
            excused,
            noisy,
            incidental,
            doubt,
            compared,
            per_beat,
        };
        let compared = search.begin(run)?;
        let [operations, samples, outputs] = search.compared;
        let outcome = match &compared {
            Compared::Differ(found) => {
                format!("They part {}", wording::when(found.cause.beat, found.clock))
            }
            Compared::Unknown(doubt) | Compared::Misprint(doubt) => {
                format!("Undecided: {}", doubt.why)
            }
            Compared::Agree if operations + samples + outputs == 0 => "They print the same".into(),
            Compared::Agree => format!(
                "They agree in {}, samples of {} and {} of output",
                counted(operations, "operation"),
                counted(samples, search.clock.0),
                counted(outputs, "number")
            ),
        };
        Ok((compared, outcome, search.shared))
    }
}

pub(super) struct Search<'a> {
    pub reference: &'a Reference,
    pub launch: &'a Launch,
    pub scripts: &'a Scripts,
    pub runner: &'a mut Runner,
    pub sources: &'a mut Sources,
    /// Of the run, and of the reference.
    pub beats: [SiteId; 2],
    pub clock: (&'static str, Option<u32>),
    pub took: Duration,
    pub shared: Vec<Finding>,
    /// The reference's first run.
    pub opening: Transcript,
    pub samples: BTreeMap<u32, Sampled>,
    pub outputs: Vec<Difference>,
    /// The lines that differ to no effect, those that do in the last bits, and output that owes nothing to the data.
    pub excused: BTreeSet<SiteId>,
    pub noisy: BTreeSet<SiteId>,
    pub incidental: BTreeSet<SiteId>,
    /// A difference that is no certain fault.
    pub doubt: Option<Found>,
    /// The verdict, if nothing worse is found than a printed number that may differ by design.
    pub misprint: Option<Box<Doubt>>,
    /// Operations, sampled beats and printed numbers.
    pub compared: [usize; 3],
    pub per_beat: u64,
}

/// What a window has shown.
pub(super) enum Seen {
    Verdict(Compared),
    Nothing,
    Earlier,
}

impl Search<'_> {
    pub(super) fn run_reference(&mut self, run: &Transcript, mut orders: Orders) -> Result<Run> {
        let mut launch = self.reference.launch.clone();
        launch.options.memory = self.launch.options.memory && launch.suits_heap_checks();
        self.scripts.give(&mut launch, false);
        if !self.reference.setting.is_other_build {
            let path = self.runner.folder.path().join("reductions");
            std::fs::write(&path, bytemuck::cast_slice(&reductions(run, &self.runner.sites)))?;
            orders.reductions = Some(path);
        }
        orders.beat = self.runner.sites.address(self.beats[1]).cloned().filter(|it| {
            !self.reference.setting.is_other_build
                || self.beats[0] != self.beats[1] && it.module != self.launch.subject()
        });
        // One that takes far longer than its share of the ranks is not going to end.
        let share = self.launch.options.ranks
            * if self.reference.setting.has_fewer_threads { 16 } else { 1 };
        let is_open = orders.last.is_some() && orders.beat.is_none()
            || !run.is_over() && orders.last.is_none();
        let horizon = if is_open {
            self.took * (share + 1)
        } else {
            self.took * 20 * share + Duration::from_secs(60)
        };
        self.runner.rehearse(Trial::new(
            format!("Comparing with {}", self.reference.name.replace('`', "")),
            launch,
            orders,
            horizon,
        ))
    }

    pub(super) fn run_both(&mut self, mut orders: Orders) -> Result<[Transcript; 2]> {
        let (mut launch, most) = (self.launch.clone(), orders.most_events);
        self.scripts.give(&mut launch, true);
        (orders.beat, orders.most_events) = (
            self.runner.sites.address(self.beats[0]).cloned(),
            most / u64::from(launch.options.ranks),
        );
        let horizon = self.took * 20 + Duration::from_secs(60);
        let run = self
            .runner
            .rehearse(Trial::new(
                "Closing in on the first difference",
                launch,
                orders.clone(),
                horizon,
            ))?
            .transcript;
        orders.whole.end =
            orders.whole.end.min(run.whole(self.beats[0]).end.max(orders.whole.start + 1));
        let reference =
            self.run_reference(&run, Orders { most_events: most, ..orders })?.transcript;
        // What the reference prints otherwise each time, such as a kernel's time, is no result.
        let (again, first) = ((&reference, self.beats[1]), (&self.opening, self.beats[1]));
        self.incidental.extend(compare_outputs(again, first).0.iter().map(|it| it.site));
        self.samples.extend(compare_samples((&run, self.beats[0]), (&reference, self.beats[1])));
        Ok([run, reference])
    }

    pub(super) fn begin(&mut self, run: &Run) -> Result<Compared> {
        let ours = &run.transcript;
        let (whole, reached) = (ours.whole(self.beats[0]), ours.reached(self.beats[0]));
        let is_all = ours.is_over() && whole.end >= reached;
        let orders = Orders {
            whole: if is_all { 0..u32::MAX } else { whole.clone() },
            most_events: 2 * ours.events() as u64 + 100_000,
            last: (!ours.is_over() && self.beats[0] != 0).then_some(reached),
            ..Orders::default()
        };
        let mut reference = self.run_reference(ours, orders)?;
        let theirs = &reference.transcript;
        if let Some(refusal) = self.refusal(run, &reference) {
            return Ok(refusal);
        }
        if ours.is_empty() || theirs.is_empty() {
            return Ok(self.by_text(
                run,
                &reference,
                "the program has no history, or its nodes cannot write in the cache",
                "a build by `%build` with its defaults, and for HIP the virtual GPU",
            ));
        }
        self.beats = match self.reference.setting.is_other_build {
            true => [ours.time_loop(None), theirs.time_loop(None)],
            false if is_all => [ours.time_loop(Some(theirs)); 2],
            false => self.beats,
        };
        let (sides, lasts) = (
            [(ours, self.beats[0]), (theirs, self.beats[1])],
            [ours.last(self.beats[0]), theirs.last(self.beats[1])],
        );
        self.clock.1 = ours.is_over().then_some(lasts[0]);
        self.samples = compare_samples(sides[0], sides[1]);
        (self.outputs, self.compared[2]) = compare_outputs(sides[0], sides[1]);
        self.incidental = ours.printed_by_rank(self.beats[0]);
        self.outputs.retain(|it| !design::is_timing(it, &self.runner.sites, self.sources));
        self.shared = reference.errors().cloned().collect();
        self.per_beat = ours.events() as u64 / u64::from(whole.end.max(1));
        let is_out_of_step = ours.is_over() && theirs.is_over() && lasts[0] != lasts[1];
        let finer = ours
            .finer_beat(self.beats[0])
            .filter(|_| whole.end < 3 && !is_all && !self.reference.setting.is_other_build);

        let (opening, seen) = self.look(ours, theirs, is_out_of_step);
        let compared = match seen {
            Seen::Verdict(compared) => compared,
            _ => {
                let end = reached.min(theirs.reached(self.beats[1]));
                self.opening = std::mem::take(&mut reference.transcript);
                self.close_in(opening.end, end, finer)?
            }
        };
        Ok(match compared {
            Compared::Agree
                if self.compared[0] + self.compared[1] == 0 && self.compared[2] == 0
                    || self.compared[0] < 16 && is_all =>
            {
                self.by_text(
                    run,
                    &reference,
                    "it computes in integers, whose operations are not compared",
                    "a rule (`%invariant`), or `%diverge` with the arrays' names",
                )
            }
            Compared::Agree if run.has_failed() && !reference.has_failed() => unknown(
                format!(
                    "the run fails and {} does not, though no value was seen to differ",
                    self.reference.name
                ),
                "a look at why it exits: `%debug` and `%break`",
            ),
            Compared::Agree if is_out_of_step && self.compared[2] == 0 => unknown(
                format!(
                    "the two runs take other numbers of steps, {} and {}",
                    lasts[0] - 2,
                    lasts[1].saturating_sub(2)
                ),
                OTHER_REFERENCE,
            ),
            compared => compared,
        })
    }

    pub(super) fn refusal(&self, run: &Run, reference: &Run) -> Option<Compared> {
        let (ours, theirs) = (&run.transcript, &reference.transcript);
        let is_idle = !ours.whole(self.beats[0]).is_empty()
            && theirs.events() * 20 < ours.events().min(2000)
            && !reference.is_cut;
        let is_early = theirs.last(theirs.time_loop(None)) == 0 && ours.last(self.beats[0]) > 0
            || theirs.is_empty();
        (reference.has_failed() && (is_early || !run.has_failed() && theirs.whole(self.beats[1]).end < 2) || is_idle).then(|| {
            let why = format!("{} {}", self.reference.name, if reference.has_failed() { "fails" } else { "computes nothing" });
            unknown(why, "a reference that works, which `--reference-np K` and `--reference 'ARG…'` describe")
        })
    }

    pub(super) fn by_text(&self, run: &Run, reference: &Run, why: &str, needs: &str) -> Compared {
        let ours = BTreeSet::from_iter(run.printed.lines());
        let is_same = !run.is_cut
            && !reference.printed.is_empty()
            && reference.printed.lines().all(|it| ours.contains(it));
        if is_same || run.is_cut && !run.transcript.is_empty() {
            Compared::Agree
        } else {
            unknown(why, needs)
        }
    }

    pub(super) fn grows(&self, Growth { times, cells }: Growth) -> Option<Compared> {
        let ranks =
            f64::from(self.launch.options.ranks) / f64::from(self.reference.launch.options.ranks);
        // What is computed in ghosts weighs less in a large grid.
        let is_other =
            ranks > 1.0 && times >= 0.9 * ranks || cells > 4000 && !(0.55..1.9).contains(&times);
        let why = match self.reference.is_given {
            true => format!(
                "the run computes {times:.1} times as many values as {}",
                self.reference.name
            ),
            false => format!(
                "the problem grows with the ranks: the run computes {times:.1} times as many values as {}",
                self.reference.name
            ),
        };
        (is_other && !self.reference.setting.is_other_build).then(|| unknown(why, OTHER_REFERENCE))
    }

    /// Compares what both have transcribed.
    pub(super) fn look(
        &mut self,
        ours: &Transcript,
        theirs: &Transcript,
        is_out_of_step: bool,
    ) -> (Range<u32>, Seen) {
        let [a, b] = [ours.whole(self.beats[0]), theirs.whole(self.beats[1])];
        // The last beat of the shorter run is what follows its loop.
        let beats = a.start.max(b.start)
            ..a.end.min(b.end).saturating_sub(if is_out_of_step && a.end != b.end { 2 } else { 0 });
        self.runner.output.progress("Comparing the two runs");
        let sites = &self.runner.sites;
        let [run, reference] = std::thread::scope(|scope| {
            let beats = &beats;
            let graphs = [(ours, self.beats[0]), (theirs, self.beats[1])]
                .map(|(it, beat)| scope.spawn(move || Graph::new(it, sites, beat, beats.clone())));
            graphs.map(|it| it.join().expect("making a graph cannot fail"))
        });
        let mut comparison = Comparison::new(reference, run, self.reference.setting, sites);
        let differs_later = self.samples.range(beats.end..).any(|it| !it.1.differing.is_empty())
            || self.first_output(beats.end).is_some();
        let printed =
            self.outputs.iter().map(|it| it.site).filter(|it| !self.incidental.contains(it));
        let judgement = comparison.judge(
            differs_later,
            beats.start > 0 && beats.len() <= 2,
            &printed.collect(),
        );
        self.compared[0] += comparison.operations();
        self.incidental.extend(&judgement.incidental);

        let growth = self.samples.values().find_map(|it| it.growth).or_else(|| comparison.growth());
        let differs = judgement.cause.is_some() || differs_later || self.first_output(0).is_some();
        if let Some(growth) = growth.filter(|_| differs).and_then(|it| self.grows(it)) {
            return (beats, Seen::Verdict(growth));
        }
        let Some(cause) = judgement.cause else {
            self.excuse(judgement.differing, judgement.inexact);
            return (beats, Seen::Nothing);
        };
        let found = Found {
            patch: comparison.patch(&cause),
            cause,
            reference: self.reference.name.clone(),
            clock: self.clock,
        };
        let seen = match found.cause.fault {
            Fault::Earlier => Seen::Earlier,
            Fault::Rounding => {
                self.excuse(judgement.differing, judgement.inexact);
                self.doubt.get_or_insert(found);
                Seen::Nothing
            }
            _ => match design::excuse(&found.cause, &self.runner.sites, self.sources) {
                Some(doubt) if found.cause.lasts => {
                    Seen::Verdict(Compared::Unknown(self.doubted(doubt, &found)))
                }
                // It has left the fields alone, so a fault may still show in them.
                Some(doubt) => {
                    let shown = self.outputs.iter().filter(|it| it.beat < beats.end);
                    self.incidental.extend(shown.map(|it| it.site));
                    self.excuse(judgement.differing, judgement.inexact);
                    self.misprint = self.misprint.take().or(Some(self.doubted(doubt, &found)));
                    Seen::Nothing
                }
                None => Seen::Verdict(Compared::Differ(Box::new(found))),
            },
        };
        (beats, seen)
    }

    pub(super) fn excuse(&mut self, differing: BTreeSet<SiteId>, inexact: BTreeSet<SiteId>) {
        self.excused.extend(differing);
        self.noisy.extend(inexact);
    }

    pub(super) fn doubted(&mut self, doubt: Doubt, found: &Found) -> Box<Doubt> {
        let lead = wording::finding(found, (None, None), &self.runner.sites, self.sources);
        Box::new(Doubt { lead: Some(Finding { severity: Severity::Warning, ..lead }), ..doubt })
    }

    pub(super) fn first_output(&self, from: u32) -> Option<Difference> {
        self.outputs
            .iter()
            .find(|it| it.beat >= from && !self.incidental.contains(&it.site))
            .copied()
    }
}
