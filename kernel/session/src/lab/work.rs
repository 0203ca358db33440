//! A student's copy of a lab. Nothing here replaces a file without keeping the old one.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use haloscope_host::Host;
use haloscope_host::files::{self, Batch};
use haloscope_host::patch::Change;
use haloscope_report::Spoilers;

use super::activity::Activity;
use super::catalogue;
use super::definition::{CHECK_FOLDER, Files, Lab, MANIFEST, Stage, Values};
use super::progress::{Effort, Progress};

/// A lab that is not built in is copied here, so that the work does not depend on where it came from.
const DEFINITION: &str = ".haloscope/lab";

pub struct Work {
    pub folder: PathBuf,
    pub lab: Lab,
    pub progress: Progress,
}

pub struct Start {
    pub work: Work,
    pub resumed: bool,
    /// Files that were there already, and differ from the lab's.
    pub kept: Vec<PathBuf>,
}

/// What replacing the student's files did.
pub struct Replacement {
    pub changes: Vec<Change>,
    /// Where the old files went.
    pub backup: Option<PathBuf>,
}

impl Work {
    /// The lab that the current folder lies in.
    pub fn here(host: &Host) -> Result<Work> {
        Work::open(Progress::folder_around(&host.directory).context(
            "no lab has been started in this folder. See %lab list, then %lab start NAME.",
        )?)
    }

    /// Nothing outside a lab. One that cannot be read must not keep a report from showing.
    pub fn spoilers(host: &Host) -> Option<Spoilers> {
        let Ok(work) = Work::open(Progress::folder_around(&host.directory)?) else {
            return Some(Spoilers::default());
        };
        let (so_far, later) = work.lab.manifest.stages.split_at(work.number());
        let is_new = |code: &&String| {
            // A compiler's message is about the student's own edit.
            *code != haloscope_base::DIAGNOSTIC
                && so_far.iter().all(|stage| stage.fails_with != **code)
        };
        Some(Spoilers {
            ahead: later.iter().map(|stage| &stage.fails_with).filter(is_new).cloned().collect(),
            withheld: if work.is_complete() { Vec::new() } else { work.stage().withhold.clone() },
        })
    }

    /// For the instructor. It must not keep a report from showing either.
    pub fn note_finding(code: &str, host: &Host) {
        if let Ok(work) = Work::here(host) {
            let _ = work.note_activity(Some(code));
        }
    }

    fn note_activity(&self, finding: Option<&str>) -> Result<()> {
        self.put_inside(&Activity::path(Path::new("")))?;
        Activity::note(&self.folder, self.progress.passed, finding)
    }

    /// The lab's own notebook, if it has one.
    pub fn notebook(&self) -> Option<PathBuf> {
        let all = || {
            self.lab
                .files
                .keys()
                .filter(|path| is_notebook(path) && !path.starts_with(CHECK_FOLDER))
        };
        let namesake = all().find(|path| path.file_stem().is_some_and(|it| *it == *self.lab.name));
        Some(self.folder.join(namesake.or_else(|| all().next())?))
    }

    /// A copy in `folder` in which the stages up to the current one have the lab's solutions.
    pub fn solved_in(&self, folder: &Path) -> Result<Work> {
        let copy = Work {
            folder: folder.to_owned(),
            lab: self.lab.clone(),
            progress: self.progress.clone(),
        };
        self.sources(self.number())?
            .iter()
            .try_for_each(|(path, content)| copy.put(path, content))?;
        Ok(copy)
    }

    fn open(folder: &Path) -> Result<Work> {
        let progress = Progress::read(folder)?;
        let copy = folder.join(DEFINITION);
        let lab = match copy.join(MANIFEST).exists() {
            true => catalogue::read(&progress.lab, &copy)?,
            false => catalogue::built_in(&progress.lab).with_context(|| {
                format!(
                    "the lab {} is not known here; start it again from its folder",
                    progress.lab
                )
            })??,
        };
        Ok(Work::new(folder, lab, progress))
    }

    fn new(folder: &Path, lab: Lab, mut progress: Progress) -> Work {
        progress
            .stages
            .resize(lab.manifest.stages.len().max(progress.stages.len()), Effort::default());
        Work { folder: folder.to_owned(), lab, progress }
    }

    /// Copies whichever of the lab's files are missing, or takes up the work that is there.
    pub fn start(source: &str, destination: Option<&Path>, host: &Host) -> Result<Start> {
        let found = catalogue::find(source, host);
        let typed = Path::new(source).file_name().unwrap_or_default().to_string_lossy();
        let name = found.as_ref().map_or(&*typed, |lab| &lab.name).to_owned();
        let folder = match Progress::folder_around(&host.directory) {
            // The notebook's first cell, run again from inside the lab.
            Some(around)
                if Progress::read(around)?.lab == name
                    && destination.is_none_or(|path| around.ends_with(path)) =>
            {
                around.to_owned()
            }
            Some(around) if destination.is_none() => around.with_file_name(&name),
            _ => host.path(destination.unwrap_or(Path::new(&name))),
        };
        ensure!(
            !folder.join(MANIFEST).exists(),
            "{} is the lab itself. Name another folder for your copy: %lab start {source} my-{name}",
            folder.display()
        );

        let resumed = Progress::path(&folder).exists();
        let work = match (found, resumed) {
            (Ok(lab), true) => Work::new(&folder, lab, Progress::read(&folder)?),
            (Err(_), true) => Work::open(&folder)?,
            (lab, false) => Work::new(&folder, lab?, Progress::new(&name, values(host)?)),
        };
        ensure!(
            work.progress.lab == name,
            "{} holds your work on the lab {}. Name another folder.",
            folder.display(),
            work.progress.lab
        );
        let mut kept = Vec::new();
        for (path, content) in work.sources(work.progress.passed)? {
            match work.read(&path)? {
                None => work.put(&path, &content)?,
                Some(theirs) if theirs != content && !resumed => kept.push(path),
                Some(_) => {}
            }
        }
        for (path, content) in work.lab.files.iter().filter(|_| !work.lab.is_built_in) {
            work.put(&Path::new(DEFINITION).join(path), content)?;
        }
        work.save()?;
        Ok(Start { work, resumed, kept })
    }

    pub fn save(&self) -> Result<()> {
        self.save_with(Batch::default())
    }

    /// Writes the progress along with the changes that it tells of.
    fn save_with(&self, mut batch: Batch) -> Result<()> {
        self.put_inside(&Progress::path(Path::new("")))?;
        self.progress.add_to(&mut batch, &self.folder)?;
        batch.commit()?;
        self.note_activity(None)
    }

    pub fn is_complete(&self) -> bool {
        self.progress.passed >= self.lab.manifest.stages.len()
    }

    /// The current stage's number, from 1. The last stage stays current once it is passed.
    pub fn number(&self) -> usize {
        (self.progress.passed + 1).min(self.lab.manifest.stages.len())
    }

    pub fn stage(&self) -> &Stage {
        &self.lab.manifest.stages[self.number() - 1]
    }

    pub fn effort(&mut self) -> &mut Effort {
        let index = self.number() - 1;
        &mut self.progress.stages[index]
    }

    /// Every file that the lab needs in order to go on, notebooks apart.
    pub fn paths(&self) -> Result<Vec<PathBuf>> {
        let definition = self
            .lab
            .files
            .keys()
            .filter(|_| !self.lab.is_built_in)
            .map(|path| Path::new(DEFINITION).join(path));
        let all = self.sources(0)?.into_keys().chain(definition).filter(|path| !is_notebook(path));
        Ok(all.map(|path| self.folder.join(path)).chain([Progress::path(&self.folder)]).collect())
    }

    /// Lays out the files that the checks use, and returns their folder within the lab's.
    pub fn check_files(&self) -> Result<PathBuf> {
        let hidden = Path::new(".haloscope");
        for (path, content) in
            self.lab.files.iter().filter(|(path, _)| path.starts_with(CHECK_FOLDER))
        {
            self.put(&hidden.join(path), content)?;
        }
        Ok(hidden.join(CHECK_FOLDER))
    }

    /// Gives the files that the current stage's solution touches their solved content.
    pub fn apply_solution(&self) -> Result<Replacement> {
        let (before, after) = (self.sources(self.number() - 1)?, self.sources(self.number())?);
        self.replace(
            &after,
            before.keys().chain(after.keys()).filter(|path| before.get(*path) != after.get(*path)),
        )
    }

    /// Goes back to the start of a stage. The notebook stays, and so does the record of hints and solutions.
    pub fn reset(&mut self, stage: usize) -> Result<Replacement> {
        ensure!(
            (1..=self.number()).contains(&stage),
            "you can go back to a stage from 1 to {}",
            self.number()
        );
        let sources = self.sources(stage - 1)?;
        self.progress.passed = stage - 1;
        self.replace(&sources, sources.keys().filter(|path| !is_notebook(path)))
    }

    fn sources(&self, solved: usize) -> Result<Files> {
        self.lab.sources(solved.min(self.lab.manifest.stages.len()), &self.progress.values)
    }

    /// Also saves the progress.
    fn replace<'a>(
        &self,
        wanted: &Files,
        paths: impl Iterator<Item = &'a PathBuf>,
    ) -> Result<Replacement> {
        let mut changes = Vec::new();
        for path in paths.collect::<std::collections::BTreeSet<_>>() {
            changes.push(Change {
                path: path.clone(),
                old: self.read(path)?,
                new: wanted.get(path).cloned(),
            });
        }
        changes.retain(|change| change.old != change.new);
        let mut names = (1..).map(|number| PathBuf::from(format!("backups/{number}")));
        let backup = names
            .find(|name| !self.folder.join(name).exists())
            .filter(|_| changes.iter().any(|change| change.old.is_some()));
        // All the copies first, so that nothing is lost if we are killed.
        let mut batch = Batch::default();
        for change in &changes {
            if let (Some(backup), Some(old)) = (&backup, &change.old) {
                batch.write(&self.put_inside(&backup.join(&change.path))?, old)?;
            }
        }
        for change in &changes {
            self.put_inside(&change.path)?;
            change.add_to(&mut batch, &self.folder)?;
        }
        self.save_with(batch)?;
        Ok(Replacement { changes, backup })
    }

    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        files::read_if_there(&self.folder.join(path))
    }

    fn put(&self, path: &Path, content: &[u8]) -> Result<()> {
        let path = self.put_inside(path)?;
        files::write(&path, content)?;
        if content.starts_with(b"#!") {
            std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755))?;
        }
        Ok(())
    }

    /// Where to write `path`, unless a link on the way leads out of the lab's folder.
    fn put_inside(&self, path: &Path) -> Result<PathBuf> {
        std::fs::create_dir_all(&self.folder)
            .with_context(|| format!("cannot make {}", self.folder.display()))?;
        files::require_inside(&self.folder, path)?;
        Ok(self.folder.join(path))
    }
}

fn is_notebook(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "ipynb")
}

/// The device's architecture, and one whose code it cannot run.
fn values(host: &Host) -> Result<Values> {
    let arch = haloscope_toolchain::usual_arch(host)?;
    let arch = arch.as_deref().unwrap_or("gfx942");
    let other = haloscope_toolchain::other_arch(arch);
    Ok([("arch", arch), ("other_arch", other)]
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .into())
}
