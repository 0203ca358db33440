use anyhow::{Result, anyhow};
use haloscope_base::RankSet;
use haloscope_inspection::{Focusing, Index, group_ranks};
use haloscope_job::debug::{Answers, position, stacks};
use haloscope_report::{Block, Excerpt, Report, Tone};
use serde_json::json;

use crate::magics::Magic;
use crate::session::Session;
use crate::syntax::Role;

/// Choose the ranks and the GPU thread to look at
///
/// Any thread of the running block can be looked at, and stepped. For a later block the job runs on,
/// past any breakpoints, to the same line in that block. Outside a kernel, `--thread` picks a host
/// thread as %threads numbers them.
#[derive(clap::Parser)]
#[command(name = "focus")]
pub struct Focus {
    /// The ranks that %print, %locals, %frame, %threads and %gdb look at from now on, or `all`
    #[arg(long, value_name = "R")]
    ranks: Option<String>,
    /// A block of the grid: a number, or x,y,z
    #[arg(long, value_name = "B")]
    block: Option<Index>,
    /// A thread of the block: a number, or x,y,z
    #[arg(long, value_name = "T")]
    thread: Option<Index>,
}

impl Magic for Focus {
    fn role(&self) -> Role {
        Role::looks_unless(self.block.is_some())
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        let job = session.job()?;
        let wanted = match self.ranks.as_deref() {
            None => job.debug.focus.clone(),
            Some("all") => None,
            Some(text) => Some(text.parse::<RankSet>().map_err(|cause| anyhow!(cause))?),
        };
        let ranks = job.choose(wanted.as_ref())?;
        let mut outcomes = Answers::new();
        let mut ran_on = false;
        if self.block.is_some() || self.thread.is_some() {
            outcomes = job.focus(&ranks, self.block.clone(), self.thread.clone())?;
            let on_the_way = |outcomes: &Answers<Focusing>| -> RankSet {
                outcomes
                    .iter()
                    .filter(|(_, it)| **it == Ok(Focusing::RunningOn))
                    .map(|(&rank, _)| rank)
                    .collect()
            };
            let mut running = on_the_way(&outcomes);
            ran_on = !running.is_empty();
            if let Some(block) = self.block.as_ref().filter(|_| ran_on) {
                let text = format!(
                    "Block {block} is still to come: running on to it, past any breakpoints."
                );
                session.show(Report::titled(Tone::Plain, text));
            }
            // A rank that halts short of the block is sent on again.
            while !running.is_empty() {
                if let Some(report) = session.job()?.wait_for_focus()? {
                    return Ok(report);
                }
                outcomes.extend(session.job()?.focus(
                    &running,
                    self.block.clone(),
                    self.thread.clone(),
                )?);
                running = on_the_way(&outcomes);
            }
        }
        let job = session.job()?;
        job.debug.focus = wanted;
        let places = job.places(&ranks)?;

        let mut report = Report::default();
        let mut fields = Vec::new();
        let views = places
            .iter()
            .map(|(&rank, place)| (rank, (self.refusal(outcomes.get(&rank)), position(place))));
        for ((refusal, position), ranks) in group_ranks(views) {
            let Some(place) = ranks.first().map(|rank| &places[&rank]) else { continue };
            report.blocks.push(match &refusal {
                Some(why) => Block::Headline(
                    Tone::Warning,
                    format!("On {}, {why}; the focus is {position}.", ranks.named()),
                ),
                None => Block::Headline(
                    Tone::Plain,
                    format!("The focus is on {}, {position}.", ranks.named()),
                ),
            });
            let line = place.frame().and_then(|frame| frame.location.as_ref());
            report.blocks.extend(line.map(|line| Excerpt::around(line, 2, &session.host).into()));
            let mut json =
                place.frame().map_or(json!({}), |frame| stacks::frame_json(frame, &session.host));
            (json["ranks"], json["gpu"], json["refused"]) =
                (json!(ranks), json!(place.gpu), json!(refusal));
            fields.push(json);
        }
        Ok(report.field("ranks", ranks).field("focus", fields).field("ran_on", ran_on))
    }
}

impl Focus {
    fn refusal(&self, outcome: Option<&Result<Focusing, String>>) -> Option<String> {
        match outcome? {
            Ok(Focusing::Finished) => {
                let parts = [("block", &self.block), ("thread", &self.thread)];
                let named = parts
                    .iter()
                    .filter_map(|(noun, index)| Some(format!("{noun} {}", index.as_ref()?)));
                Some(format!(
                    "{} has finished, and only %restart leads back to it",
                    named.collect::<Vec<_>>().join(", ")
                ))
            }
            Ok(_) => None,
            Err(cause) => Some(cause.clone()),
        }
    }
}
