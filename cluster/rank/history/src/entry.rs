//! The ways in from instrumented code, which expects every register but r10 and r11 to be kept.

use std::arch::global_asm;
use std::mem::offset_of;
use std::sync::atomic::Ordering::Relaxed;

use haloscope_base::moment::Tick;
use haloscope_trail::dial::{COUNT, COUNTER, Count, DIAL, MAIN, Tally};
use haloscope_trail::record::{
    CHECK_SHIFT, CLEAN, CLOCK_SHIFT, COPY, Extra, MASK, MIX, PATH_AND_FLAGS, PLANE, RECORDS,
    Record, SOURCE_BITS, WIDE, is_non_finite,
};
use haloscope_trail::site::{GIVEN, Kind, Module, Site, THROUGH};
use haloscope_trail::table::TABLE;

use crate::inside::alone;
use crate::registers::Registers;
use crate::{
    calls, clock, copies, faults, ghosts, guards, lines, memory, non_finite, shortcuts, sieves,
    sought, transcript, unset,
};

static TICK_SITE: Site = Site::of_kind(Kind::Tick);
static STAMP_SITE: Site = Site::of_kind(Kind::Stamp);

global_asm!(
    include_str!("entry.s"),
    dispatch = sym dispatch,
    fresh_extra = sym clock::FRESH_EXTRA,
    mask = const MASK,
    records = const RECORDS,
    plane = const PLANE,
    mix = const MIX,
    source_bits = const SOURCE_BITS,
    check_shift = const CHECK_SHIFT,
    path_and_flags = const PATH_AND_FLAGS,
    scatter = const shortcuts::SCATTER,
    way_bits = const shortcuts::WAY_BITS,
    wide = const WIDE,
    copy = const COPY,
    through = const THROUGH,
    flags = const offset_of!(Site, flags),
    kind = const offset_of!(Site, kind),
    copies = const Kind::Copy as u8,
    tick_site = sym TICK_SITE,
    stamp_site = sym STAMP_SITE,
    sought_clock = sym sought::CLOCK,
    table = const TABLE,
    clock_shift = const CLOCK_SHIFT,
    dial = const DIAL,
    main = const MAIN,
    role = const COUNT + offset_of!(Count, role) as u64,
    alarm = const COUNT + offset_of!(Count, alarm) as u64,
    counter = const COUNTER,
    quick_below = const offset_of!(Tally, quick_below),
    limit = const offset_of!(Tally, limit),
    last = const offset_of!(Tally, latest),
    last_but_one = const offset_of!(Tally, latest) + size_of::<Tick>(),
    options(att_syntax)
);

pub fn connect(module: &Module) {
    unsafe extern "C" {
        fn haloscope_history_hook();
        fn haloscope_history_copy();
        fn haloscope_history_mark();
        fn haloscope_history_tick();
        fn haloscope_history_stamp();
    }
    module.hook.store(haloscope_history_hook as *const () as u64, Relaxed);
    module.copy.store(haloscope_history_copy as *const () as u64, Relaxed);
    module.mark.store(haloscope_history_mark as *const () as u64, Relaxed);
    module.tick.store(haloscope_history_tick as *const () as u64, Relaxed);
    module.stamp.store(haloscope_history_stamp as *const () as u64, Relaxed);
}

extern "C" fn dispatch(registers: &mut Registers, vectors: &[[u64; 2]; 16]) {
    let Registers { site, address, frame, stack, .. } = &*registers;
    // A tick and a stamp are answered in r11.
    let mut answer = if site.kind == Kind::Tick { 0 } else { *address };
    alone(|| match site.kind {
        Kind::Copy => guards::loading(stack[1]..stack[1] + u64::from(site.size), site.pc(), || {
            copies::by_code(site, *address, stack[1], stack[2], *frame)
        }),
        Kind::Computed | Kind::Assigned | Kind::Passed => stored(site, *address, stack[2], *frame),
        Kind::Use => guards::loading(*address..*address + u64::from(site.size), site.pc(), || {
            used(site, *address, vectors[0][0], *frame)
        }),
        Kind::LoopHead | Kind::LoopExit | Kind::Fork | Kind::Join if lines::is_off() => {}
        Kind::LoopHead => clock::pass(site, *frame),
        Kind::LoopExit => clock::leave(),
        Kind::Before => calls::before(registers, vectors),
        Kind::After => calls::after(registers),
        Kind::Bounds => faults::bounds(registers),
        Kind::Overflow => faults::overflow(site),
        Kind::Fork => _ = clock::fork(),
        Kind::Join => lines::join(),
        Kind::Share => lines::share(),
        Kind::Tick => {
            let lets_by = |slot, is_main| sieves::lets_by(slot, *frame, is_main).is_some();
            answer = lines::ticked(*address, lets_by).into()
        }
        Kind::Stamp => answer = sought::stamp(*address),
        Kind::Function | Kind::Alias | Kind::Variable | Kind::Partial => {}
    });
    registers.address = answer;
}

fn stored(site: &'static Site, address: u64, bits: u64, frame: u64) {
    transcript::stored(site, address, bits, frame);
    if is_non_finite(bits, site.size.into()) && !site.has(GIVEN) {
        non_finite::stored(site, address, bits, frame)
    } else if *ghosts::ARE_FOLLOWED {
        ghosts::stored(site, address, bits, frame)
    } else {
        let record =
            Record::new(site.tag.load(Relaxed), 0, sought::clock(site.pc(), Some(bits)), bits);
        memory::set(address, record, Extra::new(0, 0))
    }
}

fn used(site: &'static Site, address: u64, result: u64, frame: u64) {
    transcript::used(site, address, result);
    match memory::record(address) {
        record if record.has(CLEAN) => {}
        record if ghosts::is_followed(record) => ghosts::used(site, address, frame),
        _ => unset::used(site, address, frame),
    }
}
