//! The locals of each function, and where in its frame they lie.

use std::collections::HashMap;

use gimli::{Operation, UnitRef};
use haloscope_mpi_record::Class;

use crate::file::Bytes;
use crate::types::{Entry, Type, children, name};
use crate::variables::{Module, frame_base, sole_operation};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Float,
    Integer,
    Address,
    /// Anything that does not fit one register as one number.
    Compound,
}

#[derive(Clone, Debug)]
pub struct Local {
    pub name: String,
    /// From the frame pointer.
    pub offset: i64,
    pub size: u64,
    pub shape: Shape,
    pub is_parameter: bool,
}

#[derive(Clone, Debug)]
pub struct Frame {
    pub locals: Vec<Local>,
    pub result: Option<(Shape, u64)>,
}

impl Module {
    /// By the address at which the function starts.
    pub fn frames(&self) -> HashMap<u64, Frame> {
        let mut frames = HashMap::new();
        for unit in self.units.iter().map(|unit| unit.unit_ref(&self.dwarf)) {
            let mut entries = unit.entries();
            while let Ok(Some(entry)) = entries.next_dfs() {
                if entry.tag() == gimli::DW_TAG_subprogram {
                    frames.extend(frame(unit, entry));
                }
            }
        }
        frames
    }
}

fn frame(unit: UnitRef<Bytes>, function: &Entry) -> Option<(u64, Frame)> {
    let start = unit.attr_address(function.attr_value(gimli::DW_AT_low_pc)?).ok()??;
    // The frame's address is above the return address and the saved frame pointer.
    let base = frame_base(unit, function)? + 16;
    let (mut scopes, mut locals) = (vec![function.offset()], Vec::new());
    while let Some(scope) = scopes.pop() {
        for entry in children(unit, scope) {
            match (entry.tag(), sole_operation(unit, &entry, gimli::DW_AT_location)) {
                (gimli::DW_TAG_subprogram, _) => {}
                (tag, Some(Operation::FrameOffset { offset })) => {
                    let is_parameter = tag == gimli::DW_TAG_formal_parameter;
                    let known = name(unit, &entry).zip(shape(unit, &entry));
                    locals.extend(known.map(|(name, (shape, size))| Local {
                        name,
                        offset: base + offset,
                        size,
                        shape,
                        is_parameter,
                    }));
                }
                _ => scopes.extend(entry.has_children().then(|| entry.offset())),
            }
        }
    }
    Some((start, Frame { locals, result: shape(unit, function) }))
}

fn shape(unit: UnitRef<Bytes>, entry: &Entry) -> Option<(Shape, u64)> {
    let of = Type::of(unit, entry)?;
    let size = of.size().filter(|&size| size > 0)?;
    let shape = match of.class() {
        _ if of.is_address() => Shape::Address,
        Some(Class::Real) if size == 4 || size == 8 => Shape::Float,
        None | Some(Class::Real | Class::Complex) => Shape::Compound,
        Some(_) if size <= 8 => Shape::Integer,
        Some(_) => Shape::Compound,
    };
    Some((shape, size))
}
