//! Shared memory of kernels that another compiler built, which is in no region and has no shadow.
//! CUDA Fortran asks about each access, and words the findings itself.

use haloscope_gpu_abi::code::{Access, SharedVerdict};
use haloscope_runtime::Stack;
use rustc_hash::FxHashMap;

use super::SeenSite;
use super::access::{number, remember, unordered};
use super::now::{Class, NOW};
use super::race::{self, Clash, Relation};
use super::report::{Touch, writes};
use crate::during_kernel;
use crate::memory::shadow::History;

#[derive(Default)]
pub struct Cells {
    /// By address, each with the value that was last written.
    all: FxHashMap<usize, (History, u64)>,
    /// The number of each caller's site.
    sites: FxHashMap<usize, usize>,
}

impl Cells {
    pub fn begin_block(&mut self) {
        self.all.clear();
    }
}

/// A write has been made already, and `value` stands for what it stored.
#[unsafe(no_mangle)]
unsafe extern "C" fn __haloscope_shared(
    address: usize,
    access: Access,
    value: u64,
    caller: usize,
) -> SharedVerdict {
    const CLASS: usize = Class::Shared as usize;
    // SAFETY: such kernels run on the thread that holds the lock.
    let (now, runtime) = unsafe { (NOW.get(), &mut *during_kernel()) };
    if !now.checking.get() {
        return SharedVerdict::Fine;
    }
    let site = runtime.checker.foreign.sites.get(&caller).copied().unwrap_or_else(|| {
        let site = number(
            runtime,
            SeenSite { access, bytes: 0, is_librarys: false, trace: Stack::of_return(caller) },
        );
        *runtime.checker.foreign.sites.entry(caller).or_insert(site)
    });
    let touch = Touch {
        address,
        bytes: 0,
        access,
        stamp: now.me.get().with_site(site),
        is_librarys: false,
    };
    let (cell, old) = runtime.checker.foreign.all.get(&address).cloned().unwrap_or_default();
    let is_unwritten = cell.write.get() < now.settled[CLASS].get().start;
    let keeps_value = touch.writes() && !is_unwritten && value == old;
    // The lanes of a warp go through these accesses together.
    let races = |&earlier: &_| {
        let clash = Clash { earlier, cell: &cell, keeps_value };
        race::find(runtime, now, true, &touch, &clash) == Some(Relation::Block)
    };
    let verdict = match unordered(now, CLASS, &cell, &touch).find(races) {
        Some(earlier) => {
            let SeenSite { access, trace, .. } = &runtime.checker.sites[earlier.site()];
            let (_, thread) = runtime.checker.place(earlier);
            SharedVerdict::Race { thread, wrote: writes(*access), caller: trace.0[0] }
        }
        None if is_unwritten && !touch.writes() => SharedVerdict::Unwritten,
        None => SharedVerdict::Fine,
    };
    remember(runtime, now, CLASS, &cell, &touch);
    runtime.checker.foreign.all.insert(address, (cell, if touch.writes() { value } else { old }));
    verdict
}
