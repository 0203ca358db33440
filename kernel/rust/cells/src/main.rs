//! Evaluates Rust cells for the kernel.
//!
//! This one executable is three processes. The worker holds evcxr, which compiles each cell to a
//! library. Its child, the relay, reads what cells print. The relay's child, the runtime, loads the
//! libraries and holds the variables.

mod relay;
mod worker;

use std::fs::File;
use std::io::Write;

use anyhow::Result;
use haloscope_rust_protocol::Event;

/// rust-analyzer spends much of its time allocating.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    // Before the hook, because evcxr takes the relay for its runtime.
    if std::env::args().nth(1).as_deref() == Some(relay::ARGUMENT) {
        return relay::run();
    }
    evcxr::runtime_hook();
    worker::run()
}

/// The worker's standard output, which the relay writes to as well.
struct Kernel(File);

impl Kernel {
    fn open(worker: u32) -> Result<Kernel> {
        Ok(Kernel(File::options().write(true).open(format!("/proc/{worker}/fd/1"))?))
    }

    fn tell(&self, event: &Event) -> Result<()> {
        // A thread that a cell left running may print while the worker replies.
        self.0.lock()?;
        (&self.0).write_all(event.to_line().as_bytes())?;
        Ok(self.0.unlock()?)
    }
}
