//! Blocks that nothing points to when the program ends.

use std::collections::BTreeSet;
use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use haloscope_base::maps::mappings;
use haloscope_runtime::{hidden, symbols};

use crate::blocks::{Block, Blocks};
use crate::{arena, modules};

const WORD: usize = size_of::<usize>();

/// The stack pointer at a call of `exit`. After `main` has returned, the stack holds nothing alive.
static EXIT_FRAME: AtomicUsize = AtomicUsize::new(0);

/// # Safety
/// As for the C library's function.
#[unsafe(no_mangle)]
unsafe extern "C" fn exit(code: c_int) -> ! {
    EXIT_FRAME.store(std::hint::black_box(&code) as *const _ as usize, Ordering::Relaxed);
    // SAFETY: the C library has this function, with this type.
    unsafe { hidden!("exit", unsafe extern "C" fn(c_int) -> !).expect("it has been linked")(code) }
}

/// The shallowest that the stack has been at an allocation: above it are only the main program's frames.
static HIGHEST_FRAME: AtomicUsize = AtomicUsize::new(0);

/// Whether the exit is from below a main program that has returned.
static RETURNED: AtomicBool = AtomicBool::new(false);

type Main = unsafe extern "C" fn(c_int, usize, usize) -> c_int;
static FORTRAN_MAIN: OnceLock<Main> = OnceLock::new();

/// Returns how deep the stack is.
#[inline(never)]
pub fn note_allocation() -> usize {
    let marker = 0u8;
    let frame = std::hint::black_box(&raw const marker) as usize;
    HIGHEST_FRAME.fetch_max(frame, Ordering::Relaxed);
    frame
}

/// Optimised, a Fortran main program may have had a block's only pointer in a register.
fn is_main_programs(block: &Block) -> bool {
    // The ways into the allocator differ by less than this.
    const SLACK: usize = 256;
    RETURNED.load(Ordering::Relaxed)
        && block.frame.is_some_and(|frame| frame + SLACK >= HIGHEST_FRAME.load(Ordering::Relaxed))
}

/// Fortran keeps a main program's variables to the end, but gfortran has them on the stack. So that
/// they are not taken for leaks, such a program exits from below them.
///
/// # Safety
/// As for the C library's function.
#[unsafe(no_mangle)]
unsafe extern "C" fn __libc_start_main(
    main: Main,
    count: c_int,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
) -> c_int {
    type Start = unsafe extern "C" fn(Main, c_int, usize, usize, usize, usize, usize) -> c_int;
    unsafe extern "C" fn fortran_main(count: c_int, arguments: usize, environment: usize) -> c_int {
        // SAFETY: the arguments are `main`'s own.
        exit_from_below(
            FORTRAN_MAIN.get().map_or(1, |main| unsafe { main(count, arguments, environment) }),
        )
    }
    // SAFETY: the C library has this function, with this type.
    unsafe {
        let is_fortran = symbols::is_loaded(c"_gfortran_set_args");
        let main = if is_fortran && FORTRAN_MAIN.set(main).is_ok() { fortran_main } else { main };
        hidden!("__libc_start_main", Start).expect("it has been linked")(main, count, a, b, c, d, e)
    }
}

#[inline(never)]
fn exit_from_below(code: c_int) -> ! {
    let gap = std::mem::MaybeUninit::<[u8; 256 << 10]>::uninit();
    std::hint::black_box(&gap);
    RETURNED.store(true, Ordering::Relaxed);
    // SAFETY: this is what the C library does with `main`'s result.
    unsafe { exit(code) }
}

fn live_stack() -> Option<Range<usize>> {
    let frame = EXIT_FRAME.load(Ordering::Relaxed);
    let (mut base, mut size) = (std::ptr::null_mut(), 0);
    (frame != 0).then_some(())?;
    // SAFETY: the attributes are filled in before they are read, and then destroyed.
    unsafe {
        let mut attributes = std::mem::zeroed();
        (libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0).then_some(())?;
        libc::pthread_attr_getstack(&attributes, &mut base, &mut size);
        libc::pthread_attr_destroy(&mut attributes);
    }
    let stack = base as usize..base as usize + size;
    let highest =
        Some(HIGHEST_FRAME.load(Ordering::Relaxed)).filter(|_| RETURNED.load(Ordering::Relaxed));
    stack.contains(&frame).then_some(highest.unwrap_or(frame).max(frame)..stack.end)
}

/// The stack pointer of each other thread. `None` if one never pauses for it to be read.
fn other_stack_pointers() -> Option<Vec<usize>> {
    let own = Path::new("/proc").join(std::fs::read_link("/proc/thread-self").ok()?);
    let tasks = std::fs::read_dir(own.parent()?).ok()?.flatten().map(|task| task.path());
    let of_task = |task: PathBuf| {
        (0..200).find_map(|_| {
            // A thread that has ended has no stack.
            let Ok(call) = std::fs::read_to_string(task.join("syscall")) else { return Some(0) };
            let pointer = call.split_whitespace().nth_back(1).and_then(|it| it.strip_prefix("0x"));
            pointer.is_none().then(|| std::thread::sleep(Duration::from_millis(1)));
            usize::from_str_radix(pointer?, 16).ok()
        })
    };
    tasks.filter(|task| *task != own).map(of_task).collect()
}

/// Where pointers to blocks that are still in use can be.
pub struct Roots {
    waiting: Vec<Range<usize>>,
    /// Stacks, and the C library's heaps.
    anonymous: Vec<Range<usize>>,
}

impl Roots {
    pub fn find() -> Option<Roots> {
        let pointers = other_stack_pointers()?;
        // A container may forbid the call.
        let probe = &raw const pointers as usize;
        read_own(probe..probe + size_of_val(&pointers)).iter().find(|&&word| word != 0)?;
        let all = mappings(std::process::id()).into_iter();
        let all = all.filter(|it| it.access == "rw-p" && !it.file.starts_with('/'));
        let anonymous: Vec<_> =
            all.map(|it| it.range.start as usize..it.range.end as usize).collect();
        let mut roots = Roots { waiting: modules::variables().collect(), anonymous };
        let stacks = pointers.into_iter().filter_map(|it| Some(it..roots.around(it)?.end));
        let stacks: Vec<_> = stacks.chain(live_stack()).collect();
        roots.waiting.extend(stacks);
        Some(roots)
    }

    fn around(&self, address: usize) -> Option<&Range<usize>> {
        let next = self.anonymous.get(self.anonymous.partition_point(|it| it.end <= address));
        next.filter(|range| range.contains(&address) && !arena::contains(address))
    }

    /// The block of the C library's allocator that starts here, as far as its header tells.
    fn library_block(&self, start: usize) -> Option<Range<usize>> {
        let heap = self.around(start.checked_sub(WORD).filter(|_| start.is_multiple_of(16))?)?;
        let header = |at: usize| read_own(at - WORD..at).first().copied().unwrap_or(0);
        let size = header(start) & !7;
        let end = start.checked_add(size).filter(|&end| size >= 32 && end <= heap.end)?;
        // The next block's header says whether this one is in use.
        (size % 16 == 0 && header(end) & 1 == 1).then_some(start..end - WORD)
    }
}

/// Through the system, since another thread may unmap the memory meanwhile.
fn read_own(range: Range<usize>) -> Vec<usize> {
    let mut words = vec![0usize; range.len() / WORD];
    let length = words.len() * WORD;
    let to = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: length };
    let from = libc::iovec { iov_base: range.start as *mut c_void, iov_len: length };
    // SAFETY: `to` describes the vector, and the system checks `from`.
    unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0) };
    words
}

/// Any word that points into a block keeps it, so a leak can be missed but a kept block is not called one.
pub fn unreachable(blocks: &mut Blocks, mut roots: Roots) -> Vec<Block> {
    const PIECE: usize = 1 << 20;
    let mut reached = BTreeSet::new();
    while let Some(range) = roots.waiting.pop() {
        // Blocks are aligned to 4 at least, and their pointers lie whole words from their start.
        let first = if blocks.around(range.start).is_some() {
            range.start
        } else {
            range.start.next_multiple_of(WORD)
        };
        let pieces = (first..range.end).step_by(PIECE).map(|at| at..range.end.min(at + PIECE));
        for word in pieces.flat_map(read_own) {
            let block = match blocks.around(word) {
                Some(it) => it.freed.is_none().then_some(it.start..it.start + it.size),
                None if reached.contains(&word) => None,
                None => roots.library_block(word),
            };
            roots.waiting.extend(block.filter(|block| reached.insert(block.start)));
        }
    }
    blocks
        .live()
        .filter(|block| !reached.contains(&block.start) && !is_main_programs(block))
        .cloned()
        .collect()
}
