use std::collections::BTreeMap;

use anyhow::{Result, bail};
use haloscope_host::Host;
use haloscope_inspection::{Origin, Place, group_ranks};
use haloscope_job::debug::{position, stacks};
use haloscope_report::{Block, Entry, Excerpt, Report, Table, Tone};
use serde_json::json;

use super::Ranks;
use crate::magics::Magic;
use crate::session::Session;
use crate::syntax::Role;

const MOST_GROUPS: usize = 4;
const MOST_ROWS: usize = 24;

/// Show the selected frame, or move along the stack
///
/// %print and %locals see the selected frame. At each stop it is the innermost one in your code.
#[derive(clap::Parser)]
#[command(name = "frame")]
pub struct Frame {
    #[command(flatten)]
    ranks: Ranks,
    /// `up` to the caller, `down`, a frame's number (0 is the innermost), or a function's name
    which: Option<String>,
}

impl Magic for Frame {
    fn role(&self) -> Role {
        Role::Looks
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        let job = session.job()?;
        let ranks = job.choose_to_look(self.ranks.wanted())?;
        let mut places = job.places(&ranks)?;
        let mut report = Report::default();
        if let Some(which) = &self.which {
            let found =
                places.iter().filter_map(|(&rank, place)| Some((rank, level(place, which)?)));
            let levels: BTreeMap<_, _> = found.collect();
            if levels.is_empty() {
                bail!("there is no frame `{which}` from here. %frame lists the frames.");
            }
            if levels.len() < places.len() {
                report = report.block(Block::Note(format!(
                    "Ranks with no frame `{which}` stay where they were."
                )));
            }
            job.select_frames(levels)?;
            places = job.places(&ranks)?;
        }
        Ok(show(report, &places, &session.host))
    }

    fn completions(_: &mut Session) -> Vec<String> {
        vec!["up".into(), "down".into()]
    }
}

fn level(place: &Place, which: &str) -> Option<usize> {
    let folded = place.folded();
    let mut own = folded.iter().filter(|(_, frame)| frame.origin != Origin::Library);
    let found = match (which, which.parse::<usize>()) {
        (_, Ok(number)) => folded.get(number),
        ("up", _) => own.find(|(level, _)| *level > place.level),
        ("down", _) => own.rfind(|(level, _)| *level < place.level),
        _ => own.find(|(_, frame)| {
            let name = frame.function.split(['(', '<']).next().unwrap_or_default();
            name.eq_ignore_ascii_case(which)
                || name.to_lowercase().ends_with(&format!("::{}", which.to_lowercase()))
        }),
    };
    found.map(|(level, _)| *level)
}

fn show(mut report: Report, places: &BTreeMap<u32, Place>, host: &Host) -> Report {
    let view = |place: &Place| {
        let folded = place.folded();
        let number = folded.iter().position(|(level, _)| *level == place.level);
        (number, folded.into_iter().map(|(_, frame)| frame).collect::<Vec<_>>(), position(place))
    };
    let groups = group_ranks(places.iter().map(|(&rank, place)| (rank, view(place))));
    let mut fields = Vec::new();
    for (index, ((number, frames, position), ranks)) in groups.into_iter().enumerate() {
        let Some((number, frame)) = number.map(|number| (number, &frames[number])) else {
            continue;
        };
        let mut json = stacks::frame_json(frame, host);
        (json["ranks"], json["number"]) = (json!(ranks), json!(number));
        fields.push(json);
        report.blocks.push(Block::Headline(
            Tone::Plain,
            format!("Frame {number} of {}, {position}.", ranks.named()),
        ));
        if index < MOST_GROUPS {
            report
                .blocks
                .extend(frame.location.as_ref().map(|line| Excerpt::around(line, 3, host).into()));
            let mut table = Table::default();
            for (row, frame) in frames.iter().enumerate().take(MOST_ROWS.max(number + 1)) {
                let mark = if row == number { ">" } else { "" };
                let line = frame.location.as_ref().map(ToString::to_string).unwrap_or_default();
                table.row([
                    mark.into(),
                    row.to_string().into(),
                    Entry::code(&frame.function),
                    line.into(),
                ]);
            }
            report.blocks.push(table.into());
        }
    }
    report.field("frames", fields)
}
