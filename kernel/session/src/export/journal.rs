//! A record of each cell that has run, of the files that it used, and of the edits between cells.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use haloscope_base::files::{Stamp, tidy};
use haloscope_host::Host;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::named::Named;
use super::privacy::Private;
use super::store::Store;
use super::tracker::{Look, Tracker};
use crate::syntax::Statement;

/// The magics that change the user's files themselves, and not through a process that is watched.
const EDITING: [&str; 6] = ["patch", "writefile", "lab", "solution", "loops", "mpi"];
/// A file's date comes from a coarser clock than ours.
const CLOCK_TICK: Duration = Duration::from_millis(20);

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    /// It is the first cell of a kernel that had others before it.
    pub follows_restart: bool,
    /// What must be in place before the cell.
    pub edits: Vec<Edit>,
    pub code: String,
    /// The folder that it started in, and each one that it moved to.
    pub folders: Vec<PathBuf>,
    pub outputs: Vec<Value>,
    pub interrupted: bool,
    /// What the cell wrote or removed, as it left each.
    pub changed: BTreeMap<PathBuf, Option<Stamp>>,
    pub folders_made: Vec<PathBuf>,
    /// Files that the replay lacks, and that the cell added to, moved or removed.
    pub touched: Vec<PathBuf>,
    /// Files that the replay lacks, and that a shell line named without reading.
    pub unread: Vec<PathBuf>,
    pub gaps: BTreeMap<PathBuf, Gap>,
    /// Inherited ones that its code or its files may read.
    pub variables: BTreeSet<String>,
}

/// A file as it appeared, changed or went.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Edit {
    pub path: PathBuf,
    pub old: Option<Vec<u8>>,
    pub new: Option<Vec<u8>>,
    pub executable: bool,
    pub stamp: Stamp,
}

/// Why a replay will not have what a cell had.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Gap {
    PrivateName,
    /// It holds the value of this variable.
    HasSecret(String),
    TooLarge,
    Compiled,
    Overwritten,
    Elsewhere,
    /// Only this tool read it.
    Browsed(String),
    Unread,
    Unseen,
    AbsolutePath,
    /// A lab in which this many stages had been passed.
    EarlierStages(usize),
}

impl Entry {
    pub fn lacks(&mut self, path: &Path, gap: Gap) {
        self.gaps.insert(path.to_owned(), gap);
    }
}

#[derive(Default)]
pub struct Journal {
    /// The running cell.
    current: Entry,
    tracker: Tracker,
    private: Private,
    store: Store,
    has_restarted: bool,
    /// Why the record has a gap, if it has.
    damage: Option<String>,
}

/// What was so before a statement ran.
pub struct Before {
    named: Named,
    is_shell: bool,
    edits_files: bool,
    time: SystemTime,
}

impl Journal {
    /// One that goes with this process.
    pub fn new(host: &Host) -> Journal {
        Journal { private: Private::inheriting(&host.environment), ..Journal::default() }
    }

    /// Goes on from the cells that earlier kernels of the same notebook have run.
    pub fn resume(&mut self, connection_file: &Path, host: &Host) {
        self.store = Store::of_notebook(connection_file, host);
        let earlier = self.store.entries().unwrap_or_default();
        earlier.iter().for_each(|entry| self.tracker.recall(entry));
        self.has_restarted = !earlier.is_empty();
    }

    /// The record starts with the next cell.
    pub fn clear(&mut self) -> Result<()> {
        (self.tracker, self.damage, self.has_restarted) = Default::default();
        self.current = Entry { folders: self.current.folders.clone(), ..Entry::default() };
        self.store.replace(&[]).context("cannot clear the record of the cells")
    }

    /// As [`Journal::clear`], but what is stored for the notebook stays as it is.
    pub fn set_aside(&mut self) -> Result<()> {
        self.store = Store::default();
        self.clear()
    }

    pub fn begin_cell(&mut self, code: &str, host: &Host) {
        self.tracker.begin_cell();
        self.current = Entry {
            follows_restart: std::mem::take(&mut self.has_restarted),
            code: code.to_owned(),
            folders: vec![host.directory.clone()],
            variables: self.private.read_by(code).cloned().collect(),
            ..Entry::default()
        };
    }

    fn look<'a>(&'a mut self, named: Named, host: &'a Host) -> (&'a mut Tracker, Look<'a>) {
        (&mut self.tracker, Look { entry: &mut self.current, named, private: &self.private, host })
    }

    /// `statement` is `None` for Rust.
    pub fn before(&mut self, statement: Option<&Statement>, host: &Host) -> Before {
        let (name, command) = match statement {
            Some(Statement::Shell(command)) => ("bash", command.clone()),
            Some(Statement::Magic(call)) => {
                let body = call.body.as_deref().filter(|_| call.name == "bash");
                (call.name.as_str(), format!("{}\n{}", call.arguments, body.unwrap_or_default()))
            }
            _ => ("", String::new()),
        };
        // Such as those of a program in the background.
        let accesses = host.witness.take();
        let (tracker, mut look) = self.look(Named::default(), host);
        tracker.follow(&accesses, true, &mut look);
        tracker.catch_up(&mut look);
        let has_command = ["bash", "build", "debug", "diverge", "loops", "run"].contains(&name);
        Before {
            named: if has_command { Named::in_command(&command, host) } else { Named::default() },
            is_shell: name == "bash",
            edits_files: EDITING.contains(&name),
            time: SystemTime::now() - CLOCK_TICK,
        }
    }

    pub fn after(&mut self, before: Before, host: &Host) {
        self.private.note(&host.environment);
        let (tracker, mut look) = self.look(before.named, host);
        tracker.follow(&host.witness.take(), before.is_shell, &mut look);
        for (path, stamp) in tracker.changed() {
            // A job writes on into files that it opened in an earlier cell.
            let date = path.metadata().and_then(|file| file.modified()).ok();
            let grows = stamp.is_some() && tracker.is_product(&path) && date > Some(before.time);
            if before.edits_files || grows || crate::lab::Progress::is_file(&path) {
                tracker.accept(&path, false, look.entry);
            }
        }
        let is_lacking = |path: &&PathBuf| {
            host.is_work(path) && !tracker.knows(path) && !look.entry.gaps.contains_key(*path)
        };
        let unread = look.named.files.keys().filter(|_| before.is_shell).filter(is_lacking);
        let unread: Vec<_> =
            unread.filter(|it| !look.entry.changed.contains_key(*it)).cloned().collect();
        for path in unread {
            match haloscope_toolchain::product::is_compiled(&path) {
                true => look.entry.lacks(&path, Gap::Compiled),
                false => look.entry.unread.push(path),
            }
        }
    }

    /// For a file that the running magic is about to read itself.
    pub fn reads(&mut self, path: &Path, host: &Host) {
        let path = tidy(path);
        if let Some(stamp) = Stamp::of(&path).filter(|_| host.is_work(&path)) {
            let (tracker, mut look) = self.look(Named::default(), host);
            tracker.take(&path, stamp, &mut look);
        }
    }

    /// For a file that it has written.
    pub fn wrote(&mut self, path: &Path) {
        self.tracker.accept(&tidy(path), true, &mut self.current);
    }

    pub fn moved_to(&mut self, folder: PathBuf) {
        self.current.folders.push(folder);
    }

    /// Has the export carry a lab, with its files and its progress as they are now.
    pub fn adopt(&mut self, work: &crate::lab::Work, host: &Host) -> Result<()> {
        let folder = &work.folder;
        if !self.tracker.knows(&crate::lab::Progress::path(folder)) {
            let had_work = work.progress.stages.iter().any(|effort| effort.checks > 0);
            let recalled = had_work && self.take_over(folder, host)?;
            if work.progress.passed > 0 && !recalled {
                self.current.lacks(folder, Gap::EarlierStages(work.progress.passed));
            }
            self.store.claim_lab(folder, host);
        }
        let (tracker, mut look) = self.look(Named::default(), host);
        for (path, stamp) in work.paths()?.iter().filter_map(|it| Some((it, Stamp::of(it)?))) {
            tracker.take(path, stamp, &mut look);
        }
        Ok(())
    }

    /// Puts first the cells that another notebook's kernel has run in a lab. False if there are none.
    fn take_over(&mut self, lab: &Path, host: &Host) -> Result<bool> {
        let mut theirs = Store::of_lab(lab, host).map_or(Ok(Vec::new()), |it| it.entries())?;
        theirs.retain(|entry| entry.folders.last().is_some_and(|it| it.starts_with(lab)));
        if theirs.is_empty() {
            return Ok(false);
        }
        let mut own = self.store.entries()?;
        own.first_mut().unwrap_or(&mut self.current).follows_restart = true;
        theirs.extend(own);
        self.tracker = Tracker::default();
        theirs.iter().chain([&self.current]).for_each(|entry| self.tracker.recall(entry));
        self.store.replace(&theirs)?;
        Ok(true)
    }

    pub fn end_cell(&mut self, outputs: Vec<Value>, interrupted: bool, host: &Host) {
        let entry = Entry { outputs, interrupted, ..std::mem::take(&mut self.current) };
        // Only an export needs the record, so only an export fails.
        if let Err(error) = self.store.add(&self.without_private(entry, host)) {
            self.damage = Some(error.to_string());
        }
    }

    fn without_private(&self, mut entry: Entry, host: &Host) -> Entry {
        if !super::writes_source(&entry.code) {
            entry.code = self.private.for_code().text(&entry.code);
        } else if let Some(name) = self.private.secret_in(entry.code.as_bytes()) {
            let paths = std::mem::take(&mut entry.changed).into_keys();
            entry.gaps.extend(paths.map(|path| (path, Gap::HasSecret(name.into()))));
            (entry.code, entry.outputs) = Default::default();
        }
        let is_public = |value: &str| entry.code.contains(value) || self.tracker.has_text(value);
        let printed = serde_json::to_string(&entry.outputs).unwrap_or_default();
        // Looking through every file is only worth it for a value that was printed.
        let is_spared = |value: &str| printed.contains(value) && is_public(value);
        let scrubber = self.private.for_outputs(&entry.code, host, is_spared);
        entry.outputs = entry.outputs.iter().map(|output| scrubber.json(output)).collect();
        entry
    }

    /// Text of the user's own, without the secrets in it.
    pub(super) fn scrubbed(&self, text: &str) -> String {
        self.private.for_code().text(text)
    }

    /// With the running cell last, as `code` and its `outputs` so far.
    pub(super) fn entries(
        &self,
        code: fn(&str) -> String,
        outputs: Vec<Value>,
        host: &Host,
    ) -> Result<Vec<Entry>> {
        if let Some(damage) = &self.damage {
            bail!(
                "a cell could not be recorded ({damage}). Use `%export --clear`, run the cells again, and export then."
            );
        }
        let mut entries = self.store.entries().context("cannot read the record of the cells")?;
        let running = Entry { code: code(&self.current.code), outputs, ..self.current.clone() };
        entries.push(self.without_private(running, host));
        Ok(entries)
    }
}
