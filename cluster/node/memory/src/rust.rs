//! Arrays in Rust: vectors, slices, arrays and raw pointers, and those of ndarray.

use anyhow::{Context, Result};
use haloscope_grids::{Bounds, Declared, Element, Notation};

use crate::array::{Array, Step};
use crate::process::Process;
use crate::scope::Gdb;
use crate::{heap, ndarray};

pub enum Recipe {
    Dense(Dense),
    Strided(ndarray::Recipe),
}

pub struct Dense {
    element: Element,
    /// An expression whose value has the address in it; the value itself for a scalar.
    address: String,
    /// An expression for each extent, the fastest first. `None` behind a raw pointer.
    extents: Vec<Option<String>>,
}

pub fn element(name: &str) -> Option<Element> {
    use Element::*;
    let name = name.replace("size", "64").replace("bool", "u8");
    [F32, F64, I8, I16, I32, I64, U8, U16, U32, U64].into_iter().find(|one| one.to_string() == name)
}

impl Recipe {
    pub fn new(gdb: &mut Gdb, operand: &str) -> Result<Recipe> {
        let text = gdb.type_of(operand)?;
        let name = text.split(" {").next().unwrap_or_default().trim_start_matches("struct ");
        match ndarray::Recipe::new(operand, name) {
            Some(recipe) => Ok(Recipe::Strided(recipe)),
            None => Dense::new(operand, name).map(Recipe::Dense),
        }
    }

    pub fn follow(&self, gdb: &mut Gdb, process: &Process) -> Result<Array> {
        match self {
            Recipe::Dense(recipe) => recipe.follow(gdb, process),
            Recipe::Strided(recipe) => recipe.follow(gdb),
        }
    }
}

impl Dense {
    fn new(operand: &str, name: &str) -> Result<Dense> {
        // gdb shows a reference as a raw pointer, and looks through it for a field.
        let pointee = name.strip_prefix("*mut ").or(name.strip_prefix("*const "));
        let field = |field: &str| format!("({operand}).{field}");
        let target = pointee.unwrap_or(name);
        let slice = ["&[", "&mut [", "alloc::boxed::Box<["]
            .iter()
            .find_map(|start| target.strip_prefix(start));
        let (inner, address, mut extents) = match (target.strip_prefix("alloc::vec::Vec<"), slice) {
            // The way from `buf` to the pointer changes with the compiler.
            (Some(inner), _) => (inner, field("buf"), vec![Some(field("len"))]),
            (_, Some(inner)) => (inner, field("data_ptr"), vec![Some(field("length"))]),
            _ if target.starts_with('[') && pointee.is_none() => {
                (target, format!("&({operand})"), vec![])
            }
            _ if target.starts_with('[') || pointee.is_none() => {
                (target, operand.to_owned(), vec![])
            }
            _ => (target, operand.to_owned(), vec![None]),
        };
        let mut pieces = inner.trim_start_matches('[').split([';', ']', ',', '>']).map(str::trim);
        let element = pieces.next().and_then(element).with_context(|| {
            format!("it is a `{name}`, not a vector, slice or array of numbers; name a field, as in grid.u")
        })?;
        let lengths = pieces.filter(|piece| piece.parse::<u64>().is_ok());
        extents.splice(..0, lengths.map(|length| Some(length.to_owned())));
        Ok(Dense { element, address, extents })
    }

    fn follow(&self, gdb: &mut Gdb, process: &Process) -> Result<Array> {
        let (element, notation) = (self.element, Notation::C);
        if self.extents.is_empty() {
            return Ok(Array::scalar(gdb.number(&self.address)?, element, notation));
        }
        let text = gdb.value(&self.address)?;
        let digits = text
            .split("0x")
            .nth(1)
            .and_then(|rest| rest.split(|c: char| !c.is_ascii_hexdigit()).next());
        let base = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok());
        let base = base.with_context(|| format!("its address is not in {text}"))?;
        let (mut axes, mut steps, mut room) = (Vec::new(), Vec::new(), None);
        let mut stride = element.size() as i64;
        for extent in &self.extents {
            let extent = extent.as_deref().map(|extent| gdb.integer(extent)).transpose()?;
            if extent.is_none() {
                room = heap::room(process, base)?.map(|bytes| bytes as i64 / stride);
            }
            axes.push(Bounds { lower: 0, extent });
            steps.insert(0, Step::Index(stride));
            stride = stride.saturating_mul(extent.unwrap_or(1));
        }
        Array::new(Declared { room, ..Declared::new(element, notation, axes) }, base, steps)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_types() {
        let samples = ["*mut alloc::vec::Vec<[f64; 3], alloc::alloc::Global>", "&mut [[i32; 2]]"];
        haloscope_fuzz::text(&samples, |text| Dense::new("a", text));
    }
}
