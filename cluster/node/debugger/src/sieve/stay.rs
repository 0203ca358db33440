//! Holds a rank at a checkpoint without gdb, whose stop and continue cost more than most checks.
//!
//! The rank rings from its sieve and waits for an answer. To gdb it is still running. Whatever needs
//! gdb first summons the rank: has it trap after all.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::mpsc::{self, Receiver};

use bytemuck::{Zeroable, bytes_of, bytes_of_mut};
use haloscope_base::Rank;
use haloscope_inspection::{Action, Reason, Stop};
use haloscope_trail::dial::TICK_BYTES;
use haloscope_trail::sieve::{ANSWER, Arrival, BELL, GO, TRAP};

use super::slots::{OfRank, unusable};
use crate::command::ThreadId;
use crate::goal::Goal;
use crate::inferior::{Phase, Thread};
use crate::{Debugger, Error, Result, Wake};

/// A line that is passed only so often is not worth the learning.
pub const GDBS_PASSES: u64 = 8;
/// The first stays are all summoned, while the arrays are learned.
const SUMMONSES_FORGIVEN: u64 = 16;
const CLOSING: Arrival = Arrival { sieve: u64::MAX, frame: 0 };

pub struct Door {
    bell: File,
    answer: File,
    arrivals: Receiver<Arrival>,
}

/// The main thread's stay at one pass.
#[derive(Clone, Copy)]
pub struct Stay {
    pub slot: usize,
    pub thread: ThreadId,
    pub frame_pointer: u64,
    /// Where it goes on from.
    back: u64,
    is_summoned: bool,
}

/// Open for both ways, it never waits for the other end, nor loses it.
fn pipe(path: &Path) -> io::Result<File> {
    let name = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the name is a C string. The pipe of an earlier program serves as well.
    unsafe { libc::mkfifo(name.as_ptr(), 0o600) };
    File::options().read(true).write(true).open(path)
}

impl Door {
    pub fn new(folder: &Path, wake: Wake) -> io::Result<Door> {
        let (bell, answer) = (pipe(&folder.join(BELL))?, pipe(&folder.join(ANSWER))?);
        let (mut heard, (sender, arrivals)) = (bell.try_clone()?, mpsc::channel());
        std::thread::spawn(move || {
            let mut arrival = Arrival::zeroed();
            while heard.read_exact(bytes_of_mut(&mut arrival)).is_ok()
                && arrival.sieve != CLOSING.sieve
                && sender.send(arrival).is_ok()
            {
                wake();
            }
        });
        Ok(Door { bell, answer, arrivals })
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        // It fails only if the listener has ended already.
        let _ = self.bell.write_all(bytes_of(&CLOSING));
    }
}

impl OfRank {
    fn answer(&self, word: u8) -> Result<()> {
        self.door.iter().try_for_each(|it| (&it.answer).write_all(&[word])).map_err(unusable)
    }
}

impl Debugger {
    /// A rank that was paused just after it rang is heard once it runs again.
    pub(crate) fn hear_bells(&mut self) -> Result<()> {
        let is_running =
            |rank| self.inferiors.get(rank).is_some_and(|it| it.phase == Phase::Running);
        let running = self.sieves.ranks.iter().filter(|(rank, _)| is_running(rank));
        let rung = running
            .filter_map(|(&rank, own)| Some((rank, own.door.as_ref()?.arrivals.try_recv().ok()?)));
        Vec::from_iter(rung).into_iter().try_for_each(|(rank, arrival)| self.admit(rank, arrival))
    }

    fn admit(&mut self, rank: Rank, arrival: Arrival) -> Result<()> {
        let (at, own) = (arrival.sieve as usize, &self.sieves.ranks[&rank]);
        let slot = own.slots.get(at).and_then(Option::as_ref);
        let planted = slot.and_then(|it| self.breakpoints.planted.get(&it.id));
        let Some((slot, breakpoint)) =
            slot.zip(planted.filter(|it| it.action == Action::Checkpoint))
        else {
            return own.answer(GO);
        };
        let (back, breakpoint) = (slot.tick + TICK_BYTES, breakpoint.clone());
        if breakpoint.every > 1 {
            self.drain_sieves();
        }
        let hit = self.breakpoints.hits.get(&(breakpoint.id, rank)).map_or(1, |it| it + 1);
        let inferior = self.inferior(rank)?;
        let main = inferior.threads.keys().next().copied();
        let Some(thread) = main.filter(|_| inferior.goal == Goal::Run && breakpoint.acts_at(hit))
        else {
            return self.sieves.ranks[&rank].answer(TRAP);
        };
        inferior.select(thread);
        inferior.phase =
            Phase::Held(Stop { reason: Reason::Checkpoint, checkpoints: vec![breakpoint.id] });
        self.breakpoints.hits.insert((breakpoint.id, rank), hit);
        let own = self.sieves.ranks.get_mut(&rank).expect("it has rung");
        own.stay =
            Some(Stay { slot: at, thread, frame_pointer: arrival.frame, back, is_summoned: false });
        own.slots[at].iter_mut().for_each(|it| it.stays += 1);
        if breakpoint.every > 1 { own.allow(at, &breakpoint, hit) } else { Ok(()) }
    }

    /// Lets a rank go on that gdb has not been needed for. Returns whether there was such a one.
    pub(crate) fn end_stay(&mut self, rank: Rank) -> Result<bool> {
        let Some(own) = self.sieves.ranks.get_mut(&rank) else { return Ok(false) };
        if own.stay.take().is_none_or(|it| it.is_summoned) {
            return Ok(false);
        }
        own.answer(GO)?;
        self.inferior(rank)?.phase = Phase::Running;
        Ok(true)
    }

    /// Forgets a stay that gdb has taken over, since it is about to move the rank.
    pub(crate) fn forget_stay(&mut self, rank: Rank) {
        if let Some(own) = self.sieves.ranks.get_mut(&rank) {
            own.stay.take_if(|it| it.is_summoned);
        }
    }

    /// Has a rank that waits for an answer stop in gdb, at its line. Its hit has been counted.
    pub(crate) fn summon(&mut self, rank: Rank) -> Result<()> {
        let Some(own) = self.sieves.ranks.get_mut(&rank) else { return Ok(()) };
        let Some(stay) = own.stay.as_mut().filter(|it| !it.is_summoned) else { return Ok(()) };
        stay.is_summoned = true;
        let Stay { slot: at, thread, back, .. } = *stay;
        own.answer(TRAP)?;
        self.inferior(rank)?;
        // An interrupt from before may come first.
        while self.gdb.await_stop(thread)?.ok_or(Error::Exited(rank))?["signal-name"] != "SIGTRAP" {
            self.gdb.run(&format!("-exec-continue --thread {thread}"))?;
        }
        self.inferior(rank)?.threads.insert(thread, Thread::Stopped);
        self.register_of(thread, &format!("$pc={back:#x}"));
        self.count_summons(rank, at)
    }

    /// Where the checks need gdb at most passes, its own breakpoint is quicker.
    fn count_summons(&mut self, rank: Rank, at: usize) -> Result<()> {
        let slot = self.sieves.ranks.get_mut(&rank).and_then(|it| it.slots[at].as_mut());
        let Some(slot) = slot else { return Ok(()) };
        slot.summonses += 1;
        let skips = self.breakpoints.planted.get(&slot.id).is_some_and(|it| it.every > 1);
        if skips || slot.summonses <= SUMMONSES_FORGIVEN + slot.stays / 2 {
            return Ok(());
        }
        self.breakpoints.entries.entry(slot.number).and_modify(|it| _ = it.sifted.remove(rank));
        self.turn_sieve(rank, at, false)
    }
}
