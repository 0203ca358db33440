//! Which of these models an executable uses, however it was built.

use std::fs::File;
use std::path::Path;

use object::{Object, ObjectSection, ObjectSymbol, ReadCache};

/// A property that DPC++ gives to each image with ESIMD kernels.
const ESIMD_MARK: &[u8] = b"isEsimdImage";

#[derive(Clone, Copy, Debug, Default)]
pub struct Uses {
    pub cuda_fortran: bool,
    pub sycl: bool,
    pub esimd: bool,
    pub offload: bool,
    /// It has target regions or OpenACC built by GCC, which runs them in the host's memory.
    pub gcc_offload: bool,
    pub thread_sanitizer: bool,
    /// Its debug information has variables that move about, as only an optimiser's do.
    pub optimisation: bool,
}

impl Uses {
    /// A script, or anything else that cannot be read, uses none.
    pub fn of(program: &Path) -> Uses {
        Self::read(program).unwrap_or_default()
    }

    fn read(program: &Path) -> Option<Uses> {
        let cache = ReadCache::new(File::open(program).ok()?);
        let file = object::File::parse(&cache).ok()?;
        let names: Vec<_> =
            file.dynamic_symbols().filter_map(|symbol| symbol.name().ok()).collect();
        let has = |start: &str| names.iter().any(|name| name.starts_with(start));
        let sycl = has("__sycl_register_lib") || has("_ZN4sycl");
        let is_marked = |section: object::Section<_>| {
            section
                .data()
                .is_ok_and(|data| data.windows(ESIMD_MARK.len()).any(|it| it == ESIMD_MARK))
        };
        Some(Uses {
            cuda_fortran: has("haloscope_enter") || has("haloscope_kernel_loop"),
            sycl,
            esimd: sycl && file.section_by_name(".rodata").is_some_and(is_marked),
            offload: has("__tgt_register_lib"),
            gcc_offload: has("GOMP_target") || has("GOACC_"),
            thread_sanitizer: has("__tsan_init"),
            optimisation: [".debug_loclists", ".debug_loc"]
                .iter()
                .any(|it| file.section_by_name(it).is_some()),
        })
    }
}
