//! Each thread's stack: where it ends, and a spare one on which to say that it has run out.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use haloscope_base::Fact;
use haloscope_base::crash::Cause;
use haloscope_base::process::{BLAS_THREAD, DRIVER_THREADS};
use haloscope_runtime::modules::describe;
use haloscope_runtime::symbols::is_loaded;
use haloscope_runtime::{hidden, reports};
use libc::{pthread_attr_t, pthread_t};

use crate::RANK;

const SPARE_BYTES: usize = 128 << 10;
const PAGE: u64 = 4096;
/// How far below the stack pointer, or the stack's end, a push or a probe may land.
const SLACK: u64 = 64 << 10;
const OPENMP_RUNTIMES: [&str; 3] = ["/libgomp", "/libomp", "/libiomp"];
const GPU_DRIVERS: [&str; 3] = ["/libcuda.so", "/libhsa-runtime", "/libamdhip64.so."];

/// OpenMP's threads, without the first.
static WORKERS: AtomicU32 = AtomicU32::new(0);
static MOST_WORKERS: AtomicU32 = AtomicU32::new(0);

struct Spare(Cell<*mut c_void>);

thread_local! {
    /// The lowest address of the stack, and its size.
    static EXTENT: Cell<(u64, u64)> = const { Cell::new((0, 0)) };
    static SPARE: Spare = const { Spare(Cell::new(ptr::null_mut())) };
}

impl Drop for Spare {
    fn drop(&mut self) {
        let off = libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
        // SAFETY: the mapping is this thread's own, and goes only once no handler can be on it.
        unsafe {
            if libc::sigaltstack(&off, ptr::null_mut()) == 0 {
                libc::munmap(self.0.get(), SPARE_BYTES);
            }
        }
    }
}

/// Returns the spare stack, which the caller must keep for as long as the thread may crash.
pub fn prepare() -> Option<*mut c_void> {
    let (access, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the records outlive the calls, and zeros are attributes that can be filled in.
    unsafe {
        let (mut attributes, mut end, mut size) = (std::mem::zeroed(), ptr::null_mut(), 0);
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut end, &mut size);
            libc::pthread_attr_destroy(&mut attributes);
        }
        EXTENT.set((end as u64, size as u64));
        let spare = libc::mmap(ptr::null_mut(), SPARE_BYTES, access, flags, -1, 0);
        let stack = libc::stack_t { ss_sp: spare, ss_flags: 0, ss_size: SPARE_BYTES };
        (spare != libc::MAP_FAILED && libc::sigaltstack(&stack, ptr::null_mut()) == 0)
            .then_some(spare)
    }
}

/// Whether a fault is the calling thread's stack running out. It is safe in a signal handler.
pub fn overflow(address: u64, context: &libc::ucontext_t) -> Option<Cause> {
    let [pointer, base] =
        [libc::REG_RSP, libc::REG_RBP].map(|it| context.uc_mcontext.gregs[it as usize] as u64);
    let (end, limit) = EXTENT.get();
    let has_frame = (end..end + limit).contains(&base) && base > pointer;
    // SAFETY: it changes nothing, and fails where nothing is mapped.
    let is_adrift = unsafe { libc::msync((pointer / PAGE * PAGE) as _, 1, libc::MS_ASYNC) } != 0;
    // A kernel's thread or a coroutine has its stack pointer elsewhere by right.
    let has_left =
        pointer < end + PAGE && (has_frame || is_adrift || end.saturating_sub(pointer) < SLACK);
    (has_left && (pointer.saturating_sub(SLACK)..end + PAGE).contains(&address)).then(|| {
        Cause::StackOverflow {
            limit,
            needed: end + limit - pointer.min(address),
            is_main: haloscope_runtime::thread_id() as u32 == std::process::id(),
        }
    })
}

type Routine = extern "C-unwind" fn(*mut c_void) -> *mut c_void;

extern "C-unwind" fn begin(start: *mut c_void) -> *mut c_void {
    // SAFETY: `pthread_create` has boxed it for this thread.
    let (routine, argument, is_worker) =
        *unsafe { Box::<(Routine, *mut c_void, bool)>::from_raw(start.cast()) };
    prepare().into_iter().for_each(|spare| SPARE.with(|it| it.0.set(spare)));
    let result = routine(argument);
    WORKERS.fetch_sub(is_worker.into(), Relaxed);
    result
}

fn count_worker() {
    let workers = WORKERS.fetch_add(1, Relaxed) + 1;
    if MOST_WORKERS.fetch_max(workers, Relaxed) < workers {
        // SAFETY: zeros are an empty set, and the size is the set's. OpenMP may have bound this
        // thread to one core, so the parent is asked.
        let cores = unsafe {
            let mut set = std::mem::zeroed();
            libc::sched_getaffinity(libc::getppid(), size_of_val(&set), &mut set);
            (0..libc::CPU_SETSIZE as u32).filter(|&it| libc::CPU_ISSET(it as usize, &set)).collect()
        };
        reports::tell(Fact::Team { threads: workers + 1, cores });
    }
}

/// # Safety
/// As for the C library's function.
#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut pthread_t,
    attributes: *const pthread_attr_t,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    type Create =
        unsafe extern "C" fn(*mut pthread_t, *const pthread_attr_t, Routine, *mut c_void) -> c_int;
    // SAFETY: the C library has it with this type, and `begin` gets the box that it expects.
    unsafe {
        let create = hidden!("pthread_create", Create).expect("it has been linked");
        // A sanitizer's own start must be the first thing that a thread runs.
        let has_sanitizer =
            [c"__tsan_init", c"__asan_init", c"__msan_init"].into_iter().any(is_loaded);
        if RANK.get().is_none() || has_sanitizer {
            return create(thread, attributes, routine, argument);
        }
        let [file, _] = describe(routine as usize);
        let is_worker = OPENMP_RUNTIMES.iter().any(|it| file.contains(it));
        is_worker.then(count_worker);
        let start = Box::into_raw(Box::new((routine, argument, is_worker)));
        let status = create(thread, attributes, begin, start.cast());
        if status != 0 {
            drop(Box::from_raw(start));
        } else if file.rsplit('/').next().is_some_and(|it| it.contains("openblas")) {
            libc::pthread_setname_np(*thread, BLAS_THREAD.as_ptr());
        } else if GPU_DRIVERS.iter().any(|it| file.contains(it)) {
            libc::pthread_setname_np(*thread, DRIVER_THREADS[0].as_ptr());
        }
        status
    }
}
