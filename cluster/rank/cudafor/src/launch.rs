//! From a call between chevrons to a launch on the virtual GPU.

use std::arch::naked_asm;
use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char, c_int};
use std::sync::{Mutex, Once};

use haloscope_gpu_abi::code::{Arguments, Kernel, Module, Style, VERSION};
use haloscope_gpu_abi::debug::MAX_THREADS;

use crate::call::{Call, repeat};
use crate::gpu::{self, Dim3, FatBinary};
use crate::report::error;
use crate::thread::{
    BLOCK, KERNEL, THREAD, Thread, haloscope_block_dim, haloscope_grid_dim, running_kernel,
};
use crate::{bounds, shared};

const WARP: u32 = 32;
/// "HIPF".
const FAT_BINARY_MAGIC: u32 = 0x4849_5046;

/// The compiler puts one beside each kernel.
#[repr(C)]
pub struct Descriptor {
    body: usize,
    end: usize,
    name: *const c_char,
    stack_words: usize,
    cooperates: usize,
    /// The device procedures of the whole program.
    function_code: [usize; 2],
    /// Its bytes of fixed shared memory, and of constant memory.
    sizes: &'static [usize; 2],
}

/// The descriptors that the virtual GPU knows. It is locked for a whole launch.
static REGISTERED: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

#[derive(Clone, Copy)]
struct Configuration {
    grid: Dim3,
    block: Dim3,
    shared_bytes: usize,
    stream: usize,
}

thread_local! {
    static CONFIGURED: Cell<Option<Configuration>> = const { Cell::new(None) };
    static RUNNING: Cell<Option<(*const Descriptor, *const Call)>> = const { Cell::new(None) };
}

impl Descriptor {
    fn name(&self) -> &'static CStr {
        // SAFETY: the compiler wrote a C string, in the program's own data.
        unsafe { CStr::from_ptr(self.name) }
    }

    /// Each kernel is a module of its own, which lives as long as the process.
    fn register(&'static self) {
        let id = CString::new(format!("cuda-fortran-{:x}", self.body))
            .expect("it has no NUL")
            .into_raw();
        let kernel = Kernel {
            name: self.name,
            style: if self.cooperates == 1 { Style::Fibers } else { Style::Threads },
            run: run_thread as *const _,
            entry: self.body,
            shared_bytes: 0,
            max_threads: MAX_THREADS as u64,
            frame_bytes: 0,
            int_parameters: 0,
            long_parameters: 0,
            parameter_bytes: std::ptr::null(),
            parameter_count: 0,
        };
        let module = Module {
            version: VERSION,
            id,
            targets: c"sm_80".as_ptr(),
            wavefront: WARP.into(),
            // Optimised kernels too keep their indices and shared arrays in plain globals.
            checked: 1,
            cuda: 1,
            kernels: Box::leak(Box::new(kernel)),
            kernel_count: 1,
            variables: std::ptr::dangling(),
            variable_count: 0,
            indices: [&THREAD, &BLOCK, &haloscope_block_dim, &haloscope_grid_dim]
                .map(|it| it.0.get()),
            dynamic_shared: shared::dynamic_memory(),
            kernel_code: [self.body, self.end],
            function_code: self.function_code,
        };
        let binary = FatBinary { magic: FAT_BINARY_MAGIC, version: 1, id, unused: 0 };
        // SAFETY: these are the calls that a HIP program makes, with records that are never freed.
        unsafe {
            gpu::__haloscope_register(Box::leak(Box::new(module)));
            let binary = gpu::__hipRegisterFatBinary(Box::leak(Box::new(binary)));
            gpu::__hipRegisterFunction(
                binary,
                std::ptr::from_ref(self).cast(),
                self.name,
                self.name,
            );
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn haloscope_configure(grid: &Dim3, block: &Dim3, shared_bytes: usize, stream: usize) {
    CONFIGURED.set(Some(Configuration { grid: *grid, block: *block, shared_bytes, stream }));
}

/// Reached through the kernel's stub.
extern "C" fn launch(descriptor: &'static Descriptor, call: &Call) {
    let Some(Configuration { grid, block, shared_bytes, stream }) = CONFIGURED.take() else {
        return misuse(&format!(
            "The kernel `{}` was called without chevrons, and did not run.",
            descriptor.name().to_string_lossy()
        ));
    };
    let mut registered = REGISTERED.lock().expect("a panic here ends the process");
    let host = std::ptr::from_ref(descriptor);
    if registered.insert(host as usize) {
        descriptor.register();
    }
    shared::begin_launch(shared_bytes);
    // So the virtual GPU knows that the launch was by chevrons, which return no error.
    gpu::__hipPushCallConfiguration(grid, block, shared_bytes, stream);
    gpu::__hipPopCallConfiguration(&mut Dim3::default(), &mut Dim3::default(), &mut 0, &mut 0);
    RUNNING.set(Some((host, call)));
    KERNEL.set(Some(descriptor.name()));
    // SAFETY: the kernel is registered, and takes its arguments from `RUNNING`.
    unsafe {
        gpu::hipLaunchKernel(host.cast(), grid, block, std::ptr::null(), shared_bytes, stream)
    };
    KERNEL.set(None);
}

unsafe extern "C" fn run_thread(_: Arguments) {
    let (descriptor, call) = RUNNING.get().expect("kernels run at their launch");
    // SAFETY: `launch` is still waiting, and the compiler has counted the words.
    unsafe { repeat(&*call, (*descriptor).body, (*descriptor).stack_words) }
}

#[unsafe(no_mangle)]
extern "C" fn haloscope_launched() {
    bounds::forget_arrays();
    if CONFIGURED.take().is_some() {
        misuse(
            "A subroutine that is not a kernel was called with chevrons, and ran once on the host.",
        );
    }
}

fn misuse(symptom: &str) {
    let advice = "Declare a kernel with `attributes(global)`, and launch it with `call name<<<grid, block>>>(…)`.";
    error("gpu.launch-failed", symptom, advice);
}

/// Called at a barrier across a grid of several blocks. What came after it would be wrong.
#[unsafe(no_mangle)]
extern "C" fn haloscope_grid_barrier() {
    let symptom = format!(
        "The kernel `{}` waits for its whole grid, but the virtual GPU runs one block at a time.",
        running_kernel().unwrap_or_default()
    );
    let advice = "This is a limit of the virtual GPU, and need be no bug. Launch it with `<<<*, block>>>`, which gives it one block.";
    error("gpu.launch-failed", &symptom, advice);
    // SAFETY: the process ends here, without the exit handlers that would wait for this launch.
    unsafe { libc::_exit(1) }
}

/// A kernel's stub starts by taking the address of its descriptor.
#[unsafe(no_mangle)]
unsafe extern "C" fn haloscope_kernel_sizes(
    procedure: *const u8,
    shared: &mut usize,
    constant: &mut usize,
) -> c_int {
    const LEA_INTO_R11: [u8; 3] = [0x4c, 0x8d, 0x1d];
    // SAFETY: Fortran passes the address of code, and only stubs start with that instruction.
    let descriptor = unsafe {
        if procedure.cast::<[u8; 3]>().read() != LEA_INTO_R11 {
            return gpu::INVALID_DEVICE_FUNCTION;
        }
        let distance = procedure.add(3).cast::<i32>().read_unaligned();
        &*procedure.add(7).wrapping_offset(distance as isize).cast::<Descriptor>()
    };
    [*shared, *constant] = *descriptor.sizes;
    0
}

/// The loop runs on the host's thread. An empty launch makes the device the one in use.
#[unsafe(no_mangle)]
extern "C" fn haloscope_kernel_loop() {
    static ANNOUNCED: Once = Once::new();
    extern "C" fn nothing() {}
    ANNOUNCED.call_once(|| {
        let (body, name, one) =
            (nothing as *const () as usize, c"cuf kernel do".as_ptr(), Dim3([1; 3]));
        let empty = Descriptor {
            body,
            end: body,
            name,
            stack_words: 0,
            cooperates: 0,
            function_code: [0; 2],
            sizes: &[0; 2],
        };
        haloscope_configure(&one, &one, 0, 0);
        // SAFETY: any bytes make a `Call`, and with no words its stack is not read.
        launch(Box::leak(Box::new(empty)), &unsafe { std::mem::zeroed() });
    });
}

#[unsafe(no_mangle)]
extern "C" fn haloscope_indices(thread: &mut Dim3, block: &mut Dim3) {
    (thread.0, block.0) = (THREAD.get().map(|it| it + 1), BLOCK.get().map(|it| it + 1));
}

#[unsafe(no_mangle)]
extern "C" fn haloscope_lane() -> u32 {
    Thread::current().number() % WARP
}

/// A kernel's stub jumps here, with the arguments untouched and its descriptor in `%r11`.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn haloscope_enter() {
    naked_asm!(
        ".cfi_startproc",
        "push rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16",
        "mov rbp, rsp; .cfi_def_cfa_register rbp",
        "sub rsp, {size}",
        "mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx",
        "mov [rsp + 24], rcx; mov [rsp + 32], r8; mov [rsp + 40], r9",
        "lea rax, [rbp + 16]; mov [rsp + 48], rax; mov [rsp + 56], r10",
        ".irp n, 0,1,2,3,4,5,6,7",
        "movups [rsp + 64 + 16 * \\n], xmm\\n",
        ".endr",
        "mov rdi, r11; mov rsi, rsp; call {launch}",
        "leave; .cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
        size = const size_of::<Call>(),
        launch = sym launch,
    )
}
