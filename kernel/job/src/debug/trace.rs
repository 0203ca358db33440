//! What tracepoints have logged.

use haloscope_inspection::{Action, TraceRow, group_ranks};
use haloscope_report::{Block, Entry, Report, Table, counted};
use serde_json::{Map, Value, json};

use crate::Job;

const MOST_KEPT: usize = 20_000;
/// Of a longer table, this many rows are shown from each end.
const ROWS_AT_EACH_END: usize = 20;

#[derive(Default)]
pub struct Log {
    rows: Vec<TraceRow>,
    /// How many rows a report has shown.
    reported: usize,
    /// Old rows that had to make room.
    dropped: usize,
}

impl Log {
    pub(super) fn extend(&mut self, rows: Vec<TraceRow>) {
        self.rows.extend(rows);
        let excess = self.rows.len().saturating_sub(MOST_KEPT);
        self.rows.drain(..excess);
        (self.dropped, self.reported) =
            (self.dropped + excess, self.reported.saturating_sub(excess));
    }
}

impl Job {
    /// Adds the rows that no report has shown.
    pub(super) fn add_trace_news(&mut self, report: Report) -> Report {
        let log = &mut self.debug.trace;
        let from = std::mem::replace(&mut log.reported, log.rows.len());
        if from == log.rows.len() { report } else { self.add_trace(report, from) }
    }

    /// Adds a table for each tracepoint, and the `trace` field, with the rows after the first `from`.
    pub fn add_trace(&self, mut report: Report, from: usize) -> Report {
        let log = &self.debug.trace;
        let mut fields = Vec::new();
        for tracepoint in &self.debug.breakpoints {
            let mut rows: Vec<_> =
                log.rows[from..].iter().filter(|row| row.id == tracepoint.id).collect();
            let (Action::Trace(expressions), false) = (&tracepoint.action, rows.is_empty()) else {
                continue;
            };
            rows.sort_by_key(|row| (row.hit, row.rank));
            fields.extend(rows.iter().map(|row| {
            let values = expressions.iter().cloned().zip(row.values.iter().map(|it| Value::from(it.to_string())));
            json!({"number": row.id, "rank": row.rank, "hit": row.hit, "values": Map::from_iter(values)})
        }));
            let title = format!(
                "Tracepoint {} at {}: {}.",
                tracepoint.id,
                tracepoint.site,
                counted(rows.len(), "hit")
            );
            report = report.block(Block::Text(title)).block(table(expressions, &rows));
        }
        if log.dropped > 0 {
            let note = format!(
                "The log keeps the last {MOST_KEPT} hits; {} went before them.",
                log.dropped
            );
            report = report.block(Block::Note(note));
        }
        report.field("trace", fields)
    }
}

fn table(expressions: &[String], rows: &[&TraceRow]) -> Table {
    let mut table =
        Table::new(["hit", "ranks"].into_iter().chain(expressions.iter().map(String::as_str)));
    for ((hit, values), ranks) in
        group_ranks(rows.iter().map(|row| (row.rank, (row.hit, &row.values))))
    {
        let values = values.iter().map(|value| Entry::code(value.to_string()));
        table.row([hit.to_string().into(), ranks.to_string().into()].into_iter().chain(values));
    }
    let hidden = table.rows.len().saturating_sub(2 * ROWS_AT_EACH_END);
    if hidden > 1 {
        let gap = vec!["…".into(), format!("{hidden} more rows").into()];
        table.rows.splice(ROWS_AT_EACH_END..ROWS_AT_EACH_END + hidden, [gap]);
    }
    table
}
