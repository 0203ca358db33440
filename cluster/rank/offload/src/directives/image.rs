//! What the program's files say: its variables for the device, its lines, and its names.

use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use haloscope_base::Location;
use haloscope_base::offload::UNIFIED_SECTION;
use haloscope_base::whose::is_user_module;
use haloscope_binary::variables::Module;
use haloscope_binary::{Lines, section_extent};
use haloscope_runtime::modules::segments;
use haloscope_runtime::{Stack, locate, walk};

use super::directive::Place;
use super::records::{HISTORY, bytes};

const REQUIRES: u32 = 0x10;
const UNIFIED_MEMORY: u32 = 0x8;
/// How much of a frame is searched for a pointer to mapped data.
const SEARCHED: usize = 16 << 10;

pub struct Global {
    pub host: Range<usize>,
    pub name: String,
    pub initial: Vec<u8>,
}

#[derive(Default)]
pub struct Image {
    pub globals: Vec<Global>,
    pub is_unified: bool,
    /// GCC leaves OpenACC's updates of its globals out, so host and device have them in common.
    shared: Vec<Range<usize>>,
}

/// clang's, for a region, a variable or a requirement.
#[repr(C)]
struct ClangEntry {
    address: usize,
    name: usize,
    bytes: usize,
    flags: u32,
    data: u32,
}

pub static IMAGE: LazyLock<Image> = LazyLock::new(|| {
    let mut image = Image::default();
    let mut modules = Vec::from_iter(segments().into_iter().map(|it| (it.module, it.shift)));
    modules.dedup();
    for (path, shift) in modules.into_iter().filter(|it| is_user_module(&it.0)) {
        let path = if path.as_os_str().is_empty() { "/proc/self/exe".into() } else { path };
        let table = |name| {
            section_extent(&path, name).map(|it| shift + it.start as usize..shift + it.end as usize)
        };
        image.is_unified |= table(UNIFIED_SECTION).is_some();
        let is_openacc = haloscope_binary::Symbols::of(&path).is_some_and(|it| it.has("GOACC_"));
        // SAFETY: the compilers fill these sections with such rows, and the loader has mapped them.
        let (of_gcc, of_clang) = unsafe {
            (
                rows::<[usize; 2]>(table(".gnu.offload_vars")),
                rows::<ClangEntry>(table("omp_offloading_entries")),
            )
        };
        image.is_unified |=
            of_clang.iter().any(|it| it.flags & REQUIRES != 0 && it.data & UNIFIED_MEMORY != 0);
        // A `link` variable has its top bit set, or a flag, and is mapped like any other.
        let all = of_gcc
            .iter()
            .copied()
            .chain(of_clang.iter().filter(|it| it.flags == 0).map(|it| [it.address, it.bytes]));
        for [start, length] in all.filter(|it| it[1] as isize > 0) {
            let host = start..start + length;
            let is_writable = |it: &haloscope_runtime::modules::Segment| {
                it.addresses.contains(&start) && it.flags & libc::PF_W != 0
            };
            if is_openacc {
                haloscope_runtime::unchecked!(
                    "the variables of `acc declare` were not checked for stale copies, since GCC leaves their updates out."
                );
                image.shared.push(host);
            } else if segments().iter().any(is_writable)
                && image.globals.iter().all(|it| it.host != host)
            {
                let initial =
                    haloscope_binary::initial_bytes(&path, (start - shift) as u64, length);
                // SAFETY: it is the program's variable.
                let initial = initial.unwrap_or_else(|| unsafe { bytes(&host) }.to_vec());
                image.globals.push(Global {
                    name: static_at(start).unwrap_or_default(),
                    host,
                    initial,
                });
            }
        }
    }
    image
});

impl Image {
    /// Whether it is such a global, or the allocation of one.
    pub fn shares(&self, address: usize) -> bool {
        let block = || {
            let mut extent = [0; 2];
            HISTORY.inspect(|it| (it.block)(address as u64, &mut extent));
            if extent[0] == 0 { address } else { extent[0] as usize }
        };
        let leads_to = |global: &Range<usize>, start: usize| {
            // SAFETY: it is the program's variable.
            let words = unsafe { bytes(global) }.chunks_exact(size_of::<usize>());
            words.take(SEARCHED / 8).any(|it| it == start.to_ne_bytes())
        };
        address != 0 && self.shared.iter().any(|it| it.contains(&address) || leads_to(it, block()))
    }
}

/// # Safety
/// The range must hold rows of that type, for good.
unsafe fn rows<T>(range: Option<Range<usize>>) -> &'static [T] {
    // SAFETY: the caller vouches for it.
    range.map_or(&[], |it| unsafe {
        std::slice::from_raw_parts(it.start as *const T, it.len() / size_of::<T>())
    })
}

thread_local! {
    static LINES: std::cell::RefCell<Lines> = Default::default();
    static MODULES: std::cell::RefCell<HashMap<PathBuf, Option<Module>>> = Default::default();
}

fn in_module<T>(address: usize, ask: impl FnOnce(&Module, u64) -> Option<T>) -> Option<T> {
    let place = locate(&[address + 1]).pop().filter(|it| is_user_module(&it.module))?;
    let asked = MODULES.try_with(|all| {
        let mut all = all.borrow_mut();
        ask(
            all.entry(place.module).or_insert_with_key(|it| Module::load(it)).as_ref()?,
            place.offset,
        )
    });
    asked.ok()?
}

fn static_at(address: usize) -> Option<String> {
    in_module(address, |module, offset| Some(module.statics_at(offset).pop()?.name))
}

/// The variable at one of these addresses, or else a pointer to one in the innermost of the user's frames.
pub fn name_of(addresses: &[usize]) -> String {
    let mut frames = Vec::new();
    walk(&mut |frame| {
        frames.push(frame);
        frames.len() < 16
    });
    // Each frame's call, and the stack from there up to its own caller's.
    let frames = frames
        .windows(2)
        .map(|it| (it[0].return_address - 1, it[0].stack_pointer..it[1].stack_pointer));
    let frames = Vec::from_iter(frames.filter(|it| in_module(it.0, |_, _| Some(())).is_some()));
    let local_at = |address: usize| {
        let (pc, stack) = frames.iter().find(|it| it.1.contains(&address))?;
        in_module(*pc, |module, code| {
            Some(module.locals_at(code, address as i64 - stack.end as i64).pop()?.name)
        })
    };
    let pointers = frames
        .first()
        .into_iter()
        .flat_map(|it| it.1.clone().rev().take(SEARCHED))
        .filter(|it| it % 8 == 0);
    // SAFETY: they are words of this thread's stack.
    let pointers =
        pointers.filter(|&at| addresses.last() == Some(&unsafe { *(at as *const usize) }));
    let mut candidates = addresses.iter().copied().chain(pointers);
    // gfortran's own names have a dot.
    let name = candidates
        .find_map(|it| local_at(it).or_else(|| static_at(it)).filter(|it| !it.starts_with('.')));
    name.unwrap_or_default()
}

/// The directive that is calling. Its line is looked up unless the compiler has given it.
pub fn place(given: Option<Location>) -> Arc<Place> {
    static KNOWN: LazyLock<Mutex<HashMap<Stack, Arc<Place>>>> = LazyLock::new(Mutex::default);
    let callers = Stack::innermost(10);
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let place = known.entry(callers).or_insert_with_key(|callers| {
        let found =
            || LINES.try_with(|it| it.borrow_mut().user_line(&callers.site().stack)).ok()?;
        let location = given.or_else(found).unwrap_or(Location { file: String::new(), line: 0 });
        Arc::new(Place { location, callers: callers.clone() })
    });
    place.clone()
}
