use std::collections::BTreeMap;

use anyhow::Result;
use haloscope_base::Rank;
use haloscope_inspection::{Reading, ValueGroup, compare, group_ranks};
use haloscope_report::{Block, Entry, Report, Table, Tone};
use haloscope_wire::debug::Subject;

use super::Ranks;
use crate::magics::Magic;
use crate::session::Session;
use crate::syntax::Role;

const MOST_ROWS: usize = 32;

/// Evaluate an expression on every rank, and compare the values
///
/// The expression is in the language of the selected frame, and needs no quotes: `%print u[i] * dt`,
/// `%print chunk%density(1, 1)`. `%print u[0]@8` shows eight elements behind a pointer, and
/// `%print n = 5` changes a variable.
#[derive(clap::Parser)]
#[command(name = "print")]
pub struct Print {
    #[command(flatten)]
    ranks: Ranks,
    /// What to evaluate
    expression: String,
}

impl Magic for Print {
    const TAKES_EXPRESSION: bool = true;

    fn role(&self) -> Role {
        Role::Looks
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        let job = session.job()?;
        let ranks = job.choose_to_look(self.ranks.wanted())?;
        let (mut readings, mut types) = (BTreeMap::new(), BTreeMap::new());
        for (rank, answer) in job.variables(&ranks, Subject::Expression(self.expression.clone()))? {
            match answer {
                Ok(variables) => variables.into_iter().for_each(|variable| {
                    readings.insert(rank, variable.reading);
                    types.insert(rank, variable.type_name);
                }),
                Err(cause) => drop(readings.insert(rank, Reading::Unreadable(cause))),
            }
        }
        let comparison = compare(&readings);
        let mut table = Table::new(["ranks", self.expression.as_str()]);
        // With many ranks, the odd ones must not be cut off.
        let shown = comparison
            .groups
            .iter()
            .enumerate()
            .filter(|(row, group)| *row < MOST_ROWS || group.odd);
        for (_, group) in shown {
            let mark = group.odd.then(|| Entry::from("← differs").toned(Tone::Warning));
            table.row([group.ranks.to_string().into(), value(group)].into_iter().chain(mark));
        }
        let hidden = comparison.groups.len() - table.rows.len();
        let mut report = Report::default().block(table);
        report.blocks.extend(
            (hidden > 0)
                .then(|| Block::Note(format!("{hidden} more values; --ranks narrows the list."))),
        );
        report.blocks.extend(comparison.plot.map(|plot| Block::Code(format!("{plot}  by rank"))));
        report.blocks.extend(type_note(&types));
        let odd: Vec<Rank> =
            comparison.groups.iter().filter(|it| it.odd).flat_map(|it| it.ranks.iter()).collect();
        let values: BTreeMap<_, _> =
            readings.iter().map(|(rank, it)| (rank, it.to_string())).collect();
        Ok(report.field("values", values).field("types", types).field("odd", odd))
    }

    fn completions(session: &mut Session) -> Vec<String> {
        super::variable_names(session)
    }

    fn inspect(word: &str, session: &mut Session) -> Option<Report> {
        // Anything but a variable might be a call, which would change the program.
        super::variable_names(session).iter().find(|name| name.eq_ignore_ascii_case(word))?;
        Print { ranks: Ranks { ranks: None }, expression: word.to_owned() }.run(session).ok()
    }
}

fn value(group: &ValueGroup) -> Entry {
    Entry::code(group.reading.to_string()).toned(if group.odd {
        Tone::Warning
    } else {
        Tone::Plain
    })
}

fn type_note(types: &BTreeMap<Rank, String>) -> Option<Block> {
    let groups = group_ranks(
        types.iter().filter(|(_, name)| !name.is_empty()).map(|(&rank, name)| (rank, name)),
    );
    let names: Vec<String> = match &groups[..] {
        [] => return None,
        [(name, _)] => vec![format!("`{name}`")],
        _ => groups
            .iter()
            .take(MOST_ROWS)
            .map(|(name, ranks)| format!("`{name}` on {}", ranks.named()))
            .collect(),
    };
    Some(Block::Note(format!("Type: {}", names.join("; "))))
}
