//! `gpu.short-launch`: a kernel's own bounds admit threads that its grid does not have.
//!
//! Blocks beyond the grid are run with their stores turned aside. One far beyond must do nothing, which
//! shows that the kernel has a bound. One just beyond must then have nothing left to do.

use std::cell::{Cell, RefCell};

use haloscope_base::Severity;
use haloscope_runtime::Stack;
use haloscope_runtime::reports::{self, Key};

use super::NOW;
use super::report::{InRegion, found};
use crate::during_kernel;
use crate::grid::Launch;
use crate::lock::Locked;
use crate::memory::shadow::Stamp;
use crate::memory::{Kind, RegionRef};

const CODE: &str = "gpu.short-launch";
/// Of each line that launches.
const MOST_PROBED: usize = 4;
/// In threads. An index that is made from it still fits an `int`.
const FAR: u32 = 1 << 28;

#[derive(Default)]
struct Probe {
    has_strayed: bool,
    /// The first store to a cell that the kernel has not written, and its line.
    missed: Option<(RegionRef, usize, Stack)>,
    has_stored: bool,
}

struct Missed {
    key: Key,
    kernel: &'static str,
    region: RegionRef,
    offset: usize,
}

static IS_PROBING: Locked<Cell<bool>> = Locked::new(Cell::new(false));
static PROBE: Locked<RefCell<Option<Probe>>> = Locked::new(RefCell::new(None));
static PROBED: Locked<RefCell<Vec<Stack>>> = Locked::new(RefCell::new(Vec::new()));
static MISSED: Locked<RefCell<Vec<Missed>>> = Locked::new(RefCell::new(Vec::new()));

/// The address for an access that is not checked.
#[inline(always)]
pub fn unchecked(address: usize, bytes: usize, writes: bool) -> usize {
    // SAFETY: it changes only while the launching thread alone runs device code.
    if unsafe { IS_PROBING.get() }.get() { probed(address, bytes, writes) } else { address }
}

/// Whether some launch of this kernel was the last to write there.
fn is_written_by(kernel: &str, region: RegionRef, offset: usize) -> bool {
    // SAFETY: the launch holds the lock, and the reference ends here.
    let checker = &unsafe { during_kernel() }.checker;
    let last = region
        .shadow
        .cells(&(offset..offset + 1))
        .first()
        .map_or(Stamp::NEVER, |it| it.write.get());
    last > Stamp::LONG_AGO && checker.work_of(last).is_none_or(|it| it.name == kernel)
}

#[cold]
fn probed(address: usize, bytes: usize, writes: bool) -> usize {
    let marker = 0u8;
    // SAFETY: the launch holds the lock, and no reference to any of them.
    let (now, mut probe) = unsafe { (NOW.get(), PROBE.get().borrow_mut()) };
    // SAFETY: as above, and each reference ends before the next is made.
    let runtime = || unsafe { during_kernel() };
    let Some(probe) = probe
        .as_mut()
        .filter(|_| !(&raw const marker as usize..now.stack_top.get()).contains(&address))
    else {
        return address;
    };
    let region = runtime().memory.around(address).filter(|it| it.holds(address, bytes));
    match region {
        Some(region) if !writes || region.kind == Kind::Shared => {
            return address + (region.alias & now.alias_mask.get());
        }
        Some(region) => {
            let (kernel, offset) = (runtime().checker.work().name, address - region.base);
            probe.has_stored = true;
            if probe.missed.is_none()
                && !region.shadow.untracked.get()
                && !is_written_by(kernel, region, offset)
            {
                probe.missed = Some((region, offset, Stack::here()));
            }
        }
        None => probe.has_strayed = true,
    }
    runtime().checker.scratch(writes, bytes)
}

/// After a checked launch. `run` runs the block with these coordinates.
pub fn look_beyond(launch: &Launch, mut run: impl FnMut([u32; 3])) {
    // SAFETY: the launch holds the lock, and no device code is running.
    let (now, is_probing, probe, probed, missed) =
        unsafe { (NOW.get(), IS_PROBING.get(), PROBE.get(), PROBED.get(), MISSED.get()) };
    // SAFETY: as above, and each reference ends before the next is made.
    let work = || unsafe { during_kernel() }.checker.work().trace.clone();
    let (kernel, trace) = (launch.kernel.called(), work());
    // A problem may be done in parts, a launch each.
    let is_done =
        |it: &mut Missed| it.kernel == kernel && is_written_by(kernel, it.region, it.offset);
    missed.borrow_mut().extract_if(.., is_done).for_each(|it| reports::withdraw(it.key));
    if probed.borrow().iter().filter(|it| **it == trace).count() == MOST_PROBED {
        return;
    }
    probed.borrow_mut().push(trace.clone());

    let mut try_block = |axis: usize, index: u32| {
        probe.replace(Some(Probe::default()));
        is_probing.set(true);
        now.checking.set(false);
        run(std::array::from_fn(|it| if it == axis { index } else { 0 }));
        is_probing.set(false);
        now.checking.set(true);
        probe.take().unwrap_or_default()
    };
    let (grid, block) = (launch.shape.grid, launch.shape.block);
    for axis in 0..3 {
        let Probe { missed: Some((region, offset, store)), has_strayed: false, .. } =
            try_block(axis, grid[axis])
        else {
            continue;
        };
        let far = try_block(axis, FAR / block[axis]);
        if far.has_stored || far.has_strayed {
            continue;
        }
        let (key, name) = (Key::new(CODE, &trace), ["x", "y", "z"][axis]);
        reports::report(key, Severity::Error, || {
            let symptom = format!(
                "No thread of {kernel} reaches part of {}. Along {name} the launch has {} × {} threads, and the kernel's own bounds admit more.",
                region.description(),
                grid[axis],
                block[axis]
            );
            let diagnosis = "Round the number of blocks up, and divide by the size that the blocks have along the same axis.";
            found(symptom, diagnosis, &trace)
                .see("one more block would store here", store.site())
                .region(region, region.shown(offset))
                .with("kernel", kernel)
        });
        missed.borrow_mut().push(Missed { key, kernel, region, offset });
    }
}
