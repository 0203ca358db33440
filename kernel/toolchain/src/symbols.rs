//! The names that a program or a library offers to the loader, and those that it asks for.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use object::{Object, ObjectSection, ObjectSymbol, ReadCache};

#[derive(Clone, Debug, Default)]
pub struct Symbols {
    pub defined: BTreeSet<String>,
    pub needed: BTreeSet<String>,
    /// Those of the needed ones that it can do without, and so may test for.
    pub optional: BTreeSet<String>,
    /// The loader has no part in it, so nothing can be preloaded.
    pub is_static: bool,
}

impl Symbols {
    /// `None` for a script, or anything else that cannot be read.
    pub fn of(path: &Path) -> Option<Symbols> {
        let cache = ReadCache::new(File::open(path).ok()?);
        let file = object::File::parse(&cache).ok()?;
        let is_static = file.section_by_name(".interp").is_none();
        let mut symbols = Symbols { is_static, ..Symbols::default() };
        for symbol in file.dynamic_symbols() {
            let name = symbol.name().ok()?.to_owned();
            if symbol.is_undefined() && symbol.is_weak() {
                symbols.optional.insert(name.clone());
            }
            if symbol.is_undefined() { &mut symbols.needed } else { &mut symbols.defined }
                .insert(name);
        }
        Some(symbols)
    }

    /// In any language's spelling.
    pub fn starts_mpi(&self) -> bool {
        self.needed
            .iter()
            .any(|name| name.to_lowercase().trim_start_matches('p').starts_with("mpi_init"))
    }
}

/// A library's content, changed so that the loader does not see these names in it.
pub fn without(library: &Path, names: &BTreeSet<String>) -> Result<Vec<u8>> {
    /// Of a 64-bit symbol, and of the byte whose upper half says who can see it.
    const ENTRY: usize = 24;
    const BINDING: usize = 4;
    let mut bytes = std::fs::read(library)?;
    let file = object::File::parse(&*bytes)?;
    let table = file.section_by_name(".dynsym").and_then(|section| section.file_range());
    let (start, _) = table.context("it is not a shared library")?;
    let hidden =
        file.dynamic_symbols().filter(|it| it.name().is_ok_and(|name| names.contains(name)));
    let places: Vec<_> = hidden.map(|it| start as usize + it.index().0 * ENTRY + BINDING).collect();
    places.into_iter().for_each(|place| bytes[place] &= 0x0f);
    Ok(bytes)
}
