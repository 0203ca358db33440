//! What each product of a build was made from: the files that its compiler really read.
//!
//! A Makefile often leaves out a header or a module. The ledger does not, so it can tell a stale
//! object where Make cannot. It lives in the cache, and a product that it lacks is made again.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use haloscope_base::files::{Access, Deed, Stamp};
use haloscope_host::Host;
use haloscope_host::cache::digest;
use serde::{Deserialize, Serialize};

use crate::product::{is_compiled, is_module};

/// With this many folders' ledgers in the cache, those of deleted folders go.
const MOST_KEPT: usize = 200;

/// A file as it was read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    stamp: Stamp,
    /// Of its content, unless that had changed again by the end of the build.
    digest: Option<String>,
}

impl Version {
    fn new(path: &Path, stamp: Stamp) -> Version {
        let content = std::fs::read(path).ok().filter(|_| Stamp::of(path) == Some(stamp));
        Version { stamp, digest: content.map(digest) }
    }

    /// A file that has gone has not changed: a program may outlive its sources.
    pub fn has_changed(&self, path: &Path) -> bool {
        Stamp::of(path).is_some_and(|now| now != self.stamp)
            && std::fs::read(path).ok().map(digest) != self.digest
    }
}

pub type Inputs = BTreeMap<PathBuf, Version>;

#[derive(Serialize, Deserialize)]
struct Made {
    stamp: Stamp,
    settings: String,
    /// Through objects, modules and libraries, down to the user's sources.
    inputs: Inputs,
}

/// Of the products in one folder and below it.
#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    folder: PathBuf,
    products: BTreeMap<PathBuf, Made>,
}

fn shelf(host: &Host) -> PathBuf {
    host.cache.join("ledgers")
}

fn read(file: &Path) -> Option<Ledger> {
    serde_json::from_slice(&std::fs::read(file).ok()?).ok()
}

impl Ledger {
    pub fn of(folder: &Path, host: &Host) -> Ledger {
        let ledger = read(&shelf(host).join(digest(folder))).unwrap_or_default();
        Ledger { folder: folder.to_owned(), ..ledger }
    }

    /// What a file was made from, if a build here made it as it is now.
    pub fn inputs_of(product: &Path, host: &Host) -> Option<Inputs> {
        let mut folders = product.ancestors().skip(1);
        folders.find_map(|folder| Some(Ledger::of(folder, host).entry(product)?.inputs.clone()))
    }

    fn entry(&self, product: &Path) -> Option<&Made> {
        self.products.get(product).filter(|made| Stamp::of(product) == Some(made.stamp))
    }

    pub fn is_current(&self, product: &Path, settings: &str) -> bool {
        self.entry(product).is_some_and(|made| {
            made.settings == settings && !made.inputs.iter().any(|(path, it)| it.has_changed(path))
        })
    }

    /// The sources of all that is built with these settings.
    pub fn sources(&self, settings: &str) -> impl Iterator<Item = &PathBuf> {
        let current = self.products.values().filter(move |made| made.settings == settings);
        current.flat_map(|made| made.inputs.keys())
    }

    /// Takes in a build: what its processes did, and the products that are new.
    pub fn enter(&mut self, accesses: &[Access], new: &[PathBuf], settings: &str, host: &Host) {
        let mut made = self.trace(accesses, host);
        let modules = made.keys().filter(|path| is_module(path)).cloned().collect::<Vec<_>>();
        for product in new.iter().chain(&modules) {
            if let Some(stamp) = Stamp::of(product) {
                let inputs = made.remove(product).unwrap_or_default();
                let entry = Made { stamp, settings: settings.to_owned(), inputs };
                self.products.insert(product.clone(), entry);
            }
        }
        self.products.retain(|product, made| Stamp::of(product) == Some(made.stamp));
        // Without it the next build only does more than it must.
        let _ = self.save(host);
    }

    /// The inputs of each file that was written.
    fn trace(&self, accesses: &[Access], host: &Host) -> HashMap<PathBuf, Inputs> {
        let mut made: HashMap<PathBuf, Inputs> = HashMap::new();
        let mut older: HashMap<(&Path, Stamp), Inputs> = HashMap::new();
        let mut piped: HashMap<u32, Inputs> = HashMap::new();
        for process in by_process(accesses) {
            let is_write =
                |it: &&&Access| matches!(it.deed, Deed::Written | Deed::Amended | Deed::Named);
            let written: Vec<_> = process.iter().filter(is_write).map(|it| kept_as(it)).collect();
            let mut inputs = Inputs::new();
            for read in process.iter().filter(|it| matches!(it.deed, Deed::Read | Deed::Source)) {
                let path = &read.path;
                match made.get(path).filter(|_| !is_text(path) || !host.is_work(path)) {
                    Some(theirs) => inputs.extend(theirs.clone()),
                    // An archive or a module that is being brought up to date.
                    None if written.contains(path) => {}
                    None => {
                        let find = || self.inputs_through(read, host);
                        inputs.extend(older.entry((path, read.stamp)).or_insert_with(find).clone());
                    }
                }
            }
            // With -pipe, no file leads from GCC's compiler to its assembler.
            match process[0].by.as_str() {
                "cc1" | "cc1plus" | "f951" => drop(piped.insert(process[0].parent, inputs.clone())),
                "as" => inputs.extend(piped.remove(&process[0].parent).unwrap_or_default()),
                _ => {}
            }
            made.extend(written.into_iter().map(|path| (path, inputs.clone())));
        }
        made
    }

    fn inputs_through(&self, read: &Access, host: &Host) -> Inputs {
        let path = &read.path;
        // Its date may be set back for the build, and a module may have been replaced since.
        let own = self.products.get(path).filter(|made| made.stamp.inode == read.stamp.inode);
        match own {
            _ if !host.is_work(path) || read.stamp == Stamp::default() => Inputs::new(),
            Some(made) => made.inputs.clone(),
            None if is_text(path) => [(path.clone(), Version::new(path, read.stamp))].into(),
            None => Ledger::inputs_of(path, host).unwrap_or_default(),
        }
    }

    fn save(&self, host: &Host) -> anyhow::Result<()> {
        let shelf = shelf(host);
        std::fs::create_dir_all(&shelf)?;
        let file = shelf.join(digest(&self.folder));
        let all: Vec<_> = shelf.read_dir()?.flatten().map(|entry| entry.path()).collect();
        if !file.exists() && all.len() % MOST_KEPT == 0 {
            let is_orphan = |file: &&PathBuf| read(file).is_some_and(|it| !it.folder.exists());
            all.iter().filter(is_orphan).try_for_each(std::fs::remove_file)?;
        }
        let draft = haloscope_host::sweeper::file_in(&shelf)?;
        std::fs::write(&draft, serde_json::to_vec(self)?)?;
        Ok(draft.persist(file).map(drop)?)
    }
}

fn is_text(path: &Path) -> bool {
    path.is_file() && !is_compiled(path) && !is_module(path)
}

/// gfortran writes a module beside the old one, and keeps the old one if they are alike.
fn kept_as(write: &Access) -> PathBuf {
    match write.path.extension().and_then(|ending| ending.to_str()) {
        Some(draft @ ("mod0" | "smod0")) => write.path.with_extension(draft.trim_end_matches('0')),
        _ => write.path.clone(),
    }
}

/// In the order in which they were done with their files.
fn by_process(accesses: &[Access]) -> Vec<Vec<&Access>> {
    let mut processes: HashMap<(u32, &str), (usize, Vec<&Access>)> = HashMap::new();
    for (index, access) in accesses.iter().enumerate().filter(|(_, it)| it.deed != Deed::Removed) {
        let (last, own) = processes.entry((access.pid, &access.by)).or_default();
        *last = index;
        own.push(access);
    }
    let ordered: BTreeMap<_, _> = processes.into_values().collect();
    ordered.into_values().collect()
}
