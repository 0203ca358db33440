//! Runs the threads of a launch.

mod debug;
mod fibers;
mod hooks;
mod lanes;
mod loops;
mod replay;
mod workers;

use std::sync::LazyLock;

use haloscope_base::settings;
use haloscope_gpu_abi::code::{RunThread, Style};

pub use debug::{is_watched, may_stop_in};
pub use replay::READINGS;

use crate::check::{NOW, short_launch};
use crate::during_kernel;
use crate::grid::{Launch, coordinates, unflatten, volume};
use crate::lock::Lock;
use replay::{Order, Region};

static IS_BACKWARDS: LazyLock<bool> =
    LazyLock::new(|| haloscope_runtime::is_set(settings::OTHER_GPU_ORDER));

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
            _ => loops::run(self),
        }
        debug::end_launch();
    }

    fn run_blocks(&self) {
        self.set_index(2, self.shape.block);
        self.set_index(3, self.shape.grid);
        let threads: Vec<_> = coordinates(self.shape.block).collect();
        let (blocks, is_backwards) = (volume(self.shape.grid), *IS_BACKWARDS);
        let mut region = Region::begin();
        for block in 0..blocks {
            self.set_index(
                1,
                unflatten(if is_backwards { blocks - 1 - block } else { block }, self.shape.grid),
            );
            // SAFETY: the lock is held, and no device code is running.
            unsafe {
                if NOW.get().checking.get() {
                    during_kernel().checker.begin_block(NOW.get());
                }
            }
            let order = region.order(debug::serial(), block, debug::wants_stepped(self, block));
            debug::begin_block(block, order != Order::Free);
            self.run_block(&threads, &region);
        }
        // SAFETY: the lock is held, and no device code is running.
        if is_backwards && unsafe { NOW.get() }.checking.get() {
            short_launch::look_beyond(self, |index| {
                self.set_index(1, index);
                self.run_block(&threads, &region);
            });
        }
    }

    fn run_block(&self, threads: &[[u32; 3]], region: &Region) {
        match region.order != Order::Free || self.kernel.code.style == Style::Fibers {
            true => fibers::run_block(self, threads, region),
            false => self.run_in_turn(threads, region),
        }
    }

    #[inline(never)]
    fn run_in_turn(&self, threads: &[[u32; 3]], region: &Region) {
        let marker = 0u8;
        // SAFETY: the lock is held, and no device code is running.
        unsafe { NOW.get() }.stack_top.set(&raw const marker as usize);
        let is_backwards = *IS_BACKWARDS;
        for turn in 0..threads.len() {
            let thread = if is_backwards { threads.len() - 1 - turn } else { turn };
            self.switch_to(thread, threads[thread]);
            region.resume(thread, 0);
            self.run_thread();
        }
    }
}
