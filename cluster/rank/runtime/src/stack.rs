//! Call stacks that are cheap to take, and are located only if a finding needs them.

use std::ffi::{c_int, c_void};
use std::sync::Arc;

use haloscope_base::{Address, Site};

use crate::modules::segments;

/// Enough to get from our own frames, through a library's templates, to the user's line.
const DEPTH: usize = 64;

#[derive(Clone, Copy)]
pub struct Frame {
    pub return_address: usize,
    pub stack_pointer: usize,
}

type Visit<'a> = &'a mut dyn FnMut(Frame) -> bool;

unsafe extern "C" {
    fn _Unwind_Backtrace(step: extern "C" fn(*mut c_void, *mut c_void) -> c_int, walk: *mut c_void);
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
    fn _Unwind_GetCFA(context: *mut c_void) -> usize;
}

/// Visits the calling thread's frames from the innermost, for as long as `visit` says true.
pub fn walk(mut visit: Visit) {
    extern "C" fn step(context: *mut c_void, visit: *mut c_void) -> c_int {
        // SAFETY: the context is the unwinder's own, and the other is what `walk` passed.
        let (return_address, stack_pointer, visit) = unsafe {
            (_Unwind_GetIP(context), _Unwind_GetCFA(context), &mut *visit.cast::<Visit>())
        };
        (return_address == 0 || !visit(Frame { return_address, stack_pointer })).into()
    }
    // SAFETY: `step` gets the closure that it expects, which outlives the call.
    unsafe { _Unwind_Backtrace(step, (&raw mut visit).cast()) };
}

/// The calls that will return to these addresses.
pub fn locate(returns: &[usize]) -> Vec<Address> {
    let segments = segments();
    let of_call = |&back: &usize| {
        // The return address itself may belong to the next source line.
        let call = back.checked_sub(1)?;
        let segment = segments.iter().find(|segment| segment.addresses.contains(&call))?;
        let module = match segment.module.as_os_str().is_empty() {
            true => std::env::current_exe(),
            false => std::path::absolute(&segment.module),
        };
        Some(Address { module: module.ok()?, offset: (call - segment.shift) as u64 })
    };
    returns
        .iter()
        .filter_map(|back| crate::python::address_of(*back).or_else(|| of_call(back)))
        .collect()
}

/// Return addresses, innermost first.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stack(pub Arc<[usize]>);

impl Stack {
    #[inline(always)]
    pub fn here() -> Stack {
        Stack::innermost(DEPTH)
    }

    #[inline(always)]
    pub fn innermost(most: usize) -> Stack {
        let (mut frames, mut depth) = ([0; DEPTH], 0);
        walk(&mut |frame| {
            frames[depth] = frame.return_address;
            depth += 1;
            depth < most.min(DEPTH)
        });
        Stack(frames[..depth].into())
    }

    /// In a signal handler, the stack of the instruction that faulted.
    pub fn of_fault(pc: usize) -> Stack {
        let callers = Stack::here();
        let callers = callers.0.iter().copied().skip_while(|&frame| frame != pc).skip(1);
        Stack([pc + 1].into_iter().chain(callers).collect())
    }

    pub fn of_return(address: usize) -> Stack {
        Stack([address].into())
    }

    pub fn site(&self) -> Site {
        Site { stack: locate(&self.0), otherwise: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_starts_in_this_executable() {
        let site = Stack::here().site();
        assert_eq!(site.stack[0].module, std::env::current_exe().unwrap());
        assert_eq!(Stack::innermost(2).0.len(), 2);
        assert_eq!(locate(&[0, 8]), []);
    }
}
