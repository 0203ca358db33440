//! What `SYCL_UR_TRACE` prints, as a table.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use haloscope_analysis::{Rank, RankSet};
use regex_lite::Regex;
use serde_json::json;

use super::folded_unless;
use crate::report::{Block, Entry, Report, Table, Tone};

pub const VARIABLE: &str = "SYCL_UR_TRACE";
const MOST_ROWS: usize = 200;
const MARKS: [&str; 4] = ["   ---> ur", "   <--- ur", "<LOADER>[", "SYCL_UR_TRACE:"];
/// Calls with these in their names ask and count, and move no data.
const BOOKKEEPING: [&str; 6] = ["Get", "Retain", "Release", "SetArg", "SetExecInfo", "SetLogger"];
const SUCCESS: &str = "success";

/// The arguments worth showing, and how.
static DETAILS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    [
        (r"\.(?:size|length) = (\d+)", "$1 bytes"),
        (r"\.pKernelName = \w+ \((\w+)\)", "$1"),
        (r"\.pGlobalWorkSize = \w+ \((\d+)\)", "$1 work-items in the first dimension"),
        (r"\.pOptions = \w+ \(([^)]+)\)", "$1"),
        (r"loaded adapter \w+ \(([^)]+)\)", "$1"),
    ]
    .map(|(pattern, shown)| (Regex::new(pattern).expect("it is valid"), shown))
    .into()
});

#[derive(PartialEq)]
struct Step {
    call: String,
    detail: String,
    result: String,
}

#[derive(Default)]
pub struct Trace {
    /// In the order of their first appearance, with each rank's count.
    steps: Vec<(Step, BTreeMap<Rank, u64>)>,
    left_out: u64,
    /// The ranks that are about to name the device that they chose.
    choosing: RankSet,
}

impl Trace {
    /// Returns what the program itself wrote on the line, which is usually all or nothing.
    pub fn take<'a>(&mut self, rank: Rank, line: &'a str) -> &'a str {
        let Some(start) = MARKS.iter().find_map(|mark| line.find(mark)) else { return line };
        if let Some(step) = self.step(rank, line[start..].trim()) {
            let room = self.steps.len() < MOST_ROWS;
            match self.steps.iter_mut().find(|(known, _)| *known == step) {
                Some((_, counts)) => *counts.entry(rank).or_default() += 1,
                None if room => self.steps.push((step, BTreeMap::from([(rank, 1)]))),
                None => self.left_out += 1,
            }
        }
        &line[..start]
    }

    fn step(&mut self, rank: Rank, line: &str) -> Option<Step> {
        let detail = DETAILS.iter().find_map(|(pattern, shown)| {
            Some(shown.replace("$1", pattern.captures(line)?[1].trim()))
        });
        let done = |call: &str, detail| Step { call: call.into(), detail, result: SUCCESS.into() };
        if let Some((call, rest)) = line.strip_prefix("<--- ").and_then(|rest| rest.split_once('('))
        {
            let result = rest
                .rsplit_once("-> UR_RESULT_")?
                .1
                .trim_start_matches("ERROR_")
                .trim_end_matches(';');
            let result = result.to_lowercase().replace('_', " ");
            return Some(Step { result, ..done(call, detail.unwrap_or_default()) });
        }
        if line.contains("Selected device") {
            self.choosing.insert(rank);
        } else if let Some((_, name)) =
            line.split_once(" device: ").filter(|_| self.choosing.contains(rank))
        {
            self.choosing = self.choosing.iter().filter(|&other| other != rank).collect();
            return Some(done("chose device", name.into()));
        }
        detail.map(|adapter| done("loaded adapter", adapter))
    }

    pub fn show(&self, mut report: Report, is_over: bool) -> Report {
        let [mut work, mut bookkeeping] =
            [(); 2].map(|()| Table::new(["ranks", "call", "of", "times", "result"]));
        let mut field = Vec::new();
        for (Step { call, detail, result }, counts) in &self.steps {
            let (ranks, times) =
                (RankSet::from_iter(counts.keys().copied()), counts.values().sum::<u64>());
            // The runtime tries newer calls and queries first, and falls back.
            let is_probe = (call.ends_with("Exp") || call.ends_with("Info"))
                && result.starts_with("unsupported");
            let is_minor =
                is_probe || (result == SUCCESS && BOOKKEEPING.iter().any(|it| call.contains(it)));
            let tone = if result == SUCCESS || is_probe { Tone::Plain } else { Tone::Bad };
            let row = [
                ranks.to_string().into(),
                Entry::code(call),
                detail.as_str().into(),
                times.to_string().into(),
                Entry::from(result.as_str()).toned(tone),
            ];
            (if is_minor { &mut bookkeeping } else { &mut work }).row(row);
            field.push(json!({ "call": call, "of": detail, "times": times, "result": result }));
        }
        let mut blocks = vec![work.into()];
        if !bookkeeping.rows.is_empty() {
            blocks.push(Block::Fold {
                summary: "Queries and reference counts".into(),
                blocks: vec![bookkeeping.into()],
            });
        }
        if self.left_out > 0 {
            blocks.push(Block::Note(format!(
                "{} further calls did not fit in {MOST_ROWS} rows.",
                self.left_out
            )));
        }
        report.blocks.extend(folded_unless(is_over, "The runtime's calls", blocks));
        report.field("runtime_trace", field)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_runtime_traces() {
        let samples = [
            "out   <--- urUSMDeviceAlloc(.size = 64) -> UR_RESULT_ERROR_UNKNOWN;\nSYCL_UR_TRACE: Selected device\nSYCL_UR_TRACE:   device: cpu\n<LOADER>[INFO]: loaded adapter 0x1 (a.so)",
        ];
        haloscope_fuzz::text(&samples, |text| {
            let mut trace = Trace::default();
            text.lines().for_each(|line| _ = trace.take(0, line));
            trace.show(Report::default(), true)
        });
    }
}
