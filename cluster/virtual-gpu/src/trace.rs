//! Call stacks that are cheap to take, and are located only if a finding needs them.

use std::ffi::c_int;
use std::sync::Arc;

use haloscope_record::Address;

const DEPTH: usize = 24;

/// Return addresses, innermost first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Trace(Arc<[usize]>);

impl Trace {
    pub fn here() -> Trace {
        let mut frames = [0usize; DEPTH];
        // SAFETY: the length given is the buffer's, whose elements have a pointer's layout.
        let depth = unsafe { libc::backtrace(frames.as_mut_ptr().cast(), DEPTH as c_int) };
        Trace(frames[..depth as usize].into())
    }

    /// In a signal handler, the stack of the instruction that faulted.
    pub fn of_fault(pc: usize) -> Trace {
        let callers = Trace::here();
        let callers = callers.0.iter().copied().skip_while(|&frame| frame != pc).skip(1);
        Trace([pc + 1].into_iter().chain(callers).collect())
    }

    pub fn of_return(address: usize) -> Trace {
        Trace([address].into())
    }

    /// Without the runtime's own frames.
    pub fn locate(&self) -> Vec<Address> {
        let own = Address::of_call(Trace::here as *const () as usize + 1).map(|own| own.module);
        let frames = self.0.iter().filter_map(|&frame| Address::of_call(frame));
        frames.filter(|frame| Some(&frame.module) != own.as_ref()).collect()
    }
}
