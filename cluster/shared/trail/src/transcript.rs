//! What a rank writes down for `%diagnose`, so that two runs can be compared value by value.
//!
//! Time is counted in *beats*: the passes of one loop, or the calls of one reduction. During some
//! beats every floating-point operation is transcribed, and during others a sample of the results.
//! Reductions and what is printed are always there.

use std::ops::Range;
use std::path::PathBuf;

use bytemuck::{Pod, Zeroable};
use haloscope_base::Address;
use serde::{Deserialize, Serialize};

/// Holds [`Orders`], as JSON.
pub const VARIABLE: &str = "HALOSCOPE_TRANSCRIPT";
/// A rank's two files are its number with these endings: [`Event`]s, and a [`Loaded`] on each line.
pub const EVENTS: &str = "events";
pub const MODULES: &str = "modules";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Orders {
    /// Every node reaches it.
    pub folder: PathBuf,
    /// Until it is known, every outermost loop is sampled.
    pub beat: Option<Address>,
    /// The beats to transcribe, for as long as `most_events` last.
    pub whole: Range<u32>,
    pub most_events: u64,
    /// The beats to sample, in order. With none, ever fewer are.
    pub sampled: Vec<u32>,
    /// Once this beat is over, the rank says that it has done.
    pub last: Option<u32>,
    /// A file of [`Reduction`]s.
    pub reductions: Option<PathBuf>,
}

impl Orders {
    pub fn samples(&self, beat: u32) -> bool {
        match self.sampled.is_empty() {
            true => {
                beat.is_power_of_two() || beat.is_multiple_of(3) && (beat / 3).is_power_of_two()
            }
            false => self.sampled.binary_search(&beat).is_ok(),
        }
    }
}

/// A module that has history.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Loaded {
    /// Of its first function that has.
    pub first: Address,
    pub pc: u64,
}

/// A result of the run that this one is compared with. It replaces one that differs only by rounding,
/// so that all that follows can agree to the last bit.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Reduction {
    pub offset: u64,
    pub result: u64,
    /// It replaces this too: a time, which a second run reads as rank 0 did.
    pub alias: u64,
}

#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// An operand of a later store. `more` is the count of the thread's lines.
    Use,
    /// The same, for one that only decides a condition.
    Test,
    /// `more` also has, from [`REACH_SHIFT`] up, how many bytes of code before it its operands begin.
    Store,
    /// `more` is the source.
    Copy,
    /// `more` is the ticket.
    Sent,
    Received,
    /// An operand of a reduction, and its result.
    Given,
    Reduced,
    Output,
    /// The events that follow are another thread's. The four fields are the lines, region, block and
    /// thread of a tick.
    Thread,
    /// They are made in a function that was called here. Before output, it is what has computed that.
    Caller,
    /// `more` counts the beats of this loop or reduction, and `bits` the main thread's lines.
    Beat,
    /// A loop's account so far: `more` beats, which took `bits` cycles. `address` is 1 if it communicates.
    Loop,
    /// Everything is transcribed from one to the other. `more` is 1 at the rank's exit.
    Begin,
    End,
    /// Of beat `more`. The values that follow are all whose [`lot`] is below `address`.
    Sample,
    Sampled,
    /// Also in a sample: an instruction has made `more` stores.
    Counted,
    /// There is no room for further reductions and output.
    Full,
}

/// The value has eight bytes.
pub const WIDE: u8 = 1;
/// Its place is a local that nothing else can reach, an argument or a result.
pub const PASSING: u8 = 2;
/// The store may only seem to pass an argument, so its operands are also those of a later one.
pub const SHARES: u8 = 4;
/// It is copied with a whole block, as by `memcpy`.
pub const BULK: u8 = 8;
pub const REACH_SHIFT: u32 = 48;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Event {
    head: u64,
    pub address: u64,
    pub bits: u64,
    pub more: u64,
}

impl Event {
    const PC: u64 = (1 << 48) - 1;

    #[inline]
    pub fn new(kind: Kind, flags: u8, pc: u64, [address, bits, more]: [u64; 3]) -> Event {
        let head = pc & Event::PC | (kind as u64) << 48 | u64::from(flags) << 56;
        Event { head, address, bits, more }
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        use Kind::*;
        #[rustfmt::skip]
        const ALL: [Kind; 18] = [
            Use, Test, Store, Copy, Sent, Received, Given, Reduced, Output, Thread, Caller, Beat, Loop,
            Begin, End, Sample, Sampled, Counted,
        ];
        ALL.get(usize::from((self.head >> 48) as u8)).copied().unwrap_or(Full)
    }

    pub fn flags(&self) -> u8 {
        (self.head >> 56) as u8
    }

    pub fn pc(&self) -> u64 {
        self.head & Event::PC
    }

    pub fn with_pc(self, pc: u64) -> Event {
        Event { head: self.head & !Event::PC | pc & Event::PC, ..self }
    }

    pub fn value(&self) -> f64 {
        number(self.bits, self.flags())
    }
}

#[inline]
pub fn number(bits: u64, flags: u8) -> f64 {
    if flags & WIDE != 0 { f64::from_bits(bits) } else { f32::from_bits(bits as u32).into() }
}

/// The relative difference that adding in another order may make.
pub fn rounding(flags: u8) -> f64 {
    if flags & WIDE != 0 { 1e-10 } else { 1e-4 }
}

/// Whether rounding explains the difference, among numbers that are as large as `scale`.
pub fn are_close(one: f64, other: f64, flags: u8, scale: f64) -> bool {
    let allowed = rounding(flags) * one.abs().max(other.abs()).max(scale);
    one == other
        || one.is_nan() && other.is_nan()
        || (one - other).abs() <= allowed && allowed.is_finite()
}

/// A random number that nearly equal values share, so that any two runs sample the same ones.
#[inline]
pub fn lot(bits: u64, flags: u8) -> u64 {
    // Round numbers must not lie at the edge of a bucket.
    let coarse = if flags & WIDE != 0 {
        bits.wrapping_add(0x5a82_7999) >> 32
    } else {
        (bits + 0x5a82) >> 16
    };
    let mixed = (coarse + 1).wrapping_mul(crate::record::MIX);
    (mixed ^ mixed >> 29).wrapping_mul(crate::record::MIX)
}
