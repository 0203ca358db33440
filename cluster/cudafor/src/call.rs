//! Captures a call with any arguments, and repeats it: the System V convention for x86-64.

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

/// A kernel's stub jumps here, with the arguments untouched and its descriptor in `%r11`.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn haloscope_enter() {
    naked_asm!(
        ".cfi_startproc",
        "push rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16",
        "mov rbp, rsp; .cfi_def_cfa_register rbp",
        "sub rsp, {size}",
        "mov [rsp], rdi; mov [rsp + 8], rsi; mov [rsp + 16], rdx",
        "mov [rsp + 24], rcx; mov [rsp + 32], r8; mov [rsp + 40], r9",
        "lea rax, [rbp + 16]; mov [rsp + 48], rax; mov [rsp + 56], r10",
        ".irp n, 0,1,2,3,4,5,6,7",
        "movups [rsp + 64 + 16 * \\n], xmm\\n",
        ".endr",
        "mov rdi, r11; mov rsi, rsp; call {launch}",
        "leave; .cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
        size = const size_of::<Call>(),
        launch = sym crate::launch::launch,
    )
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
