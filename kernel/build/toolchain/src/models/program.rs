//! Which of these models an executable uses, however it was built.

use std::path::Path;

use haloscope_binary::{Symbols, section};

/// A property that DPC++ gives to each image with ESIMD kernels.
const ESIMD_MARK: &[u8] = b"isEsimdImage";
const KOKKOS_MARK: &[u8] = b"KOKKOS_TOOLS_LIBS";

#[derive(Clone, Copy, Debug, Default)]
pub struct Uses {
    pub cuda_fortran: bool,
    pub sycl: bool,
    pub esimd: bool,
    pub offload: bool,
    /// With its HIP back end.
    pub kokkos: bool,
    /// It is linked with ours, in the place of LLVM's runtime.
    pub has_own_device: bool,
    /// It has target regions or OpenACC built by GCC, with no code for a real device.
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
        let links = |start: &str| symbols.libraries.iter().any(|it| it.starts_with(start));
        let is_marked = |mark: &[u8]| {
            let has_mark = |data: &[u8]| data.windows(mark.len()).any(|it| it == mark);
            section(program, ".rodata", has_mark) == Some(true)
        };
        Uses {
            cuda_fortran: has("haloscope_enter") || has("haloscope_kernel_loop"),
            sycl,
            esimd: sycl && is_marked(ESIMD_MARK),
            offload: has("__tgt_"),
            has_own_device: links(haloscope_base::offload::LIBRARY),
            kokkos: links("libamdhip64")
                && (links("libkokkoscore") || has("dlopen") && is_marked(KOKKOS_MARK)),
            gcc_offload: (has("GOMP_target") || has("GOACC_")) && !has("GOMP_offload_register"),
            thread_sanitizer: has("__tsan_init"),
            optimisation: [".debug_loclists", ".debug_loc"]
                .iter()
                .any(|it| section(program, it, |_| ()).is_some()),
        }
    }
}
