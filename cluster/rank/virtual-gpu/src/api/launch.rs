//! Launching kernels, and asking about them.

use std::cell::RefCell;

use haloscope_gpu_abi::code::{Arguments, SHARED_BYTES};
use haloscope_gpu_abi::debug::MAX_THREADS;
use haloscope_runtime::Stack;

use super::{Out, UNSEEN, answer, conclude, hip, with};
use crate::check;
use crate::check::launch::{self, Failure};
use crate::error::{Code, Result};
use crate::graphs::{KernelCall, Work};
use crate::grid::{Configuration, Launch, Shape};
use crate::lock::Lock;
use crate::modules::Kernel;
use crate::{Runtime, run};

#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct Dim3(pub [u32; 3]);

#[derive(Default)]
struct Chevrons {
    /// A launch's arguments may launch kernels too.
    pushed: Vec<Configuration>,
    /// The one that a stub is about to launch.
    popped: Option<Configuration>,
}

thread_local! {
    // Never dropped, since a static object's destructor may launch after the thread's storage ends.
    static CHEVRONS: std::mem::ManuallyDrop<RefCell<Chevrons>> = Default::default();
}

#[repr(C)]
struct FunctionAttributes {
    shared_bytes: usize,
    constant_bytes: usize,
    local_bytes: usize,
    max_threads: u32,
    max_dynamic_shared_bytes: u32,
    registers: u32,
}

impl Runtime {
    pub(super) fn kernel(&self, handle: usize) -> Result<&'static Kernel> {
        self.modules.kernel(handle).ok_or(Code::INVALID_DEVICE_FUNCTION)
    }

    /// Issues a launch, and lands the copies that come before it.
    fn prepare(
        &mut self,
        handle: usize,
        asked: &Configuration,
        arguments: Arguments,
    ) -> std::result::Result<Launch, Failure> {
        let Configuration { shape, shared_bytes, .. } = *asked;
        let because = |reason: &'static str| move |code| Failure::new(code, reason);
        let kernel =
            self.kernel(handle).map_err(because("the virtual GPU's compiler did not build it"))?;
        let device = self.use_device().map_err(because("no device is visible"))?;
        let stream = self.stream(asked.stream).map_err(because("its stream does not exist"))?;
        launch::validate(self, kernel, shape, shared_bytes)?;

        let trace = asked.trace.clone().unwrap_or_else(|| self.trace());
        let owner = self.streams.get(stream).device;
        launch::validate_stream(self, kernel, device, owner, &trace)?;
        self.bring_variables(stream);
        let (_, clock) = self.issue(stream, kernel.called(), trace);
        self.streams.land(&clock);
        if run::may_stop_in(kernel) {
            self.memory.drop_guards();
        }
        let launch =
            Launch { kernel, shape, shared_bytes, arguments, device: self.node().visible[device] };
        check::begin_kernel(self, &launch);
        Ok(launch)
    }
}

#[unsafe(no_mangle)]
extern "C" fn __hipPushCallConfiguration(
    grid: Dim3,
    block: Dim3,
    shared_bytes: usize,
    stream: usize,
) -> Code {
    let trace = with(|runtime| runtime.is_checking().then(Stack::here));
    let asked = Configuration {
        shape: Shape { grid: grid.0, block: block.0 },
        shared_bytes,
        stream,
        trace,
    };
    CHEVRONS.with(|chevrons| chevrons.borrow_mut().pushed.push(asked));
    Code::SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn __hipPopCallConfiguration(
    grid: &mut Dim3,
    block: &mut Dim3,
    shared_bytes: &mut usize,
    stream: &mut usize,
) -> Code {
    CHEVRONS.with(|chevrons| {
        let chevrons = &mut *chevrons.borrow_mut();
        chevrons.popped = chevrons.pushed.pop();
        let Some(asked) = &chevrons.popped else { return Code::MISSING_CONFIGURATION };
        (grid.0, block.0) = (asked.shape.grid, asked.shape.block);
        (*shared_bytes, *stream) = (asked.shared_bytes, asked.stream);
        Code::SUCCESS
    })
}

#[unsafe(no_mangle)]
extern "C" fn hipLaunchKernel(
    handle: usize,
    grid: Dim3,
    block: Dim3,
    arguments: Arguments,
    shared_bytes: usize,
    stream: usize,
) -> Code {
    let popped = CHEVRONS.with(|chevrons| chevrons.borrow_mut().popped.take());
    let (is_direct, shape) = (popped.is_none(), Shape { grid: grid.0, block: block.0 });
    let asked = popped.unwrap_or(Configuration { shape, shared_bytes, stream, trace: None });
    let is_captured = with(|runtime| {
        let Ok(kernel) = runtime.kernel(handle) else { return false };
        let call = || Work::Kernel(KernelCall::new(handle, kernel, asked.clone(), arguments));
        runtime.graphs.capture(stream, call)
    });
    if is_captured { conclude(Ok(())) } else { launch(handle, &asked, arguments, is_direct) }
}

/// `is_direct` if the program is given the result.
pub(super) fn launch(
    handle: usize,
    asked: &Configuration,
    arguments: Arguments,
    is_direct: bool,
) -> Code {
    let mut lock = Lock::take();
    let prepared = lock.runtime().prepare(handle, asked, arguments);
    let (result, unseen) = match prepared {
        Ok(launch) => {
            launch.run(&mut lock);
            check::end_kernel(&mut lock.runtime());
            (Ok(()), None)
        }
        Err(failure) => {
            let runtime = &mut *lock.runtime();
            let name = runtime.kernel(handle).map_or("A kernel", Kernel::called);
            let trace = asked.trace.clone().unwrap_or_else(Stack::here);
            (Err(failure.code), launch::report(runtime, name, &failure, &trace, is_direct))
        }
    };
    drop(lock);
    let code = conclude(result);
    if unseen.is_some() {
        UNSEEN.set(unseen);
    }
    code
}

fn blocks_per_unit(kernel: &Kernel, threads: usize, shared_bytes: usize) -> usize {
    let shared = shared_bytes.saturating_add(kernel.code.shared_bytes);
    (2 * MAX_THREADS / threads).min(SHARED_BYTES / shared.max(1)).min(32)
}

hip! {
    fn hipFuncSetCacheConfig(kernel: usize, _config: u32) { with(|r| r.kernel(kernel).map(drop)) }

    fn hipFuncSetAttribute(kernel: usize, _attribute: u32, value: i32) {
        with(|runtime| runtime.kernel(kernel))?;
        Code::INVALID_VALUE.unless(value <= SHARED_BYTES as i32)
    }

    fn hipFuncGetAttributes(out: Out<FunctionAttributes>, kernel: usize) {
        answer(out, |runtime| {
            let code = runtime.kernel(kernel)?.code;
            Ok(FunctionAttributes {
                shared_bytes: code.shared_bytes,
                constant_bytes: 0,
                local_bytes: 0,
                max_threads: code.max_threads as u32,
                max_dynamic_shared_bytes: (SHARED_BYTES - code.shared_bytes) as u32,
                registers: 0,
            })
        })
    }

    fn hipOccupancyMaxActiveBlocksPerMultiprocessor(
        out: Out<i32>, kernel: usize, threads: i32, shared_bytes: usize,
    ) {
        Code::INVALID_VALUE.unless(threads > 0)?;
        answer(out, |r| Ok(blocks_per_unit(r.kernel(kernel)?, threads as usize, shared_bytes) as i32))
    }

    fn hipOccupancyMaxPotentialBlockSize(
        blocks: Out<i32>, threads: Out<i32>, kernel: usize, shared_bytes: usize, most: i32,
    ) {
        let kernel = with(|runtime| runtime.kernel(kernel))?;
        let best = (kernel.code.max_threads as i32).min(if most > 0 { most } else { i32::MAX });
        let per_unit = blocks_per_unit(kernel, best as usize, shared_bytes) as i32;
        answer(blocks, |runtime| Ok(per_unit * runtime.describe(0)?.compute_units as i32))?;
        answer(threads, |_| Ok(best))
    }
}
