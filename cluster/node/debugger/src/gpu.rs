//! Inside the kernels of the virtual GPU, whose threads are fibers on one host thread.
//!
//! To look at a thread, its saved registers are lent to the host thread, and gdb does the rest.
//! [`haloscope_gpu_abi::debug`] describes the runtime's side.

use std::collections::HashMap;
use std::fs::File;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;

use haloscope_base::{Language, Location, Rank};
use haloscope_gpu_abi::debug::{self as abi, Control, Launch, State};
use haloscope_inspection::{Extent, GpuPlace, Lane, LaneState};

use crate::error::unless_refused;
use crate::mi::{Field, quote};
use crate::{Debugger, Error, Result};

const RUNTIME: &str = "/libamdhip64.so";
const LONGEST_NAME: usize = 512;
/// The program counter, the stack pointer and the frame pointer.
const REGISTERS: [&str; 3] = ["$pc", "$sp", "$rbp"];

/// The runtime's state in a rank's memory.
pub(crate) struct Runtime {
    memory: File,
    address: u64,
}

/// The host thread is showing another GPU thread than the one that it was running.
#[derive(Clone, Debug)]
pub(crate) struct Loan {
    pub thread: u32,
    own_registers: [u64; 3],
    own_index: [u8; 12],
}

fn unreadable(error: std::io::Error) -> Error {
    Error::Refused(format!("the virtual GPU's state cannot be reached: {error}"))
}

impl Runtime {
    /// # Safety
    /// Any bytes must make a valid `T`.
    unsafe fn read<T>(&self, address: u64) -> Result<T> {
        let mut bytes = vec![0; size_of::<T>()];
        self.memory.read_exact_at(&mut bytes, address).map_err(unreadable)?;
        // SAFETY: the buffer has the size of a `T`, and the caller vouches for its contents.
        Ok(unsafe { bytes.as_ptr().cast::<T>().read_unaligned() })
    }

    fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        self.memory.write_all_at(bytes, address).map_err(unreadable)
    }

    fn control(&self, field: usize) -> u64 {
        self.address + (offset_of!(State, control) + field) as u64
    }

    /// `None` between launches.
    pub fn launch(&self) -> Result<Option<Launch>> {
        // SAFETY: it is made of integers.
        let launch: Launch = unsafe { self.read(self.address + offset_of!(State, launch) as u64) }?;
        Ok((launch.name != 0).then_some(launch))
    }

    pub fn thread(&self, thread: u32) -> Result<abi::Thread> {
        let offset = offset_of!(State, threads) + thread as usize * size_of::<abi::Thread>();
        // SAFETY: it is made of integers.
        unsafe { self.read(self.address + offset as u64) }
    }

    /// The address of the word that says that a lane of this wavefront has stopped on this line.
    pub fn quiet(&self) -> u64 {
        self.control(offset_of!(Control, quiet))
    }

    /// True unless a lane of this wavefront has already stopped on this line.
    pub fn first_lane_condition(&self, language: Language) -> String {
        let int = if language == Language::Fortran { "integer" } else { "int" };
        format!("*({int} *){:#x} == 0", self.quiet())
    }

    pub fn run_on_to(&self, block: u64) -> Result<()> {
        self.write(self.control(offset_of!(Control, target_block)), &(block + 1).to_ne_bytes())
    }

    /// Blocks that can reach one of these addresses run in step, on fibers.
    pub fn announce(&self, breakpoints: &[u64], is_watched: bool) -> Result<()> {
        let step_all = u32::from(is_watched || breakpoints.len() > abi::MAX_BREAKPOINTS);
        self.write(self.control(offset_of!(Control, step_all)), &step_all.to_ne_bytes())?;
        let list = breakpoints.iter().chain(&[0]).take(abi::MAX_BREAKPOINTS);
        let bytes: Vec<u8> = list.flat_map(|address| address.to_ne_bytes()).collect();
        self.write(self.control(offset_of!(Control, breakpoints)), &bytes)
    }

    fn name(&self, launch: &Launch) -> String {
        let mut bytes = [0; LONGEST_NAME];
        let length = self.memory.read_at(&mut bytes, launch.name).unwrap_or(0);
        let name = bytes[..length].split(|&byte| byte == 0).next().unwrap_or_default();
        String::from_utf8_lossy(name).into_owned()
    }
}

impl Debugger {
    /// `None` if the rank does not use the virtual GPU.
    pub(crate) fn runtime(&mut self, rank: Rank) -> Result<Option<Runtime>> {
        let inferior = self.inferior(rank)?;
        let (pid, context) = (inferior.pid, inferior.context());
        let is_virtual = || inferior.libraries.keys().any(|it| it.ends_with(RUNTIME));
        if inferior.gpu_state.is_none() && inferior.vendor.is_none() && is_virtual() {
            self.read_symbols(rank, |library| library.contains(RUNTIME))?;
            let found = unless_refused(self.gdb.run(&format!(
                "-data-evaluate-expression {context} --language c \"(long)&{}\"",
                abi::STATE_SYMBOL
            )))?;
            self.inferior(rank)?.gpu_state = Some(found.and_then(|found| found["value"].number()));
        }
        let Some(address) = self.inferior(rank)?.gpu_state.flatten() else { return Ok(None) };
        let memory = File::options().read(true).write(true).open(format!("/proc/{pid}/mem"));
        Ok(Some(Runtime { memory: memory.map_err(unreadable)?, address }))
    }

    /// The launch that the rank is in the middle of.
    pub(crate) fn launch(&mut self, rank: Rank) -> Result<Option<(Runtime, Launch)>> {
        let Some(runtime) = self.runtime(rank)? else { return Ok(None) };
        Ok(runtime.launch()?.map(|launch| (runtime, launch)))
    }

    /// Lets the other lanes of the wavefront pass this line without stopping.
    pub(crate) fn quieten(&mut self, rank: Rank) -> Result<()> {
        match self.launch(rank)? {
            Some((runtime, launch)) if launch.stepped == 1 => {
                runtime.write(runtime.quiet(), &1u32.to_ne_bytes())
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn is_device_code(&mut self, rank: Rank, address: u64) -> Result<bool> {
        if self.runtime(rank)?.is_none() {
            return Ok(false);
        }
        let answer = self.ask(rank, &format!("info symbol {address:#x}"))?;
        Ok([abi::KERNEL_SECTION, abi::FUNCTION_SECTION].iter().any(|name| answer.contains(name)))
    }

    /// Where a stopped rank is on the GPU, if it is in a kernel.
    pub fn gpu_place(&mut self, rank: Rank) -> Result<Option<GpuPlace>> {
        if self.stopped(rank)?.kernel.is_some() {
            return self.device_place(rank);
        }
        let lent = self.stopped(rank)?.loan.as_ref().map(|loan| loan.thread);
        Ok(self.launch(rank)?.map(|(runtime, launch)| GpuPlace {
            kernel: runtime.name(&launch),
            device: launch.device,
            grid: Extent(launch.grid),
            block_size: Extent(launch.block),
            wavefront_size: launch.wavefront.max(1),
            block: launch.current_block,
            thread: lent.unwrap_or(launch.current_thread),
        }))
    }

    pub(crate) fn lanes(&mut self, rank: Rank) -> Result<Vec<Lane>> {
        let stepped = self.launch(rank)?.filter(|(_, launch)| launch.stepped == 1);
        let Some((runtime, launch)) = stepped else { return Ok(Vec::new()) };
        let own_pc = match &self.inferior(rank)?.loan {
            Some(loan) => loan.own_registers[0],
            None => self.registers(rank, 0)?[0],
        };
        let mut lines = HashMap::new();
        let mut lanes = Vec::new();
        for thread in 0..Extent(launch.block).count() as u32 {
            let thread = runtime.thread(thread)?;
            let (state, address) = match thread.status {
                abi::Thread::NOT_STARTED => (LaneState::NotStarted, None),
                abi::Thread::RUNNING => (LaneState::Active, Some(own_pc)),
                abi::Thread::PARKED => (LaneState::Active, Some(thread.resume)),
                abi::Thread::AT_BARRIER => (LaneState::AtBarrier, Some(thread.resume - 1)),
                _ => (LaneState::Finished, None),
            };
            if let Some(address) = address.filter(|_| !lines.contains_key(&address)) {
                lines.insert(Some(address), self.line_at(rank, address)?);
            }
            lanes.push(Lane { state, location: lines.get(&address).cloned().flatten() });
        }
        Ok(lanes)
    }

    /// Shows a thread of the running block. False if it has no frames.
    pub(crate) fn lend(&mut self, rank: Rank, thread: u32) -> Result<bool> {
        let Some((runtime, launch)) = self.launch(rank)? else { return Ok(false) };
        let fiber = runtime.thread(thread)?;
        if [abi::Thread::NOT_STARTED, abi::Thread::FINISHED].contains(&fiber.status) {
            return Ok(false);
        }
        self.reclaim(rank)?;
        if fiber.status == abi::Thread::RUNNING {
            return Ok(true);
        }
        // SAFETY: it is made of bytes.
        let own_index = unsafe { runtime.read(launch.thread_index) }?;
        let own_registers = self.registers(rank, 0)?;
        self.inferior(rank)?.loan = Some(Loan { thread, own_registers, own_index });
        let index = Extent(launch.block).coordinates(thread.into());
        runtime.write(launch.thread_index, index.map(u32::to_ne_bytes).as_flattened())?;
        self.load_registers(rank, [fiber.pc, fiber.sp, fiber.fp])?;
        Ok(true)
    }

    /// Gives the host thread its own registers back, and tells whose it was showing.
    pub(crate) fn reclaim(&mut self, rank: Rank) -> Result<Option<u32>> {
        let Some(loan) = self.inferior(rank)?.loan.clone() else { return Ok(None) };
        self.load_registers(rank, loan.own_registers)?;
        if let Some((runtime, launch)) = self.launch(rank)? {
            runtime.write(launch.thread_index, &loan.own_index)?;
        }
        self.inferior(rank)?.loan = None;
        Ok(Some(loan.thread))
    }

    pub(crate) fn registers(&mut self, rank: Rank, level: usize) -> Result<[u64; 3]> {
        let mut values = [0; 3];
        for (value, name) in values.iter_mut().zip(REGISTERS) {
            *value = self.register(rank, level, name)?;
        }
        Ok(values)
    }

    pub(crate) fn register(&mut self, rank: Rank, level: usize, name: &str) -> Result<u64> {
        let command =
            format!("-data-evaluate-expression --frame {level} --language c (long){name}");
        Ok(self.mi(rank, &command)?["value"].number::<i64>().unwrap_or_default() as u64)
    }

    fn load_registers(&mut self, rank: Rank, values: [u64; 3]) -> Result<()> {
        for (value, name) in values.into_iter().zip(REGISTERS) {
            self.mi(
                rank,
                &format!("-data-evaluate-expression --frame 0 --language c {name}={value:#x}"),
            )?;
        }
        let inferior = self.inferior(rank)?;
        inferior.select(inferior.thread);
        Ok(())
    }

    fn line_at(&mut self, rank: Rank, address: u64) -> Result<Option<Location>> {
        let command = format!("-data-disassemble -s {address:#x} -e {:#x} -- 4", address + 1);
        let listing = unless_refused(self.mi(rank, &command))?;
        Ok(listing.and_then(|listing| crate::command::location_of(&listing["asm_insns"][0])))
    }

    /// A question in gdb's own language that needs no frame.
    pub(crate) fn ask(&mut self, rank: Rank, question: &str) -> Result<String> {
        let context = self.inferior(rank)?.context();
        let command = format!("-interpreter-exec {context} console {}", quote(question));
        self.gdb.run(&command)?;
        Ok(std::mem::take(&mut self.gdb.console))
    }
}
