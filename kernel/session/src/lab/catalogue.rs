//! Where labs come from: a path, a course's folders, or this executable.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use haloscope_host::Host;
use include_dir::{Dir, DirEntry, include_dir};

use super::definition::{Files, Lab, MANIFEST, Manifest};

static EXERCISES: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../exercises");
static NOTEBOOKS: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../notebooks");

/// Folders of labs, separated by colons.
const COURSE_VARIABLE: &str = "HALOSCOPE_LABS";
const LARGEST_LAB: usize = 256 << 20;

fn course_folders(host: &Host) -> impl Iterator<Item = PathBuf> {
    host.variable(COURSE_VARIABLE)
        .into_iter()
        .flat_map(|list| list.split(':'))
        .map(|folder| host.path(folder))
}

/// The names of the course's labs and then the built-in ones, in the order to take them.
pub fn available(host: &Host) -> Vec<String> {
    let course = course_folders(host)
        .flat_map(std::fs::read_dir)
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let folders = course
        .filter(|folder| folder.join(MANIFEST).exists())
        .chain(EXERCISES.dirs().map(|dir| dir.path().to_owned()));
    let mut names: Vec<_> =
        folders.filter_map(|folder| Some(folder.file_name()?.to_str()?.to_owned())).collect();
    names.sort();
    names.dedup();
    names.sort_by_cached_key(|name| {
        let in_course =
            course_folders(host).map(|it| it.join(name).join(MANIFEST)).find(|it| it.exists());
        let text = match &in_course {
            Some(path) => haloscope_host::files::read_text(path).ok(),
            None => EXERCISES
                .get_file(Path::new(name).join(MANIFEST))
                .and_then(|it| it.contents_utf8())
                .map(str::to_owned),
        };
        let manifest = text.and_then(|it| toml::from_str::<Manifest>(&it).ok());
        (in_course.is_none(), manifest.and_then(|it| it.order).unwrap_or(u32::MAX))
    });
    names
}

/// The lab to take after this one.
pub fn after(name: &str, host: &Host) -> Option<Lab> {
    let mut later = available(host).into_iter().skip_while(|it| it != name).skip(1);
    later.find_map(|it| find(&it, host).ok())
}

/// `name` is a lab's name or its folder.
pub fn find(name: &str, host: &Host) -> Result<Lab> {
    let mut folders =
        [host.path(name)].into_iter().chain(course_folders(host).map(|course| course.join(name)));
    if let Some(folder) = folders.find(|folder| folder.join(MANIFEST).exists()) {
        let folder = folder.canonicalize()?;
        return read(&folder.file_name().unwrap_or_default().to_string_lossy(), &folder);
    }
    if let Some(lab) = built_in(&name.to_lowercase()) {
        return lab;
    }
    let aside = haloscope_host::text::other_case(&host.path(name).join(MANIFEST));
    ensure!(
        !name.contains('/') && aside.is_empty(),
        "{name} is not a lab: it has no {MANIFEST}{aside}"
    );
    let names = available(host);
    let nearest = crate::syntax::nearest(name, names.iter().map(|known| (known.clone(), known)));
    let suggestion = nearest.map(|name| format!(" Did you mean {name}?")).unwrap_or_default();
    bail!("there is no lab {name}.{suggestion} The labs are: {}.", names.join(", "))
}

pub fn built_in(name: &str) -> Option<Result<Lab>> {
    fn gather(dir: &Dir, name: &str, files: &mut Files) {
        for entry in dir.entries() {
            match entry {
                DirEntry::Dir(dir) => gather(dir, name, files),
                DirEntry::File(file) => files.extend(
                    file.path()
                        .strip_prefix(name)
                        .map(|path| (path.to_owned(), file.contents().to_vec())),
                ),
            }
        }
    }
    let mut files = Files::new();
    gather(EXERCISES.dirs().find(|dir| dir.path() == Path::new(name))?, name, &mut files);
    files.extend(
        NOTEBOOKS
            .get_file(format!("{name}.ipynb"))
            .map(|file| (file.path().to_owned(), file.contents().to_vec())),
    );
    Some(Lab::new(name, files, true))
}

pub fn read(name: &str, folder: &Path) -> Result<Lab> {
    let mut files = Files::new();
    let mut size = 0;
    let mut waiting = vec![PathBuf::new()];
    while let Some(below) = waiting.pop() {
        for entry in std::fs::read_dir(folder.join(&below))
            .with_context(|| format!("cannot read {}", folder.join(&below).display()))?
        {
            let entry = entry?;
            let path = below.join(entry.file_name());
            if entry.file_name().to_string_lossy().starts_with('.') {
                continue;
            }
            if entry.file_type()?.is_dir() {
                waiting.push(path);
                continue;
            }
            // A link could hand a student's own private file to whoever reads their work.
            ensure!(
                entry.file_type()?.is_file(),
                "{} is a link or a special file, which a lab may not hold",
                entry.path().display()
            );
            size += entry.metadata()?.len() as usize;
            ensure!(
                size <= LARGEST_LAB,
                "{} holds more than {} MiB, which is too much for a lab",
                folder.display(),
                LARGEST_LAB >> 20
            );
            files.insert(
                path,
                std::fs::read(entry.path())
                    .with_context(|| format!("cannot read {}", entry.path().display()))?,
            );
        }
    }
    Lab::new(name, files, false)
}
