//! Counts the passes of whichever loop is outermost, which in a solver are its time steps.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex};

use haloscope_trail::record::{CLEAN, CLOCK_SHIFT, CLOCKS, Extra, UPPER};
use haloscope_trail::site::Site;
use haloscope_trail::table::{MOST_STRETCHES, STRETCH_COUNT, STRETCHES, TABLE};

use crate::memory::word;
use crate::{lines, locked, modules, transcript};

/// An extra with no source, for a copy that is made now.
pub static FRESH_EXTRA: AtomicU64 = AtomicU64::new(CLEAN | UPPER);

/// Of each loop. How many more are counted may differ between runs.
const MARKED_PASSES: u64 = 1 << 16;

struct Clock {
    running: Option<Running>,
}

struct Running {
    site: &'static Site,
    frame: u64,
    /// A loop over cells must leave ticks for the loop over time that follows it.
    until: u64,
    start: u64,
}

static CLOCK: Mutex<Clock> = Mutex::new(Clock { running: None });

/// Only the main thread's loops count, and every other stack lies below its stack.
pub static MAIN_STACK: LazyLock<std::ops::Range<u64>> = LazyLock::new(|| {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both only report. The random bytes lie at the top of the stack.
    let top = unsafe {
        libc::getrlimit(libc::RLIMIT_STACK, &mut limit);
        libc::getauxval(libc::AT_RANDOM)
    };
    top - limit.rlim_cur.min(1 << 38)..top
});

pub fn now() -> u64 {
    word(TABLE).load(Relaxed)
}

/// For a module that has just come.
pub fn publish() {
    locked(&CLOCK).publish();
}

impl Clock {
    fn publish(&self) {
        FRESH_EXTRA.store(Extra::new(0, now()).0, Relaxed);
        modules::each(|module| {
            module.fresh_extra.store(FRESH_EXTRA.load(Relaxed), Relaxed);
            module.clock.store(now() << CLOCK_SHIFT, Relaxed);
            module
                .owner
                .store(self.running.as_ref().map_or(MAIN_STACK.start, |it| it.frame), Relaxed);
        });
    }

    fn stop(&mut self) {
        if let Some(Running { site, .. }) = self.running.take() {
            site.cache.store(0, Relaxed);
            begin_stretch(0);
            transcript::pass(site.pc(), true);
        }
    }
}

/// Returns whether there is room for it, and for the one that must end it.
fn begin_stretch(pc: u64) -> bool {
    let count = word(STRETCH_COUNT).load(Relaxed);
    let needed = if pc == 0 { 1 } else { 2 };
    let has_room = count + needed <= MOST_STRETCHES && now() + 2 * needed < CLOCKS;
    if has_room {
        word(STRETCHES + 16 * count).store(word(TABLE).fetch_add(1, Relaxed) + 1, Relaxed);
        word(STRETCHES + 16 * count + 8).store(pc, Relaxed);
        word(STRETCH_COUNT).store(count + 1, Relaxed);
    }
    has_room
}

pub fn pass(site: &'static Site, frame: u64) {
    let mut clock = locked(&CLOCK);
    match &clock.running {
        Some(it) if std::ptr::eq(it.site, site) && it.frame == frame && now() < it.until => {
            word(TABLE).fetch_add(1, Relaxed);
            if now() - it.start < MARKED_PASSES {
                lines::mark();
            }
        }
        Some(it) if std::ptr::eq(it.site, site) && it.frame == frame => {
            site.cache.store(1, Relaxed);
            begin_stretch(0);
        }
        _ => {
            clock.stop();
            let until = if begin_stretch(site.pc()) { now() + (CLOCKS - now()) / 16 } else { 0 };
            clock.running = Some(Running { site, frame, until, start: now() });
        }
    }
    transcript::pass(site.pc(), false);
    clock.publish();
}

pub fn leave() {
    let mut clock = locked(&CLOCK);
    clock.stop();
    clock.publish();
}

/// A team or a kernel begins. Returns whether it is a region.
pub extern "C" fn fork() -> bool {
    lines::fork(|| {
        if transcript::is_whole() {
            transcript::launched(crate::frames::caller().0);
        }
    })
}
