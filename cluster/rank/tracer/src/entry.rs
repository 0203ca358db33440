//! The exported symbols. Each gathers its arguments as words, in a frame of its own, so that
//! a debugger shows the MPI function that the program called.
//!
//! Nothing here knows a handle's type, so a program of any MPI passes through unharmed.

/// Added to a function's number: it was called by its `PMPI_` name.
pub const PROFILING: u32 = 1;
/// Added to a function's number: it is the `_c` form, whose counts have 64 bits.
pub const WIDE: u32 = 2;
/// How many names one function can have.
pub const FORMS: u32 = 4;

macro_rules! export {
    ($name:expr, $number:expr) => {
        const _: () = {
            #[unsafe(naked)]
            #[unsafe(export_name = $name)]
            extern "C" fn symbol() {
                std::arch::naked_asm!(
                    ".cfi_startproc",
                    "sub rsp, 56",
                    ".cfi_adjust_cfa_offset 56",
                    "mov [rsp], rdi",
                    "mov [rsp + 8], rsi",
                    "mov [rsp + 16], rdx",
                    "mov [rsp + 24], rcx",
                    "mov [rsp + 32], r8",
                    "mov [rsp + 40], r9",
                    "mov rdi, rsp",
                    "lea rsi, [rsp + 64]",
                    "mov edx, {number}",
                    "mov rcx, [rsp + 56]",
                    "call {arrive}",
                    "add rsp, 56",
                    ".cfi_adjust_cfa_offset -56",
                    "ret",
                    ".cfi_endproc",
                    number = const $number,
                    arrive = sym $crate::arrive
                );
            }
        };
    };
}
pub(crate) use export;
