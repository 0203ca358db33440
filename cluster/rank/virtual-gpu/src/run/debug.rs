//! The runtime's side of `haloscope_gpu_abi::debug`.
//!
//! A debugger reads and writes the state whenever the process is stopped, so accesses are volatile.

use std::cell::UnsafeCell;

use haloscope_gpu_abi::debug::{self, State, Thread};

use crate::grid::Launch;
use crate::lock::Locked;
use crate::modules::Kernel;

#[unsafe(export_name = "haloscope_gpu_state")]
// SAFETY: the state is all integers.
static STATE: Locked<UnsafeCell<State>> = Locked::new(unsafe { std::mem::zeroed() });

macro_rules! get {
    ($($field:tt)*) => {
        // SAFETY: the lock is held, and nothing keeps a reference to the state.
        unsafe { (&raw const (*STATE.get().get()).$($field)*).read_volatile() }
    };
}

macro_rules! set {
    ($value:expr => $($field:tt)*) => {{
        let value = $value;
        // SAFETY: the lock is held, and nothing keeps a reference to the state.
        unsafe { (&raw mut (*STATE.get().get()).$($field)*).write_volatile(value) }
    }};
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn haloscope_gpu_reached() {
    // Unlike an empty body, this is neither dropped nor merged with another function.
    set!(0 => control.target_block);
}

/// Whether a debugger watches memory, which must then be written at the program's own addresses.
pub fn is_watched() -> bool {
    get!(control.step_all) != 0
}

/// Whether a debugger wants to be able to stop in this kernel.
pub fn may_stop_in(kernel: &Kernel) -> bool {
    let module = kernel.module;
    let within = |[start, end]: [usize; 2], address: usize| (start..end).contains(&address);
    let reaches = |address: usize| {
        // SAFETY: the compiler wrote the table and its length.
        let all = unsafe { std::slice::from_raw_parts(module.kernels, module.kernel_count) };
        let is_own = || {
            all.iter().map(|k| k.entry).filter(|&e| e <= address).max() == Some(kernel.code.entry)
        };
        within(module.function_code, address) || (within(module.kernel_code, address) && is_own())
    };
    let breakpoints = (0..debug::MAX_BREAKPOINTS).map(|index| get!(control.breakpoints[index]));
    let mut breakpoints = breakpoints.take_while(|&address| address != 0);
    module.checked == 1
        && (get!(control.step_all) != 0 || breakpoints.any(|at| reaches(at as usize)))
}

pub fn begin_launch(launch: &Launch) {
    let module = launch.kernel.module;
    let started = debug::Launch {
        serial: get!(launch.serial) + 1,
        name: launch.kernel.c_name.as_ptr() as u64,
        grid: launch.shape.grid,
        block: launch.shape.block,
        wavefront: module.wavefront as u32,
        device: launch.device,
        current_block: 0,
        current_thread: 0,
        stepped: 0,
        turn: get!(launch.turn),
        thread_index: module.indices[0] as u64,
        dynamic_shared: module.dynamic_shared as u64,
        dynamic_shared_bytes: launch.shared_bytes as u64,
    };
    set!(started => launch);
}

pub fn end_launch() {
    set!(0 => launch.name);
    set!(0 => launch.stepped);
    set!(0 => control.target_block);
    next_turn();
}

pub fn serial() -> u64 {
    get!(launch.serial)
}

pub fn wants_stepped(launch: &Launch, block: u64) -> bool {
    match get!(control.target_block) {
        0 => may_stop_in(launch.kernel),
        target => target == block + 1 && launch.kernel.module.checked == 1,
    }
}

pub fn begin_block(block: u64, stepped: bool) {
    set!(block => launch.current_block);
    set!(stepped.into() => launch.stepped);
    next_turn();
}

/// Every thread of the block has a frame now.
pub fn block_is_ready() {
    if get!(control.target_block) == get!(launch.current_block) + 1 {
        haloscope_gpu_reached();
    }
}

pub fn next_turn() {
    set!(get!(launch.turn) + 1 => launch.turn);
    set!(0 => control.quiet);
}

pub fn set_thread(thread: usize) {
    set!(thread as u32 => launch.current_thread);
}

pub fn describe(thread: usize, description: Thread) {
    set!(description => threads[thread]);
}
