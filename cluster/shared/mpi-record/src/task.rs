//! What the operating system says about a rank's threads.

use std::ffi::CStr;

use haloscope_base::process;

pub struct Task {
    pub name: String,
    pub state: char,
    /// Clock ticks spent on a processor.
    pub ticks: u64,
    /// In the whole process.
    pub threads: u32,
}

pub fn of(pid: u32, thread: u32) -> Option<Task> {
    let stat = process::of(pid)?.task_from_tid(thread as i32).ok()?.stat().ok()?;
    Some(Task {
        name: stat.comm,
        state: stat.state,
        ticks: stat.utime + stat.stime,
        threads: stat.num_threads as u32,
    })
}

pub fn threads(pid: u32) -> Vec<u32> {
    let tasks = process::of(pid).and_then(|it| it.tasks().ok());
    tasks.into_iter().flatten().flatten().map(|task| task.tid as u32).collect()
}

/// Whether it has been given a name that begins so. One that has been given none has its program's.
pub fn is_named(pid: u32, thread: u32, starts: &[&CStr]) -> bool {
    let name = |id: u32| Some(of(pid, id)?.name);
    name(thread).is_some_and(|own| {
        starts.iter().any(|it| own.as_bytes().starts_with(it.to_bytes())) && name(pid) != Some(own)
    })
}

/// Whether only another thread can wake it: it waits on a futex, with no time limit.
pub fn awaits_thread(pid: u32, thread: u32) -> bool {
    const FUTEX: &str = "202";
    let call = std::fs::read_to_string(format!("/proc/{pid}/task/{thread}/syscall"));
    matches!(Vec::from_iter(call.unwrap_or_default().split(' '))[..], [FUTEX, _, _, _, "0x0", ..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_programs_own_name_is_no_threads_name() {
        let pid = std::process::id();
        let own = std::ffi::CString::new(process::of(pid).unwrap().stat().unwrap().comm).unwrap();
        assert!(!is_named(pid, pid, &[&own]));
        let is_found = move || threads(pid).into_iter().any(|it| is_named(pid, it, &[c"cuda"]));
        let named = std::thread::Builder::new().name("cuda-EvtHandlr".into());
        assert!(named.spawn(is_found).unwrap().join().unwrap());
    }
}
