//! The table and the sources that `%loops` shows.

use std::collections::HashMap;

use haloscope_host::Host;
use haloscope_loop_probes::commands::Compilation;
use haloscope_loop_probes::profile::Timed;
use haloscope_loop_probes::records::Count;
use haloscope_loop_probes::remarks::Remark;
use haloscope_report::{Block, Entry, Table};
use haloscope_scoping::program::Program;
use serde_json::json;

const SOURCE_LINES_SHOWN: usize = 40;

/// A loop, with all that is known of it.
pub struct Row<'a> {
    pub timed: &'a Timed<'a>,
    count: Option<Count>,
    remarks: Vec<&'a Remark>,
}

pub fn rows<'a>(
    program: &Program,
    nests: &'a [Vec<Timed>],
    counts: &HashMap<usize, Count>,
    compilations: &'a [Compilation],
) -> Vec<Vec<Row<'a>>> {
    let mut numbers = 0..;
    let nest_rows = |nest: &'a Vec<Timed>| {
        let row = |(timed, number)| Row {
            timed,
            count: counts.get(&number).copied(),
            remarks: Vec::new(),
        };
        let mut rows: Vec<_> = nest.iter().zip(&mut numbers).map(row).collect();
        for remark in compilations.iter().flat_map(|each| &each.remarks) {
            let innermost = rows.iter_mut().rfind(|row| row.timed.holds(program, &remark.spot));
            if let Some(row) =
                innermost.filter(|row| row.remarks.iter().all(|known| known.words != remark.words))
            {
                row.remarks.push(remark);
            }
        }
        // The compiler also tries the few iterations that are left over, and each inlined copy.
        for row in &mut rows {
            // Only an innermost loop is expected to be vectorised.
            let is_innermost = haloscope_scoping::loops(&row.timed.code.body)
                .iter()
                .all(|inner| inner.anchors.is_none());
            row.remarks.retain(|remark| remark.is_gain || is_innermost);
            let vectorised =
                row.remarks.iter().position(|remark| remark.words.starts_with("vectorised"));
            let first = vectorised.or(row.remarks.iter().position(|remark| !remark.is_gain));
            let mut at = 0..;
            row.remarks.retain(|remark| {
                at.next() == first
                    || (!remark.words.contains("vectorised")
                        && (vectorised.is_none() || remark.words != "unrolled completely"))
            });
        }
        rows
    };
    nests.iter().map(nest_rows).collect()
}

pub fn place(program: &Program, timed: &Timed, host: &Host) -> String {
    format!(
        "{}:{}",
        host.shorten(&program.files[timed.code.line.file]).display(),
        timed.code.line.number
    )
}

pub fn share(part: f64, whole: f64) -> String {
    format!("{:.0}%", if whole > 0.0 { 100.0 * part / whole } else { 0.0 })
}

impl Row<'_> {
    fn trips(&self) -> String {
        match self.count {
            Some(Count { calls: 1.., least, most, .. }) if least == most => least.to_string(),
            Some(Count { calls: calls @ 1.., trips, least, most }) => {
                format!("{:.1} ({least}–{most})", trips as f64 / calls as f64)
            }
            _ => String::new(),
        }
    }

    pub fn json(&self, program: &Program, host: &Host) -> serde_json::Value {
        let (timed, count) = (self.timed, self.count);
        json!({
            "file": host.shorten(&program.files[timed.code.line.file]).to_string_lossy(),
            "line": timed.code.line.number,
            "function": timed.function.name,
            "depth": timed.depth,
            "seconds": timed.total,
            "own_seconds": timed.own,
            "mpi_seconds": timed.in_mpi,
            "calls": count.map(|count| count.calls),
            "trips": count.map(|count| json!({"total": count.trips, "least": count.least, "most": count.most})),
            "remarks": self.remarks.iter().map(|remark| &remark.words).collect::<Vec<_>>(),
        })
    }
}

pub fn table(program: &Program, nests: &[Vec<Row>], cpu: f64, host: &Host) -> Table {
    let ranks = nests[0][0].timed.total.len();
    let spread = (ranks > 1).then_some("Least–most (slowest rank)");
    let mut table = Table::new(
        ["Loop", "In", "Own", "Time"].into_iter().chain(spread).chain(["Calls", "Trips"]),
    );
    for row in nests.iter().flatten() {
        let (timed, times) = (row.timed, &row.timed.total);
        let (slowest, most) = times
            .iter()
            .enumerate()
            .rev()
            .max_by(|a, b| a.1.total_cmp(b.1))
            .expect("there is a rank");
        let least = times.iter().copied().fold(f64::INFINITY, f64::min);
        let mut entries = vec![
            Entry::code(format!("{}{}", "· ".repeat(timed.depth), place(program, timed, host))),
            Entry::code(if timed.depth == 0 { &timed.function.name } else { "" }),
            share(timed.own, cpu).into(),
            format!("{:.2} s", times.iter().sum::<f64>() / ranks as f64).into(),
        ];
        entries.extend(spread.map(|_| {
            if *most > 0.0 {
                format!("{least:.2}–{most:.2} s ({slowest})").into()
            } else {
                "".into()
            }
        }));
        entries.extend([
            row.count.map(|count| count.calls.to_string()).unwrap_or_default().into(),
            row.trips().into(),
        ]);
        table.row(entries);
    }
    table
}

/// The nest's text, with what the compiler says beside each loop.
pub fn source(program: &Program, nest: &[Row]) -> Block {
    let outer = nest[0].timed.code;
    let text =
        haloscope_host::files::read_text(&program.files[outer.line.file]).unwrap_or_default();
    let lines = (1..)
        .zip(text.lines())
        .filter(|(number, _)| (outer.line.number..=outer.last_line).contains(number));
    let is_head = |number| nest.iter().any(|row| row.timed.code.line.number == number);
    let mut shown = Vec::new();
    for (at, (number, line)) in lines.enumerate() {
        if at < SOURCE_LINES_SHOWN || is_head(number) {
            let line: String = line.replace('\t', "    ").chars().take(120).collect();
            shown.push(format!("{number:>4}  {line}"));
            let indent = &line[..line.len() - line.trim_start().len()];
            let remarks = nest
                .iter()
                .filter(|row| row.timed.code.line.number == number)
                .flat_map(|row| &row.remarks);
            shown.extend(
                remarks.map(|remark| format!("      {indent}▲ {}", remark.words.replace('`', ""))),
            );
        } else if shown.last().is_none_or(|last| last != "   …") {
            shown.push("   …".into());
        }
    }
    Block::Code(shown.join("\n"))
}
