//! Which of these models an executable uses, however it was built.

use std::path::Path;

use haloscope_binary::{Symbols, section};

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
        let symbols = Symbols::of(program).unwrap_or_default();
        let has = |start: &str| symbols.has(start);
        let sycl = has("__sycl_register_lib") || has("_ZN4sycl");
        let is_marked = |data: &[u8]| data.windows(ESIMD_MARK.len()).any(|it| it == ESIMD_MARK);
        Uses {
            cuda_fortran: has("haloscope_enter") || has("haloscope_kernel_loop"),
            sycl,
            esimd: sycl && section(program, ".rodata", is_marked) == Some(true),
            offload: has("__tgt_register_lib"),
            gcc_offload: has("GOMP_target") || has("GOACC_"),
            thread_sanitizer: has("__tsan_init"),
            optimisation: [".debug_loclists", ".debug_loc"]
                .iter()
                .any(|it| section(program, it, |_| ()).is_some()),
        }
    }
}
