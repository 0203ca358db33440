//! The ways in from instrumented code, which expects every register but r10 and r11 to be kept.

use std::arch::global_asm;
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use haloscope_trail::record::{
    CHECK_SHIFT, CLOCK_SHIFT, COPY, MASK, MIX, PLANE, RECORDS, SOURCE_BITS, WIDE, is_non_finite,
};
use haloscope_trail::site::{Kind, Module, Site, THROUGH};

use crate::registers::Registers;
use crate::{calls, clock, copies, faults, ghosts, memory, non_finite, unset};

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
    path_and_flags = const (1 << CLOCK_SHIFT) - 1,
    wide = const WIDE,
    copy = const COPY,
    through = const THROUGH,
    flags = const std::mem::offset_of!(Site, flags),
    options(att_syntax)
);

pub fn connect(module: &Module) {
    unsafe extern "C" {
        fn haloscope_history_hook();
        fn haloscope_history_copy();
        fn haloscope_history_mark();
    }
    module.hook.store(haloscope_history_hook as *const () as u64, Relaxed);
    module.copy.store(haloscope_history_copy as *const () as u64, Relaxed);
    module.mark.store(haloscope_history_mark as *const () as u64, Relaxed);
}

thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });

/// In the child of a fork, where a thread that held a lock no longer exists.
pub extern "C" fn retire() {
    IS_INSIDE.set(true);
}

/// Keeps out a signal's handler, or the program's own allocator, while the library is at work.
pub fn alone(work: impl FnOnce()) {
    if !IS_INSIDE.replace(true) {
        // SAFETY: it is the thread's own.
        let (errno, before) = unsafe { (libc::__errno_location(), *libc::__errno_location()) };
        work();
        // SAFETY: as above.
        unsafe { *errno = before };
        IS_INSIDE.set(false);
    }
}

extern "C" fn dispatch(registers: &Registers, vectors: &[[u64; 2]; 16]) {
    let Registers { site, address, frame, stack, .. } = registers;
    alone(|| match site.kind {
        Kind::Copy => copies::by_code(site, *address, stack[1], stack[2], *frame),
        Kind::Computed | Kind::Assigned | Kind::Passed => {
            match is_non_finite(stack[2], site.size.into()) {
                true => non_finite::stored(site, *address, stack[2], *frame),
                false => ghosts::stored(site, *address, stack[2], *frame),
            }
        }
        Kind::Use if ghosts::is_followed(memory::record(*address)) => {
            ghosts::used(site, *address, *frame)
        }
        Kind::Use => unset::used(site, *address, *frame),
        Kind::LoopHead => clock::pass(site, *frame),
        Kind::LoopExit => clock::leave(),
        Kind::Before => calls::before(registers, vectors),
        Kind::After => calls::after(registers),
        Kind::Bounds => faults::bounds(registers),
        Kind::Overflow => faults::overflow(site),
        Kind::Function | Kind::Alias | Kind::Variable | Kind::Partial => {}
    });
}
