//! Runs the threads of a launch.

mod debug;
mod fibers;
mod hooks;
mod lanes;
mod loops;
mod replay;
mod workers;

use haloscope_gpu_abi::code::{RunThread, Style};

pub use debug::{is_watched, may_stop_in};
pub use replay::READINGS;

use crate::check::NOW;
use crate::during_kernel;
use crate::grid::{Launch, coordinates};
use crate::lock::Lock;
use replay::{Order, Region};

impl Launch {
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
        unsafe { NOW.get() }.me.update(|me| me.with_thread(thread));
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
        let mut region = Region::begin();
        for (block, index) in coordinates(self.shape.grid).enumerate() {
            self.set_index(1, index);
            // SAFETY: the lock is held, and no device code is running.
            unsafe {
                if NOW.get().checking.get() {
                    during_kernel().checker.begin_block(NOW.get());
                }
            }
            let order = region.order(
                debug::serial(),
                block as u64,
                debug::wants_stepped(self, block as u64),
            );
            debug::begin_block(block as u64, order != Order::Free);
            if order != Order::Free || self.kernel.code.style == Style::Fibers {
                fibers::run_block(self, &threads, &region);
            } else {
                self.run_in_turn(&threads, &region);
            }
        }
    }

    #[inline(never)]
    fn run_in_turn(&self, threads: &[[u32; 3]], region: &Region) {
        let marker = 0u8;
        // SAFETY: the lock is held, and no device code is running.
        unsafe { NOW.get() }.stack_top.set(&raw const marker as usize);
        for (thread, &index) in threads.iter().enumerate() {
            self.switch_to(thread, index);
            region.resume(thread, 0);
            self.run_thread();
        }
    }
}
