//! A breakpoint at the end of a loop's body, which has no line of its own.
//!
//! The code that steps the counter follows the body, and belongs to the loop's first line.

use std::ops::RangeInclusive;

use haloscope_base::{Language, Rank, RankSet};
use haloscope_inspection::{Breakpoint, Placement};

use crate::fortran::spelled;
use crate::mi::{Field, quote};
use crate::{Debugger, Error, Result};

impl Debugger {
    pub(crate) fn insert_at_loop_end(
        &mut self,
        breakpoint: &Breakpoint,
        ranks: &RankSet,
        file: &str,
        lines: &RangeInclusive<u32>,
    ) -> Result<Vec<Placement>> {
        let mut placements = Vec::new();
        for rank in ranks.iter() {
            let context = self.inferior(rank)?.context();
            let addresses = if self.engine.vendor.is_some() {
                Vec::new()
            } else {
                self.steps(rank, file, lines)?
            };
            if addresses.is_empty() {
                return Err(Error::Refused(format!(
                    "that line has no code, and the next that has lies outside its loop. Choose a statement between lines {} and {}.",
                    lines.start(),
                    lines.end()
                )));
            }
            for address in addresses {
                // By a symbol, since gdb looks for the place in every rank, each with its own addresses.
                let found = self.ask(rank, &format!("info symbol {address:#x}"))?;
                let place = found.split(" in section ").next().unwrap_or_default();
                let (symbol, offset) = place.rsplit_once(" + ").unwrap_or((place, "0"));
                let place = quote(&format!("*(char *)&'{symbol}'+{offset}"));
                // The frame's language would win over MI's `--language`.
                self.gdb.run("-gdb-set language c")?;
                let made =
                    self.insert_for(breakpoint.id, rank.into(), &format!("{context} {place}"));
                self.gdb.run("-gdb-set language auto")?;
                let number = made?;
                let placed = self.spots(number)?.into_iter().map(|spot| spot.placement).next();
                let function = placed.as_ref().map_or("", |it| &it.function);
                let condition = breakpoint.condition.as_deref();
                let condition = condition.map(|it| spelled(it, Language::of_file(file), function));
                let on_device = self.is_device_code(rank, address)?.then(|| (rank, vec![address]));
                self.breakpoints.entries.entry(number).and_modify(|entry| {
                    entry.condition = condition;
                    entry.on_device.extend(on_device);
                });
                self.switch_spots(number)?;
                self.announce(rank)?;
                placements.extend(placed);
            }
        }
        Ok(placements)
    }

    /// Where the code goes from the loop's body back to its first line; once for each copy of it.
    fn steps(&mut self, rank: Rank, file: &str, lines: &RangeInclusive<u32>) -> Result<Vec<u64>> {
        let table = self.mi(rank, &format!("-symbol-list-lines {}", quote(file)))?;
        let rows = table["lines"].items().iter();
        let rows: Vec<(u64, u32)> =
            rows.filter_map(|row| row["pc"].address().zip(row["line"].number())).collect();
        let (head, is_in_body) =
            (*lines.start(), |line| lines.contains(&line) && line != *lines.start());
        let returns = rows.windows(2).filter(|pair| is_in_body(pair[0].1) && pair[1].1 == head);
        Ok(returns.map(|pair| pair[1].0).collect())
    }
}
