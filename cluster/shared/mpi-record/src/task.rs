//! What the operating system says about a rank's threads.

use std::ffi::CStr;

use haloscope_base::process;

pub struct Task {
    pub state: char,
    /// Clock ticks spent on a processor.
    pub ticks: u64,
    /// In the whole process.
    pub threads: u32,
}

pub fn of(pid: u32, thread: u32) -> Option<Task> {
    let stat = process::of(pid)?.task_from_tid(thread as i32).ok()?.stat().ok()?;
    Some(Task {
        state: stat.state,
        ticks: stat.utime + stat.stime,
        threads: stat.num_threads as u32,
    })
}

pub fn threads(pid: u32) -> Vec<u32> {
    let tasks = process::of(pid).and_then(|it| it.tasks().ok());
    tasks.into_iter().flatten().flatten().map(|task| task.tid as u32).collect()
}

pub fn is_named(pid: u32, thread: u32, starts: &[&CStr]) -> bool {
    let stat = process::of(pid).and_then(|it| it.task_from_tid(thread as i32).ok()?.stat().ok());
    stat.is_some_and(|it| {
        starts.iter().any(|start| it.comm.as_bytes().starts_with(start.to_bytes()))
    })
}

/// Whether only another thread can wake it: it waits on a futex, with no time limit.
pub fn awaits_thread(pid: u32, thread: u32) -> bool {
    const FUTEX: &str = "202";
    let call = std::fs::read_to_string(format!("/proc/{pid}/task/{thread}/syscall"));
    matches!(Vec::from_iter(call.unwrap_or_default().split(' '))[..], [FUTEX, _, _, _, "0x0", ..])
}
