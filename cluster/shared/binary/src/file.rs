//! Opens a file of compiled code. A script, or a damaged file, gives `None`.

use std::fs::File;
use std::path::Path;
use std::rc::Rc;

use gimli::{Dwarf, NativeEndian};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ObjectSymbol, RelocationTarget};

pub type Bytes = gimli::EndianRcSlice<NativeEndian>;

pub fn read<T>(path: &Path, look: impl FnOnce(&ElfFile64<Endianness>) -> Option<T>) -> Option<T> {
    // SAFETY: linkers replace a file, and do not write into the old one.
    let bytes = unsafe { memmap2::Mmap::map(&File::open(path).ok()?).ok()? };
    look(&ElfFile64::parse(&*bytes).ok()?)
}

/// What `look` makes of a section's content.
pub fn section<T>(path: &Path, name: &str, look: impl FnOnce(&[u8]) -> T) -> Option<T> {
    read(path, |file| Some(look(file.section_by_name(name)?.data().ok()?)))
}

/// The addresses of a section.
pub fn section_extent(path: &Path, name: &str) -> Option<std::ops::Range<u64>> {
    read(path, |file| file.section_by_name(name).map(|it| it.address()..it.address() + it.size()))
}

/// What a static variable holds when the program starts, before any pointer in it is relocated.
pub fn initial_bytes(path: &Path, address: u64, bytes: usize) -> Option<Vec<u8>> {
    read(path, |file| {
        let stored = file
            .sections()
            .filter(|it| it.address() != 0)
            .find_map(|it| it.data_range(address, bytes as u64).ok()?);
        Some(stored.map_or_else(|| vec![0; bytes], <[u8]>::to_vec))
    })
}

/// Every section of an object starts at 0, so its number goes in the upper half.
fn address_in_object<'a>(symbol: &impl ObjectSymbol<'a>) -> u64 {
    (symbol.section_index().map_or(0, |index| index.0 as u64) << 32) + symbol.address()
}

/// What `look` makes of each symbol of an object: its name, its address, and the bytes from there on.
pub fn at_symbols<T>(path: &Path, look: impl Fn(&str, u64, &[u8]) -> Option<T>) -> Option<Vec<T>> {
    read(path, |file| {
        let each = file.symbols().filter_map(|symbol| {
            let data = file.section_by_index(symbol.section_index()?).ok()?.data().ok()?;
            let rest = data.get(symbol.address() as usize..)?;
            look(symbol.name().ok()?, address_in_object(&symbol), rest)
        });
        Some(each.collect())
    })
}

/// The addresses of each static variable of an executable or a library.
pub fn variable_extents(path: &Path) -> Option<Vec<std::ops::Range<u64>>> {
    read(path, |file| {
        let variables = file.symbols().filter(|it| it.kind() == object::SymbolKind::Data);
        Some(variables.map(|it| it.address()..it.address() + it.size()).collect())
    })
}

pub fn debug_information(path: &Path) -> Option<Dwarf<Bytes>> {
    read(path, |file| {
        let load = |id: gimli::SectionId| {
            let mut data = Vec::new();
            if let Some(section) = file.section_by_name(id.name()) {
                data = section.uncompressed_data()?.into_owned();
                // In an object, addresses and the offsets of strings are still to be filled in.
                for (offset, relocation) in section.relocations() {
                    let RelocationTarget::Symbol(index) = relocation.target() else { continue };
                    let value = address_in_object(&file.symbol_by_index(index)?);
                    let value = value.wrapping_add_signed(relocation.addend()).to_le_bytes();
                    let size = usize::from(relocation.size() / 8).min(8);
                    let place = data.get_mut(offset as usize..).and_then(|it| it.get_mut(..size));
                    place.into_iter().for_each(|place| place.copy_from_slice(&value[..size]));
                }
            }
            Ok::<_, object::Error>(Bytes::new(Rc::from(data), NativeEndian))
        };
        Dwarf::load(load).ok()
    })
}
