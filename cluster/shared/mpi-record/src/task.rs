//! What the operating system says about one thread.

pub struct Task {
    pub state: char,
    /// Clock ticks spent on a processor.
    pub ticks: u64,
    /// In the whole process.
    pub threads: u32,
}

pub fn of(pid: u32, thread: u32) -> Option<Task> {
    let stat = haloscope_base::process::of(pid)?.task_from_tid(thread as i32).ok()?.stat().ok()?;
    Some(Task {
        state: stat.state,
        ticks: stat.utime + stat.stime,
        threads: stat.num_threads as u32,
    })
}
