//! The comparison with a reference: the opening first, then wherever samples or output part.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result};
use haloscope_allocation::Cluster;
use haloscope_base::{Finding, Severity, counted};
use haloscope_flows::{
    Cause, Comparison, Difference, Fault, Graph, Growth, Patch, Sampled, Setting, SiteId,
    Transcript, compare_outputs, compare_samples, reductions,
};
use haloscope_job::{Launch, LaunchOptions, Scripts};
use haloscope_trail::transcript::Orders;

use crate::account::Doubt;
use crate::runs::{Run, Runner, Trial};
use crate::source::Sources;
use crate::{Diagnose, design, wording};

/// Of a window in one run. The larger takes about 2 GB, and is used only if a few beats need it.
const USUAL_EVENTS: u64 = 5_000_000;
const MOST_EVENTS: u64 = 16_000_000;
/// For each value that is stored in a field, where nothing better is known.
const EVENTS_PER_STORE: u64 = 10;
const SAMPLES_IN_ROUND: u32 = 32;
const MOST_ROUNDS: usize = 8;
const OTHER_REFERENCE: &str = "a reference that solves the same problem, which `--reference 'ARG…'` and `--reference-np K` describe";

pub struct Reference {
    /// Such as "the run on one rank".
    pub name: String,
    launch: Launch,
    setting: Setting,
    /// The user has said that it solves the same problem.
    is_given: bool,
}

pub struct Found {
    pub cause: Cause,
    pub patch: Option<Patch>,
    pub reference: String,
    /// What a beat is called, and the last if the run has ended.
    pub clock: (&'static str, Option<u32>),
}

pub enum Compared {
    Agree,
    Differ(Box<Found>),
    Unknown(Box<Doubt>),
}

fn unknown(why: impl Into<String>, needs: impl Into<String>) -> Compared {
    Compared::Unknown(Box::new(Doubt::new(why, needs)))
}

impl Reference {
    /// `None` if it would be the same run.
    pub fn of(
        options: &Diagnose,
        run: &Launch,
        cluster: &mut Cluster,
    ) -> Result<Option<Reference>> {
        let ranks = options.reference_np.unwrap_or(if options.against.is_some() {
            run.options.ranks
        } else {
            1
        });
        let mut command = run.options.command.clone();
        if let Some(arguments) = &options.reference {
            command.splice(
                1..,
                shell_words::split(arguments)
                    .context("--reference has a quote that does not end")?,
            );
        }
        command[0] = options.against.clone().unwrap_or(command[0].clone());
        let is_given = command != run.options.command;
        let has_fewer_threads = run.has_teams() && !is_given;
        if !is_given && !has_fewer_threads && ranks == run.options.ranks {
            return Ok(None);
        }
        // It has the run's nodes, if those are enough.
        let is_within = ranks <= run.options.ranks;
        let own = LaunchOptions {
            ranks,
            command,
            local: is_within || run.options.local,
            timeout: None,
            ..run.options.clone()
        };
        let mut launch = Launch::new(&own, &run.host.directory, cluster)?;
        launch.allocation = if is_within { run.allocation.clone() } else { launch.allocation };
        launch.variables.extend(has_fewer_threads.then(|| ("OMP_NUM_THREADS".into(), "1".into())));
        let who = if is_given { format!("`{}`", own.command.join(" ")) } else { "the run".into() };
        let count = if ranks == 1 { "one rank".into() } else { counted(ranks as usize, "rank") };
        let name =
            format!("{who} on {count}{}", if has_fewer_threads { " and one thread" } else { "" });
        let setting =
            Setting { is_other_build: launch.subject() != run.subject(), has_fewer_threads };
        Ok(Some(Reference { name, launch, setting, is_given }))
    }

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
            Compared::Unknown(doubt) => format!("Undecided: {}", doubt.why),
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

struct Search<'a> {
    reference: &'a Reference,
    launch: &'a Launch,
    scripts: &'a Scripts,
    runner: &'a mut Runner,
    sources: &'a mut Sources,
    /// Of the run, and of the reference.
    beats: [SiteId; 2],
    clock: (&'static str, Option<u32>),
    took: Duration,
    shared: Vec<Finding>,
    samples: BTreeMap<u32, Sampled>,
    outputs: Vec<Difference>,
    /// The lines that differ to no effect, those that do in the last bits, and output that owes nothing to the data.
    excused: BTreeSet<SiteId>,
    noisy: BTreeSet<SiteId>,
    incidental: BTreeSet<SiteId>,
    /// A difference that is no certain fault.
    doubt: Option<Found>,
    /// Operations, sampled beats and printed numbers.
    compared: [usize; 3],
    per_beat: u64,
}

/// What a window has shown.
enum Seen {
    Verdict(Compared),
    Nothing,
    Earlier,
}

impl Search<'_> {
    fn run_reference(&mut self, run: &Transcript, mut orders: Orders) -> Result<Run> {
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

    fn run_both(&mut self, mut orders: Orders) -> Result<[Transcript; 2]> {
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
        self.samples.extend(compare_samples((&run, self.beats[0]), (&reference, self.beats[1])));
        Ok([run, reference])
    }

    fn begin(&mut self, run: &Run) -> Result<Compared> {
        let ours = &run.transcript;
        let (whole, reached) = (ours.whole(self.beats[0]), ours.reached(self.beats[0]));
        let is_all = ours.is_over() && whole.end >= reached;
        let orders = Orders {
            whole: if is_all { 0..u32::MAX } else { whole.clone() },
            most_events: 2 * ours.events() as u64 + 100_000,
            last: (!ours.is_over() && self.beats[0] != 0).then_some(reached),
            ..Orders::default()
        };
        let reference = self.run_reference(ours, orders)?;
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
            _ => self.close_in(opening.end, reached.min(theirs.reached(self.beats[1])), finer)?,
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

    fn refusal(&self, run: &Run, reference: &Run) -> Option<Compared> {
        let (ours, theirs) = (&run.transcript, &reference.transcript);
        let is_idle =
            !ours.is_empty() && theirs.events() * 20 < ours.events().min(2000) && !reference.is_cut;
        let is_early = theirs.last(theirs.time_loop(None)) == 0 && ours.last(self.beats[0]) > 0
            || theirs.is_empty();
        (reference.has_failed() && (is_early || !run.has_failed() && theirs.whole(self.beats[1]).end < 2) || is_idle).then(|| {
            let why = format!("{} {}", self.reference.name, if reference.has_failed() { "fails" } else { "computes nothing" });
            unknown(why, "a reference that works, which `--reference-np K` and `--reference 'ARG…'` describe")
        })
    }

    fn by_text(&self, run: &Run, reference: &Run, why: &str, needs: &str) -> Compared {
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

    fn grows(&self, Growth { times, cells }: Growth) -> Option<Compared> {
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
    fn look(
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
        let t0 = std::time::Instant::now();
        let mut comparison = Comparison::new(reference, run, self.reference.setting, sites);
        let t1 = t0.elapsed();
        let differs_later = self.samples.range(beats.end..).any(|it| !it.1.differing.is_empty())
            || self.first_output(beats.end).is_some();
        let printed =
            self.outputs.iter().map(|it| it.site).filter(|it| !self.incidental.contains(it));
        let judgement = comparison.judge(
            differs_later,
            beats.start > 0 && beats.len() <= 2,
            &printed.collect(),
        );
        if std::env::var_os("DUMP").is_some() {
            eprintln!("T {beats:?} match {t1:?} judge {:?}", t0.elapsed());
        }
        self.compared[0] += comparison.operations();
        self.incidental.extend(&judgement.incidental);

        let growth = self.samples.values().find_map(|it| it.growth).or_else(|| comparison.growth());
        let differs = judgement.cause.is_some() || differs_later || self.first_output(0).is_some();
        if let Some(growth) = growth.filter(|_| differs).and_then(|it| self.grows(it)) {
            return (beats, Seen::Verdict(growth));
        }
        let Some(cause) = judgement.cause else {
            self.excused.extend(judgement.differing);
            self.noisy.extend(judgement.inexact);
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
                self.excused.extend(judgement.differing);
                self.noisy.extend(judgement.inexact);
                self.doubt.get_or_insert(found);
                Seen::Nothing
            }
            _ => Seen::Verdict(
                match design::excuse(&found.cause, &self.runner.sites, self.sources) {
                    Some(doubt) => self.doubted(doubt, &found),
                    None => Compared::Differ(Box::new(found)),
                },
            ),
        };
        (beats, seen)
    }

    fn doubted(&mut self, doubt: Doubt, found: &Found) -> Compared {
        let lead = wording::finding(found, (None, None), &self.runner.sites, self.sources);
        Compared::Unknown(Box::new(Doubt {
            lead: Some(Finding { severity: Severity::Warning, ..lead }),
            ..doubt
        }))
    }

    fn first_output(&self, from: u32) -> Option<Difference> {
        self.outputs
            .iter()
            .find(|it| it.beat >= from && !self.incidental.contains(&it.site))
            .copied()
    }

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

    fn close_in(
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
            let room = (MOST_EVENTS / per_beat.max(1)).max(1) as u32;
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
                most_events: MOST_EVENTS,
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
                (5 * per_beat).div_ceil(MOST_EVENTS).max(2)
            ),
        )
    }

    /// Nothing is left to look at.
    fn after_all(&mut self) -> Compared {
        let unexplained = self.first_output(0);
        match (self.doubt.take(), unexplained) {
            (Some(found), Some(_)) if found.cause.lasts => self.doubted(
                Doubt::new(
                    "the runs part in the last bits, and the program makes that grow",
                    "fewer steps, or sums that are made in one order on any number of ranks",
                ),
                &found,
            ),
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
            _ => Compared::Agree,
        }
    }
}
