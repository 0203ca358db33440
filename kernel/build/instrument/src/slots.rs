//! What kind of place an instruction's memory operand is.

use std::collections::{BTreeMap, BTreeSet};

use haloscope_binary::frames::{Frame, Local, Shape};
use iced_x86::{Mnemonic, Register};

use crate::function::{Function, Op};

/// How far an unnamed temporary is taken to reach.
const TEMPORARY: i64 = 256;

#[derive(Clone, Copy)]
pub enum Place<'a> {
    /// Outgoing arguments, thread-local and linker's tables, and a library's own counters.
    Ignored,
    Constant,
    /// Followed like a register.
    Spill(i64),
    /// A number or pointer that only this function can reach.
    Private(&'a Local),
    Memory,
}

pub struct Slots<'a> {
    /// By offset, each with whether it is private.
    locals: BTreeMap<i64, (&'a Local, bool)>,
    /// The offsets whose addresses are taken.
    taken: BTreeSet<i64>,
    is_users: bool,
    /// Those that have their bytes to themselves, and that no inline assembly may write.
    pub distinct: Vec<(&'a Local, bool)>,
}

fn offset(op: &Op) -> Option<i64> {
    (op.instruction.memory_base() == Register::RBP)
        .then(|| op.instruction.memory_displacement64() as i64)
}

impl<'a> Slots<'a> {
    pub fn new(function: &Function, frame: &'a Frame) -> Slots<'a> {
        let takes = |op: &&Op| {
            op.instruction.mnemonic() == Mnemonic::Lea
                || op.instruction.memory_index() != Register::None
        };
        let taken: BTreeSet<i64> = function.ops.iter().filter(takes).filter_map(offset).collect();
        let has_assembly = function.ops.iter().any(Op::is_inline_assembly);
        let end = |local: &Local| local.offset.saturating_add_unsigned(local.size);
        let mut slots = Slots {
            locals: BTreeMap::new(),
            taken,
            is_users: function.text.is_users,
            distinct: Vec::new(),
        };
        for local in &frame.locals {
            let sharing =
                frame.locals.iter().filter(|it| it.offset < end(local) && local.offset < end(it));
            let is_distinct = sharing.count() == 1 && !has_assembly;
            let is_private = is_distinct
                && local.shape != Shape::Compound
                && slots.taken.range(local.offset..end(local)).next().is_none();
            let entry = slots.locals.entry(local.offset).or_insert((local, is_private));
            entry.0 = if local.size > entry.0.size { local } else { entry.0 };
            slots.distinct.extend((is_distinct && local.offset < 0).then_some((local, is_private)));
        }
        slots
    }

    /// Whether the operand means the same anywhere in the function.
    pub fn is_fixed(op: &Op) -> bool {
        op.instruction.memory_index() == Register::None
            && matches!(op.instruction.memory_base(), Register::RBP | Register::RIP)
    }

    pub fn place(&self, op: &Op) -> Place<'a> {
        let text = op.text.place().unwrap_or("@");
        if text.contains(['@', ':', '*'])
            || op.instruction.memory_base() == Register::RSP
            || op.instruction.memory_index().is_xmm()
        {
            return Place::Ignored;
        }
        if text.starts_with(".LC") {
            return Place::Constant;
        }
        let Some(offset) = offset(op).filter(|_| Slots::is_fixed(op)) else { return Place::Memory };
        let below = self.locals.range(..=offset).next_back().map(|(_, it)| *it);
        match below {
            _ if offset >= 0 => Place::Ignored,
            Some((local, true)) if offset - local.offset < local.size as i64 => {
                if self.is_users || local.shape == Shape::Float {
                    Place::Private(local)
                } else {
                    Place::Ignored
                }
            }
            Some((local, false)) if offset - local.offset < local.size as i64 => Place::Memory,
            _ => {
                let floor = below.map_or(i64::MIN, |(local, _)| local.offset + local.size as i64);
                match self.taken.range(floor.max(offset - TEMPORARY)..=offset).next() {
                    Some(_) => Place::Memory,
                    None => Place::Spill(offset),
                }
            }
        }
    }
}
