//! A rank's count of lines, from outside. [`haloscope_trail::dial`] describes the rank's side.

use std::fs::File;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;

use bytemuck::Pod;
use haloscope_base::Rank;
use haloscope_base::maps::InFile;
use haloscope_base::moment::{Moment, Rest, Tick};
use haloscope_inspection::Frame;
use haloscope_trail::dial::{COUNT, Count, DECREMENT, DIAL, Dial, IN_REGION, TICK_BYTES};

use crate::command::ThreadId;
use crate::error::unless_refused;
use crate::mi::Field;
use crate::{Debugger, Error, Result};

pub(crate) struct Clock {
    memory: File,
    pub dial: Dial,
}

/// Needs no gdb, and does not stop the process. `None` if its lines are not counted.
pub fn main_thread(pid: u32) -> Option<Moment> {
    let clock = Clock::of(pid)?;
    Some(Moment { tick: clock.dial.tick(clock.read(clock.dial.main)?)?, rest: Rest::Somewhere })
}

impl Clock {
    pub fn of(pid: u32) -> Option<Clock> {
        let memory =
            File::options().read(true).write(true).open(format!("/proc/{pid}/mem")).ok()?;
        let clock = Clock { memory, dial: bytemuck::Zeroable::zeroed() };
        Some(Clock { dial: clock.read::<Dial>(DIAL).filter(|it| it.main != 0)?, ..clock })
    }

    pub fn read<T: Pod>(&self, address: u64) -> Option<T> {
        let mut value = T::zeroed();
        self.memory.read_exact_at(bytemuck::bytes_of_mut(&mut value), address).ok().map(|()| value)
    }

    pub fn load(&self, address: u64, size: usize) -> Option<u64> {
        let mut bytes = [0; 8];
        self.memory
            .read_exact_at(&mut bytes[..size], address)
            .ok()
            .map(|()| u64::from_le_bytes(bytes))
    }

    pub fn write<T: Pod>(&self, address: u64, value: T) -> Result<()> {
        let written = self.memory.write_all_at(bytemuck::bytes_of(&value), address);
        written.map_err(|error| Error::Refused(format!("the rank's clock cannot be set: {error}")))
    }

    /// gdb may have a breakpoint on the first byte.
    pub fn is_tick(&self, address: u64) -> bool {
        self.read::<[u8; DECREMENT.len()]>(address).is_some_and(|it| it[1..] == DECREMENT[1..])
    }

    /// Whether a thread has been told to trap since the last call.
    pub fn take_ring(&self) -> bool {
        self.dial.has_rung != 0
            && self.write(DIAL + offset_of!(Dial, has_rung) as u64, 0u64).is_ok()
    }
}

impl Debugger {
    pub(crate) fn clock(&mut self, rank: Rank) -> Result<Option<Clock>> {
        Ok(Clock::of(self.inferior(rank)?.pid))
    }

    /// The address of a stopped thread's [`Count`].
    pub(crate) fn count_of(&mut self, rank: Rank, thread: ThreadId, clock: &Clock) -> Result<u64> {
        if self.inferior(rank)?.threads.keys().next() == Some(&thread) {
            return Ok(clock.dial.main);
        }
        let command =
            format!("-data-evaluate-expression --thread {thread} --frame 0 --language c $fs_base");
        let block =
            unless_refused(self.gdb.run(&command))?.and_then(|it| it["value"].number::<u64>());
        Ok(block.map_or(0, |it| it + COUNT))
    }

    /// The last tick of a stopped thread, if its lines are counted.
    pub(crate) fn tick_of(
        &mut self,
        rank: Rank,
        thread: ThreadId,
        clock: &Clock,
    ) -> Result<Option<Tick>> {
        let count = self.count_of(rank, thread, clock)?;
        Ok(clock.read(count).and_then(|it| clock.dial.tick(it)))
    }

    /// The tick of the GPU thread in focus, if that is not the one running.
    fn lent_tick(&mut self, rank: Rank, clock: &Clock) -> Result<Option<Tick>> {
        let thread = self.inferior(rank)?.loan.as_ref().map(|it| it.thread);
        let Some((thread, runtime)) = thread.zip(self.runtime(rank)?) else { return Ok(None) };
        let alarm = runtime.thread(thread)?.lines;
        Ok(clock.dial.tick(Count { role: IN_REGION + u64::from(thread), alarm, counter: 0 }))
    }

    /// Where the thread in focus is, or else the main thread.
    pub fn moment(&mut self, rank: Rank) -> Result<Option<Moment>> {
        let inferior = self.stopped(rank)?;
        let (pid, thread, is_on_device) =
            (inferior.pid, inferior.thread, inferior.kernel.is_some());
        let Some(clock) = Clock::of(pid).filter(|_| !is_on_device) else {
            return Ok(main_thread(pid));
        };
        let tick = self.lent_tick(rank, &clock)?.or(self.tick_of(rank, thread, &clock)?);
        let Some((tick, level)) = tick.zip(self.stack(rank)?.iter().position(Frame::is_user))
        else {
            return Ok(main_thread(pid));
        };
        let pc = self.register(rank, level, "$pc")?;
        self.moment_at(rank, &clock, tick, pc).map(Some)
    }

    pub(crate) fn moment_at(
        &mut self,
        rank: Rank,
        clock: &Clock,
        tick: Tick,
        pc: u64,
    ) -> Result<Moment> {
        if clock.is_tick(pc) {
            return Ok(tick.next().into());
        }
        if [DECREMENT.len() as u64, TICK_BYTES].iter().any(|it| clock.is_tick(pc.wrapping_sub(*it)))
        {
            return Ok(tick.into());
        }
        // Code that does not count its lines may come here many times after one tick.
        let symbol = self.ask(rank, &format!("info symbol {pc:#x}"))?;
        let offset = symbol
            .split(" in section ")
            .next()
            .and_then(|it| it.rsplit_once(" + ")?.1.parse().ok());
        let mut code = vec![0; offset.unwrap_or(0)];
        let start = pc - code.len() as u64;
        let counts = clock.memory.read_exact_at(&mut code, start).is_ok()
            && code.windows(DECREMENT.len()).any(|it| it[1..] == DECREMENT[1..]);
        let inferior = self.inferior(rank)?;
        let place = counts.then(|| InFile::of(pc, &inferior.code_at([pc]).regions)).flatten();
        Ok(Moment { tick, rest: place.map_or(Rest::Somewhere, Rest::At) })
    }

    /// Keeps the lines of what an expression calls off the clock, and notes that it has run the program.
    pub(crate) fn off_the_clock<T>(
        &mut self,
        rank: Rank,
        call: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let Some(clock) = self.clock(rank)? else { return call(self) };
        let thread = self.inferior(rank)?.thread;
        let count = self.count_of(rank, thread, &clock)?;
        let before = clock.read::<Count>(count);
        let is_off = DIAL + offset_of!(Dial, is_off) as u64;
        clock.write(is_off, 1u64)?;
        let result = call(self);
        // The call may have ended the rank.
        let _ = clock.write(is_off, 0u64);
        if let Some(before) = before
            .filter(|it| clock.read::<Count>(count).is_some_and(|now| now.counter != it.counter))
        {
            clock.write(count, before)?;
            self.inferior(rank)?.change.get_or_insert(haloscope_inspection::Change::Called);
        }
        result
    }
}
