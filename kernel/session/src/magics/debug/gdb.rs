use std::collections::BTreeMap;

use anyhow::{Result, bail};
use haloscope_inspection::group_ranks;
use haloscope_report::{Block, Report, Tone};

use super::Ranks;
use crate::magics::Magic;
use crate::session::Session;

/// Commands that would take a rank or gdb out of our hands, and what to use instead.
const REFUSED: [(&str, &str); 8] = [
    ("c cont continue fg until u advance jump j signal", "%continue"),
    ("n next ni nexti", "%next"),
    ("s step si stepi", "%step"),
    ("fin finish", "%finish"),
    ("r run start starti attach", "%restart"),
    ("k kill detach disconnect q quit exit", "%kill"),
    ("d del delete clear", "%delete"),
    // These would wait for further lines.
    ("define document commands if while python-interactive pi", "a command of one line"),
];

/// Pass a command to gdb, in the selected frame of each rank
///
/// `%gdb ptype grid`, `%gdb x/8gf u`, `%gdb info registers`. Ranks with the same output are shown
/// together. Commands that move or end a rank are refused: the magics do that.
#[derive(clap::Parser)]
#[command(name = "gdb")]
pub struct Gdb {
    #[command(flatten)]
    ranks: Ranks,
    /// The command, as at gdb's prompt
    command: String,
}

impl Magic for Gdb {
    const TAKES_EXPRESSION: bool = true;

    fn run(self, session: &mut Session) -> Result<Report> {
        let verb = self.command.split([' ', '&']).next().unwrap_or_default();
        if let Some((_, instead)) =
            REFUSED.iter().find(|(verbs, _)| verbs.split(' ').any(|it| it == verb))
        {
            bail!(
                "gdb's `{verb}` would leave the job in a state that the notebook cannot follow. Use {instead}."
            );
        }
        let job = session.job()?;
        let ranks = job.choose_to_look(self.ranks.wanted())?;
        let answers = job.console(&ranks, &self.command)?.into_iter();
        let outputs: BTreeMap<_, _> =
            answers.map(|(rank, answer)| (rank, answer.unwrap_or_else(|cause| cause))).collect();
        let mut report = Report::default();
        for (output, ranks) in group_ranks(outputs.iter().map(|(&rank, output)| (rank, output))) {
            report = report.block(Block::Headline(Tone::Plain, ranks.named()));
            report.blocks.push(if output.is_empty() {
                Block::Note("No output.".into())
            } else {
                Block::Code(output.clone())
            });
        }
        Ok(report.field("output", outputs))
    }
}
