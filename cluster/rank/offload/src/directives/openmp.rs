//! OpenMP's routines for devices, and the points at which its tasks are waited for.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use haloscope_runtime::unchecked;

use super::clang::HAS_DEPEND;
use super::directive::{Data, Directive};
use super::mapping::{Block, Mapping, Side};
use super::queues::{Order, Queue, Wait};
use super::{DEVICES, IS_OURS, IS_UNIFIED, RUNNING, image, with};
use crate::next;

/// All work with a `depend` clause is taken to be in order. OpenACC's queues are small numbers.
const DEPENDENT: Queue = 1 << 40;

pub fn default_device() -> i32 {
    next!("omp_get_default_device", extern "C" fn() -> i32)()
}

pub fn order(is_nowait: bool, has_depend: bool) -> Order {
    static LAST: AtomicI64 = AtomicI64::new(DEPENDENT);
    let after = if has_depend { Wait::For(vec![DEPENDENT]) } else { Wait::Nothing };
    let is_in_team = next!("omp_get_level", extern "C" fn() -> i32)() > 0;
    if is_nowait && is_in_team {
        unchecked!("`nowait` inside a parallel region was not checked for a missing wait.");
    }
    let queue = || if has_depend { DEPENDENT } else { LAST.fetch_add(1, Relaxed) + 1 };
    Order { queue: (is_nowait && !is_in_team).then(queue), after }
}

fn wait(after: Wait) {
    if *IS_OURS && RUNNING.load(Relaxed) < 0 {
        with(|state| state.queues.wait(&Order { queue: None, after }));
    }
}

type Words = extern "C-unwind" fn(
    usize,
    usize,
    usize,
    usize,
    usize,
    usize,
    usize,
    usize,
    usize,
    usize,
) -> usize;

/// Stands before functions of the host's runtime, which take up to ten words.
macro_rules! around {
    ($($($name:ident)+ => |$real:ident, $words:pat_param| $body:expr;)*) => {$($(
        #[unsafe(no_mangle)]
        extern "C-unwind" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize, h: usize, i: usize, j: usize) -> usize {
            let ($real, $words) = (|| next!(stringify!($name), Words)(a, b, c, d, e, f, g, h, i, j), [a, b, c, d, e, f, g, h, i, j]);
            $body
        }
    )+)*};
}

around! {
    GOMP_taskwait GOMP_taskgroup_end __kmpc_omp_taskwait __kmpc_end_taskgroup => |real, _| (real(), wait(Wait::All)).0;
    GOMP_taskwait_depend __kmpc_omp_taskwait_deps_51 __kmpc_omp_wait_deps => |real, _| (real(), wait(Wait::For(vec![DEPENDENT]))).0;
    // Its eighth argument lists the task's dependences.
    GOMP_task => |real, words| ((words[7] != 0).then(|| wait(Wait::For(vec![DEPENDENT]))), real()).1;
    // Outside a team, a task that is not a hidden helper's runs at once.
    __kmpc_omp_target_task_alloc => |real, [a, b, flags, d, e, f, ..]| {
        IS_TARGET.set(true);
        if *IS_OURS { next!("__kmpc_omp_task_alloc", Words)(a, b, flags, d, e, f, 0, 0, 0, 0) } else { real() }
    };
    __kmpc_omp_task_alloc => |real, _| (IS_TARGET.set(false), real()).1;
    __kmpc_omp_task_with_deps => |real, _| {
        (!IS_TARGET.get()).then(|| wait(Wait::For(vec![DEPENDENT])));
        let (outer, result) = (HAS_DEPEND.replace(true), real());
        HAS_DEPEND.set(outer);
        result
    };
}

thread_local! {
    /// Whether the last task to be made was for a `nowait` directive.
    static IS_TARGET: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// Defines routines that return a word or less, each with the names that C and Fortran give it.
macro_rules! routines {
    ($($($name:ident)+: $words:pat => $body:expr;)*) => {$(
        around! { $($name)+ => |real, words| {
            let $words = words;
            if *IS_OURS { $body as usize } else { real() }
        }; }
    )*};
}

fn device(number: usize) -> Option<usize> {
    super::chosen(number as i32).filter(|_| !*IS_UNIFIED)
}

pub fn allocate(bytes: usize, device: usize) -> usize {
    let block = Block::new(bytes, 0, image::place(None).pc());
    let start = block.start;
    with(|state| state.devices[device].blocks.insert(start, block));
    start
}

pub fn free(start: usize, device: usize) -> usize {
    with(|state| state.devices[device].blocks.remove(&start));
    0
}

/// For a routine, which has no entries.
pub fn routine(device: usize, order: Order) -> Directive {
    Directive { place: image::place(None), device, entries: Vec::new(), order, is_closing: false }
}

pub fn copy(to: usize, from: usize, bytes: usize, order: Order) -> usize {
    with(|state| {
        state.queues.begin(&routine(0, order));
        let is_on_device = |it: &mut super::Device| {
            it.around(to).is_some() || it.blocks.values().any(|it| it.range().contains(&to))
        };
        let side =
            if state.devices.iter_mut().any(is_on_device) { Side::Device } else { Side::Host };
        state.queues.copy(to..to + bytes, from..from + bytes, side, false, "the memory of a copy");
    });
    0
}

pub fn associate(host: usize, copy: usize, bytes: usize, device: usize) -> usize {
    let directive = routine(device, Order::default());
    let map =
        directive.map(&Data { name: image::name_of(&[host]), ..Data::default() }, "associated");
    let mut mapping = Mapping::new(host..host + bytes, Some(copy), map, directive.place);
    mapping.counts = [u32::MAX / 2; 2];
    with(|state| state.devices[device].insert(mapping));
    0
}

pub fn disassociate(host: usize, device: usize) -> usize {
    with(|state| state.devices[device].remove(host, &mut state.queues));
    0
}

pub fn on_device(host: usize, device: usize) -> Option<usize> {
    with(|state| Some(state.devices[device].at(host)?.on_device(host)))
}

/// Each table has a word for each dimension, the slowest first.
fn copy_box(
    starts: [usize; 2],
    element: usize,
    rank: usize,
    [volume, to_at, from_at, to_extent, from_extent]: [usize; 5],
) -> usize {
    if starts == [0; 2] {
        return i32::MAX as usize;
    }
    // SAFETY: the program passes so many in each.
    let word = |table: usize, axis: usize| unsafe { *(table as *const usize).add(axis) };
    let rows = (0..rank).fold(vec![[0; 2]], |rows, axis| {
        let count = if axis + 1 == rank { 1 } else { word(volume, axis) };
        let step = |[to, from]: [usize; 2], it| {
            [
                to * word(to_extent, axis) + word(to_at, axis) + it,
                from * word(from_extent, axis) + word(from_at, axis) + it,
            ]
        };
        rows.into_iter().flat_map(|row| (0..count).map(move |it| step(row, it))).collect()
    });
    let row = |[to, from]: [usize; 2]| {
        copy(
            starts[0] + to * element,
            starts[1] + from * element,
            word(volume, rank - 1) * element,
            Order::default(),
        )
    };
    rows.into_iter().map(row).sum()
}

routines! {
    omp_get_num_devices omp_get_num_devices_ omp_get_initial_device omp_get_initial_device_: [..] => *DEVICES;
    omp_is_initial_device omp_is_initial_device_ __haloscope_is_initial_device: [..] => RUNNING.load(Relaxed) < 0;
    omp_get_device_num omp_get_device_num_: [..] => u32::try_from(RUNNING.load(Relaxed)).unwrap_or(*DEVICES as u32);
    // SAFETY: any size may be asked for.
    omp_target_alloc: [bytes, number, ..] => device(number).map_or_else(|| unsafe { libc::malloc(bytes) } as usize, |it| allocate(bytes, it));
    // SAFETY: it came from the routine above.
    omp_target_free: [start, number, ..] => device(number).map_or_else(|| (unsafe { libc::free(start as _) }, 0).1, |it| free(start, it));
    omp_target_is_present: [host, number, ..] => device(number).is_none_or(|it| on_device(host, it).is_some());
    omp_get_mapped_ptr: [host, number, ..] => device(number).map_or(host, |it| on_device(host, it).unwrap_or(0));
    omp_target_memcpy: [to, from, bytes, to_offset, from_offset, ..] => copy(to + to_offset, from + from_offset, bytes, Order::default());
    omp_target_memcpy_rect: [to, from, element, rank, a, b, c, d, e, _] => copy_box([to, from], element, rank as u32 as usize, [a, b, c, d, e]);
    omp_target_associate_ptr: [host, copy, bytes, offset, number, ..] => device(number).map_or(0, |it| associate(host, copy + offset, bytes, it));
    omp_target_disassociate_ptr: [host, number, ..] => device(number).map_or(0, |it| disassociate(host, it));
}
