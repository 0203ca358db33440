//! The same run in another legal order: of messages, and of a GPU's blocks and threads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use haloscope_base::{CHOICE, Finding, RACE, settings};
use haloscope_flows::{Comparison, Graph, Setting, compare_outputs};
use haloscope_job::{Launch, Scripts};
use haloscope_trail::transcript::Orders;
use regex_lite::Regex;

use crate::account::Account;
use crate::runs::{Run, Runner, Trial};
use crate::source::Sources;
use crate::suspects;

const REPEAT: &str = "Repeating the first order";
const MOST_CALLS: usize = 6;
const MOST_ORDERS: u32 = 8;
/// For the waits that make another order, and for a hang to show.
const EXTRA_TIME: Duration = Duration::from_secs(8);

static NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\d+(\.\d*)?([eEdD][-+]?\d+)?").expect("it is valid"));

/// A setting, and its value.
type Variation = (&'static str, String);

fn first_order() -> Variation {
    (settings::OTHER_MATCH, "0".into())
}

pub struct Reordering<'a> {
    pub launch: &'a Launch,
    pub run: &'a Run,
    pub scripts: &'a Scripts,
    pub runner: &'a mut Runner,
    pub sources: &'a mut Sources,
    pub account: &'a mut Account,
    /// Whether the job hangs in its first order too, so that another hang shows nothing.
    pub hangs: bool,
}

/// The lines of `other` that have a result which `first` has not. Which rank did which part is none.
fn new_results<'a>(first: &Run, other: &'a Run, with_floats: bool) -> Vec<&'a str> {
    let floats =
        |text| NUMBER.find_iter(text).map(|it| it.as_str()).filter(|it: &&str| it.contains('.'));
    let (lines, known) =
        (BTreeSet::from_iter(first.printed.lines()), BTreeSet::from_iter(floats(&first.printed)));
    let mut shapes = BTreeMap::<_, usize>::new();
    lines.iter().for_each(|it| *shapes.entry(NUMBER.replace_all(it, "")).or_default() += 1);
    let is_new = |line: &&str| match NUMBER.find_iter(line).any(|it| it.as_str().contains('.')) {
        true => {
            with_floats
                && NUMBER
                    .find_iter(line)
                    .any(|it| it.as_str().contains('.') && !known.contains(it.as_str()))
        }
        false => !lines.contains(line) && shapes.get(&NUMBER.replace_all(line, "")) == Some(&1),
    };
    let common = if first.is_cut || other.is_cut {
        first.printed.lines().count().min(other.printed.lines().count()) / 2
    } else {
        usize::MAX
    };
    other.printed.lines().take(common).filter(is_new).collect()
}

fn has_all_digits(text: &str) -> bool {
    NUMBER.find_iter(text).any(|it| it.as_str().contains('.') && it.len() > 15)
}

impl Reordering<'_> {
    pub fn try_all(mut self) -> Result<Option<Finding>> {
        match self.messages()? {
            None if self.run.has_virtual_gpu && !self.hangs => self.gpu(),
            found => Ok(found),
        }
    }

    fn again(&mut self, title: &str, (name, value): Variation, is_whole: bool) -> Result<Run> {
        let (mut launch, transcript) = (self.launch.clone(), &self.run.transcript);
        // A late rank is there to see what the wildcards take when they are left alone.
        self.scripts.give(&mut launch, name != settings::LATE_CLASS);
        launch.variables.insert(name.into(), value);
        let beat = transcript.time_loop(None);
        let orders = Orders {
            beat: self.runner.sites.address(beat).cloned(),
            whole: if is_whole { transcript.whole(beat) } else { 0..0 },
            most_events: 2 * transcript.events() as u64,
            sampled: vec![0],
            last: (self.run.is_cut && beat != 0).then(|| transcript.reached(beat)),
            ..Orders::default()
        };
        let horizon = if self.run.is_cut && beat == 0 {
            self.run.took
        } else {
            3 * self.run.took + EXTRA_TIME
        };
        self.runner
            .rehearse(Trial { ends_at: |_| true, ..Trial::new(title, launch, orders, horizon) })
    }

    fn has_other_output(&self, other: &Run) -> bool {
        let (ours, beat) = (&self.run.transcript, self.run.transcript.time_loop(None));
        !ours.is_empty()
            && !other.transcript.is_empty()
            && !compare_outputs((&other.transcript, beat), (ours, beat)).0.is_empty()
    }

    /// What is otherwise in `other`, and is not so in a run with `control`.
    fn change(
        &mut self,
        other: &Run,
        control: Variation,
        with_floats: bool,
    ) -> Result<Option<String>> {
        if let Some(error) = other.errors().next() {
            let place = error.location.as_ref().map_or(String::new(), |it| format!(" at {it}"));
            return Ok(Some(format!("the run has `{}`{place}", error.code)));
        }
        if other.stall.is_some() && !self.hangs {
            // The first run may have been cut short before its own hang showed.
            self.hangs = self.run.is_cut && self.again(REPEAT, control, false)?.stall.is_some();
            return Ok((!self.hangs).then(|| "the job hangs".into()));
        }
        let (lines, has_other_output) =
            (new_results(self.run, other, with_floats), self.has_other_output(other));
        if lines.is_empty() && !has_other_output {
            return Ok(None);
        }
        let control = self.again(REPEAT, control, false)?;
        let unsteady = BTreeSet::from_iter(
            new_results(self.run, &control, with_floats)
                .into_iter()
                .map(|it| NUMBER.replace_all(it, "")),
        );
        Ok(match lines.iter().find(|it| !unsteady.contains(&NUMBER.replace_all(it, ""))) {
            Some(line) => {
                let shape = NUMBER.replace_all(line, "");
                let is_gone = |it: &&str| {
                    NUMBER.replace_all(it, "") == shape
                        && !other.printed.lines().any(|line| line == *it)
                };
                let was = self
                    .run
                    .printed
                    .lines()
                    .find(is_gone)
                    .map_or(String::new(), |it| format!(", and not `{}`", it.trim()));
                Some(format!("the program prints `{}`{was}", line.trim()))
            }
            None => (has_other_output && !self.has_other_output(&control))
                .then(|| "the program writes other numbers".into()),
        })
    }

    /// Rounding may come out the same by chance, so an order that changes any sum is followed by others.
    fn vary(&mut self, call: &Finding) -> Result<Option<String>> {
        let (ours, beat) = (&self.run.transcript, self.run.transcript.time_loop(None));
        for seed in 0..MOST_ORDERS {
            let setting = (settings::OTHER_MATCH, format!("{} {seed}", call.details[CHOICE]));
            let other = self.again("Trying another order of messages", setting, true)?;
            let beats = 0..ours.whole(beat).end.min(other.transcript.whole(beat).end);
            let change = self.change(&other, first_order(), true)?;
            if change.is_some()
                || seed == 0 && ours.digest(beat, &beats) == other.transcript.digest(beat, &beats)
                || !has_all_digits(&self.run.printed)
            {
                return Ok(change);
            }
        }
        Ok(None)
    }

    /// Each class of ranks is late in turn.
    fn delay_ranks(&mut self) -> Result<Option<String>> {
        let late = |class: u32| (settings::LATE_CLASS, class.to_string());
        for class in 0..settings::LATE_CLASSES.min(self.launch.options.ranks) {
            if self.hangs {
                break;
            }
            let other = self.again("Trying with some ranks late", late(class), false)?;
            // With none late, a count of polls differs too.
            if let Some(change) = self.change(&other, late(settings::LATE_CLASSES), true)? {
                return Ok(Some(change));
            }
        }
        Ok(None)
    }

    fn race(&mut self, call: &Finding, calls: &[Finding], change: &str) -> Finding {
        self.account.note("Another order of messages", "It changes the result");
        let advice = match call.symptom.contains("Wait") || call.symptom.contains("Test") {
            true => "Keep what arrives, and use it in a fixed order.",
            false => "Name the source, or tell the kinds of message apart by their tags.",
        };
        let finding = Finding::error(RACE, format!("The result depends on which message comes first. In another order, {change}."))
            .because(format!("This `{}` may take any of several, and MPI promises no order between senders. {advice}", call.symptom))
            .on(call.ranks.clone())
            .at(call.location.clone());
        let others = calls.iter().filter(|it| it.location != call.location);
        others
            .fold(finding, |finding, it| finding.see("this has a choice too", it.location.clone()))
    }

    fn messages(&mut self) -> Result<Option<Finding>> {
        let mut calls = Vec::<Finding>::new();
        for choice in &self.run.choices {
            match calls.iter_mut().find(|it| it.details[CHOICE] == choice.details[CHOICE]) {
                Some(known) => known.ranks.extend(choice.ranks.iter()),
                None => calls.push(choice.clone()),
            }
        }
        // Where two wildcards share the messages, the later one should have named its source.
        for call in calls.iter().rev().take(MOST_CALLS) {
            let Some(change) = self.vary(call)? else { continue };
            return Ok(Some(self.race(call, &calls, &change)));
        }
        if let Some(call) = calls.iter().rfind(|it| it.symptom.contains("Irecv"))
            && let Some(change) = self.delay_ranks()?
        {
            let mut finding = self.race(call, &calls, &change);
            if !finding.related.is_empty() {
                finding.diagnosis +=
                    " It showed when some ranks were late, so any of these calls may be the one.";
            }
            return Ok(Some(finding));
        }
        if !calls.is_empty() {
            let untried = Some(calls.len().saturating_sub(MOST_CALLS))
                .filter(|&it| it > 0)
                .map(|it| format!("; {it} more were not tried"));
            self.account.note(
                "Another order of messages",
                format!(
                    "No change, at {}{}",
                    haloscope_base::counted(calls.len().min(MOST_CALLS), "call"),
                    untried.unwrap_or_default()
                ),
            );
        }
        Ok(None)
    }

    fn gpu(&mut self) -> Result<Option<Finding>> {
        const NAME: &str = "The GPU's threads backwards, and blocks beyond each grid";
        let backwards = (settings::OTHER_GPU_ORDER, "1".to_owned());
        let other =
            self.again("Trying another order of the GPU's threads", backwards.clone(), false)?;
        if let Some(short) = other.errors().find(|it| it.code == "gpu.short-launch") {
            self.account.note(NAME, "Found `gpu.short-launch`");
            return Ok(Some(suspects::widen(
                Finding { moment: None, ..short.clone() },
                &[],
                self.sources,
            )));
        }
        // Atomic sums of floats differ in their last bits, and a block that should not exist may do anything.
        let has_failed = other.has_failed() || other.stall.is_some();
        let change = if has_failed || other.errors().next().is_some() {
            None
        } else {
            self.change(&other, first_order(), false)?
        };
        let Some(change) = change else {
            self.account.note(
                NAME,
                if has_failed && !self.run.has_failed() {
                    "The run failed, which shows nothing"
                } else {
                    "No change"
                },
            );
            return Ok(None);
        };
        self.account.note(NAME, "It changes the result");
        let other = self.again("Closing in on the first difference", backwards, true)?.transcript;
        let (ours, sites) = (&self.run.transcript, &self.runner.sites);
        let (beat, end) = (
            ours.time_loop(None),
            ours.whole(ours.time_loop(None)).end.min(other.whole(ours.time_loop(None)).end),
        );
        let [reference, run] = [ours, &other].map(|it| Graph::new(it, sites, beat, 0..end));
        let printed =
            compare_outputs((&other, beat), (ours, beat)).0.iter().map(|it| it.site).collect();
        let cause = Comparison::new(reference, run, Setting::default(), sites)
            .judge(true, false, &printed)
            .cause;
        let places = cause.map(|it| suspects::ranked(&it, sites, self.sources)).unwrap_or_default();
        let finding = Finding::error("gpu.order", format!("The result depends on the order of the GPU's threads. With them run backwards, {change}."))
            .because("An atomic operation keeps threads from spoiling each other's stores, but leaves open which comes first.");
        Ok(Some(suspects::placed(finding, places)))
    }
}
