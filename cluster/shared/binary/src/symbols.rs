//! The names that a program or a library offers to the loader, and those that it asks for.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use object::{Object, ObjectSection, ObjectSymbol};

use crate::file::read;

#[derive(Clone, Debug, Default)]
pub struct Symbols {
    pub defined: BTreeSet<String>,
    pub needed: BTreeSet<String>,
    /// Those of the needed ones that it can do without, and so may test for.
    pub optional: BTreeSet<String>,
    /// The libraries that it names itself.
    pub libraries: Vec<String>,
    /// The loader has no part in it, so nothing can be preloaded.
    pub is_static: bool,
}

impl Symbols {
    /// `None` for a script, or anything else that cannot be read.
    pub fn of(path: &Path) -> Option<Symbols> {
        read(path, |file| {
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
            let table = file.elf_section_table().dynamic_table(file.endian(), file.data()).ok()?;
            let named = table.iter().filter(|entry| entry.tag == object::elf::DT_NEEDED);
            let named = named.flat_map(|entry| table.string(entry));
            symbols.libraries = named.map(|name| String::from_utf8_lossy(name).into()).collect();
            Some(symbols)
        })
    }

    /// Whether it defines or needs a name that starts so.
    pub fn has(&self, start: &str) -> bool {
        self.defined.iter().chain(&self.needed).any(|name| name.starts_with(start))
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
