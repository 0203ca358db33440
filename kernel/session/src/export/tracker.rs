//! Follows which files a replay has at each point, and takes those that it would lack.
//!
//! A file is taken when a build, a program or a magic really reads it. What a cell wrote is never
//! taken, since its replay writes it again.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use haloscope_base::files::{Access, Deed, Stamp};
use haloscope_host::Host;
use haloscope_toolchain::product;

use super::journal::{Edit, Entry, Gap};
use super::named::Named;
use super::privacy::Private;

pub const LARGEST_FILE: u64 = 4 << 20;
const MOST_BYTES: usize = 64 << 20;
/// Of files that sources and build systems include.
const INCLUDED: [&str; 11] =
    ["h", "hh", "hpp", "inc", "cuh", "mk", "cmake", "s", "def", "tpp", "in"];
/// The starts of the names of installed programs that read only what the work needs. Others, such
/// as `grep` and `tar`, may be sent through a whole folder.
const BUILDERS: &str = "cc c++ gcc g++ gfortran clang flang as ld make gmake cmake ninja cargo \
    rustc nv hip mpi python perl gnuplot";

#[derive(Default)]
pub struct Tracker {
    known: BTreeMap<PathBuf, Known>,
    /// The running cell's new names of files that the replay lacks, with their old ones.
    renamed: BTreeMap<PathBuf, PathBuf>,
    bytes: usize,
}

struct Known {
    stamp: Stamp,
    /// Of an input or a source, whose later edits are patches.
    content: Option<Vec<u8>>,
}

/// What the tracker needs to look at one statement.
pub struct Look<'a> {
    pub entry: &'a mut Entry,
    pub named: Named,
    pub private: &'a Private,
    pub host: &'a Host,
}

fn ending(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn is_source(path: &Path) -> bool {
    haloscope_base::Language::of(path).is_some()
        || INCLUDED.contains(&ending(path).as_str())
        || path.ends_with("CMakeLists.txt")
}

/// What a build system keeps for itself, and what only displays the work.
fn is_bookkeeping(path: &Path) -> bool {
    let is_cmakes = |folder: &Path| {
        let has = |name: &str| folder.join(name).exists();
        folder.ends_with("CMakeFiles") || (has("CMakeCache.txt") && !has("CMakeLists.txt"))
    };
    ["d", "ipynb"].contains(&ending(path).as_str())
        || path.ends_with("CMakeCache.txt")
        || path.ancestors().skip(1).any(is_cmakes)
}

impl Tracker {
    /// Takes up the state that a recorded cell left.
    pub fn recall(&mut self, entry: &Entry) {
        for Edit { path, new, stamp, .. } in &entry.edits {
            self.set(
                path,
                new.clone().map(|content| Known { stamp: *stamp, content: Some(content) }),
            );
        }
        for (path, stamp) in &entry.changed {
            let is_as_left = Stamp::of(path) == *stamp && self.has_content(path);
            let content = is_as_left.then(|| std::fs::read(path).ok()).flatten();
            self.set(path, stamp.map(|stamp| Known { stamp, content }));
        }
    }

    pub fn begin_cell(&mut self) {
        self.renamed.clear();
    }

    pub fn knows(&self, path: &Path) -> bool {
        self.known.contains_key(path)
    }

    /// Whether some file of the export has this text in it.
    pub fn has_text(&self, text: &str) -> bool {
        let mut contents = self.known.values().filter_map(|known| known.content.as_ref());
        contents.any(|content| String::from_utf8_lossy(content).contains(text))
    }

    pub fn is_product(&self, path: &Path) -> bool {
        self.knows(path) && !self.has_content(path)
    }

    fn has_content(&self, path: &Path) -> bool {
        self.known.get(path).is_some_and(|known| known.content.is_some())
    }

    fn is_current(&self, path: &Path, stamp: Stamp) -> bool {
        self.known.get(path).is_some_and(|known| known.stamp == stamp)
    }

    fn set(&mut self, path: &Path, new: Option<Known>) -> Option<Known> {
        let size = |known: &Known| known.content.as_ref().map_or(0, Vec::len);
        self.bytes += new.as_ref().map_or(0, size);
        let old = match new {
            Some(new) => self.known.insert(path.to_owned(), new),
            None => self.known.remove(path),
        };
        self.bytes -= old.as_ref().map_or(0, size);
        old
    }

    /// The files that are not as the replay has them.
    pub fn changed(&self) -> Vec<(PathBuf, Option<Stamp>)> {
        let now = self.known.keys().map(|path| (path.clone(), Stamp::of(path)));
        now.filter(|(path, stamp)| !stamp.is_some_and(|it| self.is_current(path, it))).collect()
    }

    /// Records the edits that were made outside the notebook.
    pub fn catch_up(&mut self, look: &mut Look) {
        for (path, stamp) in self.changed() {
            match stamp {
                Some(stamp) if self.has_content(&path) => self.take(&path, stamp, look),
                // A product that has changed is taken when something reads it.
                Some(_) => {}
                None => {
                    let old = self.set(&path, None).and_then(|known| known.content);
                    look.entry.edits.push(Edit { path, old, ..Edit::default() });
                }
            }
        }
    }

    /// Notes a change that a replay of the cell will make too.
    pub fn accept(&mut self, path: &Path, keeps_content: bool, entry: &mut Entry) {
        let stamp = Stamp::of(path);
        let keeps = (keeps_content || self.has_content(path))
            && stamp.is_some_and(|stamp| stamp.size <= LARGEST_FILE);
        let content = keeps.then(|| std::fs::read(path).ok()).flatten();
        let old = self.set(path, stamp.map(|stamp| Known { stamp, content }));
        if stamp.is_some() || old.is_some() {
            entry.changed.insert(path.to_owned(), stamp);
        }
    }

    /// Takes in what a statement's processes did. In a shell line, `is_shell`, not every reader counts.
    pub fn follow(&mut self, accesses: &[Access], is_shell: bool, look: &mut Look) {
        let (mut written, mut wanted) = (BTreeSet::new(), BTreeMap::new());
        let mut sources = BTreeMap::new();
        let mut is_work = BTreeMap::new();
        for access in accesses {
            let Access { deed, path, stamp, .. } = access;
            let is_work = *is_work.entry(path).or_insert_with(|| look.host.is_work(path));
            let is_had = |path: &PathBuf| written.contains(path) || self.is_current(path, *stamp);
            let old = sources.get(&access.pid).copied();
            match deed {
                Deed::Source => drop(sources.insert(access.pid, path)),
                _ if !is_work && !look.named.spells(path) => {}
                Deed::Read | Deed::Dated if is_had(path) || !is_work => {}
                // CMake also dates whatever a pattern passes over.
                Deed::Dated if access.by == "cmake" && !is_source(path) => {}
                Deed::Read | Deed::Dated => {
                    let path = self.renamed.get(path).unwrap_or(path).clone();
                    let counts = !is_shell || is_builder(&access.by, look.host);
                    wanted.entry(path).or_insert((access, false)).1 |= counts;
                }
                Deed::Amended if !is_had(path) => look.entry.touched.push(path.clone()),
                Deed::Named if old.is_some_and(|old| !is_had(old) && look.host.is_work(old)) => {
                    let old = old.expect("it was just looked at");
                    self.renamed.insert(path.clone(), old.clone());
                    look.entry.touched.extend([old.clone(), path.clone()]);
                }
                Deed::Removed if !is_had(path) && !wanted.contains_key(path) => {
                    look.entry.touched.push(path.clone())
                }
                Deed::Written | Deed::Amended | Deed::Named | Deed::Removed => {
                    written.insert(path);
                }
                Deed::FolderMade => look.entry.folders_made.push(path.clone()),
                Deed::Unseen => look.entry.lacks(path, Gap::Unseen),
            }
        }
        self.take_wanted(wanted, look);
        // A move leaves nothing at the old name.
        for path in written.into_iter().chain(sources.into_values().filter(|it| !it.exists())) {
            self.accept(path, false, look.entry);
        }
    }

    /// Each is with its first reading, and with whether some reader counts.
    fn take_wanted(&mut self, mut wanted: BTreeMap<PathBuf, (&Access, bool)>, look: &mut Look) {
        // A file that is taken may name another.
        loop {
            let is_due = |(path, (_, counts)): &(PathBuf, (&Access, bool))| {
                let is_near = path.starts_with(&look.host.directory) || is_source(path);
                (*counts && is_near) || look.named.spells(path) || self.has_content(path)
            };
            let due: BTreeMap<_, _>;
            (due, wanted) = wanted.into_iter().partition(is_due);
            if due.is_empty() {
                break;
            }
            for (path, (read, _)) in due.into_iter().filter(|(path, _)| !is_bookkeeping(path)) {
                match product::is_compiled(&path) || product::is_module(&path) {
                    true if read.deed == Deed::Dated => {}
                    true => look.entry.lacks(&path, Gap::Compiled),
                    false => self.take(&path, read.stamp, look),
                }
            }
        }
        for (path, (read, counts)) in wanted.into_iter().filter(|(path, _)| !is_bookkeeping(path)) {
            let gap = if counts { Gap::Elsewhere } else { Gap::Browsed(read.by.clone()) };
            look.entry.lacks(&path, gap);
        }
    }

    /// Puts a file into the export as it was when it had this stamp.
    pub fn take(&mut self, path: &Path, stamp: Stamp, look: &mut Look) {
        if self.is_current(path, stamp) {
            return;
        }
        match self.content(path, stamp, look) {
            Ok((stamp, new)) => {
                let text = String::from_utf8_lossy(&new);
                look.named.add_words(&text);
                look.entry.variables.extend(look.private.read_by(&text).cloned());
                let old = self.set(path, Some(Known { stamp, content: Some(new.clone()) }));
                let old = old.and_then(|known| known.content);
                let executable =
                    path.metadata().is_ok_and(|it| it.permissions().mode() & 0o100 != 0);
                look.entry.changed.remove(path);
                look.entry.edits.push(Edit {
                    path: path.into(),
                    old,
                    new: Some(new),
                    executable,
                    stamp,
                });
            }
            Err(gap) => look.entry.lacks(path, gap),
        }
    }

    fn content(&self, path: &Path, stamp: Stamp, look: &Look) -> Result<(Stamp, Vec<u8>), Gap> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_private = name.starts_with('.')
            || name.starts_with("id_")
            || ["pem", "key"].contains(&ending(path).as_str())
            || haloscope_host::secrets::is_secret(&name);
        if is_private && !is_source(path) {
            return Err(Gap::PrivateName);
        }
        if stamp.size > LARGEST_FILE || self.bytes > MOST_BYTES {
            return Err(Gap::TooLarge);
        }
        let (stamp, content) = match look.named.files.get(path) {
            Some((before, Some(content))) => (*before, content.clone()),
            _ => {
                let content = std::fs::read(path).ok().filter(|_| Stamp::of(path) == Some(stamp));
                (stamp, content.ok_or(Gap::Overwritten)?)
            }
        };
        let secret = look.private.secret_in(&content).map(|name| Gap::HasSecret(name.into()));
        secret.map_or(Ok((stamp, content)), Err)
    }
}

/// Whether a process of this name is a compiler, an interpreter or a program of the user's.
fn is_builder(name: &str, host: &Host) -> bool {
    BUILDERS.split_whitespace().any(|start| name.starts_with(start))
        || host.find(name).is_none_or(|program| host.is_work(&program))
}
