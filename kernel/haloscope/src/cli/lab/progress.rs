use std::path::PathBuf;

use anyhow::Result;
use haloscope_report::{Table, text};
use haloscope_session::lab::class::{self, Student};

use crate::cli::terminal::say;

const HEADER: [&str; 10] = [
    "folder",
    "lab",
    "stage",
    "passed",
    "stages",
    "hints",
    "checks",
    "solutions",
    "minutes",
    "finding",
];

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
        let students = class::read(&self.folders)?;
        let troubles = Vec::from_iter(students.iter().filter_map(|it| it.trouble.as_ref()));
        troubles.iter().for_each(|error| eprintln!("haloscope: {error:#}"));
        let mut rows = students.iter().map(row);
        if self.csv {
            let mut writer = csv::Writer::from_writer(std::io::stdout());
            writer.write_record(HEADER)?;
            rows.try_for_each(|row| writer.write_record(row.map(inert)))?;
            writer.flush()?;
        } else {
            let mut table = Table::new(HEADER);
            // A student writes these files, and could send escapes to the instructor's terminal.
            rows.for_each(|row| table.row(row.map(|text| text.replace(char::is_control, " "))));
            say(&text::render(&[table.into()], false));
        }
        Ok(troubles.is_empty())
    }
}

fn row(student: &Student) -> [String; HEADER.len()] {
    let mut row: [String; HEADER.len()] = Default::default();
    (row[0], row[2]) = (student.folder.clone(), student.stage.clone());
    if let Some(it) = &student.standing {
        row[1].clone_from(&it.lab);
        let counts = [it.passed, it.stages, it.hints, it.checks, it.solutions];
        row[3..8].clone_from_slice(&counts.map(|count| count.to_string()));
        row[8] = it.seconds.map(|it| (it / 60).to_string()).unwrap_or_default();
        row[9] = it.finding.clone().unwrap_or_default();
    }
    row
}

/// Keeps a spreadsheet from taking a name for a formula.
fn inert(text: String) -> String {
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{text}") } else { text }
}
