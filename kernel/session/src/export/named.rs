//! The files that a statement names. Being named never puts a file into an export.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use haloscope_base::files::{Stamp, tidy};
use haloscope_host::Host;

use super::tracker::LARGEST_FILE;
use crate::syntax::{pasted, words};

/// A wildcard may match any number.
const MOST_BYTES_KEPT: u64 = 16 << 20;

#[derive(Default)]
pub struct Named {
    /// As they were before the statement, which may read one and then change it.
    pub files: BTreeMap<PathBuf, (Stamp, Option<Vec<u8>>)>,
    /// Each word that was spelled out, without its folder.
    words: HashSet<String>,
}

fn tokens(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && !"._-+/".contains(c))
        .filter(|token| (1..200).contains(&token.len()))
}

impl Named {
    pub fn in_command(command: &str, host: &Host) -> Named {
        let mut named = Named::default();
        let mut room = MOST_BYTES_KEPT;
        named.add_words(command);
        for line in command.lines().map(pasted::as_typed) {
            // Operators would make the whole line an error.
            let plain = line.replace(['|', ';', '&', '<', '>', '(', ')'], " ");
            let expanded = words::split(&plain, host).unwrap_or_default();
            for word in expanded.iter().map(String::as_str).chain(tokens(&line)) {
                let path = tidy(&host.path(word));
                let Some(stamp) = Stamp::of(&path) else { continue };
                if line.replace('\\', "").contains(word) {
                    named.words.extend(word.rsplit('/').next().map(str::to_owned));
                }
                let keeps = stamp.size <= LARGEST_FILE.min(room) && host.is_work(&path);
                named.files.entry(path).or_insert_with_key(|path| {
                    room -= if keeps { stamp.size } else { 0 };
                    (stamp, keeps.then(|| std::fs::read(path).ok()).flatten())
                });
            }
        }
        named
    }

    /// Those of a script or a source count as the statement's own.
    pub fn add_words(&mut self, text: &str) {
        let names = tokens(text).filter_map(|token| token.rsplit('/').next());
        self.words.extend(names.map(str::to_owned));
    }

    /// Not by a wildcard, and not as part of a folder.
    pub fn spells(&self, path: &Path) -> bool {
        path.file_name().is_some_and(|name| self.words.contains(&*name.to_string_lossy()))
    }
}
