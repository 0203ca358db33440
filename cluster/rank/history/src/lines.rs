//! The rank's side of the dial: regions, tallies, and the alarm.

use std::cell::Cell;
use std::ffi::c_int;
use std::mem::offset_of;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex};

use haloscope_base::Fact;
use haloscope_base::moment::Tick;
use haloscope_runtime::marks::Marks;
use haloscope_trail::dial::{Count, DIAL, Dial, IN_REGION, MAIN, MOST_TALLIES, Tally};

use crate::locked;

/// 0 until there is a dial.
static MAIN_COUNT: AtomicU64 = AtomicU64::new(0);
static REGIONS: AtomicU64 = AtomicU64::new(0);
/// How many teams and kernels the main thread is in. Only the outermost is a region.
static DEPTH: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// The last region in which this thread has had a part.
    static SHARED: Cell<u64> = const { Cell::new(0) };
}

fn with_dial<T>(work: impl FnOnce(&mut Dial, &mut Count) -> T) -> T {
    // SAFETY: both are mapped, and plain numbers. A region's threads only read what the main thread
    // has set before it, and a debugger writes while they are stopped.
    unsafe { work(&mut *(DIAL as *mut Dial), &mut *Count::own()) }
}

fn is_main() -> bool {
    MAIN_COUNT.load(Relaxed) == Count::own() as u64
}

pub fn begin() {
    MAIN_COUNT.store(Count::own() as u64, Relaxed);
    with_dial(|dial, own| (dial.main, *own) = (Count::own() as u64, dial.wound(MAIN, 0)));
}

pub extern "C" fn tick() -> Tick {
    let has_dial = MAIN_COUNT.load(Relaxed) != 0;
    has_dial.then(|| with_dial(|dial, own| dial.tick(*own))).flatten().unwrap_or_default()
}

pub fn is_off() -> bool {
    with_dial(|dial, _| dial.is_off != 0)
}

/// At a pass of the outermost loop, which lets the runs of a program without MPI be compared too.
pub fn mark() {
    static MARKS: LazyLock<Option<Mutex<Marks>>> =
        LazyLock::new(|| Marks::open(haloscope_base::tape::MARKS[1], 7).map(Mutex::new));
    if let Some(mut marks) = MARKS.as_ref().filter(|_| DEPTH.load(Relaxed) == 0).map(locked)
        && marks.count(0)
    {
        marks.mark(tick().lines, 0);
    }
}

pub fn tell_last() {
    // A child's lines are not the rank's.
    let is_rank =
        haloscope_runtime::rank_dir().and_then(|it| haloscope_base::process::program(&it));
    if is_main() && is_rank == Some(std::process::id()) {
        haloscope_runtime::reports::tell(Fact::LastLine(tick()));
    }
}

pub fn fork(before_region: impl FnOnce()) -> bool {
    let is_region = is_main() && DEPTH.fetch_add(1, Relaxed) == 0;
    if is_region {
        before_region();
        let region = REGIONS.fetch_add(1, Relaxed) + 1;
        with_dial(|dial, own| dial.inside = Tick { region, ..Tick::on_main_thread(own.lines()) });
    }
    is_region
}

pub extern "C" fn join() {
    if is_main() && DEPTH.fetch_sub(1, Relaxed) == 1 {
        with_dial(|dial, own| {
            let lines = std::mem::take(&mut dial.inside).lines;
            *own = dial.wound(MAIN, lines);
        });
    }
}

pub extern "C" fn resume(block: u64, thread: u64, lines: u64) {
    with_dial(|dial, own| {
        dial.inside.block = block;
        *own = dial.wound(IN_REGION + thread, lines);
    });
}

pub extern "C" fn aims_at(block: u64) -> bool {
    with_dial(|dial, _| dial.aims_at(block))
}

pub fn is_in_team() -> bool {
    SHARED.get() != 0 && with_dial(|dial, _| dial.inside.region) == SHARED.get()
}

/// A thread of a team begins some of its work.
pub fn share() {
    // SAFETY: where there is such a function, it has this type.
    static NUMBER: LazyLock<Option<extern "C" fn() -> c_int>> = LazyLock::new(|| unsafe {
        std::mem::transmute(
            haloscope_runtime::symbols::next(c"omp_get_thread_num", None).unwrap_or(0),
        )
    });
    let region = with_dial(|dial, _| dial.inside.region);
    if region != 0 && SHARED.replace(region) != region {
        resume(0, NUMBER.map_or(0, |number| number() as u64), 0);
    }
}

/// A tick has gone aside. Returns whether the thread is to trap.
pub fn ticked(tally: u64, lets_by: impl FnOnce(usize, bool) -> bool) -> bool {
    static COUNTING: Mutex<()> = Mutex::new(());
    let _alone = locked(&COUNTING);
    with_dial(|dial, own| {
        let tick = dial.tick(*own);
        let mut rings = own.counter == 0 && dial.target.lines != 0 && tick.is_some();
        let offset = (tally as usize).checked_sub(offset_of!(Dial, tallies));
        let slot = offset.map(|it| it / size_of::<Tally>());
        if let Some(sieve) = slot.and_then(|it| it.checked_sub(MOST_TALLIES)) {
            dial.has_rung |= u64::from(rings);
            return rings || dial.is_off == 0 && !lets_by(sieve, own.role == MAIN);
        }
        if let Some(tally) = slot.map(|it| &mut dial.tallies[it]) {
            tally.passes += 1;
            tally.latest = [tick.unwrap_or_default(), tally.latest[0]];
            tally.quick_below *= u64::from(own.role == MAIN);
            rings |= tally.passes == tally.limit;
        }
        dial.has_rung |= u64::from(rings);
        rings
    })
}
