//! A call with any arguments, and how to repeat it: the System V convention for x86-64.

use std::arch::naked_asm;

/// Where a call has its arguments.
#[repr(C)]
pub struct Call {
    integers: [u64; 6],
    stack: *const u64,
    /// `%r10`: an internal procedure's way to its host's variables.
    chain: u64,
    floats: [[u64; 2]; 8],
}

/// Calls `function` as `call` was made, with a copy of the first `words` of its stack.
///
/// # Safety
/// The captured call must not have returned, and `words` must be even and cover its arguments.
#[unsafe(naked)]
pub unsafe extern "C" fn repeat(call: &Call, function: usize, words: usize) {
    naked_asm!(
        ".cfi_startproc",
        "push rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16",
        "mov rbp, rsp; .cfi_def_cfa_register rbp",
        "mov rax, rdi; mov r11, rsi; mov rsi, [rax + 48]",
        "2: sub rdx, 1; jb 3f; push qword ptr [rsi + 8 * rdx]; jmp 2b",
        "3: mov rdi, [rax]; mov rsi, [rax + 8]; mov rdx, [rax + 16]",
        "mov rcx, [rax + 24]; mov r8, [rax + 32]; mov r9, [rax + 40]; mov r10, [rax + 56]",
        ".irp n, 0,1,2,3,4,5,6,7",
        "movups xmm\\n, [rax + 64 + 16 * \\n]",
        ".endr",
        "call r11",
        "leave; .cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}
