//! The cells around the one that is wrong, with a shape that is told from the addresses alone.

use std::collections::BTreeMap;
use std::ops::Range;

use haloscope_trail::transcript::{Kind, WIDE};

use super::Comparison;
use crate::cause::Cause;
use crate::graph::NodeId;

/// Cells to each side.
const REACH: i64 = 12;

pub struct Patch {
    /// Counted from the cell itself. A line has one row.
    pub cells: [Range<i64>; 2],
    /// Row by row. The line has not read those that are `None`.
    pub values: Vec<Option<f64>>,
}

impl Comparison {
    /// What the line has read of the same array, in the same sweep.
    pub fn patch(&self, cause: &Cause) -> Option<Patch> {
        let (run, found) = (&self.run, cause.moment?.node);
        let (node, slot) = (&run[found], cause.clash?.slot);
        let is_in_sweep = |&it: &NodeId| {
            (run[it].rank, run[it].beat) == (node.rank, node.beat) && run[it].kind != Kind::Received
        };
        let sweep = (0..found)
            .rev()
            .take_while(is_in_sweep)
            .chain((found..run.ids().end).take_while(is_in_sweep));
        let sweep = Vec::from_iter(
            sweep.filter(|&it| (run[it].site, run[it].caller) == (node.site, node.caller)),
        );
        let place = |it: NodeId| match slot {
            Some(slot) => run.operands(it).get(slot).map(|it| (it.address, it.value())),
            None => Some((run[it].address, run[it].value())),
        };
        let (centre, size) = (
            place(found)?,
            if slot.map_or(node.flags, |it| run.operands(found)[it].flags) & WIDE != 0 {
                8
            } else {
                4
            },
        );
        let index = |address: u64| address.wrapping_sub(centre.0) as i64 / size;
        let mut values = BTreeMap::from_iter(
            sweep.iter().filter_map(|&it| place(it)).map(|it| (index(it.0), it.1)),
        );
        let (&first, &last) = values
            .first_key_value()
            .map(|it| it.0)
            .zip(values.last_key_value().map(|it| it.0))
            .filter(|_| values.len() > 2)?;
        let starts =
            Vec::from_iter(values.keys().copied().filter(|it| !values.contains_key(&(it - 1))));
        let neighbours = run
            .operands(found)
            .iter()
            .map(|it| index(it.address).abs())
            .filter(|&it| it > 3 && 2 * it < last - first);
        let pitch = starts
            .windows(2)
            .map(|it| it[1] - it[0])
            .min()
            .filter(|&it| it > 3)
            .or(neighbours.min());
        let margin = pitch.unwrap_or(0) + 2;
        let others = sweep
            .iter()
            .filter(|_| slot.is_some())
            .flat_map(|&it| run.operands(it))
            .filter(|it| (first - margin..=last + margin).contains(&index(it.address)));
        values.extend(others.map(|it| (index(it.address), it.value())));
        values.insert(0, centre.1);

        let Some(pitch) = pitch else {
            let along = first.max(-4 * REACH) - 1..last.min(4 * REACH) + 2;
            return Some(Patch {
                values: along.clone().map(|it| values.get(&it).copied()).collect(),
                cells: [along, 0..1],
            });
        };
        // The row of the sweep that the cell is in, with as many cells before it as after.
        let start = starts
            .iter()
            .copied()
            .rfind(|&it| it <= 0)
            .filter(|&it| -it < pitch)
            .unwrap_or(first % pitch);
        let start =
            start - i64::from(values.contains_key(&(start - 1)) && starts.len() > 1 && start < 0);
        let across = start.max(-REACH)..(start + pitch).min(REACH + 1);
        let has_values =
            |row: &i64| across.clone().any(|it| values.contains_key(&(row * pitch + it)));
        let up = (-REACH..=0).find(has_values)?..(0..=REACH).rfind(has_values)? + 1;
        let is_read = |at: &i64| up.clone().any(|row| values.contains_key(&(row * pitch + at)));
        let across = across.clone().find(is_read)?..across.clone().rfind(is_read)? + 1;
        let all = up.clone().flat_map(|row| across.clone().map(move |it| row * pitch + it));
        Some(Patch {
            values: all.map(|it| values.get(&it).copied()).collect(),
            cells: [across, up],
        })
    }
}
