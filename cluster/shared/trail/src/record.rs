//! Eight bytes for each four of the program's, at an address that takes three instructions to find.

/// Linux puts executables, libraries and stacks in a few places that stay apart under this mask. It
/// also folds the virtual GPU's second mapping onto its first.
pub const MASK: u64 = (1 << 45 | ((1 << 42) - 1)) & !3;
pub const RECORDS: u64 = 0x0100_0000_0000;
/// From a record to the [`Extra`] of a four-byte value.
pub const PLANE: u64 = 1 << 43;
/// The addresses to reserve. They take memory only where they are used.
pub const WINDOWS: [(u64, u64); 2] = [(RECORDS, 2 * PLANE), (RECORDS + (1 << 46), 2 * PLANE)];

/// A use of the value needs no second look.
pub const CLEAN: u64 = 1;
/// The value has eight bytes, and the next word's record is its [`Extra`].
pub const WIDE: u64 = 2;
/// This is an [`Extra`], and no record.
pub const UPPER: u64 = 4;
/// The value came in a message, and the place of its clock holds a ticket.
pub const REMOTE: u64 = 8;
/// Its [`Extra`] says where it was copied from.
pub const COPY: u64 = 16;

pub const PATH_SHIFT: u32 = 5;
pub const CLOCK_SHIFT: u32 = 26;
pub const CHECK_SHIFT: u32 = 50;
pub const PATH_AND_FLAGS: u64 = (1 << CLOCK_SHIFT) - 1;
pub const PATHS: u32 = 1 << (CLOCK_SHIFT - PATH_SHIFT);
pub const CLOCKS: u64 = 1 << (CHECK_SHIFT - CLOCK_SHIFT);
/// What fits beside the source in an [`Extra`].
pub const SPARES: u64 = 1 << (64 - CHECK_SHIFT);
pub const TICKETS: u64 = CLOCKS * SPARES;
pub const SOURCE_BITS: u64 = (1 << CHECK_SHIFT) - (1 << PATH_SHIFT);
/// The top bits of a value times this are its check. They show when a library has changed it.
pub const MIX: u64 = 0x9e37_79b9_7f4a_7c15;

pub fn place(address: u64) -> u64 {
    RECORDS + 2 * (address & MASK)
}

pub fn place_of_extra(address: u64, record: Record) -> u64 {
    place(address) + if record.has(WIDE) { 8 } else { PLANE }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Record(pub u64);

impl Record {
    /// `clock` is that of the store which computed the value.
    pub fn new(flags: u64, path: u32, clock: u64, value: u64) -> Record {
        let check = value.wrapping_mul(MIX) >> CHECK_SHIFT << CHECK_SHIFT;
        Record(flags | u64::from(path) << PATH_SHIFT | (clock % CLOCKS) << CLOCK_SHIFT | check)
    }

    pub fn has(self, flag: u64) -> bool {
        self.0 & flag != 0
    }

    pub fn path(self) -> u32 {
        (self.0 >> PATH_SHIFT) as u32 % PATHS
    }

    pub fn clock(self) -> u64 {
        (self.0 >> CLOCK_SHIFT) % CLOCKS
    }

    pub fn fits(self, value: u64) -> bool {
        (self.0 ^ value.wrapping_mul(MIX)) >> CHECK_SHIFT == 0
    }
}

/// The address that a value was copied from, and the low bits of the clock then, or else the high
/// bits of its ticket.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extra(pub u64);

impl Extra {
    pub fn new(source: u64, spare: u64) -> Extra {
        Extra(CLEAN | UPPER | source << 3 & SOURCE_BITS | (spare % SPARES) << CHECK_SHIFT)
    }

    /// 0 if it came from a local that computed it.
    pub fn source(self) -> u64 {
        haloscope_gpu_abi::guarded((self.0 & SOURCE_BITS) >> 3)
    }

    pub fn spare(self) -> u64 {
        self.0 >> CHECK_SHIFT
    }
}

/// Whether the bits of a `float` or a `double` are a NaN or an infinity.
pub fn is_non_finite(bits: u64, size: u64) -> bool {
    let exponent = if size == 4 { 0x7f80_0000 } else { 0x7ff0_0000_0000_0000 };
    bits & exponent == exponent
}

pub fn is_nan(bits: u64, size: u64) -> bool {
    is_non_finite(bits, size) && bits << if size == 4 { 41 } else { 12 } != 0
}

#[cfg(test)]
mod tests {
    use haloscope_gpu_abi::{ARENA, unguarded};

    use super::*;

    #[test]
    fn every_address_has_a_record_in_a_window() {
        let usual = [0x40_0000, 0x5555_5555_4000, ARENA.start + (4 << 20), 0x7fff_ffff_e000];
        for address in usual.into_iter().chain([0, u64::MAX]) {
            let extra = place_of_extra(address, Record(0));
            assert!(WINDOWS.iter().any(|&(at, size)| at <= place(address) && extra < at + size));
        }
        assert_eq!(std::collections::BTreeSet::from(usual.map(place)).len(), usual.len());
        assert_eq!(place(usual[2]), place(unguarded(usual[2]).unwrap()));
    }

    #[test]
    fn fields_keep_apart() {
        let record = Record::new(CLEAN, PATHS - 1, CLOCKS - 1, 1.5f64.to_bits());
        assert_eq!((record.path(), record.clock()), (PATHS - 1, CLOCKS - 1));
        assert!(record.fits(1.5f64.to_bits()) && !record.fits(2.5f64.to_bits()));
        let extra = Extra::new(0x7fff_ffff_fffc, SPARES - 1);
        assert_eq!((extra.source(), extra.spare()), (0x7fff_ffff_fffc, SPARES - 1));
    }
}
