//! The constants and layouts of the MPI in use, as its C layer gives them.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char};
use std::os::unix::ffi::OsStringExt;
use std::sync::OnceLock;

use haloscope_base::settings;

use crate::library::{self, Word, peek};

/// Room for one status of any MPI.
pub type StatusRoom = [u64; 8];

type Table = HashMap<String, isize>;

static ABI: OnceLock<Abi> = OnceLock::new();

pub struct Abi {
    handle_bytes: usize,
    pub status_bytes: usize,
    source_offset: usize,
    tag_offset: usize,
    status_ignore: [Word; 2],
    pub comm_null: Word,
    pub datatype_null: Word,
    pub request_null: Word,
    pub in_place: Word,
    pub any_source: i32,
    pub any_tag: i32,
    pub proc_null: i32,
    pub root: i32,
    pub undefined: i32,
    table: Table,
}

/// Only for use after [`load`] has succeeded.
#[inline]
pub fn abi() -> &'static Abi {
    ABI.get().expect("calls are followed only with a C layer")
}

/// Loads the C layer, if it was built for the library that this process uses.
pub fn load() -> Option<&'static Abi> {
    let [in_use, _] = haloscope_runtime::modules::describe(library::symbol("PMPI_Init")?);
    // mpi4py opens it by a link that has no version.
    let real = std::fs::canonicalize(in_use).ok()?;
    let names = [in_use.rsplit('/').next()?, real.file_name()?.to_str()?];
    let fits =
        |needed: &str| names.iter().any(|it| format!("{it}.").starts_with(&format!("{needed}.")));
    std::env::var(settings::LAYER_NEEDS).ok()?.split(':').find(|&it| fits(it))?;

    let path = CString::new(std::env::var_os(settings::LAYER)?.into_vec()).ok()?;
    // SAFETY: the layer has no constructors, and the libraries that it links are loaded already.
    let layer = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) };
    let describe =
        library::symbol_in((!layer.is_null()).then_some(layer)?, "haloscope_describe_mpi")?;

    type Put = unsafe extern "C" fn(&mut Table, *const c_char, isize);
    unsafe extern "C" fn put(table: &mut Table, name: *const c_char, value: isize) {
        // SAFETY: the layer passes string literals.
        table.insert(unsafe { CStr::from_ptr(name) }.to_string_lossy().into_owned(), value);
    }
    let mut table = Table::new();
    // SAFETY: this is the function's type in layer.c.
    unsafe {
        std::mem::transmute::<usize, extern "C" fn(Put, &mut Table)>(describe)(put, &mut table)
    };
    let described = Abi::new(table);
    (described.status_bytes <= size_of::<StatusRoom>()).then(|| ABI.get_or_init(|| described))
}

impl Abi {
    fn new(table: Table) -> Abi {
        let word = |name: &str| table[name] as Word;
        let int = |name: &str| table[name] as i32;
        let handle_bytes = word("sizeof(MPI_Comm)");
        let handle = |name: &str| narrow(word(name), handle_bytes);
        Abi {
            handle_bytes,
            status_bytes: word("sizeof(MPI_Status)"),
            source_offset: word("offsetof(MPI_Status, MPI_SOURCE)"),
            tag_offset: word("offsetof(MPI_Status, MPI_TAG)"),
            status_ignore: [word("MPI_STATUS_IGNORE"), word("MPI_STATUSES_IGNORE")],
            comm_null: handle("MPI_COMM_NULL"),
            datatype_null: handle("MPI_DATATYPE_NULL"),
            request_null: handle("MPI_REQUEST_NULL"),
            in_place: word("MPI_IN_PLACE"),
            any_source: int("MPI_ANY_SOURCE"),
            any_tag: int("MPI_ANY_TAG"),
            proc_null: int("MPI_PROC_NULL"),
            root: int("MPI_ROOT"),
            undefined: int("MPI_UNDEFINED"),
            table,
        }
    }

    /// An integer constant that is not needed often.
    pub fn int(&self, name: &str) -> i32 {
        self.table[name] as i32
    }

    /// A predefined handle that is not needed often.
    pub fn named(&self, name: &str) -> Word {
        self.handle(self.table[name] as Word)
    }

    #[inline]
    pub fn handle(&self, argument: Word) -> Word {
        narrow(argument, self.handle_bytes)
    }

    #[inline]
    pub fn handle_at(&self, array: Word, index: usize) -> Word {
        if self.handle_bytes == 4 { peek::<u32>(array, index) as Word } else { peek(array, index) }
    }

    pub fn address_of_handle(&self, array: Word, index: usize) -> Word {
        array + index * self.handle_bytes
    }

    pub fn ignores_status(&self, status: Word) -> bool {
        self.status_ignore.contains(&status)
    }

    pub fn source_and_tag(&self, status: Word) -> (i32, i32) {
        (peek(status + self.source_offset, 0), peek(status + self.tag_offset, 0))
    }
}

#[inline]
fn narrow(word: Word, bytes: usize) -> Word {
    if bytes == 4 { word as u32 as Word } else { word }
}
