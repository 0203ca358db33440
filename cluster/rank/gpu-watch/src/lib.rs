//! Stands between a program and a real GPU's shared runtime, and passes every call on.
//!
//! It tells the agent which devices are used, and of launches that fail. Like the virtual GPU, it
//! reports a failure at once, and takes that back if the program asks for the error.

#![allow(non_snake_case)]

mod shadows;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::{CStr, CString, c_char};
use std::mem::ManuallyDrop;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use haloscope_base::{Address, Device, Fact, Severity};
use haloscope_binary::DeviceCode;
use haloscope_gpu_abi::{debug, real};
use haloscope_runtime::modules::describe;
use haloscope_runtime::reports::{self, Key, draft};
use haloscope_runtime::{Stack, symbols};

const FAULTS: [(u32, &str); 3] = [
    (700, "used an illegal address"),
    (710, "failed an assertion"),
    (719, "been stopped by the device"),
];
const NO_CODE_OBJECT: [u32; 2] = [98, 209];

#[repr(C)]
#[derive(Clone, Copy)]
struct Dim3([u32; 3]);

struct Seen {
    devices: Option<Vec<Device>>,
    announced: BTreeSet<i32>,
}

fn seen() -> MutexGuard<'static, Seen> {
    static SEEN: Mutex<Seen> = Mutex::new(Seen { devices: None, announced: BTreeSet::new() });
    SEEN.lock().unwrap_or_else(PoisonError::into_inner)
}

thread_local! {
    /// The stack at the last `<<<`, before the compiler's stubs add their frames. It is never
    /// dropped, since a static object's destructor may launch after the thread's storage ends.
    static CHEVRONS: ManuallyDrop<Cell<Option<Stack>>> = const { ManuallyDrop::new(Cell::new(None)) };
    /// The failed launch that the last error tells of, with its code.
    static UNSEEN: Cell<Option<(Key, u32)>> = const { Cell::new(None) };
    /// The runtime's function that was last called, by which its others are found.
    static RUNTIME: Cell<Option<usize>> = const { Cell::new(None) };
}

/// The address of the runtime's own function, or 0.
fn next(name: &str) -> usize {
    let name = CString::new(name).expect("names hold no NUL");
    symbols::next(&name, RUNTIME.get()).unwrap_or(0)
}

/// The function that a call is meant for. Each library that was opened privately may have brought
/// a runtime of its own, so that depends on the caller.
#[inline(always)]
fn real(name: &'static CStr, in_plain_sight: Option<usize>) -> usize {
    let address = in_plain_sight.or_else(|| {
        let is_theirs = |&frame: &usize| !describe(frame)[0].contains("libhaloscope_gpu_watch");
        let caller = Stack::here().0.iter().copied().find(is_theirs);
        symbols::next(name, caller)
    });
    RUNTIME.set(address);
    address.unwrap_or_else(|| {
        // What the loader would have done, had this library not offered the name.
        eprintln!("symbol lookup error: no GPU runtime has {}", name.to_string_lossy());
        std::process::exit(127)
    })
}

/// The virtual GPU makes its own reports.
static IS_VIRTUAL: LazyLock<bool> = LazyLock::new(|| next(debug::STATE_SYMBOL) != 0);

/// The targets of the file that made a launch, less the device's own, which its other sources may have.
fn other_targets(stack: &[Address], arch: &str) -> Option<String> {
    let code = stack.iter().find_map(|frame| DeviceCode::of(&frame.module))?;
    let others = Vec::from_iter(code.targets().into_iter().filter(|&target| target != arch));
    (!others.is_empty()).then(|| others.join(", "))
}

/// The thread's device, of which the agent is told once. `api` is `cuda` or `hip`.
fn device(api: &str) -> Option<Device> {
    let mut ordinal = 0;
    // SAFETY: both runtimes have this function, with this type.
    unsafe {
        std::mem::transmute::<usize, Option<extern "C" fn(&mut i32) -> u32>>(next(&format!(
            "{api}GetDevice"
        )))?(&mut ordinal)
    };
    let (mut seen, lookup) = (seen(), |name: &str| std::env::var(name).ok());
    let find = || if api == "cuda" { real::nvidia(lookup) } else { real::amd(lookup) };
    let device = seen.devices.get_or_insert_with(find).get(ordinal as usize)?.clone();
    if seen.announced.insert(ordinal) {
        reports::tell(Fact::Device(device.clone()));
    }
    Some(device)
}

fn launched(api: &str, code: u32) {
    let chevrons = CHEVRONS.with(|it| it.take());
    if code == 0 {
        return;
    }
    // SAFETY: both runtimes have this function, which returns a C string for any code.
    let error = unsafe {
        let name = std::mem::transmute::<usize, extern "C" fn(u32) -> *const c_char>(next(
            &format!("{api}GetErrorName"),
        ));
        CStr::from_ptr(name(code)).to_string_lossy()
    };
    let stack = chevrons.unwrap_or_else(Stack::here);
    let site = stack.site();
    let arch = device(api).map_or_else(|| "another".into(), |device| device.arch);
    let failed = |cause: &str| {
        let symptom = format!("A kernel did not run: its launch failed with {error}.");
        let advice = format!(
            "{cause} A launch returns no error itself: call {api}GetLastError() right after it."
        );
        draft(symptom, advice).at(site.clone()).with("error", &*error)
    };
    let lacks_code = NO_CODE_OBJECT.contains(&code);
    let key = Key::new("gpu.launch-failed", (!lacks_code).then_some(&stack));
    UNSEEN.set((!lacks_code).then_some((key, code)));
    match lacks_code.then(|| other_targets(&site.stack, &arch)) {
        Some(Some(built)) => {
            reports::report(Key::new("gpu.wrong-arch", ()), Severity::Error, || {
                let cause = format!(
                    "It was built for {built}, and the device is {arch}. Build it for {arch}: look for --offload-arch or -arch."
                );
                failed(&cause).with("built_for", &*built).with("device_arch", &*arch)
            })
        }
        Some(None) => reports::report(key, Severity::Error, || {
            failed(&format!("The program has no code of it for {arch}."))
        }),
        None => reports::report(key, Severity::Error, || {
            failed("Check its grid, its block and its shared memory.")
        }),
    }
}

/// In ROCm 6 a success hides the error before it, and in ROCm 7 and CUDA it stays. What the program
/// is given tells which.
fn error_read(code: u32) {
    if let Some((key, _)) = UNSEEN.take().filter(|&(_, failed)| code == failed) {
        reports::withdraw(key);
    }
}

/// ROCm 6 aborts when a kernel faults. ROCm 7 has the next call that waits for it fail, and goes on.
fn waited(call: &str, code: u32) {
    let Some((_, fault)) = FAULTS.iter().find(|it| it.0 == code) else { return };
    // Every later call fails alike.
    reports::report(Key::new("gpu.fault", ()), Severity::Error, || {
        let advice = "It was launched before this line, and nothing on the device has worked since. `%debug` stops in the kernel, and `%build --gpu virtual` names its line.";
        draft(format!("{call} found that a kernel had {fault}."), advice).at(Stack::here().site())
    });
}

/// Defines functions that call the runtime's own, and then look at the result.
macro_rules! watch {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty => |$given:pat_param| $after:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            const NAME: &CStr = match CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                Ok(name) => name,
                Err(_) => unreachable!(),
            };
            static GLOBAL: LazyLock<Option<usize>> = LazyLock::new(|| symbols::in_plain_sight(NAME));
            let real = real(NAME, *GLOBAL);
            // SAFETY: the program was linked with a runtime that has this function, of this type.
            let result = unsafe {
                std::mem::transmute::<usize, unsafe extern "C" fn($($type),*) -> $result>(real)($($argument),*)
            };
            if !*IS_VIRTUAL {
                let $given = result;
                $after;
            }
            result
        }
    )*};
}

macro_rules! runtime {
    ($api:literal $push:ident $malloc:ident [$($launch:ident)*] [$($error:ident)*]) => {
        watch! {
            $push(grid: Dim3, block: Dim3, shared: usize, stream: usize) -> u32 => |_| CHEVRONS.with(|it| it.set(Some(Stack::here())));
            $malloc(pointer: usize, bytes: usize) -> u32 => |_| device($api);
            $($launch(kernel: usize, grid: Dim3, block: Dim3, arguments: usize, shared: usize, stream: usize) -> u32
                => |code| launched($api, code);)*
            $($error() -> u32 => |code| error_read(code);)*
        }
    };
}

runtime!("cuda" __cudaPushCallConfiguration cudaMalloc
    [cudaLaunchKernel __cudaLaunchKernel] [cudaGetLastError cudaPeekAtLastError]);
runtime!("hip" __hipPushCallConfiguration hipMalloc
    [hipLaunchKernel] [hipGetLastError hipPeekAtLastError]);

watch! {
    hipDeviceSynchronize() -> u32 => |code| waited("hipDeviceSynchronize", code);
    hipStreamSynchronize(stream: usize) -> u32 => |code| waited("hipStreamSynchronize", code);
    hipEventSynchronize(event: usize) -> u32 => |code| waited("hipEventSynchronize", code);
    hipMemcpy(to: usize, from: usize, bytes: usize, kind: u32) -> u32 => |code| waited("hipMemcpy", code);
    __cudaRegisterVar(module: usize, host: usize, device: usize, name: usize, is_extern: i32, bytes: usize, is_constant: i32, is_global: i32) -> ()
        => |()| shadows::note(host, bytes);
    __hipRegisterVar(module: usize, host: usize, device: usize, name: usize, is_extern: i32, bytes: usize, is_constant: i32, is_global: i32) -> ()
        => |()| shadows::note(host, bytes);
}
