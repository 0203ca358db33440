use anyhow::{Context, Result, ensure};
use haloscope_report::known::{self, Known};
use haloscope_report::{Report, Tone, counted};

use super::Magic;
use crate::session::Session;

/// Mark findings of the last report as known
///
/// They are listed in `haloscope-known.toml` beside the sources, each by its code and the text of its line. Later
/// reports and `haloscope check` count them in one line, and show only what is new.
#[derive(clap::Parser)]
#[command(name = "accept")]
pub struct Accept {
    /// The findings' numbers; by default all that can be accepted
    #[arg(value_name = "N")]
    numbers: Vec<usize>,
}

impl Magic for Accept {
    fn run(self, session: &mut Session) -> Result<Report> {
        ensure!(
            session.view().lab.is_none(),
            "a lab's findings are there to be mended, so none can be accepted."
        );
        let all = &session
            .last_findings()
            .context("nothing has been found since the last launch.")?
            .findings;
        let numbered = |&number: &usize| {
            all.get(number.wrapping_sub(1)).with_context(|| {
                format!(
                    "the last report has {}, and none is number {number}.",
                    counted(all.len(), "finding")
                )
            })
        };
        let (chosen, left): (Vec<_>, Vec<_>) = match self.numbers.is_empty() {
            true => all.iter().partition(|it| known::objection(it).is_none()),
            false => (self.numbers.iter().map(numbered).collect::<Result<_>>()?, Vec::new()),
        };
        // With nothing else to accept, the refusal is the answer.
        let files =
            Known::new(&session.host).accept(if chosen.is_empty() { &left } else { &chosen })?;
        let files =
            Vec::from_iter(files.iter().map(|it| session.host.shorten(it).display().to_string()));
        let headline =
            format!("Accepted {}, in {}.", counted(chosen.len(), "finding"), files.join(" and "));
        let report = Report::titled(Tone::Good, headline)
            .field("accepted", chosen.len())
            .field("files", files);
        let refusal = |it: &&haloscope_base::Finding| {
            Some(format!("`{}` is not accepted: {}.", it.code, known::objection(it)?))
        };
        Ok(left.iter().filter_map(refusal).fold(report, Report::note))
    }
}
