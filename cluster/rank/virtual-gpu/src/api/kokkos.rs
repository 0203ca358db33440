//! Kokkos's interface for tools, by which kernels and Views get their labels.

use std::ffi::{CStr, c_char};

use super::with;
use crate::modules::LABEL;

/// Passed by value.
#[repr(C)]
struct Space([c_char; 64]);

fn text(label: *const c_char) -> String {
    // SAFETY: Kokkos passes C strings.
    unsafe { CStr::from_ptr(label) }.to_string_lossy().into_owned()
}

/// In the place of a missing label Kokkos gives the name of a type, which may be the user's.
fn kernel_name(label: *const c_char, pattern: &str) -> String {
    let label = text(label);
    let is_made_up =
        label.starts_with("Kokkos::Impl::") && label.contains('<') || label.contains("(lambda at ");
    if is_made_up { format!("an unlabelled {pattern}") } else { label }
}

/// Fences of our own would hide those that the program lacks.
#[unsafe(no_mangle)]
extern "C" fn kokkosp_request_tool_settings(_count: u32, needs_fences: &mut bool) {
    *needs_fences = false;
}

/// A View's elements lie behind a header.
#[unsafe(no_mangle)]
extern "C" fn kokkosp_allocate_data(_: Space, label: *const c_char, start: usize, bytes: usize) {
    with(|runtime| {
        if let Some(region) = runtime.memory.around(start).filter(|it| it.base == start) {
            region.header.set(region.bytes.get().saturating_sub(bytes));
            region.label.get_or_init(|| text(label));
        }
    })
}

macro_rules! patterns {
    ($($pattern:literal)*) => {$(const _: () = {
        #[unsafe(export_name = concat!("kokkosp_begin_", $pattern))]
        extern "C" fn begin(label: *const c_char, _device: u32, id: &mut u64) {
            *id = 0;
            LABEL.set(Some(with(|runtime| runtime.modules.label(kernel_name(label, $pattern)))));
        }

        #[unsafe(export_name = concat!("kokkosp_end_", $pattern))]
        extern "C" fn end(_id: u64) {
            LABEL.set(None);
        }
    };)*};
}

patterns!("parallel_for" "parallel_reduce" "parallel_scan");
