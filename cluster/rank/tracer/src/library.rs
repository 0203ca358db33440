//! Finds the MPI library that the process really uses, and calls it.

use std::ffi::{CString, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use haloscope_runtime::symbols;

use crate::spec::MOST_ARGUMENTS;

/// An argument of any type. Above a narrower type's own bits it holds rubbish.
pub type Word = usize;

/// A function of the MPI library, looked up when first called.
pub struct Real(AtomicUsize);

/// Where the first call came from, since MPI may have been opened privately, as Python opens it.
static FIRST_CALLER: OnceLock<usize> = OnceLock::new();

impl Real {
    pub const fn new() -> Self {
        Real(AtomicUsize::new(0))
    }

    /// # Safety
    /// The arguments must suit the function named.
    #[inline(always)]
    pub unsafe fn call(&self, name: impl FnOnce() -> String, args: &[Word; MOST_ARGUMENTS]) -> i32 {
        type W = Word;
        type Any = unsafe extern "C-unwind" fn(W, W, W, W, W, W, W, W, W, W, W, W, W) -> i32;
        let address = match self.0.load(Relaxed) {
            0 => self.find(&name()),
            known => known,
        };
        let [a, b, c, d, e, f, g, h, i, j, k, l, m] = *args;
        // SAFETY: in these calling conventions every integer or pointer takes one word, and a
        // function ignores words beyond its own.
        unsafe { std::mem::transmute::<usize, Any>(address)(a, b, c, d, e, f, g, h, i, j, k, l, m) }
    }

    #[cold]
    fn find(&self, name: &str) -> usize {
        let Some(address) = symbol(name) else {
            // What the loader would have done, had the tracer not offered the name.
            eprintln!("symbol lookup error: the MPI library has no {name}");
            std::process::exit(127);
        };
        self.0.store(address, Relaxed);
        address
    }
}

/// Calls the library for the tracer's own ends. Arguments are cast to words.
macro_rules! pmpi {
    ($name:ident($($argument:expr),*)) => {{
        static REAL: $crate::library::Real = $crate::library::Real::new();
        let mut args = [0; $crate::spec::MOST_ARGUMENTS];
        let given = [$($argument as $crate::library::Word),*];
        args[..given.len()].copy_from_slice(&given);
        // SAFETY: each use passes what the MPI standard asks of that function.
        unsafe { REAL.call(|| concat!("PMPI_", stringify!($name)).to_owned(), &args) }
    }};
}
pub(crate) use pmpi;

/// The next definition of a name after the tracer's own.
pub fn symbol(name: &str) -> Option<usize> {
    symbols::next(&CString::new(name).ok()?, FIRST_CALLER.get().copied())
}

pub fn symbol_in(scope: *mut c_void, name: &str) -> Option<usize> {
    let name = CString::new(name).ok()?;
    // SAFETY: the scope is a handle that is never closed, or one of the loader's own.
    let address = unsafe { libc::dlsym(scope, name.as_ptr()) } as usize;
    (address != 0).then_some(address)
}

pub fn look_from(caller: usize) {
    FIRST_CALLER.get_or_init(|| caller);
}

/// `MPI_COMM_WORLD` without a C layer, for the two families of library.
pub fn world_handle() -> Option<Word> {
    const MPICH_WORLD: Word = 0x4400_0000;
    // The program's own copy of the object comes first.
    let name = "ompi_mpi_comm_world";
    let open_mpi = symbol_in(libc::RTLD_DEFAULT, name).or_else(|| symbol(name));
    open_mpi.or_else(|| symbol("MPIR_Dup_fn").map(|_| MPICH_WORLD))
}

/// Reads an element of an array that the program has handed to MPI.
#[inline]
pub fn peek<T: Copy>(array: Word, index: usize) -> T {
    // SAFETY: callers refuse null, and read only what the library reads or has written. A wild
    // pointer faults here, in the same call in which it would have faulted there.
    unsafe { (array as *const T).add(index).read_unaligned() }
}
