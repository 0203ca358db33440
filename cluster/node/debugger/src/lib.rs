//! One gdb for all the ranks of a node, driven over GDB/MI in non-stop mode. On a real GPU each rank
//! has a debugger of its own instead: cuda-gdb or rocgdb.
//!
//! A [`Debugger`] lives on one thread. Its methods block only for as long as gdb takes to answer:
//! [`Debugger::resume`] returns while ranks run, and the owner calls [`Debugger::pump`] when woken,
//! and a few times a second.

mod attach;
mod breakpoints;
mod clock;
mod code_map;
mod command;
mod control;
mod device;
mod engine;
mod error;
mod events;
mod focus;
mod fortran;
mod gdb;
mod goal;
mod gpu;
mod inferior;
mod look;
mod loop_end;
pub mod mi;
mod mode;
mod plant;
mod preload;
mod printers;
mod python;
mod shared;
mod sieve;
mod stack;
mod tally;
mod travel;
mod values;
mod vendor;
mod watch;

use std::collections::BTreeMap;

use haloscope_base::Rank;

pub use clock::main_thread;
pub use command::language_option;
pub use device::SHADOW;
pub use engine::Engine;
pub use error::{Error, Result};
pub use fortran::spell_fortran;
pub use gdb::Wake;
pub use inferior::Status;
pub use look::ABANDON;

pub struct Debugger {
    engine: Engine,
    mode: &'static dyn mode::Mode,
    wake: Wake,
    gdb: gdb::Gdb,
    inferiors: BTreeMap<Rank, inferior::Inferior>,
    breakpoints: breakpoints::Table,
    sieves: sieve::State,
}

impl Debugger {
    /// It is attached to nothing yet.
    pub fn start(engine: Engine, wake: Wake) -> Result<Debugger> {
        Ok(Debugger {
            gdb: gdb::Gdb::start(&engine, wake.clone())?,
            mode: if engine.vendor.is_some() { &device::Alone } else { &shared::Shared },
            engine,
            wake,
            inferiors: BTreeMap::new(),
            breakpoints: breakpoints::Table::default(),
            sieves: sieve::State::default(),
        })
    }

    pub fn gdb_pid(&self) -> u32 {
        self.gdb.pid()
    }

    pub fn has_died(&self) -> bool {
        self.gdb.has_died
    }

    /// `None` for a rank that was never attached.
    pub fn status(&self, rank: Rank) -> Option<Status> {
        self.inferiors.get(&rank).map(inferior::Inferior::status)
    }

    /// What looks at a rank have done to it since the last call.
    pub fn take_change(&mut self, rank: Rank) -> Option<haloscope_inspection::Change> {
        self.inferiors.get_mut(&rank)?.change.take()
    }

    /// The process that is, or was, attached as this rank.
    pub fn pid(&self, rank: Rank) -> Option<u32> {
        self.inferiors.get(&rank).map(|inferior| inferior.pid)
    }

    fn inferior(&mut self, rank: Rank) -> Result<&mut inferior::Inferior> {
        let alive = |inferior: &&mut inferior::Inferior| inferior.phase != inferior::Phase::Exited;
        self.inferiors.get_mut(&rank).filter(alive).ok_or(Error::Exited(rank))
    }

    fn stopped(&mut self, rank: Rank) -> Result<&mut inferior::Inferior> {
        self.summon(rank)?;
        let inferior = self.inferior(rank)?;
        match (inferior.threads.get(&inferior.thread), &inferior.phase) {
            (Some(inferior::Thread::Stopped), _) => Ok(inferior),
            // A stopped thread can only go by being killed.
            (None, inferior::Phase::Stopped(_)) => Err(Error::Exited(rank)),
            _ => Err(Error::Running(rank)),
        }
    }
}
