//! OpenMP's maps and copies, by line and variable.

use std::collections::BTreeMap;

use haloscope_base::offload::{Map, Totals};
use haloscope_base::{Rank, RankSet};
use haloscope_report::{Block, Entry, Report, Table};
use serde_json::json;

use super::folded_unless;

const ROWS_SHOWN: usize = 60;

#[derive(Default)]
pub struct Maps(pub BTreeMap<Map, BTreeMap<Rank, Totals>>);

impl Maps {
    pub fn note(&mut self, rank: Rank, map: Map, totals: Totals) {
        self.0.entry(map).or_default().insert(rank, totals);
    }

    /// Ranks that agree share a row.
    fn rows(&self) -> Vec<(&Map, Totals, RankSet)> {
        let mut rows: Vec<(&Map, Totals, RankSet)> = Vec::new();
        for (map, by_rank) in &self.0 {
            let first = rows.len();
            for (&rank, &totals) in by_rank {
                match rows[first..].iter_mut().find(|row| row.1 == totals) {
                    Some(row) => row.2.extend([rank]),
                    None => rows.push((map, totals, rank.into())),
                }
            }
        }
        rows
    }

    pub fn show(&self, mut report: Report, is_over: bool) -> Report {
        let rows = self.rows();
        if rows.is_empty() {
            return report;
        }
        let mut table = Table::new([
            "ranks",
            "directive",
            "variable",
            "map",
            "bytes",
            "passes",
            "allocated",
            "to device",
            "to host",
        ]);
        for (map, totals, ranks) in rows.iter().take(ROWS_SHOWN) {
            let place = format!("{}:{}", map.file.rsplit('/').next().unwrap_or_default(), map.line);
            let names = [
                ranks.to_string().into(),
                place.into(),
                if map.variable.is_empty() { "unnamed".into() } else { Entry::code(&map.variable) },
                Entry::code(&map.kind),
            ];
            let counts = [
                totals.bytes,
                totals.passes,
                totals.allocations,
                totals.copies_to,
                totals.copies_from,
            ];
            table.row(names.into_iter().chain(counts.map(|count| count.to_string().into())));
        }
        let copied: u64 =
            rows.iter().map(|(_, totals, ranks)| totals.bytes_copied * ranks.len() as u64).sum();
        let mut note = format!(
            "{copied} bytes were copied in all. A map copies only where it allocates or frees."
        );
        if rows.len() > ROWS_SHOWN {
            note += &format!(" The first {ROWS_SHOWN} of {} rows are shown.", rows.len());
        }
        report.blocks.extend(folded_unless(
            is_over,
            "Maps and copies",
            vec![table.into(), Block::Note(note)],
        ));
        let field = |(map, totals, ranks): &(&Map, Totals, RankSet)| {
            json!({
                "ranks": Vec::from_iter(ranks.iter()), "file": map.file, "line": map.line,
                "variable": map.variable, "map": map.kind, "bytes": totals.bytes, "passes": totals.passes,
                "allocations": totals.allocations, "to_target": totals.copies_to, "from_target": totals.copies_from,
            })
        };
        report.field("maps", Vec::from_iter(rows.iter().map(field)))
    }
}
