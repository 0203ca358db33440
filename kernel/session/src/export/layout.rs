//! Where the user's files and folders lie in the replay's folder.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use haloscope_base::files::way;

use super::journal::Entry;
use super::scrub::Scrubber;

pub struct Layout {
    /// The folder that the replay's stands for.
    pub root: PathBuf,
    home: Option<PathBuf>,
    /// The folders whose full paths are rewritten.
    anchors: BTreeSet<PathBuf>,
}

fn shared<'a>(one: &'a Path, other: &Path) -> &'a Path {
    one.ancestors().find(|above| other.starts_with(above)).unwrap_or(one)
}

fn altered(entry: &Entry) -> impl Iterator<Item = &PathBuf> {
    entry.changed.keys().chain(&entry.touched)
}

impl Layout {
    pub fn of(entries: &[Entry], home: Option<PathBuf>) -> Layout {
        let cells = entries.iter().filter(|entry| !entry.code.is_empty());
        let edited = entries.iter().flat_map(|it| &it.edits).filter_map(|it| it.path.parent());
        let used: Vec<_> =
            cells.flat_map(|it| &it.folders).map(PathBuf::as_path).chain(edited).collect();
        let mut root = used.iter().copied().reduce(shared).unwrap_or(Path::new("/"));
        // What a cell writes next door belongs to the work. What it writes far away does not.
        for path in entries.iter().flat_map(altered) {
            let wider = shared(root, path);
            let holds_home = home.as_ref().is_some_and(|home| home.starts_with(wider));
            root = if wider.iter().count() > 2 && !holds_home { wider } else { root };
        }
        let depth = root.iter().count().max(2);
        let mut anchors: BTreeSet<PathBuf> =
            used.iter().map(|it| it.iter().take(depth).collect()).collect();
        anchors.extend(home.clone().filter(|home| home.starts_with(root)));
        Layout { root: root.to_owned(), home, anchors }
    }

    /// The home folder's name is not passed on.
    pub fn place(&self, path: &Path) -> PathBuf {
        let home =
            self.home.as_ref().filter(|home| home.starts_with(&self.root) && **home != self.root);
        match home.and_then(|home| path.strip_prefix(home).ok()) {
            Some(inside) => Path::new("home").join(inside),
            None => path.strip_prefix(&self.root).unwrap_or(path).to_owned(),
        }
    }

    pub fn name(&self, path: &Path) -> String {
        self.scrubber(Path::new("")).text(&way(Path::new(""), &self.place(path)).to_string_lossy())
    }

    /// What a replay of the cell would change outside its folder, scratch files apart.
    pub fn outside<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = &'a PathBuf> {
        let is_scratch = |path: &Path| {
            let is_at_home = self.home.as_ref().is_some_and(|home| path.starts_with(home));
            !is_at_home && (path.starts_with("/tmp") || path.starts_with(std::env::temp_dir()))
        };
        altered(entry).filter(move |path| !path.starts_with(&self.root) && !is_scratch(path))
    }

    /// Whether a file that is exported as it is would lead a replay to the original folder.
    pub fn is_named_in(&self, text: &str) -> bool {
        self.root.parent().is_some() && Scrubber::default().path(&self.root, "").text(text) != text
    }

    /// Turns the work's full paths into ones from `at`, and hides the home folder's.
    pub fn scrubber(&self, at: &Path) -> Scrubber {
        let mut scrubber = Scrubber::default();
        for anchor in &self.anchors {
            let relative = way(at, &self.place(anchor)).display().to_string();
            scrubber = scrubber.path(anchor, &relative);
            if let Some(inside) = self.home.as_ref().and_then(|it| anchor.strip_prefix(it).ok()) {
                for home in ["~", "$HOME", "${HOME}"] {
                    scrubber = scrubber.folder(&Path::new(home).join(inside), &relative);
                }
            }
        }
        self.home.iter().fold(scrubber, |scrubber, home| scrubber.path(home, "~"))
    }
}
