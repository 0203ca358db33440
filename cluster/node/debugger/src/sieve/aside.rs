//! A sieve is called from code at the end of its function, which has neither the line nor its scope.
//! While a thread is stopped in there, it is made to look as if it had just begun that line.

use haloscope_base::Rank;
use haloscope_trail::dial::TICK_BYTES;
use serde_json::Value;

use super::ASIDE_BYTES;
use crate::Debugger;
use crate::command::ThreadId;
use crate::mi::Field;

impl Debugger {
    /// Returns whether the frames have changed.
    pub(crate) fn bring_in_line(&mut self, rank: Rank, thread: ThreadId, frames: &Value) -> bool {
        let found = frames.items().iter().enumerate().find_map(|(level, frame)| {
            let pc = frame["addr"].address()?;
            let mut slots = self.sieves.slots(rank).map(|it| it.1);
            let slot = slots.find(|it| (it.aside..it.aside + ASIDE_BYTES).contains(&pc))?;
            Some((level, pc, slot.tick + TICK_BYTES))
        });
        found
            .and_then(|(level, pc, back)| self.move_frame(rank, thread, level, [pc, back]))
            .is_some()
    }

    fn move_frame(
        &mut self,
        rank: Rank,
        thread: ThreadId,
        level: usize,
        [from, to]: [u64; 2],
    ) -> Option<()> {
        let mut place = "$pc".to_owned();
        if level > 0 {
            let command =
                format!("-data-evaluate-expression --frame {level} --language c (long)$sp");
            let top: u64 = self.mi(rank, &command).ok()?["value"].number()?;
            place = format!("*(long*){:#x}", top - 8);
        }
        (self.register_of(thread, &place)? == from).then_some(())?;
        self.register_of(thread, &format!("{place}={to:#x}"))?;
        self.sieves.ranks.get_mut(&rank)?.moved.insert(thread, format!("{place}={from:#x}"));
        Some(())
    }

    /// Before the thread moves.
    pub(crate) fn put_back_aside(&mut self, rank: Rank, thread: ThreadId) {
        if let Some(undo) = self.sieves.ranks.get_mut(&rank).and_then(|it| it.moved.remove(&thread))
        {
            self.register_of(thread, &undo);
        }
    }
}
