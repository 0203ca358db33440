//! Preloaded into a program that was built with history.
//!
//! The program's own code keeps most records. It comes here for a copy that it has not made before,
//! for a value that is unset or not finite, and around calls of libraries.

mod allocator;
mod blocks;
mod calls;
mod clock;
mod copies;
mod devices;
mod entry;
mod faults;
mod frames;
mod ghosts;
mod guards;
mod inside;
mod journal;
mod lines;
mod memory;
mod messages;
mod modules;
mod non_finite;
mod operands;
mod paths;
mod registers;
mod shortcuts;
mod sieves;
mod sought;
mod transcript;
mod unset;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use haloscope_runtime::{Stack, reports, unchecked};
use haloscope_trail::record::{CLEAN, MASK, PLANE, RECORDS, Record, WIDE, WINDOWS};
use haloscope_trail::site::{Kind, Module, PRIVATE, Site};
use haloscope_trail::table::{Node, TABLE, What};

/// Whether the records have their addresses.
static IS_READY: LazyLock<bool> = LazyLock::new(|| {
    let table = (TABLE, haloscope_trail::dial::END - TABLE);
    if let Err(error) = WINDOWS.into_iter().chain([table]).try_for_each(memory::reserve) {
        unchecked!(
            "values have no history and were not checked, as addresses could not be reserved: {error}. That needs `ulimit -v unlimited`, and vm.overcommit_memory other than 2."
        );
        return false;
    }
    paths::begin();
    ghosts::begin();
    lines::begin();
    extern "C" fn at_exit() {
        reports::flush(true);
        lines::tell_last();
        inside::alone(transcript::finish);
    }
    // SAFETY: the functions live as long as the library.
    unsafe {
        libc::atexit(at_exit);
        libc::pthread_atfork(None, None, Some(inside::retire));
    }
    true
});

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The line of the instruction at `pc`.
fn place(pc: u64) -> haloscope_base::Site {
    Stack::of_return(pc as usize + 1).site()
}

/// # Safety
/// The arguments are those of the constructor in `module.s`.
#[unsafe(no_mangle)]
unsafe extern "C" fn haloscope_history_attach_3(
    module: &'static Module,
    first: *const Site,
    end: *const Site,
) {
    if first.is_null() || !*IS_READY {
        return;
    }
    // SAFETY: the linker has put these around the module's sites, and the module now stays loaded.
    let sites = unsafe {
        memory::keep_loaded(first as u64);
        std::slice::from_raw_parts(first, end.offset_from(first) as usize)
    };
    for site in sites {
        let (what, flags) = match site.kind {
            Kind::Variable => (What::NeverWritten, 0),
            Kind::Computed => (What::Computed, CLEAN),
            Kind::Assigned => (What::Assigned, CLEAN),
            Kind::Passed => (What::Passed, CLEAN),
            Kind::Partial => (What::Partial, CLEAN),
            _ => continue,
        };
        let mut node = Node::new(what, site.pc());
        node.is_passing = site.has(PRIVATE).into();
        node.detail = site.name();
        let width = if site.size == 8 { WIDE } else { 0 };
        site.tag.store(Record::new(flags | width, paths::add(node), 0, 0).0, Relaxed);
    }
    modules::add(module);
    frames::learn(sites);
    calls::find_callees(sites);
    clock::publish();
    entry::connect(module);
    sought::prepare(module, sites);
    module.mask.store(MASK, Relaxed);
    module.records.store(RECORDS, Relaxed);
    module.extras.store(RECORDS + PLANE, Relaxed);
    module.float_mask.store(MASK, Relaxed);
    transcript::learn(sites);
}
