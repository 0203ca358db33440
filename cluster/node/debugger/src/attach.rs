//! Taking hold of running processes, and doing so again when gdb has died.

use haloscope_base::whose::is_user_module;
use haloscope_base::{Rank, RankSet};
use haloscope_inspection::{Reason, Stop};

use crate::command::ThreadId;
use crate::gdb::Gdb;
use crate::inferior::{Inferior, Phase};
use crate::mi::Field;
use crate::{Debugger, Error, Result};

impl Debugger {
    /// Attaches to a process and leaves it paused. Attach to all ranks before planting.
    pub fn attach(&mut self, rank: Rank, pid: u32) -> Result<()> {
        if self.pid(rank).is_some_and(|before| before != pid) {
            self.forget_sieves(rank);
        }
        self.mode.attach(self, rank, pid)
    }

    /// Breakpoints must be able to find the user's own libraries, however late they are loaded.
    pub(crate) fn read_own_libraries(&mut self, rank: Rank) -> Result<()> {
        self.read_symbols(rank, |library| is_user_module(library))
    }

    /// Stops a rank that the freezer has parked, and turns to the thread that crashed.
    pub fn freeze(&mut self, rank: Rank, tid: u32) -> Result<()> {
        self.pause(&rank.into())?;
        self.select_by_tid(rank, tid)?;
        self.inferior(rank)?.kernel = None;
        self.inferior(rank)?.phase = Phase::Stopped(Reason::Crashed.into());
        Ok(())
    }

    /// Replaces a gdb that has died, and puts back its ranks and breakpoints but for watchpoints.
    ///
    /// That is possible only if all ranks were stopped. The code of a running rank still holds the
    /// dead gdb's breakpoints, and only that gdb knew what they replaced.
    pub fn revive(&mut self) -> Result<()> {
        self.gdb.give_up();
        if !self.mode.can_revive() {
            return Err(Error::GdbDied);
        }
        self.inferiors.retain(|_, inferior| inferior.phase != Phase::Exited);
        let stop_of = |(&rank, inferior): (&Rank, &Inferior)| match &inferior.phase {
            Phase::Stopped(stop) => Ok((rank, stop.clone())),
            _ => Err(Error::GdbDied),
        };
        let stops: Vec<(Rank, Stop)> = self.inferiors.iter().map(stop_of).collect::<Result<_>>()?;
        self.breakpoints.entries.clear();
        self.remove_sieves(|_, _| true)?;
        self.gdb = Gdb::start(&self.engine, self.wake.clone())?;
        let breakpoints = std::mem::take(&mut self.breakpoints);
        let earlier = std::mem::take(&mut self.inferiors);
        for ((rank, stop), was) in stops.into_iter().zip(earlier.into_values()) {
            self.attach(rank, was.pid)?;
            let inferior = self.inferior(rank)?;
            let place = was.threads.keys().position(|&thread| thread == was.thread);
            if let Some(&thread) = inferior.threads.keys().nth(place.unwrap_or(0)) {
                inferior.select(thread);
            }
            (inferior.phase, inferior.goal) = (Phase::Stopped(stop), was.goal);
            (inferior.level, inferior.loan) = (was.level, was.loan);
        }
        self.replant(breakpoints)
    }

    /// The ranks that are attached and have not exited.
    pub fn live_ranks(&self) -> RankSet {
        let live = self.inferiors.iter().filter(|(_, inferior)| inferior.phase != Phase::Exited);
        live.map(|(&rank, _)| rank).collect()
    }

    fn select_by_tid(&mut self, rank: Rank, tid: u32) -> Result<()> {
        let threads: Vec<ThreadId> = self.inferior(rank)?.threads.keys().copied().collect();
        for thread in threads {
            if self.tid(thread)? == Some(tid) {
                self.inferior(rank)?.select(thread);
                break;
            }
        }
        Ok(())
    }

    /// The operating system's number for a thread.
    pub(crate) fn tid(&mut self, thread: ThreadId) -> Result<Option<u32>> {
        // Such as "Thread 0x7ffff7 (LWP 123)" or "process 123".
        let info = self.gdb.run(&format!("-thread-info {thread}"))?;
        let name = info["threads"][0]["target-id"].text();
        Ok(name.trim_end_matches(')').rsplit(' ').next().and_then(|number| number.parse().ok()))
    }
}
