//! The magics that take a student through a lab.

pub mod check;
mod hint;
pub mod manage;
mod solution;

use anyhow::Result;
use haloscope_host::Host;
use haloscope_report::{Block, Report};

use super::Definition;
use crate::lab::{self, Work};
use crate::session::Session;

pub fn definitions() -> Vec<Definition> {
    vec![
        Definition::line::<manage::Manage>(),
        Definition::line::<hint::Hint>(),
        Definition::line::<check::Check>(),
        Definition::line::<solution::Solution>(),
    ]
}

/// The lab that cells run in, which an export must then carry.
fn current(session: &mut Session) -> Result<Work> {
    let work = Work::here(&session.host)?;
    session.journal.adopt(&work, &session.host)?;
    Ok(work)
}

/// What the student is to do now.
fn briefing(work: &Work) -> Block {
    if work.is_complete() {
        return Block::Text("You have passed every stage of this lab.".into());
    }
    let (stage, count) = (work.stage(), work.lab.manifest.stages.len());
    Block::Markdown(format!(
        "**Stage {} of {count}{}: {}**\n\n{} {}\n\n**Done when:** {}",
        work.number(),
        if stage.extra { " (an extra)" } else { "" },
        stage.title,
        stage.symptom.trim(),
        stage.question.trim(),
        stage.done_when.trim()
    ))
}

/// Where to go from a finished lab.
fn onward(work: &Work, host: &Host) -> Option<Block> {
    let next = lab::after(&work.lab.name, host).filter(|_| work.is_complete())?;
    let title = &next.manifest.title;
    Some(Block::Text(format!("The next lab is {title}: `%lab start {}`", next.name)))
}

/// Names the lab's notebook and links to it, unless that is the one in use.
fn notebook_link(work: &Work, host: &Host) -> Option<Block> {
    let path = work.notebook().filter(|it| host.notebook().as_ref() != Some(it))?;
    Some(Block::Link {
        text: "The notebook that leads you through it is".into(),
        path: host.way_to(path),
    })
}

fn about(work: &Work, report: Report) -> Report {
    report.field("lab", &work.lab.name).field("stage", work.number())
}

fn backup_note(report: Report, backup: Option<std::path::PathBuf>) -> Report {
    match backup {
        Some(folder) => report
            .block(Block::Note(format!("What was replaced is kept in `{}`.", folder.display())))
            .field("backup", folder.to_string_lossy()),
        None => report,
    }
}
