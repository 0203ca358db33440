//! Reads the variables of a rank that stays at a checkpoint. gdb is needed once for each expression.

use haloscope_base::{Language, Rank};
use haloscope_binary::places::{Code, Number};
use haloscope_trail::sieve::evaluate;

use super::compile::{Witness, compile, compile_place};
use super::learn::{Hit, written};
use super::stay::Stay;
use crate::Debugger;
use crate::inferior::Phase;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Wanted {
    Value,
    Place,
}

/// Code for each number that is wanted, and their type.
pub type Glance = (Vec<Code>, Number);

impl Debugger {
    /// An expression's value in the innermost frame, as gdb writes it. `None` means: ask gdb.
    pub fn glance_at_value(&mut self, rank: Rank, expression: &str) -> Option<String> {
        let (bits, number) = self.glance(rank, Wanted::Value, expression)?;
        Some(written(bits[0], number))
    }

    /// Likewise its address, followed by the bounds and strides if it is an array.
    pub fn glance_at_place(&mut self, rank: Rank, expression: &str) -> Option<Vec<u64>> {
        Some(self.glance(rank, Wanted::Place, expression)?.0)
    }

    fn glance(&mut self, rank: Rank, wanted: Wanted, text: &str) -> Option<(Vec<u64>, Number)> {
        matches!(self.inferiors.get(&rank)?.phase, Phase::Held(_)).then_some(())?;
        let own = self.sieves.ranks.get(&rank)?;
        let (stay, key) = (own.stay?, (wanted, text.to_owned()));
        let glance = match own.slots[stay.slot].as_ref()?.glances.get(&key) {
            Some(known) => known.clone(),
            None => {
                let learned = self.learn_glance(rank, stay, wanted, text);
                let slot = self.sieves.ranks.get_mut(&rank)?.slots[stay.slot].as_mut()?;
                slot.glances.entry(key).or_insert(learned).clone()
            }
        };
        let ((codes, number), clock) = (glance?, self.clock(rank).ok()??);
        let run =
            |it: &Code| evaluate(it, stay.frame_pointer, &mut |at, size| clock.load(at, size));
        Some((codes.iter().map(run).collect::<Option<_>>()?, number))
    }

    fn learn_glance(
        &mut self,
        rank: Rank,
        stay: Stay,
        wanted: Wanted,
        text: &str,
    ) -> Option<Glance> {
        let frame = self.mi(rank, "-stack-info-frame --frame 0").ok()?["frame"].take();
        let clock = self.clock(rank).ok()??;
        let hit = Hit { rank, thread: stay.thread, frame: &frame, clock: &clock };
        self.with_witness(&hit, |witness, language| {
            let is_fortran = language == Language::Fortran;
            if wanted == Wanted::Place {
                return Some((compile_place(text, is_fortran, witness)?, Number::Pointer));
            }
            let term = compile(text, is_fortran, witness)?;
            let (ours, gdbs) =
                (written(witness.run(&term.code)?, term.number), witness.read(text)?);
            // A pointer is written with its type, and with what it points to.
            gdbs.split_whitespace().any(|it| it == ours).then(|| (vec![term.code], term.number))
        })
    }
}
