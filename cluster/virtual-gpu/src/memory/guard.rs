//! Closes memory to the host, so that a touch which hardware would not allow becomes a fault.
//!
//! Device memory is always closed. Pinned and managed memory is closed while a stream works on it.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;

use haloscope_gpu_abi::ARENA;

use super::arena::{OPEN, PAGE, pages, protect};
use super::{Kind, Memory, RegionRef};
use crate::check;
use crate::runtime::Lock;
use crate::streams::{Clock, Ticket};

/// Beyond this, new work goes unwatched: each watch splits a mapping.
const MOST_WATCHES: usize = 256;

pub struct Watch {
    pages: Range<usize>,
    protection: c_int,
    stream: usize,
    ticket: Ticket,
}

impl Memory {
    /// Closes part of a region that the host may otherwise use, until it has waited for `ticket`.
    pub fn watch(
        &mut self,
        region: RegionRef,
        range: Range<usize>,
        writes: bool,
        stream: usize,
        ticket: Ticket,
    ) {
        if !self.guarded
            || !matches!(region.kind, Kind::Pinned | Kind::Managed)
            || region.lent.get()
        {
            return;
        }
        // A system call on the innocent rest of a page would fail, so spare that where possible.
        let (whole, outer) = (region.range(), pages(range.clone()));
        let start = if range.start == whole.start {
            outer.start
        } else {
            range.start.next_multiple_of(*PAGE)
        };
        let end = if range.end == whole.end { outer.end } else { range.end & !(*PAGE - 1) };
        let pages = if start < end { start..end } else { outer };
        let protection = if writes { libc::PROT_NONE } else { libc::PROT_READ };
        self.watches.retain(|w| (&w.pages, w.protection, w.stream) != (&pages, protection, stream));
        if self.watches.len() < MOST_WATCHES {
            self.watches.push(Watch { pages: pages.clone(), protection, stream, ticket });
            self.apply_watches(&pages);
        } else {
            haloscope_record::unchecked!(
                "with over {MOST_WATCHES} copies and kernels pending, the host's use of pinned and managed memory was not checked against all."
            );
        }
    }

    fn apply_watches(&self, within: &Range<usize>) {
        for protection in [libc::PROT_READ, libc::PROT_NONE] {
            for watch in self.watches.iter().filter(|watch| watch.protection == protection) {
                let overlap = watch.pages.start.max(within.start)..watch.pages.end.min(within.end);
                if !overlap.is_empty() {
                    protect(overlap, protection);
                }
            }
        }
    }

    pub fn end_watches(&mut self, finished: &Clock) {
        let ended =
            self.watches.extract_if(.., |watch| finished.covers(watch.stream, watch.ticket));
        for watch in ended.collect::<Vec<_>>() {
            protect(watch.pages.clone(), OPEN);
            self.apply_watches(&watch.pages);
        }
    }

    /// Lets the host use a region: until the next launch, or for good if it is lent.
    pub fn open(&mut self, region: RegionRef) {
        if self.guarded && ARENA.contains(&(region.base as u64)) {
            let open = pages(region.range());
            self.watches.retain(|watch| !open.contains(&watch.pages.start));
            protect(open, OPEN);
            if region.kind == Kind::Device && !self.unified {
                self.opened.push(region);
            }
        }
    }

    pub fn close(&mut self, region: RegionRef) {
        if self.guarded {
            let closed = pages(region.range());
            self.watches.retain(|watch| !closed.contains(&watch.pages.start));
            protect(closed, libc::PROT_NONE);
        }
    }

    pub fn close_opened(&mut self) {
        for region in std::mem::take(&mut self.opened) {
            if !region.lent.get() && !region.is_freed() {
                self.close(region);
            }
        }
    }

    /// For a debugger's watchpoints and for unchecked kernels, which use the program's addresses.
    pub fn drop_guards(&mut self) {
        if std::mem::take(&mut self.guarded) {
            haloscope_record::unchecked!(
                "the host's use of the GPU's memory was not checked after a kernel had a breakpoint or a watchpoint, or ran as a release build."
            );
            self.watches.clear();
            protect(ARENA.start as usize..ARENA.end as usize, OPEN);
        }
    }
}

static PREVIOUS: OnceLock<libc::sigaction> = OnceLock::new();

pub fn catch_faults() {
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

/// The faulting instruction, and whether it is known to write.
fn instruction(context: &libc::ucontext_t) -> (usize, bool) {
    #[cfg(target_arch = "x86_64")]
    {
        let register = |name: c_int| context.uc_mcontext.gregs[name as usize];
        (register(libc::REG_RIP) as usize, register(libc::REG_ERR) & 2 != 0)
    }
    #[cfg(target_arch = "aarch64")]
    (context.uc_mcontext.pc as usize, false)
}

/// The fault comes from the program's own load or store, so the handler may do what a call could.
unsafe extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    const ACCESS_DENIED: c_int = 2;
    // SAFETY: the kernel passes both records.
    let (address, code, (pc, writes)) =
        unsafe { ((*info).si_addr() as usize, (*info).si_code, instruction(&*context.cast())) };
    if code == ACCESS_DENIED && ARENA.contains(&(address as u64)) && address != pc {
        // With the lock held it is the runtime's own access, such as a kernel's printf of a string.
        if let Some(mut lock) = Lock::unless_held() {
            check::host::fault(lock.runtime(), address, pc, writes);
        }
        return protect(address..address + 1, OPEN);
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
                type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
                if previous.sa_flags & libc::SA_RESETHAND != 0 {
                    libc::signal(signal, libc::SIG_DFL);
                }
                std::mem::transmute::<usize, Handler>(handler)(signal, info, context);
            }
        }
    }
}
