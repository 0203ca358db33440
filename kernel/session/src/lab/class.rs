//! How far each student of a class has come, from the files that the reader may read.

use std::path::{Path, PathBuf};

use anyhow::{Error, Result, ensure};
use serde::Serialize;

use super::activity::Activity;
use super::progress::{Progress, REPLAY_MARK};

/// Such as `course/student/work/lab`.
const DEEPEST: u32 = 4;

#[derive(Serialize)]
pub struct Student {
    pub folder: String,
    /// A number, `done`, `not started` or `unreadable`.
    pub stage: String,
    pub standing: Option<Standing>,
    /// Why progress that is there could not be read.
    #[serde(skip)]
    pub trouble: Option<Error>,
}

#[derive(Serialize)]
pub struct Standing {
    pub lab: String,
    pub passed: usize,
    pub stages: usize,
    pub hints: usize,
    pub checks: usize,
    pub solutions: usize,
    /// Since the current stage began.
    pub seconds: Option<u64>,
    pub finding: Option<String>,
}

/// One for each started lab, and for each of `folders` that holds none.
pub fn read(folders: &[PathBuf]) -> Result<Vec<Student>> {
    let mut students = Vec::new();
    for folder in folders {
        ensure!(folder.is_dir(), "{} is not a folder", folder.display());
        let labs = started_labs(folder, DEEPEST);
        if labs.is_empty() {
            let state = if folder.read_dir().is_ok() { "not started" } else { "unreadable" };
            students.push(Student::bare(folder, state));
        }
        students.extend(labs.iter().map(|lab| match Progress::read(lab) {
            Ok(progress) => Student::of(lab, progress),
            Err(error) => Student { trouble: Some(error), ..Student::bare(lab, "unreadable") },
        }));
    }
    Ok(students)
}

fn started_labs(folder: &Path, depth: u32) -> Vec<PathBuf> {
    // A replay is not the student's work.
    if folder.join(REPLAY_MARK).exists() {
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

impl Student {
    fn bare(folder: &Path, stage: &str) -> Student {
        let folder = folder.display().to_string();
        Student { folder, stage: stage.into(), standing: None, trouble: None }
    }

    fn of(folder: &Path, Progress { lab, passed, stages, .. }: Progress) -> Student {
        let is_done = passed >= stages.len();
        let activity = Activity::read(folder, passed).filter(|_| !is_done);
        let standing = Standing {
            lab,
            passed,
            stages: stages.len(),
            hints: stages.iter().map(|stage| stage.hints).sum(),
            checks: stages.iter().map(|stage| stage.checks).sum(),
            solutions: stages.iter().filter(|stage| stage.solution_seen).count(),
            seconds: activity.as_ref().map(Activity::seconds),
            finding: activity.and_then(|it| it.finding),
        };
        let stage = if is_done { "done".into() } else { (passed + 1).to_string() };
        Student { standing: Some(standing), ..Student::bare(folder, &stage) }
    }
}
