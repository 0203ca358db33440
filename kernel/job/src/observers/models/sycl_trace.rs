//! What `SYCL_UR_TRACE` prints, as a table.

use std::collections::BTreeMap;

use haloscope_base::offload::Call;
use haloscope_base::{Rank, RankSet};
use haloscope_report::{Block, Entry, Report, Table, Tone};
use serde_json::json;

use super::folded_unless;

pub const VARIABLE: &str = "SYCL_UR_TRACE";
const MOST_ROWS: usize = 200;
/// Calls with these in their names ask and count, and move no data.
const BOOKKEEPING: [&str; 6] = ["Get", "Retain", "Release", "SetArg", "SetExecInfo", "SetLogger"];
const SUCCESS: &str = "success";

#[derive(Default)]
pub struct Trace {
    /// In the order of their first appearance, with each rank's count.
    steps: Vec<(Call, BTreeMap<Rank, u64>)>,
    left_out: u64,
}

impl Trace {
    pub fn note(&mut self, rank: Rank, call: Call) {
        let room = self.steps.len() < MOST_ROWS;
        match self.steps.iter_mut().find(|(known, _)| *known == call) {
            Some((_, counts)) => *counts.entry(rank).or_default() += 1,
            None if room => self.steps.push((call, BTreeMap::from([(rank, 1)]))),
            None => self.left_out += 1,
        }
    }

    pub fn show(&self, mut report: Report, is_over: bool) -> Report {
        let [mut work, mut bookkeeping] =
            [(); 2].map(|()| Table::new(["ranks", "call", "of", "times", "result"]));
        let mut field = Vec::new();
        for (Call { call, detail, failure }, counts) in &self.steps {
            let result = failure.as_deref().unwrap_or(SUCCESS);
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
                Entry::from(result).toned(tone),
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
