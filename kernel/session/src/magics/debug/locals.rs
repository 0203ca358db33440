use std::collections::BTreeMap;

use anyhow::Result;
use haloscope_base::{Rank, RankSet};
use haloscope_inspection::{Reading, Variable, compare, group_ranks};
use haloscope_report::{Block, Entry, Report, Table, Tone};
use haloscope_wire::debug::Subject;

use super::Ranks;
use crate::magics::Magic;
use crate::session::Session;
use crate::syntax::Role;

const LONGEST_VALUE: usize = 80;
/// With more different values than this, a variable shows the first few and the odd ones.
const MOST_VALUES: usize = 4;

/// Show the variables of the selected frame, compared across ranks
///
/// Equal values are grouped, and a rank that differs from all the others is marked. %print shows a long
/// value, or an address, in full.
#[derive(clap::Parser)]
#[command(name = "locals")]
pub struct Locals {
    #[command(flatten)]
    ranks: Ranks,
    /// Show the variables of this Fortran module instead
    #[arg(long, value_name = "MODULE")]
    module: Option<String>,
}

impl Magic for Locals {
    fn role(&self) -> Role {
        Role::Looks
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        let job = session.job()?;
        let ranks = job.choose_to_look(self.ranks.wanted())?;
        let answers =
            job.variables(&ranks, self.module.clone().map_or(Subject::Locals, Subject::Module))?;
        let scopes = job.places(&ranks)?.into_iter().filter_map(|(rank, place)| {
            let function = self.module.clone().or_else(|| Some(place.frame()?.function.clone()))?;
            Some((
                rank,
                (
                    function,
                    place.gpu_thread().filter(|_| place.level == 0).map(|gpu| format!(", {gpu}")),
                ),
            ))
        });
        let mut report = Report::default();
        let mut fields = BTreeMap::<&str, BTreeMap<Rank, String>>::new();
        for ((scope, thread), ranks) in group_ranks(scopes) {
            let title = format!("In `{scope}` on {}{}", ranks.named(), thread.unwrap_or_default());
            let mut variables = Vec::new();
            for (&rank, answer) in answers.iter().filter(|(rank, _)| ranks.contains(**rank)) {
                variables.extend(answer.iter().flatten().map(|variable| (rank, variable)));
            }
            for &(rank, variable) in &variables {
                fields
                    .entry(&variable.name)
                    .or_default()
                    .insert(rank, variable.reading.to_string());
            }
            report = report.block(Block::Headline(Tone::Plain, title));
            report.blocks.push(match ranks.first().and_then(|rank| answers.get(&rank)) {
                Some(Err(cause)) => Block::Text(cause.clone()),
                _ if variables.is_empty() => Block::Text("There are no variables here.".into()),
                _ => table(&variables, &ranks).into(),
            });
        }
        Ok(report.field("variables", fields))
    }
}

fn table(variables: &[(Rank, &Variable)], ranks: &RankSet) -> Table {
    let mut table = Table::new(["name", "type", "ranks", "value", ""]);
    let comparable = if ranks.len() > 1 { Reading::without_addresses } else { Reading::clone };
    for (name, _) in group_ranks(variables.iter().map(|(rank, variable)| (*rank, &variable.name))) {
        let named = variables.iter().filter(|(_, variable)| variable.name == *name);
        let by_rank: BTreeMap<Rank, &Variable> = named.copied().collect();
        let readings: BTreeMap<Rank, Reading> =
            by_rank.iter().map(|(&rank, it)| (rank, comparable(&it.reading))).collect();
        let comparison = compare(&readings);
        let shown = comparison
            .groups
            .iter()
            .enumerate()
            .filter(|(row, group)| *row < MOST_VALUES || group.odd);
        let (rows_before, mut last_type) = (table.rows.len(), String::new());
        for (row, group) in shown {
            let types =
                group_ranks(group.ranks.iter().map(|rank| (rank, &by_rank[&rank].type_name)));
            let type_name = types
                .iter()
                .map(|(name, _)| name.as_str())
                .take(MOST_VALUES)
                .collect::<Vec<_>>()
                .join("; ");
            let remark = match &comparison.plot {
                _ if group.odd => Entry::from("← differs").toned(Tone::Warning),
                Some(plot) if row == 0 => Entry::code(plot),
                _ => Entry::default(),
            };
            table.row([
                Entry::code(if row == 0 { name } else { "" }),
                Entry::code(if type_name == last_type { "" } else { &type_name }),
                if group.ranks == *ranks { "all".into() } else { group.ranks.to_string().into() },
                Entry::code(clipped(&group.reading.to_string())),
                remark,
            ]);
            last_type = type_name;
        }
        let hidden = comparison.groups.len() + rows_before - table.rows.len();
        if hidden > 0 {
            table.row(["", "", "", &format!("and {hidden} more values")]);
        }
    }
    table
}

fn clipped(text: &str) -> String {
    match text.char_indices().nth(LONGEST_VALUE) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
