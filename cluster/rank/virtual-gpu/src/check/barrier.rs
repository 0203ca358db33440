//! `gpu.barrier-divergence`: a barrier that only part of a block reaches.
//!
//! As on hardware, a thread that has left the kernel counts as arrived. One that left before the
//! barrier is only a warning. One that went round it, or waits at another, is an error.

use haloscope_base::Severity;
use haloscope_gpu_abi::code::position::{IN_LIBRARY, LOCAL_BITS};
use haloscope_runtime::Stack;
use haloscope_runtime::reports::Key;
use serde_json::json;

use super::now::Now;
use super::report::found;
use crate::Runtime;

pub enum Whereabouts<'a> {
    /// The positions of the calls that led to the barrier and its own, and its return address.
    Waiting(&'a [u32], usize),
    /// The position of the thread's last access.
    Left(u32),
}

/// Looks at a block whose threads, in order, can get no further until a barrier opens.
pub fn judge(runtime: &mut Runtime, now: &Now, threads: &[Whereabouts]) {
    use Whereabouts::*;
    let waiting = |thread: &Whereabouts| matches!(thread, Waiting(..));
    let Some(&Waiting(path, address)) = threads.iter().find(|thread| waiting(thread)) else {
        return;
    };
    let is_here = |thread: &Whereabouts| matches!(thread, Waiting(other, _) if *other == path);
    let is_beyond = |at: u32| path.iter().any(|&p| p >> LOCAL_BITS == at >> LOCAL_BITS && p <= at);
    let is_astray = |thread: &Whereabouts| match *thread {
        Left(position) => is_beyond(position),
        Waiting(..) => !is_here(thread),
    };
    let astray = threads.iter().position(is_astray);
    let Some(absent) = astray.or_else(|| threads.iter().position(|t| !is_here(t))) else { return };
    if astray.is_none() && path.last().is_some_and(|it| it & IN_LIBRARY != 0) {
        return;
    }
    let severity = if astray.is_some() { Severity::Error } else { Severity::Warning };

    let key = Key::new("gpu.barrier-divergence", runtime.checker.work().name.as_ptr());
    runtime.checker.report(key, severity, |checker| {
        let (stamp, work) = (now.me.get().with_thread(absent), checker.work());
        let (instead, other) = match threads[absent] {
            Waiting(_, other) => ("waits at another", Stack::of_return(other)),
            Left(_) if astray.is_some() => ("goes round it", Stack::default()),
            Left(_) => ("has left the kernel", Stack::default()),
        };
        let arrived = threads.iter().filter(|thread| is_here(thread)).count();
        let symptom = format!(
            "In {}, only {arrived} of a block's {} threads reach this barrier; {} {instead}.",
            work.name,
            threads.len(),
            checker.who(stamp)
        );
        let diagnosis = match severity {
            Severity::Error => {
                "Every thread of a block must reach the same __syncthreads(). Move it out of the \
                 branch or loop whose condition differs between threads."
            }
            Severity::Warning => {
                "Current devices count a thread that has left as arrived, but the language does not \
                 promise that. To be portable, let every thread reach the barrier."
            }
        };
        let (block, thread) = checker.place(stamp);
        found(symptom, diagnosis, &Stack::of_return(address))
            .see("the other barrier", other.site())
            .see("launched here", work.trace.site())
            .with("kernel", work.name)
            .with("block", json!(block))
            .with("thread", json!(thread))
            .with("arrived", arrived)
    });
}
