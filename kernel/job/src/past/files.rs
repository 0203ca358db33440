//! Lets a second run see the files that the first saw, and leaves the user's as one run would.
//!
//! The witness keeps what a run overwrites, and this keeps the inputs, which the user may edit. Before
//! a second run the newest files are stashed. They come back unless it gets further than the first did.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use haloscope_base::files::{Access, Deed, Stamp};
use haloscope_base::moment::Moment;
use haloscope_base::{Rank, undo};
use haloscope_host::Host;
use twox_hash::XxHash64;

use crate::Launch;
use crate::plan::Plan;
use crate::rehearsal::Copies;

const LARGEST_INPUT: u64 = 16 << 20;
const MOST_INPUT_BYTES: u64 = 256 << 20;
/// Added to the name of a version that would otherwise be lost.
const ASIDE: &str = "before-back";

pub(crate) struct Files {
    host: Host,
    /// The witness's entries, and the copies of inputs.
    undo: PathBuf,
    copies: PathBuf,
    copied_bytes: u64,
    /// What the first run read or moved, as it then was.
    inputs: BTreeMap<PathBuf, (Stamp, Option<PathBuf>)>,
    /// What it changed without emptying it.
    amended: BTreeMap<PathBuf, Stamp>,
    /// The executable and the user's libraries, each with a digest.
    code: Vec<(PathBuf, Option<u64>)>,
    /// What has been written, as it was at the last halt.
    left: BTreeMap<PathBuf, Option<Stamp>>,
    stash: Option<Stash>,
    /// The run has left the course of the one whose files are stashed.
    pub is_branched: bool,
    pub remarks: Vec<String>,
}

struct Stash {
    copies: Copies,
    /// How far the run that left them had come. `None` if it could go no further.
    until: Option<BTreeMap<Rank, Moment>>,
}

fn digest(path: &Path) -> Option<u64> {
    fs::read(path).ok().map(|it| XxHash64::oneshot(0, &it))
}

impl Files {
    pub fn begin(folder: &Path, launch: &mut Launch) -> Result<Files> {
        fs::set_permissions(folder, PermissionsExt::from_mode(0o700))?;
        let [undo, copies] = ["undo", "inputs"].map(|name| folder.join(name));
        [&undo, &copies].into_iter().try_for_each(fs::create_dir)?;
        launch.keep_copies_in(&undo);
        launch.variables.insert(undo::USERS.into(), "1".into());
        let (copied_bytes, inputs, amended, code, left, stash, is_branched, remarks) =
            Default::default();
        Ok(Files {
            host: launch.host.clone(),
            undo,
            copies,
            copied_bytes,
            inputs,
            amended,
            code,
            left,
            stash,
            is_branched,
            remarks,
        })
    }

    /// What the witness inside the ranks cannot see.
    pub fn note_launch(&mut self, plan: &Plan) {
        let libraries =
            plan.linkage.libraries.iter().map(PathBuf::as_path).filter(|it| self.host.is_work(it));
        self.code = libraries
            .chain([plan.launch.subject()])
            .map(|it| (it.to_owned(), digest(it)))
            .collect();
        plan.program
            .input
            .iter()
            .for_each(|path| self.note_input(path, Stamp::of(path).unwrap_or_default()));
    }

    pub fn hear(&mut self, accesses: &[Access]) {
        for Access { deed, path, stamp, .. } in accesses {
            match deed {
                Deed::Read | Deed::Source
                    if !self.inputs.contains_key(path) && self.host.is_work(path) =>
                {
                    self.note_input(path, *stamp)
                }
                Deed::Amended if self.host.is_work(path) => {
                    _ = self.amended.entry(path.clone()).or_insert(*stamp)
                }
                _ => {}
            }
        }
    }

    fn note_input(&mut self, path: &Path, stamp: Stamp) {
        let copy = self.copies.join(self.inputs.len().to_string());
        let is_as_read = || Stamp::of(path) == Some(stamp);
        let has_room = stamp.size <= LARGEST_INPUT && self.copied_bytes < MOST_INPUT_BYTES;
        let is_copied = has_room && is_as_read() && fs::copy(path, &copy).is_ok() && is_as_read();
        self.copied_bytes += if is_copied { stamp.size } else { 0 };
        self.inputs.insert(path.to_owned(), (stamp, is_copied.then_some(copy)));
    }

    fn written(&self) -> Vec<undo::Entry> {
        let mut entries = undo::entries(&self.undo).unwrap_or_default();
        entries.iter_mut().for_each(|it| it.path = haloscope_base::files::tidy(&it.path));
        entries
    }

    fn note_stamps(&mut self) {
        self.left =
            self.written().into_iter().map(|it| (it.path.clone(), Stamp::of(&it.path))).collect();
    }

    /// Those that somebody else has written since the last halt.
    fn edited(&self) -> Vec<PathBuf> {
        let is_edited = |(path, left): &(&PathBuf, &Option<Stamp>)| {
            Stamp::of(path).is_some_and(|it| Some(it) != **left)
        };
        self.left.iter().filter(is_edited).map(|it| it.0.clone()).collect()
    }

    pub fn note_halt(&mut self, now: &BTreeMap<Rank, Moment>, is_over: bool, is_forwards: bool) {
        self.note_stamps();
        let is_outdated = |stash: &mut Stash| match &stash.until {
            None => is_over && self.is_branched,
            // Without a count of lines there is no telling, and those files were unfinished too.
            Some(until) => {
                is_over || now.is_empty() || now.iter().any(|(rank, it)| Some(it) > until.get(rank))
            }
        };
        if is_forwards && let Some(stash) = self.stash.take_if(is_outdated) {
            stash.copies.discard();
        }
    }

    /// Fails, with nothing changed, if a second run could not be given what the first had.
    pub fn prepare(&self, launch: &mut Launch, input: Option<&Path>) -> Result<()> {
        let name = |path: &Path| self.host.shorten(path).display().to_string();
        let again = "%restart runs it afresh.";
        if let Some((path, _)) = self.code.iter().find(|(path, was)| digest(path) != *was) {
            bail!(
                "`{}` has been built again since this run began, so a second run would be of another program. {again}",
                name(path)
            );
        }
        ensure!(
            input.is_none_or(|it| it.is_file() || !it.exists()),
            "the job's standard input was no plain file, and cannot be read twice. {again}"
        );
        let written = self.written();
        let entry = |path: &Path| written.iter().find(|it| it.path == path);
        let mut substitutes = Vec::new();
        for (path, (stamp, copy)) in &self.inputs {
            match (entry(path), copy) {
                (Some(it), _) if it.header.lacks_content && it.header.stamp == *stamp => {
                    bail!(
                        "the run has read and then changed `{}`, which was too large to keep a copy of. {again}",
                        name(path)
                    )
                }
                (Some(_), _) => {}
                _ if Stamp::of(path) == Some(*stamp) => {}
                (None, Some(copy)) => substitutes.push((path, copy)),
                // The run may have made it, on a node or under another name.
                (None, None) if !path.exists() => {}
                (None, None) => bail!(
                    "`{}` has changed since the run read it, and no copy could be kept. {again}",
                    name(path)
                ),
            }
        }
        let is_lost = |(path, was): &(&PathBuf, &Stamp)| {
            entry(path).is_none()
                && !self.inputs.contains_key(*path)
                && Stamp::of(path).is_some_and(|it| it != **was)
        };
        if let Some((path, _)) = self.amended.iter().find(is_lost) {
            bail!(
                "the run has changed `{}`, and its nodes could not keep a copy in {}. {again}",
                name(path),
                self.host.cache.display()
            );
        }
        launch.input =
            substitutes.iter().find(|it| Some(it.0.as_path()) == input).map(|it| it.1.clone());
        launch.variables.remove(undo::INPUTS);
        if !substitutes.is_empty() {
            launch.variables.insert(undo::INPUTS.into(), serde_json::to_string(&substitutes)?);
        }
        Ok(())
    }

    /// While the job can still be kept.
    pub fn stash(&mut self, until: Option<BTreeMap<Rank, Moment>>) -> Result<()> {
        let written = self.written();
        if self.stash.is_none() && !written.is_empty() {
            let copies = Copies::new(&self.host)?;
            let kept = undo::keep(copies.folder(), written.iter().map(|it| it.path.as_path()));
            if let Err(error) = kept {
                copies.discard();
                return Err(error)
                    .context("cannot keep copies in this folder of what the run has written");
            }
            (self.stash, self.is_branched) = (Some(Stash { copies, until }), false);
        }
        for path in self.edited() {
            fs::copy(&path, self.aside(&path, "Your own version"))?;
        }
        Ok(())
    }

    /// A free name beside `path`.
    fn aside(&mut self, path: &Path, what: &str) -> PathBuf {
        let names =
            (0..).map(|it| PathBuf::from(format!("{}.{ASIDE}{}", path.display(), "-".repeat(it))));
        let free = names.into_iter().find(|it| !it.exists()).expect("the names never end");
        let [path, copy] = [path, &free].map(|it| self.host.shorten(it).display().to_string());
        self.remarks.push(format!(
            "`{path}` has been edited since the run wrote it. {what} is kept as `{copy}`."
        ));
        free
    }

    /// Once the job has been ended.
    pub fn rewind(&mut self) -> Result<()> {
        let outcome = undo::take_back(&self.undo);
        self.note_stamps();
        self.left.keys().for_each(|path| self.host.witness.note(Deed::Written, path));
        outcome.context("the run's changes to files cannot be taken back")
    }

    /// Puts the stash back, once no rank is left to write.
    pub fn settle(&mut self) {
        let Some(Stash { copies, .. }) = self.stash.take() else { return };
        let edited = self.edited();
        for entry in undo::entries(copies.folder())
            .unwrap_or_default()
            .iter()
            .filter(|it| edited.contains(&it.path))
        {
            let _ = entry.divert(&self.aside(&entry.path, "What the first run left"));
        }
        self.remarks.extend(copies.take_back().err().map(|error| format!("{error:#}")));
        self.note_stamps();
        self.left.keys().for_each(|path| self.host.witness.note(Deed::Written, path));
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        self.settle();
    }
}
