//! The data races that ThreadSanitizer reports, with Archer telling it OpenMP's rules.

use haloscope_base::whose::is_user_source;
use haloscope_base::{Finding, Location};

use super::find;

const BEGINS: &str = "WARNING: ThreadSanitizer: data race";
const ENDS: &str = "SUMMARY: ThreadSanitizer";
/// What it prints around a report.
const RULE: &str = "==================\n";
const TRIMMINGS: [&str; 2] = ["ThreadSanitizer: reported", "error: '[stack]'"];

#[derive(Default)]
pub struct Races {
    /// The report that is being printed.
    open: Option<Vec<String>>,
}

impl Races {
    /// Whether a line of standard error is part of a report. Adds the finding that it completes.
    pub fn take(&mut self, line: &str, found: &mut Vec<Finding>) -> bool {
        if line.starts_with(BEGINS) {
            self.open = Some(Vec::new());
        }
        let Some(report) = &mut self.open else {
            return line == RULE || TRIMMINGS.iter().any(|text| line.contains(text));
        };
        report.push(line.to_owned());
        found.extend(self.open.take_if(|_| line.starts_with(ENDS)).map(|report| finding(&report)));
        true
    }
}

fn finding(report: &[String]) -> Finding {
    let place = |line: &String| {
        let frame = find!(r"^ +#\d+ .*? (/.+?):(\d+)(?::\d+)? \(", line);
        let frame = frame.filter(|frame| is_user_source(&frame[1]))?;
        Some(Location {
            file: frame[1].to_owned(),
            line: frame[2].parse().ok().filter(|&line| line > 0)?,
        })
    };
    let mut accesses = report.split(|line| line.trim().is_empty()).filter_map(|paragraph| {
        let access = paragraph.iter().find_map(|line| {
            find!(r"(?i)^  (?:previous )?(?:atomic )?(read|write) of size (\d+) at", line)
        })?;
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
