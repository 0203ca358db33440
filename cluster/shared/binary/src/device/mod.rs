//! Reads which real GPUs a program's embedded device code is for, with no vendor's tool.

mod amd;
mod nvidia;

use std::collections::BTreeSet;
use std::path::Path;

use crate::file::section;

const NVIDIA_SECTION: &str = ".nv_fatbin";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    Amd,
    Nvidia,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceCode {
    pub vendor: Vendor,
    /// For each source file, its targets: `gfx90a:xnack-`, `sm_80`, or `compute_80` for PTX.
    pub units: Vec<Vec<String>>,
}

/// The targets of the unit that starts these bytes, and its length.
type Unit = Option<(Vec<String>, usize)>;

impl DeviceCode {
    /// `None` for a file with no code for a real GPU, such as a script or a virtual GPU's program.
    pub fn of(file: &Path) -> Option<DeviceCode> {
        let read = |vendor, name, unit| {
            let units = section(file, name, |bytes| units(bytes, unit))?;
            (!units.is_empty()).then_some(DeviceCode { vendor, units })
        };
        read(Vendor::Amd, ".hip_fatbin", amd::unit as fn(&[u8]) -> Unit)
            .or_else(|| read(Vendor::Nvidia, NVIDIA_SECTION, nvidia::unit))
    }

    pub fn targets(&self) -> BTreeSet<&str> {
        self.units.iter().flatten().map(String::as_str).collect()
    }
}

/// Without the cost of reading the code. A virtual GPU's program has only AMD's section.
pub fn has_cuda(file: &Path) -> bool {
    section(file, NVIDIA_SECTION, |_| ()).is_some()
}

/// The linker lays the units end to end, each aligned to at least eight bytes.
fn units(mut section: &[u8], unit: fn(&[u8]) -> Unit) -> Vec<Vec<String>> {
    let mut found = Vec::new();
    while !section.is_empty() {
        let (targets, length) = unit(section).unwrap_or_default();
        found.extend((!targets.is_empty()).then_some(targets));
        section = &section[length.clamp(1, section.len()).next_multiple_of(8).min(section.len())..];
    }
    found
}

/// Little-endian, as both formats are.
fn number(bytes: &[u8], offset: usize, length: usize) -> Option<usize> {
    let digits = bytes.get(offset..)?.get(..length)?;
    Some(digits.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_damaged_section_is_read_to_its_end(
            rest in prop::collection::vec(prop::sample::select(&[0u8, 0, 0, 1, 2, 3, 255][..]), 0..200)
        ) {
            for magic in [&b"__CLANG_OFFLOAD_BUNDLE__"[..], b"CCOB"] {
                prop_assert!(units(&[magic, &rest].concat(), amd::unit).is_empty());
            }
            let found = units(&[&[0x50, 0xed, 0x55, 0xba], &rest[..]].concat(), nvidia::unit);
            prop_assert!(found.len() <= 1);
        }
    }

    #[test]
    fn fuzz_sections() {
        let id = b"hipv4-amdgcn-amd-amdhsa--gfx90a";
        let bundle = [
            &b"__CLANG_OFFLOAD_BUNDLE__"[..],
            &[1, 88, 0, id.len() as u64].map(u64::to_le_bytes).concat(),
            id,
        ]
        .concat();
        let mut compressed = [&b"CCOB\x02\0\0\0"[..], &[0; 16]].concat();
        let mut packer = flate2::read::ZlibEncoder::new(&bundle[..], flate2::Compression::none());
        std::io::copy(&mut packer, &mut compressed).unwrap();
        let fat =
            [0xba55_ed50, 16 << 16, 32, 0, 2, 32, 0, 0, 0, 0, 0, 80].map(u32::to_le_bytes).concat();
        assert_eq!(units(&compressed, amd::unit), [["gfx90a"]]);
        assert_eq!(units(&fat, nvidia::unit), [["sm_80"]]);
        let samples = [bundle, compressed, fat];
        haloscope_fuzz::bytes(&samples, |bytes| {
            (units(bytes, amd::unit), units(bytes, nvidia::unit))
        });
    }
}
