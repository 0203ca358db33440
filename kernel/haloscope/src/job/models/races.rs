//! The data races that ThreadSanitizer reports, with Archer telling it OpenMP's rules.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use haloscope_analysis::{Finding, Location, Rank};
use haloscope_toolchain::Host;
use regex_lite::Regex;

const BEGINS: &str = "WARNING: ThreadSanitizer: data race";
const ENDS: &str = "SUMMARY: ThreadSanitizer";
/// What it prints around a report.
const RULE: &str = "==================\n";
const TRIMMINGS: [&str; 2] = ["ThreadSanitizer: reported", "error: '[stack]'"];

static ACCESS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^  (?:previous )?(?:atomic )?(read|write) of size (\d+) at")
        .expect("it is valid")
});
static FRAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^ +#\d+ .*? (/.+?):(\d+)(?::\d+)? \(").expect("it is valid"));

/// The user's own settings come last, and win.
pub fn variables(host: &Host) -> Vec<(&'static str, String)> {
    let theirs = host.variable("TSAN_OPTIONS").unwrap_or_default();
    // The OpenMP runtime is not instrumented, and would seem full of races.
    let mut variables =
        vec![("TSAN_OPTIONS", format!("ignore_noninstrumented_modules=1 exitcode=0 {theirs}"))];
    // A rank that is bound to one core would get one thread, which races with nobody.
    let several = [("OMP_NUM_THREADS", "4".to_owned())].into_iter();
    variables.extend(several.filter(|(name, _)| host.variable(name).is_none()));
    variables
}

#[derive(Default)]
pub struct Races {
    /// The report that each rank is in the middle of.
    open: BTreeMap<Rank, Vec<String>>,
    found: Vec<Finding>,
}

impl Races {
    /// Whether a line of standard error is part of a report.
    pub fn take(&mut self, rank: Rank, line: &str) -> bool {
        if line.starts_with(BEGINS) {
            self.open.insert(rank, Vec::new());
        }
        let Some(report) = self.open.get_mut(&rank) else {
            return line == RULE || TRIMMINGS.iter().any(|text| line.contains(text));
        };
        report.push(line.to_owned());
        if line.starts_with(ENDS) {
            let finding = finding(report).on(rank);
            self.open.remove(&rank);
            // It reports a pair of lines again for each pair of a read and a write.
            let places = |it: &Finding| {
                (
                    it.ranks.clone(),
                    it.location.clone(),
                    it.related.first().map(|it| it.location.clone()),
                )
            };
            if self.found.iter().all(|earlier| places(earlier) != places(&finding)) {
                self.found.push(finding);
            }
        }
        true
    }

    pub fn findings(&self) -> Vec<Finding> {
        self.found.clone()
    }
}

fn finding(report: &[String]) -> Finding {
    let place = |line: &String| {
        let frame = FRAME.captures(line).filter(|frame| !frame[1].starts_with("/usr/"))?;
        Some(Location {
            file: frame[1].to_owned(),
            line: frame[2].parse().ok().filter(|&line| line > 0)?,
        })
    };
    let mut accesses = report.split(|line| line.trim().is_empty()).filter_map(|paragraph| {
        let access = paragraph.iter().find_map(|line| ACCESS.captures(line))?;
        Some((access[2].to_owned(), paragraph.iter().find_map(place)))
    });
    let ((bytes, here), (_, there)) =
        (accesses.next().unwrap_or_default(), accesses.next().unwrap_or_default());
    // Which comes first differs from run to run.
    let [first, second] =
        if there.is_some() && there < here { [there, here] } else { [here, there] };
    Finding::error("openmp.race", format!("Two threads use the same {bytes} bytes with nothing to order them, and at least one writes."))
        .because("A sum needs a `reduction` clause, a temporary needs `private`, and a shared counter needs `atomic`. If one iteration uses what another writes, the loop is not parallel as it stands.")
        .see("the other thread", second.filter(|second| Some(second) != first.as_ref()))
        .at(first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_race_reports() {
        let samples = [
            "WARNING: ThreadSanitizer: data race\n  Write of size 4 at 0x1\n    #0 f /a.c:3:1 (a)\n\n  Previous read of size 4 at 0x1\n    #0 f /a.c:4 (a)\nSUMMARY: ThreadSanitizer\n",
        ];
        haloscope_fuzz::text(&samples, |text| {
            let mut races = Races::default();
            text.split_inclusive('\n').for_each(|line| _ = races.take(0, line));
        });
    }
}
