use std::path::PathBuf;

use anyhow::Result;
use haloscope_report::{Block, Entry, Report, Table, Tone, counted};
use serde_json::json;

use super::{about, backup_note, briefing};
use crate::lab::{self, Start, Work};
use crate::magics::Magic;
use crate::session::Session;

/// List the labs, start one, or go back in it
///
/// Alone, it shows the stage that you are at.
#[derive(clap::Parser)]
#[command(name = "lab")]
pub struct Manage {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// List the labs
    List,
    /// Copy a lab and move there, or take up your work on it; no file of yours is overwritten
    Start {
        /// A lab's name, or the folder of one
        name: String,
        /// Where your copy goes; by default `./NAME`
        #[arg(value_name = "DIR")]
        folder: Option<PathBuf>,
    },
    /// Put the sources back as they were, keeping a copy of yours
    Reset {
        /// Go back to the start of this stage
        #[arg(long, default_value_t = 1, value_name = "N")]
        stage: usize,
    },
}

impl Magic for Manage {
    fn run(self, session: &mut Session) -> Result<Report> {
        match self.action {
            Some(action) => action.run(session),
            None => {
                let work = super::current(session)?;
                Ok(about(
                    &work,
                    Report::titled(Tone::Plain, &work.lab.manifest.title).block(briefing(&work)),
                ))
            }
        }
    }

    fn completions(session: &mut Session) -> Vec<String> {
        lab::available(&session.host)
    }
}

impl Action {
    pub fn run(self, session: &mut Session) -> Result<Report> {
        match self {
            Action::List => Ok(list(session)),
            Action::Start { name, folder } => start(&name, folder, session),
            Action::Reset { stage } => {
                let mut work = super::current(session)?;
                let replacement = work.reset(stage)?;
                let headline = format!("Put back {}.", counted(replacement.changes.len(), "file"));
                let report = backup_note(Report::titled(Tone::Plain, headline), replacement.backup);
                Ok(about(&work, report.block(briefing(&work))))
            }
        }
    }
}

fn list(session: &Session) -> Report {
    let mut table = Table::new(["lab", "stages", "about"]);
    let mut labs = Vec::new();
    for name in lab::available(&session.host) {
        // One faulty lab in a course's folder should not hide the others.
        match lab::find(&name, &session.host).map(|lab| lab.manifest) {
            Ok(lab) => {
                table.row([
                    Entry::code(&name),
                    lab.stages.len().to_string().into(),
                    format!("{}. {}", lab.title, lab.summary.trim()).into(),
                ]);
                labs.push(json!({"name": name, "title": lab.title, "stages": lab.stages.len()}));
            }
            Err(error) => table.row([
                Entry::code(name),
                "".into(),
                Entry::from(format!("{error:#}")).toned(Tone::Bad),
            ]),
        }
    }
    Report::default().block(table).field("labs", labs)
}

fn start(name: &str, folder: Option<PathBuf>, session: &mut Session) -> Result<Report> {
    folder.as_ref().map(|folder| session.host.writable(folder)).transpose()?;
    let Start { work, resumed, kept } = Work::start(name, folder.as_deref(), &session.host)?;
    let shown = work.folder.file_name().unwrap_or_default().display();
    let verb = if resumed { "Your work is" } else { "Your copy is" };
    let mut report = Report::titled(
        Tone::Plain,
        format!(
            "{}. {verb} in the folder `{shown}`, where cells now run.",
            work.lab.manifest.title
        ),
    );
    if !kept.is_empty() {
        let kept: Vec<_> = kept.iter().map(|path| path.display().to_string()).collect();
        report = report.block(Block::Note(format!(
            "Kept your own `{}`; `%lab reset` brings the lab's.",
            kept.join("`, `")
        )));
    }
    report.blocks.extend(super::notebook_link(&work, &session.host));
    session.enter(&work.folder)?;
    session.journal.adopt(&work, &session.host)?;
    Ok(about(&work, report.block(briefing(&work))).field("resumed", resumed))
}
