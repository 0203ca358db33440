//! Accesses to guard pages and freed blocks.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

use crate::arena::{self, PAGE};
use crate::blocks::BLOCKS;
use crate::report::{self, Stack};

static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

pub fn install() {
    // SAFETY: all zeroes is the default action with an empty mask, and the records outlive the call.
    unsafe {
        let mut previous = std::mem::zeroed();
        let ours = libc::sigaction {
            sa_sigaction: on_fault as *const () as usize,
            sa_flags: libc::SA_SIGINFO | libc::SA_ONSTACK,
            ..std::mem::zeroed()
        };
        libc::sigaction(libc::SIGSEGV, &ours, &mut previous);
        PREVIOUS.get_or_init(|| previous);
    }
}

unsafe extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes valid records.
    let (address, sent, (pc, is_write)) =
        unsafe { ((*info).si_addr() as usize, (*info).si_code <= 0, access(&*context.cast())) };
    let block = arena::contains(address).then(|| {
        let mut blocks = BLOCKS.lock();
        let block = blocks.around(address)?;
        block.reported = true;
        Some(block.clone())
    });
    let page = address & !(PAGE - 1);
    if let Some(block) = block.flatten() {
        // One report does for the whole of a freed block.
        let opened =
            if block.room.contains(&address) { block.room.clone() } else { page..page + PAGE };
        if arena::protect(&opened, true) {
            return report::access(&block, address, is_write, &Stack::interrupted_at(pc));
        }
    }
    // Not ours: the access is made again, and meets whoever had the signal before.
    // SAFETY: the record is one that `sigaction` gave.
    unsafe {
        libc::sigaction(
            signal,
            PREVIOUS.get().unwrap_or(&std::mem::zeroed()),
            std::ptr::null_mut(),
        );
        if sent {
            libc::raise(signal);
        }
    }
}

/// The faulting instruction, and whether it wrote, where the processor says.
#[cfg(target_arch = "x86_64")]
fn access(context: &libc::ucontext_t) -> (usize, Option<bool>) {
    const WRITE_BIT: i64 = 2;
    let registers = &context.uc_mcontext.gregs;
    (
        registers[libc::REG_RIP as usize] as usize,
        Some(registers[libc::REG_ERR as usize] & WRITE_BIT != 0),
    )
}

#[cfg(target_arch = "aarch64")]
fn access(context: &libc::ucontext_t) -> (usize, Option<bool>) {
    (context.uc_mcontext.pc as usize, None)
}
