//! In a scouting run, numbers the passes of one store.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use haloscope_base::maps::mappings;
use haloscope_base::moment::Tick;
use haloscope_trail::dial::{CANDIDATES, MOST_CANDIDATES};
use haloscope_trail::record::{CHECK_SHIFT, CLOCK_SHIFT, Record};
use haloscope_trail::site::{Module, Site};
use haloscope_trail::sought::{Sought, VARIABLE};

use crate::{clock, frames, lines};

static SOUGHT: OnceLock<Sought> = OnceLock::new();
static PC: AtomicU64 = AtomicU64::new(u64::MAX);
/// For the code in `entry.s`.
pub static CLOCK: AtomicU64 = AtomicU64::new(u64::MAX);
/// Candidates are numbered from 1.
static COUNT: AtomicU64 = AtomicU64::new(0);

/// If the store is in this module, its `orq CLOCK, %r10` becomes a call of the library.
pub fn prepare(module: &Module, sites: &[Site]) -> Option<()> {
    const OR: [u8; 3] = [0x4c, 0x0b, 0x15];
    let sought: Sought = serde_json::from_str(&std::env::var(VARIABLE).ok()?).ok()?;
    (haloscope_runtime::rank()? == sought.rank).then_some(())?;
    let pc = sought.code.address(&mappings(std::process::id()))?;
    CLOCK.store(SOUGHT.get_or_init(|| sought).clock.unwrap_or(u64::MAX), Relaxed);
    PC.store(pc, Relaxed);

    let function = &frames::function_at(pc)?[0];
    // SAFETY: a function's code can be read.
    let code =
        unsafe { std::slice::from_raw_parts(function.pc() as *const u8, function.number as usize) };
    let distance = |to: u64, from: u64| (to.wrapping_sub(from) as u32).to_le_bytes();
    let memory = File::options().write(true).open("/proc/self/mem").ok()?;
    for site in sites.iter().filter(|it| it.pc() == pc) {
        // The instruction before it has read the site's tag.
        for (at, bytes) in (function.pc() + 4..).zip(code.windows(11)) {
            if bytes[..4] == distance(&raw const site.tag as u64, at)
                && bytes[4..7] == OR
                && bytes[7..] == distance(module.clock.as_ptr() as u64, at + 7)
            {
                let call =
                    [&[0x90, 0xff, 0x15][..], &distance(module.stamp.as_ptr() as u64, at + 7)];
                memory.write_all_at(&call.concat(), at).ok()?;
            }
        }
    }
    Some(())
}

#[inline]
pub fn is_at(pc: u64) -> bool {
    pc == PC.load(Relaxed)
}

/// The number of a store that may be the one. `bits` is what it stores, if that is one value.
#[inline]
pub fn number(pc: u64, bits: Option<u64>) -> Option<u64> {
    is_at(pc).then(|| candidate(bits.map_or(Record(0), |it| Record::new(0, 0, 0, it))))?
}

/// What the record of a store that computes has for a clock.
#[inline]
pub fn clock(pc: u64, bits: Option<u64>) -> u64 {
    number(pc, bits).unwrap_or_else(clock::now)
}

/// The same, for a record that the program's own code has all but made.
pub fn stamp(record: u64) -> u64 {
    record | candidate(Record(record)).unwrap_or_else(clock::now) << CLOCK_SHIFT
}

#[cold]
fn candidate(record: Record) -> Option<u64> {
    let Sought { clock, bits, .. } = *SOUGHT.get()?;
    // The value may have been stored in halves.
    let fits = [bits, bits as u32 as u64, bits >> 32].iter().any(|&it| record.fits(it));
    (clock.is_none_or(|it| it == clock::now()) && (fits || record.0 >> CHECK_SHIFT == 0))
        .then_some(())?;
    let number = COUNT.fetch_add(1, Relaxed) + 1;
    if number >= MOST_CANDIDATES {
        return Some(0);
    }
    // SAFETY: it lies in the table, and this place is ours alone.
    unsafe { (CANDIDATES as *mut Tick).add(number as usize).write(lines::tick()) };
    Some(number)
}
