//! Runs the threads of a launch.

mod debug;
mod fibers;
mod hooks;
mod lanes;
mod loops;
mod workers;

use haloscope_gpu_abi::code::{Arguments, RunThread, Style};

pub use debug::{is_watched, may_stop_in};

use crate::check::NOW;
use crate::modules::Kernel;
use crate::runtime::{self, Lock};

#[derive(Clone, Copy, Default)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
}

pub fn volume(extent: [u32; 3]) -> u64 {
    extent.iter().map(|&length| u64::from(length)).product()
}

/// The coordinates of a linear index, with x fastest.
pub fn unflatten(index: u64, [width, height, _]: [u32; 3]) -> [u32; 3] {
    let (row, x) = (index / u64::from(width), index % u64::from(width));
    [x as u32, (row % u64::from(height)) as u32, (row / u64::from(height)) as u32]
}

/// The coordinates of each linear index in turn.
fn coordinates([width, height, depth]: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
    (0..depth).flat_map(move |z| (0..height).flat_map(move |y| (0..width).map(move |x| [x, y, z])))
}

#[derive(Clone, Copy)]
pub struct Launch {
    pub kernel: &'static Kernel,
    pub shape: Shape,
    pub shared_bytes: usize,
    pub arguments: Arguments,
    /// Counted over the node.
    pub device: u32,
}

// SAFETY: workers only read the arguments and the module's tables, while the launching thread waits.
unsafe impl Sync for Launch {}

impl Launch {
    pub fn integers(&self) -> Vec<u64> {
        let (ints, longs) = (self.kernel.code.int_parameters, self.kernel.code.long_parameters);
        // SAFETY: the compiler has marked the parameters that exist and have these types.
        let value = |index: usize| unsafe {
            let argument = *self.arguments.add(index);
            match ints >> index & 1 {
                1 => argument.cast::<u32>().read().into(),
                _ => argument.cast::<u64>().read(),
            }
        };
        (0..64).filter(|index| (ints | longs) >> index & 1 == 1).map(value).collect()
    }

    /// Sets `threadIdx` or another of `INDICES`.
    fn set_index(&self, which: usize, value: [u32; 3]) {
        // SAFETY: the module's tables point to these variables, and the lock is held.
        unsafe { self.kernel.module.indices[which].write(value) };
    }

    /// Makes this the thread that device code, checkers and debugger see.
    fn switch_to(&self, thread: usize, index: [u32; 3]) {
        self.set_index(0, index);
        debug::set_thread(thread);
        // SAFETY: the lock is held, and no device code is running.
        let now = unsafe { NOW.get() };
        now.me = now.me.with_thread(thread);
    }

    fn run_thread(&self) {
        // SAFETY: the kernel's style says that `run` has this type, and the stub packed the arguments.
        unsafe { std::mem::transmute::<*const _, RunThread>(self.kernel.code.run)(self.arguments) };
    }

    /// Takes the lock to show that it is held, and that nothing borrows the runtime.
    pub fn run(&self, _: &mut Lock) {
        debug::begin_launch(self);
        match self.kernel.code.style {
            Style::Threads | Style::Fibers => self.run_blocks(),
            Style::Rows | Style::LongRows | Style::Regions => loops::run(self),
        }
        debug::end_launch();
    }

    fn run_blocks(&self) {
        self.set_index(2, self.shape.block);
        self.set_index(3, self.shape.grid);
        let threads: Vec<_> = coordinates(self.shape.block).collect();
        for (block, index) in coordinates(self.shape.grid).enumerate() {
            self.set_index(1, index);
            // SAFETY: the lock is held, and no device code is running.
            let (now, runtime) = unsafe { (NOW.get(), runtime::during_kernel()) };
            if now.checking {
                runtime.checker.begin_block(now);
            }
            let stepped = debug::begin_block(self, block as u64);
            if stepped || self.kernel.code.style == Style::Fibers {
                fibers::run_block(self, &threads, stepped);
            } else {
                self.run_in_turn(&threads);
            }
        }
    }

    #[inline(never)]
    fn run_in_turn(&self, threads: &[[u32; 3]]) {
        let marker = 0u8;
        // SAFETY: the lock is held, and no device code is running.
        unsafe { NOW.get() }.stack_top = &raw const marker as usize;
        for (thread, &index) in threads.iter().enumerate() {
            self.switch_to(thread, index);
            self.run_thread();
        }
    }
}
