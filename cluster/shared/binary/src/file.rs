//! Opens a file of compiled code. A script, or a damaged file, gives `None`.

use std::fs::File;
use std::path::Path;
use std::rc::Rc;

use gimli::{Dwarf, NativeEndian};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection};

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

pub fn debug_information(path: &Path) -> Option<Dwarf<Bytes>> {
    read(path, |file| {
        let load = |id: gimli::SectionId| {
            let mut data = Vec::new();
            if let Some(section) = file.section_by_name(id.name()) {
                data = section.uncompressed_data()?.into_owned();
                // In an object, the offsets of strings are still to be filled in.
                let relocations = section.relocation_map().unwrap_or_default();
                for (offset, _) in section.relocations().filter(|(_, it)| it.size() == 32) {
                    let value = (relocations.relocate(offset, 0) as u32).to_ne_bytes();
                    let place = data.get_mut(offset as usize..offset as usize + 4);
                    place.into_iter().for_each(|place| place.copy_from_slice(&value));
                }
            }
            Ok::<_, object::Error>(Bytes::new(Rc::from(data), NativeEndian))
        };
        Dwarf::load(load).ok()
    })
}
