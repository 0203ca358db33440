//! One handler of SIGSEGV for all the checkers that guard memory.
//!
//! A fault that none of them mends goes to the handler that the program had, or else takes the
//! default action, which the freezer stands in for.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;

/// An access by the program's own load or store, so a checker may do what a call could.
#[repr(C)]
pub struct Fault {
    pub address: usize,
    pub pc: usize,
    pub is_write: bool,
}

/// Returns whether it has opened the memory, so that the access can be made again.
pub type Mender = extern "C" fn(&Fault) -> bool;

static MENDERS: [OnceLock<(Range<u64>, Mender)>; 4] = [const { OnceLock::new() }; _];
static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

/// Has `mend` called for each access to `guarded` that is denied.
pub fn watch(guarded: Range<u64>, mend: Mender) {
    type Claim = extern "C" fn(u64, u64, Mender);
    // SAFETY: each of our libraries exports it with this type, and the loader finds the first.
    let first = unsafe {
        let symbol = libc::dlsym(libc::RTLD_DEFAULT, c"haloscope_claim_faults".as_ptr());
        std::mem::transmute::<*mut c_void, Option<Claim>>(symbol)
    };
    first.unwrap_or(haloscope_claim_faults)(guarded.start, guarded.end, mend);
}

#[unsafe(no_mangle)]
extern "C" fn haloscope_claim_faults(start: u64, end: u64, mend: Mender) {
    MENDERS.iter().find(|slot| slot.set((start..end, mend)).is_ok()).expect("there is room");
    PREVIOUS.get_or_init(|| {
        // SAFETY: zeros are a valid action, and the handler has the signature for SA_SIGINFO.
        unsafe {
            let [mut ours, mut previous]: [libc::sigaction; 2] = std::mem::zeroed();
            ours.sa_sigaction = on_fault as *const () as usize;
            ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            libc::sigaction(libc::SIGSEGV, &ours, &mut previous);
            previous
        }
    });
}

unsafe extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    const ACCESS_DENIED: c_int = 2;
    const WRITE_BIT: i64 = 2;
    // SAFETY: the kernel passes both records.
    let (address, code, context) = unsafe {
        ((*info).si_addr() as usize, (*info).si_code, &mut *context.cast::<libc::ucontext_t>())
    };
    let register = |name: c_int| context.uc_mcontext.gregs[name as usize];
    let (pc, is_write) =
        (register(libc::REG_RIP) as usize, register(libc::REG_ERR) & WRITE_BIT != 0);
    let mut menders = MENDERS.iter().filter_map(OnceLock::get);
    let fault = Fault { address, pc, is_write };
    if code == ACCESS_DENIED
        && address != pc
        && menders.any(|(guarded, mend)| guarded.contains(&(address as u64)) && mend(&fault))
    {
        return;
    }
    let previous = PREVIOUS.wait();
    // SAFETY: the previous handler is called as its flags say. Without one, the fault comes again.
    unsafe {
        match previous.sa_sigaction {
            libc::SIG_DFL | libc::SIG_IGN => {
                libc::signal(signal, libc::SIG_DFL);
                if code <= 0 {
                    libc::raise(signal);
                }
            }
            handler => {
                type Handler =
                    unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut libc::ucontext_t);
                if previous.sa_flags & libc::SA_RESETHAND != 0 {
                    libc::signal(signal, libc::SIG_DFL);
                }
                std::mem::transmute::<usize, Handler>(handler)(signal, info, context);
            }
        }
    }
}
