//! Choosing the thread to look at, and running on to a GPU thread that is not there yet.

use haloscope_base::{Rank, RankSet};
use haloscope_gpu_abi::debug::{self as abi, REACHED_SYMBOL};
use haloscope_inspection::{Extent, Focusing, Frame, HostThread, Index, Reason, Threads};

use crate::breakpoints::{BLOCK_REACHED, THREAD_CLOSING};
use crate::goal::{Goal, Move, Seek};
use crate::{Debugger, Error, Result};

/// What a GPU thread calls before the closing brace of its kernel.
const CLOSING_SYMBOL: &str = "__haloscope_closing";

pub(crate) fn inside(extent: Extent, index: &Index, part: &str, whole: &str) -> Result<u64> {
    extent.linear(index).ok_or_else(|| {
        Error::Refused(format!("there is no {part} {index}: {whole} has {extent}, counted from 0"))
    })
}

impl Debugger {
    pub fn threads(&mut self, rank: Rank) -> Result<Threads> {
        let gpu = self.gpu_place(rank)?;
        let inferior = self.stopped(rank)?;
        let kernel = inferior.kernel.take();
        let (chosen, level) = (inferior.thread, inferior.level);
        let mut host = Vec::new();
        for thread in self.mode.host_threads(self, rank)? {
            self.inferior(rank)?.select(thread);
            let frame =
                self.stack(rank).ok().and_then(|stack| stack.into_iter().find(Frame::is_user));
            host.push(HostThread { frame, in_focus: thread == chosen });
        }
        let inferior = self.inferior(rank)?;
        inferior.select(chosen);
        (inferior.level, inferior.kernel) = (level, kernel);
        if let Some(place) = &gpu
            && let Some((lanes, real)) = self.on_device(rank, place)?
        {
            return Ok(Threads { host, gpu, lanes, real: Some(real) });
        }
        Ok(Threads { host, gpu, lanes: self.lanes(rank)?, real: None })
    }

    /// Turns to a GPU thread if the rank is in a kernel, and otherwise to a host thread.
    /// What is not given stays as it is. After [`Focusing::RunningOn`], ask again once it stops.
    pub fn focus(
        &mut self,
        rank: Rank,
        block: Option<&Index>,
        thread: Option<&Index>,
    ) -> Result<Focusing> {
        if let Some(kernel) = self.stopped(rank)?.kernel {
            return self.focus_on_device(rank, kernel, block, thread);
        }
        let (Some(place), Some((runtime, launch))) = (self.gpu_place(rank)?, self.launch(rank)?)
        else {
            return self.focus_on_host(rank, thread.filter(|_| block.is_none()));
        };
        let block =
            block.map_or(Ok(place.block), |it| inside(place.grid, it, "block", "the grid"))?;
        let thread = thread.map_or(Ok(place.thread.into()), |it| {
            inside(place.block_size, it, "thread", "a block")
        })? as u32;
        if launch.stepped == 0 {
            return Err(Error::Refused(
                "this kernel was caught at full speed, where its threads have no stacks of their \
                 own; set a breakpoint in it, and %continue"
                    .into(),
            ));
        }
        // A block that a second run has stopped in may not have begun all its threads.
        let is_to_come =
            block == place.block && runtime.thread(thread)?.status == abi::Thread::NOT_STARTED;
        if block <= place.block && !is_to_come {
            let found = block == place.block && self.lend(rank, thread)?;
            return Ok(if found { Focusing::Done } else { Focusing::Finished });
        }
        let level = self.stack(rank)?.iter().position(Frame::is_user).unwrap_or(0);
        let seek = Seek { thread, block, address: self.register(rank, level, "$pc")?, then: None };
        self.plant_internal(THREAD_CLOSING, CLOSING_SYMBOL, Some(RankSet::default()))?;
        if is_to_come {
            self.arm(THREAD_CLOSING, rank, true)?;
            self.pursue(rank, Goal::Lane(seek))?;
        } else {
            self.plant_internal(BLOCK_REACHED, REACHED_SYMBOL, None)?;
            runtime.run_on_to(block)?;
            self.pursue(rank, Goal::Block(seek))?;
        }
        Ok(Focusing::RunningOn)
    }

    fn focus_on_host(&mut self, rank: Rank, thread: Option<&Index>) -> Result<Focusing> {
        let threads = self.mode.host_threads(self, rank)?;
        let inferior = self.stopped(rank)?;
        let Some(thread) = thread else {
            return Err(Error::Refused(format!(
                "rank {rank} is not in a GPU kernel; set a breakpoint in one, and %continue"
            )));
        };
        let place = inside(
            Extent([threads.len() as u32, 1, 1]),
            thread,
            "host thread",
            "the rank, which is not in a GPU kernel,",
        )?;
        inferior.select(threads[place as usize]);
        inferior.goal = Goal::Run;
        Ok(Focusing::Done)
    }

    /// Gets a rank ready to move. A step belongs to the GPU thread in focus, so the block first runs
    /// until it is that thread's turn, and the other threads pass breakpoints unnoticed.
    pub(crate) fn leave_focus(&mut self, rank: Rank, goal: Goal) -> Result<Goal> {
        let lent = self.reclaim(rank)?;
        if matches!(goal, Goal::Run | Goal::Moment(..) | Goal::Here(_)) {
            return Ok(goal);
        }
        let stepped = self.launch(rank)?.filter(|(_, launch)| launch.stepped == 1);
        let Some((runtime, launch)) = stepped else { return Ok(goal) };
        self.mute(rank, true)?;
        self.inferior(rank)?.stepper = Some(lent.unwrap_or(launch.current_thread));
        Ok(match (lent, goal) {
            (Some(thread), goal @ (Goal::Line { .. } | Goal::Out { .. })) => {
                let (block, address) = (launch.current_block, runtime.thread(thread)?.resume);
                Goal::Lane(Seek { thread, block, address, then: Some(goal.into()) })
            }
            (_, goal) => goal,
        })
    }

    /// The wanted block has begun. It runs on to the line where the user was, so that the thread's
    /// variables mean what they meant in the last one.
    pub(crate) fn reach_block(&mut self, rank: Rank) -> Result<()> {
        if let Goal::Block(seek) = self.inferior(rank)?.goal.clone() {
            self.inferior(rank)?.goal = Goal::Lane(seek);
            // The thread may never come to the line, and must be caught before its frame is gone.
            self.arm(THREAD_CLOSING, rank, true)?;
        }
        Ok(())
    }

    /// gdb enters a function by running to its first line, where another thread may arrive first.
    /// The one that is being stepped is parked there by then.
    pub(crate) fn back_to_stepper(&mut self, rank: Rank, reason: Reason) -> Result<Move> {
        let (Some(thread), Some((runtime, launch))) =
            (self.inferior(rank)?.stepper, self.launch(rank)?)
        else {
            return Ok(Move::Arrived(reason));
        };
        let fiber = runtime.thread(thread)?;
        if fiber.status != abi::Thread::PARKED {
            return Ok(Move::Arrived(reason));
        }
        let then = Some(Goal::Here(reason).into());
        let seek = Seek { thread, block: launch.current_block, address: fiber.resume, then };
        self.inferior(rank)?.goal = Goal::Lane(seek.clone());
        self.seek(rank, seek)
    }

    pub(crate) fn seek(&mut self, rank: Rank, seek: Seek) -> Result<Move> {
        let running = self.launch(rank)?.filter(|(_, launch)| launch.current_block == seek.block);
        let Some((runtime, _)) = running else { return Ok(Move::Arrived(Reason::Focused)) };
        let fiber = runtime.thread(seek.thread)?;
        let is_running = fiber.status == abi::Thread::RUNNING;
        let address = if is_running { self.registers(rank, 0)?[0] } else { fiber.resume };
        match seek.then {
            Some(then) if is_running && address == seek.address => {
                self.inferior(rank)?.goal = *then;
                return self.next_move(rank, false);
            }
            None if address == seek.address || fiber.status == abi::Thread::LEAVING => {}
            None if is_running
                && self.stack(rank)?.first().is_some_and(|it| it.function == CLOSING_SYMBOL) => {}
            _ if fiber.status == abi::Thread::FINISHED => {}
            _ => {
                return Ok(Move::Go(format!(
                    "-interpreter-exec console \"advance *{:#x} &\"",
                    seek.address
                )));
            }
        }
        Ok(Move::Arrived(Reason::Focused))
    }
}
