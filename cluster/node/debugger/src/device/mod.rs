//! Inside the kernels of a real GPU, through its vendor's debugger.
//!
//! That debugger has one rank, and all its threads stop and go together. A rank in a kernel shows
//! one stack: the GPU thread's frames, and then those of the host code that launched it.

mod control;
mod cuda;
mod memory;
mod plant;
mod rocm;

use std::ops::Range;

use haloscope_base::Rank;
use haloscope_inspection::{Extent, Focusing, Frame, GpuPlace, Index, Lane, Origin, Progress};
use serde_json::Value;

pub use memory::SHADOW;

use crate::focus::inside;
use crate::gdb::Gdb;
use crate::look::with_options;
use crate::mi::Field;
use crate::{Debugger, Error, Result};

pub(crate) use plant::no_kernel_watch;

/// The GPU thread that is looked at, as its debugger names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Focus {
    Cuda(cuda::Focus),
    Rocm(rocm::Focus),
}

/// A rank that stopped in a kernel.
#[derive(Clone, Copy, Debug)]
pub(crate) struct InKernel {
    focus: Focus,
    /// How many frames of the stack are the GPU's.
    frames: usize,
    /// How many of the host's are left out after them. They come and go while the runtime waits.
    skipped: usize,
}

/// The part of a launch that is on the device.
#[derive(Debug, PartialEq)]
pub(crate) struct Resident {
    pub blocks: Vec<Range<u64>>,
    /// The threads of the block in focus.
    pub lanes: Vec<Lane>,
}

impl Focus {
    /// Of a stop's record. `None` on the host.
    fn of(stop: &Value) -> Option<Focus> {
        cuda::Focus::of(stop).map(Focus::Cuda).or_else(|| rocm::Focus::of(stop).map(Focus::Rocm))
    }

    fn place(self, gdb: &mut Gdb, kernel: String) -> Result<GpuPlace> {
        match self {
            Focus::Cuda(focus) => focus.place(gdb, kernel),
            Focus::Rocm(focus) => focus.place(gdb, kernel),
        }
    }

    fn resident(self, gdb: &mut Gdb, place: &GpuPlace) -> Result<Resident> {
        match self {
            Focus::Cuda(focus) => focus.resident(gdb, place),
            Focus::Rocm(focus) => focus.resident(gdb, place),
        }
    }

    /// Another thread of the same launch, if it is on the device.
    fn turn(self, gdb: &mut Gdb, to: &GpuPlace) -> Result<Option<Focus>> {
        Ok(match self {
            Focus::Cuda(focus) => focus.turn(gdb, to)?.map(Focus::Cuda),
            Focus::Rocm(focus) => focus.turn(gdb, to)?.map(Focus::Rocm),
        })
    }

    /// A breakpoint's condition that holds for this thread's wavefront.
    fn condition(self, thread: &GpuPlace) -> String {
        match self {
            Focus::Cuda(_) => cuda::condition(thread),
            Focus::Rocm(_) => rocm::condition(thread),
        }
    }

    /// Makes a command apply to this thread, at one of its frames.
    fn aim(self, gdb: &mut Gdb, command: &str, level: usize) -> Result<String> {
        match self {
            Focus::Cuda(_) => cuda::aim(gdb, command, level),
            Focus::Rocm(focus) => Ok(focus.aim(command, level)),
        }
    }
}

impl InKernel {
    fn new(focus: Focus) -> InKernel {
        InKernel { focus, frames: 1, skipped: 0 }
    }
}

/// Such as `(4,0,0)` or `[256]`. Axes that are left out are `rest`.
fn triple(text: &str, rest: u32) -> Option<[u32; 3]> {
    let mut parts = text.trim_matches(['(', ')', '[', ']']).split(',');
    let mut next = || parts.next().map_or(Some(rest), |part| part.trim().parse().ok());
    Some([next()?, next()?, next()?])
}

/// A launch's grid and block size, unless no GPU would take them: they size what is allocated here.
fn launch_of(grid: [u32; 3], block: [u32; 3]) -> Option<(Extent, Extent)> {
    const MOST_THREADS: u64 = 1024;
    let count = |axes: [u32; 3]| axes.iter().try_fold(1u64, |all, &it| all.checked_mul(it.into()));
    (count(grid)? > 0 && (1..=MOST_THREADS).contains(&count(block)?))
        .then_some((Extent(grid), Extent(block)))
}

fn unexpected(what: &str) -> Error {
    Error::Refused(format!("the GPU's debugger does not tell {what}"))
}

/// A command without its `--frame`, and the level that this gave.
pub(crate) fn split_level(command: &str) -> (String, usize) {
    let options = command.find('"').map_or(command, |quoted| &command[..quoted]);
    let Some(at) = options.find(" --frame ") else { return (command.to_owned(), 0) };
    let after = &command[at + " --frame ".len()..];
    let (level, rest) = after.split_once(' ').unwrap_or((after, ""));
    (format!("{} {rest}", &command[..at]), level.parse().unwrap_or(0))
}

impl Debugger {
    /// The level in the host thread's own stack, unless the command is for a frame on the GPU.
    fn host_level(&mut self, rank: Rank, level: usize) -> Result<Option<usize>> {
        if level > 0 && self.inferior(rank)?.kernel.is_some() {
            self.stack(rank)?;
        }
        Ok(match self.inferior(rank)?.kernel {
            Some(kernel) => level.checked_sub(kernel.frames).map(|level| level + kernel.skipped),
            None => Some(level),
        })
    }

    /// Makes a command apply to a rank in a kernel. Its `--frame` counts in the joined stack.
    pub(crate) fn in_kernel(
        &mut self,
        rank: Rank,
        kernel: InKernel,
        command: &str,
    ) -> Result<String> {
        let (command, level) = split_level(command);
        let Some(level) = self.host_level(rank, level)? else {
            return kernel.focus.aim(&mut self.gdb, &command, level);
        };
        let thread = self.inferior(rank)?.thread;
        Ok(with_options(&command, &format!("--thread {thread} --frame {level}")))
    }

    /// Puts the GPU thread's frames before those of the host thread, if that is in the launch.
    pub(crate) fn join_stacks(
        &mut self,
        rank: Rank,
        kernel: InKernel,
        host: Vec<Frame>,
        frame: impl Fn(&Value) -> Frame,
    ) -> Result<Vec<Frame>> {
        let command = kernel.focus.aim(&mut self.gdb, "-stack-list-frames", 0)?;
        let mut stack: Vec<Frame> =
            self.gdb.run(&command)?["stack"].items().iter().map(frame).collect();
        let own = host.iter().position(|frame| frame.origin != Origin::Library);
        let is_launching =
            |own: &usize| host[..*own].iter().any(|frame| frame.function.contains("Launch"));
        let skipped = own.filter(is_launching).map_or(host.len(), |own| own - 1);
        self.inferior(rank)?.kernel = Some(InKernel { frames: stack.len(), skipped, ..kernel });
        stack.extend(host.into_iter().skip(skipped));
        Ok(stack)
    }

    pub(crate) fn device_place(&mut self, rank: Rank) -> Result<Option<GpuPlace>> {
        let stack = self.stack(rank)?;
        let Some(kernel) = self.inferior(rank)?.kernel else { return Ok(None) };
        let name = stack[..kernel.frames].last().map(|frame| frame.function.clone());
        kernel.focus.place(&mut self.gdb, name.unwrap_or_default()).map(Some)
    }

    /// The threads of the block in focus, and how far the launch has come. `None` off the device.
    pub(crate) fn on_device(
        &mut self,
        rank: Rank,
        place: &GpuPlace,
    ) -> Result<Option<(Vec<Lane>, Progress)>> {
        let Some(focus) = self.kernel_focus(rank)? else { return Ok(None) };
        let Resident { blocks, lanes } = focus.resident(&mut self.gdb, place)?;
        // Devices begin blocks in rising order, and leave no multiprocessor idle while some wait.
        let count: u64 = blocks.iter().map(|range| range.end - range.start).sum();
        let begun = match focus {
            Focus::Cuda(focus) if count < focus.multiprocessors(&mut self.gdb)? => {
                place.grid.count()
            }
            _ => blocks.iter().map(|range| range.end).max().unwrap_or(0),
        };
        Ok(Some((lanes, Progress { resident: blocks, begun })))
    }

    pub(crate) fn focus_on_device(
        &mut self,
        rank: Rank,
        kernel: InKernel,
        block: Option<&Index>,
        thread: Option<&Index>,
    ) -> Result<Focusing> {
        let here = self.device_place(rank)?.ok_or_else(|| unexpected("which thread stopped"))?;
        let mut to = here.clone();
        if let Some(block) = block {
            to.block = inside(here.grid, block, "block", "the grid")?;
        }
        if let Some(thread) = thread {
            to.thread = inside(here.block_size, thread, "thread", "a block")? as u32;
        }
        if let Some(focus) = kernel.focus.turn(&mut self.gdb, &to)? {
            let inferior = self.inferior(rank)?;
            inferior.select(inferior.thread);
            inferior.kernel = Some(InKernel::new(focus));
            return Ok(Focusing::Done);
        }
        if self.on_device(rank, &here)?.is_none_or(|(_, progress)| to.block < progress.begun) {
            return Ok(Focusing::Finished);
        }
        self.run_on_to(rank, &kernel.focus.condition(&to))?;
        Ok(Focusing::RunningOn)
    }

    pub(crate) fn kernel_focus(&mut self, rank: Rank) -> Result<Option<Focus>> {
        Ok(self.inferior(rank)?.kernel.map(|kernel| kernel.focus))
    }
}

/// A type without cuda-gdb's address spaces, as in `@generic float * @parameter`.
pub(crate) fn plain_type(name: &str) -> String {
    if !name.contains('@') {
        return name.to_owned();
    }
    name.split(' ').filter(|word| !word.starts_with('@')).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_level_is_taken_from_the_options_only() {
        let split = split_level("-var-create --frame 12 --language c \"a --frame 3\"");
        assert_eq!(split, ("-var-create --language c \"a --frame 3\"".into(), 12));
        assert_eq!(split_level("-exec-finish --frame 2"), ("-exec-finish ".into(), 2));
        assert_eq!(split_level("-x \"a --frame 3\"").1, 0);
    }

    #[test]
    fn address_spaces_are_no_part_of_a_type() {
        assert_eq!(plain_type("const @generic float * @parameter"), "const float *");
        assert_eq!(plain_type("@shared float [256]"), "float [256]");
    }
}
