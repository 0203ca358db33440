//! What the operating system says about one thread.

pub struct Task {
    pub state: char,
    /// Clock ticks spent on a processor.
    pub ticks: u64,
    /// In the whole process.
    pub threads: u32,
}

pub fn of(pid: u32, thread: u32) -> Option<Task> {
    let stat = std::fs::read(format!("/proc/{pid}/task/{thread}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The program's name, in brackets, may hold anything.
    let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let number = |place: usize| fields.get(place)?.parse::<u64>().ok();
    Some(Task {
        state: fields.first()?.chars().next()?,
        ticks: number(11)? + number(12)?,
        threads: number(17)? as u32,
    })
}
