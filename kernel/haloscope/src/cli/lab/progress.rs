use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use haloscope_report::{Table, text};
use haloscope_session::lab::Progress;

use crate::cli::terminal::say;

/// Such as `course/student/work/lab`.
const DEEPEST: u32 = 4;
const HEADER: [&str; 8] =
    ["folder", "lab", "stage", "passed", "stages", "hints", "checks", "solutions"];

/// Show each student's stage and the hints that they have used
#[derive(clap::Args)]
pub struct Class {
    /// Print CSV for a spreadsheet
    #[arg(long)]
    csv: bool,
    /// Students' folders, or a folder that holds them
    #[arg(required = true, value_name = "DIR")]
    folders: Vec<PathBuf>,
}

impl Class {
    /// False if someone's progress could not be read; the others' is still shown.
    pub fn run(self) -> Result<bool> {
        let mut rows = Vec::new();
        let mut all_read = true;
        for folder in &self.folders {
            ensure!(folder.is_dir(), "{} is not a folder", folder.display());
            let labs = started_labs(folder, DEEPEST);
            if labs.is_empty() {
                let state =
                    if std::fs::read_dir(folder).is_ok() { "not started" } else { "unreadable" };
                rows.push(bare_row(folder, state));
            }
            for lab in labs {
                rows.push(
                    Progress::read(&lab).map(|progress| row(&lab, &progress)).unwrap_or_else(
                        |error| {
                            eprintln!("haloscope: {error:#}");
                            all_read = false;
                            bare_row(&lab, "unreadable")
                        },
                    ),
                );
            }
        }
        if self.csv {
            let mut writer = csv::Writer::from_writer(std::io::stdout());
            writer.write_record(HEADER)?;
            rows.into_iter().try_for_each(|row| writer.write_record(row.map(inert)))?;
            writer.flush()?;
        } else {
            let mut table = Table::new(HEADER);
            // A student writes these files, and could send escapes to the instructor's terminal.
            rows.into_iter()
                .for_each(|row| table.row(row.map(|text| text.replace(char::is_control, " "))));
            say(&text::render(&[table.into()], false));
        }
        Ok(all_read)
    }
}

fn started_labs(folder: &Path, depth: u32) -> Vec<PathBuf> {
    // A replay is not the student's work.
    if folder.join(haloscope_session::lab::REPLAY_MARK).exists() {
        return Vec::new();
    }
    if Progress::path(folder).exists() {
        return vec![folder.to_owned()];
    }
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let visible =
        entries.filter(|entry| depth > 0 && !entry.file_name().to_string_lossy().starts_with('.'));
    let mut labs: Vec<_> = visible
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
        .flat_map(|entry| started_labs(&entry.path(), depth - 1))
        .collect();
    labs.sort();
    labs
}

fn row(folder: &Path, progress: &Progress) -> [String; 8] {
    let stages = &progress.stages;
    [
        folder.display().to_string(),
        progress.lab.clone(),
        if progress.passed >= stages.len() {
            "done".into()
        } else {
            (progress.passed + 1).to_string()
        },
        progress.passed.to_string(),
        stages.len().to_string(),
        stages.iter().map(|stage| stage.hints).sum::<usize>().to_string(),
        stages.iter().map(|stage| stage.checks).sum::<usize>().to_string(),
        stages.iter().filter(|stage| stage.solution_seen).count().to_string(),
    ]
}

fn bare_row(folder: &Path, state: &str) -> [String; 8] {
    let mut row: [String; 8] = Default::default();
    (row[0], row[2]) = (folder.display().to_string(), state.into());
    row
}

/// Keeps a spreadsheet from taking a name for a formula.
fn inert(text: String) -> String {
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{text}") } else { text }
}
