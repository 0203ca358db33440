//! Calls of code without history: what they allocate, copy, read and print.

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use haloscope_runtime::modules::describe;
use haloscope_runtime::{Stack, input, unchecked};
use haloscope_trail::record::{CLEAN, Record, UPPER, WIDE, is_nan, is_non_finite};
use haloscope_trail::site::{Effect, JUDGED, Kind, Site, passing_slot};
use haloscope_trail::table::{UNSEEN, What};
use rustc_hash::FxHashMap;

use crate::copies::{self, Copier};
use crate::memory::exactly;
use crate::memory::{self, text, value, words};
use crate::registers::Registers;
use crate::unset::{self, Here, escape};
use crate::{blocks, frames, ghosts, non_finite, paths, transcript};

/// Whether the tracer says what becomes of MPI's buffers.
pub static HAS_TRACER: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The call under way, and its arguments.
    static PENDING: Cell<(u64, [u64; 6])> = const { Cell::new((0, [0; 6])) };
    static LAST_CALL: Cell<u64> = const { Cell::new(0) };
}

/// In a call's tag: it has been made, and its callee is in the same module.
const SEEN: u64 = 1;
const INSIDE: u64 = 2;

/// Ahead of need, since a search would clear what `dlerror` has to tell the program.
pub fn find_callees(sites: &[Site]) {
    let [own, _] = describe(sites.as_ptr() as usize);
    let mut known = FxHashMap::default();
    let is_open =
        |it: &&Site| it.kind == Kind::Before && it.effect == Effect::Unknown && it.has(JUDGED);
    for site in sites.iter().filter(is_open).filter(|it| it.name() != 0) {
        let name = text(site.name());
        let is_inside = *known.entry(name).or_insert_with(|| {
            // SAFETY: the name is a C string, and the result is not called.
            let found = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) } as usize;
            found == 0 || describe(found)[0] == own
        });
        site.tag.store(if is_inside { INSIDE } else { 0 }, Relaxed);
    }
    // SAFETY: it only forgets our failures.
    unsafe { libc::dlerror() };
}

/// Whether the callee has no history. It may be in another file of the program.
fn is_foreign(site: &Site, target: u64) -> bool {
    if site.name() == 0 {
        return !matches!(site.effect, Effect::Unknown) || !frames::starts_at(target);
    }
    let before = site.tag.fetch_or(SEEN, Relaxed);
    if before & SEEN == 0 {
        let name = text(site.name());
        if frames::has_history(name) {
            site.cache.store(1, Relaxed);
            return false;
        }
        let name = name.to_string_lossy();
        // A few functions of the C library and of the compiler are linked into every program,
        // and a kernel's stub only launches it.
        let is_systems = name == "atexit"
            || name.contains("__device_stub__")
            || name.starts_with('_') && !name.starts_with("_Z") && !name.contains("_MOD_");
        if before & INSIDE != 0 && !is_systems {
            unset::IS_MIXED.store(true, Relaxed);
            unchecked!(
                "allocated memory was not checked for unset values, since part of the program, such as `{name}`, has no history."
            );
        }
    }
    site.cache.load(Relaxed) == 0
}

pub fn before(registers: &Registers, vectors: &[[u64; 2]; 16]) {
    let &Registers { site, address, arguments, frame, rax, .. } = registers;
    if !is_foreign(site, address) {
        return;
    }
    let here = Here { pc: site.pc(), frame };
    // The C library's own reads cannot be watched, but they leave their mark on the stream.
    let last = LAST_CALL.replace(here.pc);
    if input::has_just_ended() {
        input::tell_of_end(|| Stack::of_return(last as usize + 1));
    }
    let [first, second, third, ..] = arguments;
    match site.effect {
        effect if effect.is_output() && !site.has(JUDGED) => {}
        Effect::Unknown | Effect::Mpi | Effect::Scan => {
            let followed =
                if site.effect == Effect::Mpi && HAS_TRACER.load(Relaxed) { site.size } else { 0 };
            let given = site.number as u8 & !followed;
            let on_stack = registers.stack.iter().take(site.number as usize >> 8);
            let in_registers = (0..).zip(&arguments).filter(|(place, _)| given >> place & 1 == 1);
            in_registers.map(|it| it.1).chain(on_stack).for_each(|&pointer| escape(pointer, here));
        }
        Effect::Free => blocks::freed(first).into_iter().for_each(ghosts::forget),
        Effect::Reallocate => {
            escape(first, here);
            blocks::freed(first).into_iter().for_each(ghosts::forget);
        }
        Effect::Print if text(site.name()).to_bytes().ends_with(b"printf") => {
            (0..(rax as u8).min(8))
                .for_each(|slot| printed(slot, vectors[usize::from(slot)][0], 8, here));
        }
        Effect::PrintStream => printed(0, vectors[0][0], site.size.into(), here),
        Effect::Write => written(second, third, here),
        Effect::WriteItems => written(first, second.saturating_mul(third), here),
        Effect::WriteFortran => {
            let is_float = text(site.name()).to_bytes().ends_with(b"real_write");
            shown(second, u64::from(third as u32), is_float, here);
        }
        Effect::WriteFortranArray => {
            let array = Descriptor::read(second);
            array.each(|at| shown(at, array.size, array.kind == Descriptor::REAL, here));
        }
        _ => {}
    }
    if site.effect.has_sequel() {
        PENDING.set((here.pc, arguments));
    }
}

pub fn after(&Registers { site, rax: result, frame, .. }: &Registers) {
    let (pc, arguments @ [first, second, third, fourth, ..]) = PENDING.take();
    if pc != site.pc() {
        return;
    }
    let here = Here { pc, frame };
    let allocate = |bytes: u64, what| {
        if result != 0 && bytes > 0 {
            blocks::allocated(result..result + bytes, site.has(JUDGED).then_some((what, pc)));
        }
    };
    let input = |at, bytes| copies::filled(at, bytes, What::Input, pc);
    let size = u64::from(site.size);
    match site.effect {
        Effect::Allocate => allocate(first, What::NeverWritten),
        Effect::AllocateAligned => allocate(second, What::NeverWritten),
        Effect::AllocateInto if result as i32 == 0 => {
            let start = value(first, 8);
            copies::filled(first, 8, What::Assigned, pc);
            blocks::allocated(
                start..start + third,
                site.has(JUDGED).then_some((What::NeverWritten, pc)),
            );
        }
        Effect::AllocateCleared => allocate(first.saturating_mul(second), What::Assigned),
        Effect::Reallocate if result != 0 && result != first => {
            blocks::allocated(result..result + second, None)
        }
        Effect::Move => copies::moved(first, second, third, here),
        Effect::Fill => copies::filled(first, third, What::Assigned, pc),
        Effect::RepeatMove => copies::moved(first, second, fourth * size, here),
        Effect::RepeatFill => copies::filled(first, fourth * size, What::Assigned, pc),
        Effect::Read => input(second, (result as i64).max(0) as u64),
        Effect::ReadItems => input(first, result * second),
        Effect::ReadStream => input(second, size),
        // Of its kinds, 10 and 16 have no records anyway.
        Effect::ReadFortran => input(second, u64::from(third as u32)),
        Effect::ReadFortranArray => {
            let array = Descriptor::read(second);
            array.each(|at| input(at, array.size));
        }
        Effect::Pack | Effect::Unpack => {
            let array = Descriptor::read(first);
            let mut packed = if site.effect == Effect::Pack { result } else { second };
            if packed != array.base {
                let mut copier = Copier::new(here, false);
                array.each(|at| {
                    let (to, from) =
                        if site.effect == Effect::Pack { (packed, at) } else { (at, packed) };
                    copier.block(to, from, array.size);
                    packed += array.size;
                });
            }
        }
        Effect::Scan => {
            let sizes = scanned(text(arguments[size as usize]).to_bytes())
                .take((result as i32).max(0) as usize);
            arguments[size as usize + 1..]
                .iter()
                .zip(sizes)
                .for_each(|(&at, bytes)| input(at, bytes));
        }
        _ => {}
    }
}

/// The size of each number that a format of `scanf` stores, and 0 for anything else.
fn scanned(format: &[u8]) -> impl Iterator<Item = u64> {
    let conversions = format.split(|&it| it == b'%').skip(1).take_while(|it| !it.is_empty());
    conversions.filter(|it| it[0] != b'*').map(|it| {
        match &it[it.iter().take_while(|it| it.is_ascii_digit()).count()..] {
            [b'l', b'd' | b'i' | b'u' | b'f' | b'g' | b'e' | b'l', ..] => 8,
            [b'd' | b'i' | b'u' | b'f' | b'g' | b'e', ..] => 4,
            _ => 0,
        }
    })
}

/// A floating-point argument.
fn printed(slot: u8, bits: u64, size: u64, here: Here) {
    // SAFETY: it has no preconditions. On x86-64 the result is the thread's control block.
    let address = unsafe { libc::pthread_self() } + passing_slot(slot);
    let bits = if size == 4 { bits as u32 as u64 } else { bits };
    transcript::output(here.pc, address, bits, size);
    let record = exactly(address, bits, size).map_or(Record::new(0, UNSEEN, 0, 0), |it| it.record);
    judge(record, address, bits, size, true, here);
}

/// A number in memory.
fn shown(address: u64, size: u64, is_float: bool, here: Here) {
    crate::devices::loads(&(address..address + size), here.pc);
    if is_float && matches!(size, 4 | 8) && transcript::is_kept() && is_readable(address) {
        transcript::output(here.pc, address, value(address, size), size);
    }
    if matches!(size, 4 | 8) && !memory::record(address).has(CLEAN) && is_readable(address) {
        let is_whole = size == 4 || unset::source(address + 4, here).is_some();
        let source = unset::source(address, here).filter(|_| is_whole);
        source.inspect(|it| judge(it.record, address, value(address, size), size, is_float, here));
    }
}

/// A wild address is left for the library to crash on.
fn is_readable(address: u64) -> bool {
    memory::record(address).0 != 0 || blocks::around(address).is_some()
}

fn judge(record: Record, address: u64, bits: u64, size: u64, is_float: bool, here: Here) {
    if unset::is_unset(record) {
        unset::accuse(record, address, size, "", here);
    } else if is_float && is_non_finite(bits, size) {
        non_finite::reaches_output(record, is_nan(bits, size), here.pc);
    }
}

/// Bytes of any kind, among which padding may well be unset.
fn written(start: u64, bytes: u64, here: Here) {
    for at in words(start..start.saturating_add(bytes.min(1 << 32))) {
        let record = memory::record(at);
        let size = if record.has(WIDE) { 8 } else { 4 };
        // Small integers and addresses have the bits of floats that are not normal.
        let is_noted = || {
            transcript::is_kept()
                && match size {
                    8 => f64::from_bits(value(at, 8)).is_normal(),
                    _ => {
                        f32::from_bits(value(at, 4) as u32).is_normal()
                            && paths::root(record.path()).what() != What::Partial
                    }
                }
        };
        if record.0 != 0
            && !record.has(UPPER)
            && !unset::is_unset(record)
            && (!record.has(CLEAN) || is_noted())
        {
            shown(at, size, true, here);
        }
    }
}

/// gfortran's description of an array.
struct Descriptor {
    base: u64,
    size: u64,
    kind: u8,
    /// The step in bytes and the extent of each dimension.
    axes: Vec<(u64, u64)>,
}

impl Descriptor {
    const REAL: u8 = 3;

    fn read(at: u64) -> Descriptor {
        let [base, _, size, types, span] = std::array::from_fn(|it| value(at + 8 * it as u64, 8));
        let [.., rank, kind, _, _] = types.to_le_bytes();
        let axis = |dimension: u64| {
            let [stride, lower, upper] =
                std::array::from_fn(|it| value(at + 40 + 24 * dimension + 8 * it as u64, 8) as i64);
            (
                (stride as u64).wrapping_mul(if span < size || span > 1 << 20 {
                    size
                } else {
                    span
                }),
                (upper - lower + 1).max(0) as u64,
            )
        };
        Descriptor { base, size, kind, axes: (0..rank.min(15).into()).map(axis).collect() }
    }

    fn each(&self, mut visit: impl FnMut(u64)) {
        let count = self
            .axes
            .iter()
            .fold(u64::from(self.base != 0), |count, axis| count.saturating_mul(axis.1));
        for mut index in 0..count {
            visit(self.axes.iter().fold(self.base, |at, &(step, extent)| {
                let at = at.wrapping_add((index % extent).wrapping_mul(step));
                index /= extent;
                at
            }));
        }
    }
}
