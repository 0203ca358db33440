//! Inside the kernels of a real GPU, through its vendor's debugger.
//!
//! That debugger has one rank, and all its threads stop and go together. A rank in a kernel shows
//! one stack: the GPU thread's frames, and then those of the host code that launched it.

mod control;
mod memory;
mod plant;

use haloscope_base::Rank;
use haloscope_inspection::{Focusing, Frame, GpuPlace, Index, Lane, Origin, Progress};
use serde_json::Value;

pub use memory::SHADOW;

use crate::command::{split_level, with_options};
use crate::focus::inside;
use crate::mi::Field;
use crate::vendor::{Focus, InKernel, Resident, unexpected};
use crate::{Debugger, Result};

pub(crate) use control::Alone;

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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::plain_type;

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
