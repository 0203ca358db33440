//! Finds the variable that lies at a place.

use std::cell::OnceCell;
use std::path::Path;

use gimli::{AttributeValue, Dwarf, Operation, Unit, UnitOffset, UnitRef};

use crate::file::{Bytes, debug_information};
use crate::types::{Entry, Type, attribute, children, name};

pub struct Module {
    pub(crate) dwarf: Dwarf<Bytes>,
    pub(crate) units: Vec<Unit<Bytes>>,
    /// In order of address.
    statics: OnceCell<Vec<Static>>,
}

pub(crate) struct Static {
    address: u64,
    pub unit: usize,
    pub entry: UnitOffset,
    in_common: bool,
}

pub struct Variable<'a> {
    pub name: String,
    pub of_type: Type<'a>,
    /// How far into it the place lies.
    pub offset: u64,
    /// Fortran lets a buffer run on from one member of a common block to the next.
    pub in_common: bool,
}

/// An array on a function's stack.
pub struct LocalArray {
    pub name: String,
    pub line: u32,
    /// `None` if it is known only when the program runs.
    pub bytes: Option<u64>,
}

impl Module {
    /// Of the function with this name that begins nearest above `line`.
    pub fn largest_array(&self, function: &str, line: u32) -> Option<LocalArray> {
        let declared = |unit, entry: &Entry| {
            Some(attribute(unit, entry, gimli::DW_AT_decl_line)?.udata_value()? as u32)
        };
        let mut functions = Vec::new();
        for unit in self.units.iter().map(|unit| unit.unit_ref(&self.dwarf)) {
            let mut entries = unit.entries();
            while let Ok(Some(entry)) = entries.next_dfs() {
                if entry.tag() == gimli::DW_TAG_subprogram
                    && name(unit, entry).as_deref() == Some(function)
                {
                    functions.extend(
                        declared(unit, entry)
                            .filter(|&it| it <= line)
                            .map(|it| (it, unit, entry.offset())),
                    );
                }
            }
        }
        let nearest = functions.iter().map(|it| it.0).max()?;
        let (mut scopes, mut arrays) =
            (Vec::from_iter(functions.into_iter().filter(|it| it.0 == nearest)), Vec::new());
        while let Some((_, unit, scope)) = scopes.pop() {
            for entry in children(unit, scope) {
                let is_static = matches!(
                    sole_operation(unit, &entry, gimli::DW_AT_location),
                    Some(Operation::Address { .. } | Operation::AddressIndex { .. })
                );
                let array = || {
                    let bytes = Type::of(unit, &entry)
                        .filter(|it| it.is_array() && !it.is_descriptor())?
                        .size();
                    Some(LocalArray {
                        name: name(unit, &entry)?,
                        line: declared(unit, &entry)?,
                        bytes,
                    })
                };
                match entry.tag() {
                    gimli::DW_TAG_lexical_block => scopes.push((nearest, unit, entry.offset())),
                    gimli::DW_TAG_variable if !is_static => arrays.extend(array()),
                    _ => {}
                }
            }
        }
        arrays.into_iter().max_by_key(|it| it.bytes.unwrap_or(u64::MAX))
    }

    pub fn load(path: &Path) -> Option<Module> {
        let dwarf = debug_information(path)?;
        let mut headers = dwarf.units();
        let units = std::iter::from_fn(|| dwarf.unit(headers.next().ok()??).ok()).collect();
        Some(Module { dwarf, units, statics: OnceCell::new() })
    }

    pub fn has_code(&self, address: u64) -> bool {
        self.units.iter().any(|unit| covers(unit.unit_ref(&self.dwarf).unit_ranges(), address))
    }

    pub(crate) fn statics(&self) -> &[Static] {
        self.statics.get_or_init(|| self.find_statics())
    }

    pub fn statics_at(&self, address: u64) -> Vec<Variable<'_>> {
        let statics = self.statics();
        let below = &statics[..statics.partition_point(|found| found.address <= address)];
        // An equivalence gives several variables one address.
        let nearest =
            below.iter().rev().take_while(|found| found.address == below[below.len() - 1].address);
        let variables = nearest.filter_map(|found| {
            let unit = self.units[found.unit].unit_ref(&self.dwarf);
            let variable = variable(unit, &unit.entry(found.entry).ok()?, address - found.address)?;
            Some(Variable { in_common: found.in_common, ..variable })
        });
        variables.collect()
    }

    fn find_statics(&self) -> Vec<Static> {
        let mut statics = Vec::new();
        for (index, unit) in self.units.iter().enumerate() {
            let (mut entries, mut common_depth) = (unit.entries(), None);
            while let Ok(Some(entry)) = entries.next_dfs() {
                common_depth.take_if(|&mut depth| entry.depth() <= depth);
                if entry.tag() == gimli::DW_TAG_common_block {
                    common_depth = Some(entry.depth());
                }
                let unit = unit.unit_ref(&self.dwarf);
                let address = match sole_operation(unit, entry, gimli::DW_AT_location) {
                    _ if entry.tag() != gimli::DW_TAG_variable => None,
                    Some(Operation::Address { address }) => Some(address),
                    Some(Operation::AddressIndex { index }) => unit.address(index).ok(),
                    _ => None,
                };
                let (entry, in_common) = (entry.offset(), common_depth.is_some());
                statics.extend(address.map(|address| Static {
                    address,
                    unit: index,
                    entry,
                    in_common,
                }));
            }
        }
        statics.sort_unstable_by_key(|found| found.address);
        statics
    }

    /// The variables in scope at `code` that cover the byte at `offset` from the frame's address.
    pub fn locals_at(&self, code: u64, offset: i64) -> Vec<Variable<'_>> {
        let mut units = self.units.iter().map(|unit| unit.unit_ref(&self.dwarf));
        let Some(unit) = units.find(|unit| covers(unit.unit_ranges(), code)) else {
            return Vec::new();
        };
        let Some((function, base)) = function_at(unit, code) else { return Vec::new() };
        let (mut scopes, mut found) = (vec![function], Vec::new());
        while let Some(scope) = scopes.pop() {
            for entry in children(unit, scope) {
                match (entry.tag(), sole_operation(unit, &entry, gimli::DW_AT_location)) {
                    (gimli::DW_TAG_lexical_block | gimli::DW_TAG_inlined_subroutine, _) => {
                        scopes
                            .extend(covers(unit.die_ranges(&entry), code).then(|| entry.offset()));
                    }
                    (_, Some(Operation::FrameOffset { offset: start })) => {
                        let into = u64::try_from(offset - base - start).ok();
                        found.extend(into.and_then(|into| variable(unit, &entry, into)));
                    }
                    _ => {}
                }
            }
        }
        found
    }
}

/// The function, and how far its frame base is from the frame's address.
pub(crate) fn function_at(unit: UnitRef<Bytes>, code: u64) -> Option<(UnitOffset, i64)> {
    let mut entries = unit.entries();
    while let Some(entry) = entries.next_dfs().ok()? {
        if entry.tag() == gimli::DW_TAG_subprogram && covers(unit.die_ranges(entry), code) {
            return Some((entry.offset(), frame_base(unit, entry)?));
        }
    }
    None
}

pub(crate) fn frame_base(unit: UnitRef<Bytes>, function: &Entry) -> Option<i64> {
    match sole_operation(unit, function, gimli::DW_AT_frame_base)? {
        Operation::CallFrameCFA => Some(0),
        // Below the return address and the saved frame pointer.
        Operation::Register { register: gimli::X86_64::RBP } => Some(-16),
        _ => None,
    }
}

fn variable<'a>(unit: UnitRef<'a, Bytes>, entry: &Entry, offset: u64) -> Option<Variable<'a>> {
    let of_type = Type::of(unit, entry)
        .filter(|it| offset < it.size().unwrap_or(it.is_descriptor().into()))?;
    Some(Variable { name: name(unit, entry)?, of_type, offset, in_common: false })
}

pub(crate) fn covers(ranges: gimli::Result<gimli::RangeIter<Bytes>>, code: u64) -> bool {
    let Ok(mut ranges) = ranges else { return false };
    std::iter::from_fn(|| ranges.next().ok()?).any(|range| (range.begin..range.end).contains(&code))
}

/// A location that is one plain step. Anything cleverer means that the variable moves.
pub(crate) fn sole_operation(
    unit: UnitRef<Bytes>,
    entry: &Entry,
    name: gimli::DwAt,
) -> Option<Operation<Bytes>> {
    let AttributeValue::Exprloc(expression) = entry.attr_value(name)? else { return None };
    let mut operations = expression.operations(unit.encoding());
    let first = operations.next().ok()??;
    operations.next().ok()?.is_none().then_some(first)
}
