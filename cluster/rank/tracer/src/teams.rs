//! Gives GCC's OpenMP teams another legal schedule, the first time that they meet a construct.
//!
//! Left alone, the thread that calls MPI tends to be the same one, and to come last. Then a missing
//! barrier, or `single` in the place of `master`, shows on no run until the one that matters.

use std::collections::BTreeSet;
use std::ffi::{CStr, c_int};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use haloscope_runtime::symbols;

use crate::library::Word;
use crate::spec::Level;

const MOST_CONSTRUCTS: usize = 64;
const HEAD_START: Duration = Duration::from_millis(2);

/// Known once MPI has started, in a run that is checked.
static LEVEL: OnceLock<Level> = OnceLock::new();
static IS_SPENT: AtomicBool = AtomicBool::new(false);
static TASKS: [AtomicUsize; 8] = [const { AtomicUsize::new(0) }; 8];

pub fn steer(level: Level) {
    LEVEL.get_or_init(|| level);
}

fn ask(name: &CStr) -> Option<extern "C" fn() -> c_int> {
    // SAFETY: it is null or one of OpenMP's queries, which have this type.
    unsafe { std::mem::transmute(symbols::in_plain_sight(name).unwrap_or(0)) }
}

/// Whether the calling thread is in a team of several.
#[inline]
pub fn is_inside() -> bool {
    static QUERY: LazyLock<Option<extern "C" fn() -> c_int>> =
        LazyLock::new(|| ask(c"omp_in_parallel"));
    QUERY.is_some_and(|it| it() != 0)
}

fn is_first_thread() -> bool {
    static QUERY: LazyLock<Option<extern "C" fn() -> c_int>> =
        LazyLock::new(|| ask(c"omp_get_thread_num"));
    QUERY.is_none_or(|it| it() == 0)
}

/// Whether the construct is new, and its schedule matters.
fn meet(construct: Word, levels: &[Level]) -> bool {
    static MET: Mutex<BTreeSet<Word>> = Mutex::new(BTreeSet::new());
    if IS_SPENT.load(Relaxed) || !LEVEL.get().is_some_and(|it| levels.contains(it)) {
        return false;
    }
    let mut met = MET.lock().unwrap_or_else(PoisonError::into_inner);
    IS_SPENT.store(met.len() >= MOST_CONSTRUCTS, Relaxed);
    met.insert(construct)
}

/// The runtime's own function, as the code at `caller` would have found it.
macro_rules! real {
    ($name:literal, $signature:ty, $caller:expr) => {{
        let private = || symbols::next(&std::ffi::CString::new($name).ok()?, Some($caller));
        // SAFETY: libgomp defines it with this type.
        unsafe {
            let private =
                || std::mem::transmute::<usize, Option<$signature>>(private().unwrap_or(0));
            haloscope_runtime::hidden!($name, $signature)
                .or_else(private)
                .expect("OpenMP is loaded")
        }
    }};
}

type Body = extern "C-unwind" fn(Word);

/// The first thread gets to its MPI call before the others have done their part.
fn stagger(body: Body, data: Word, start: impl FnOnce(Body, Word)) {
    extern "C-unwind" fn late(region: Word) {
        let (body, data): (Body, Word) = crate::library::peek(region, 0);
        (!is_first_thread()).then(|| std::thread::sleep(HEAD_START));
        body(data)
    }
    let region = (body, data);
    match meet(body as Word, &[Level::Funneled, Level::Serialized, Level::Multiple]) {
        true => start(late, &raw const region as Word),
        false => start(body, data),
    }
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GOMP_parallel(body: Body, data: Word, threads: Word, flags: Word) {
    let parallel =
        real!("GOMP_parallel", extern "C-unwind" fn(Body, Word, Word, Word), body as Word);
    stagger(body, data, |body, data| parallel(body, data, threads, flags))
}

#[unsafe(no_mangle)]
extern "C-unwind" fn GOMP_parallel_sections(
    body: Body,
    data: Word,
    threads: Word,
    count: Word,
    flags: Word,
) {
    type Sections = extern "C-unwind" fn(Body, Word, Word, Word, Word);
    let sections = real!("GOMP_parallel_sections", Sections, body as Word);
    stagger(body, data, |body, data| sections(body, data, threads, count, flags))
}

/// Where only the first thread may call MPI, it leaves the work that any may take to another.
macro_rules! for_any_thread {
    ($name:literal) => {
        const _: () = {
            #[unsafe(naked)]
            #[unsafe(export_name = $name)]
            extern "C" fn symbol() {
        std::arch::naked_asm!("mov rsi, [rsp]", "jmp {}", sym start);
            }

            extern "C" fn start(count: Word, caller: Word) -> Word {
                if is_first_thread() && meet(caller, &[Level::Funneled]) && is_inside() {
                    std::thread::sleep(5 * HEAD_START);
                }
                real!($name, extern "C" fn(Word) -> Word, caller)(count)
            }
        };
    };
}

for_any_thread!("GOMP_single_start");
for_any_thread!("GOMP_sections_start");

/// Every other task starts late: on rank 0 from the first on, and on rank 1 from the second.
#[unsafe(no_mangle)]
extern "C-unwind" fn GOMP_task(
    body: Body,
    a: Word,
    b: Word,
    c: Word,
    d: Word,
    e: Word,
    f: Word,
    g: Word,
    h: Word,
    i: Word,
) {
    // The runtime copies the data, so there is no room in it for the task's own function.
    extern "C-unwind" fn late<const SLOT: usize>(data: Word) {
        std::thread::sleep(5 * HEAD_START);
        // SAFETY: it has been stored below.
        unsafe { std::mem::transmute::<Word, Body>(TASKS[SLOT].load(Relaxed))(data) }
    }
    const LATE: [Body; 8] =
        [late::<0>, late::<1>, late::<2>, late::<3>, late::<4>, late::<5>, late::<6>, late::<7>];
    static SEEN: AtomicU32 = AtomicU32::new(0);
    let is_late = meet(body as Word, &[Level::Serialized, Level::Multiple])
        && (SEEN.fetch_add(1, Relaxed) + haloscope_runtime::rank().unwrap_or(0)).is_multiple_of(2);
    let claim =
        |slot: &AtomicUsize| slot.compare_exchange(0, body as Word, Relaxed, Relaxed).is_ok();
    let slot = is_late.then(|| TASKS.iter().position(claim)).flatten();
    let task = real!(
        "GOMP_task",
        extern "C-unwind" fn(Body, Word, Word, Word, Word, Word, Word, Word, Word, Word),
        body as Word
    );
    task(slot.map_or(body, |it| LATE[it]), a, b, c, d, e, f, g, h, i)
}
