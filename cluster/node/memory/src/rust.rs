//! Arrays in Rust: vectors, slices, arrays and raw pointers, and those of ndarray.
//!
//! A vector keeps a pointer to bytes, so only the name of its type tells what it holds.

use anyhow::{Context, Result, ensure};
use haloscope_grids::{Bounds, Declared, Element, Notation};

use crate::array::{Array, Step};
use crate::heap;
use crate::process::Process;
use crate::scope::{Form, Gdb};

pub struct Recipe {
    element: Element,
    /// An expression for the first item's address; the value itself for a scalar.
    address: String,
    layout: Layout,
}

enum Layout {
    /// An expression for each extent, the fastest first. `None` behind a raw pointer.
    Dense(Vec<Option<String>>),
    /// An expression for the record that has ndarray's `dim` and `strides`.
    Strided(String),
}

pub fn element(name: &str) -> Option<Element> {
    use Element::*;
    let name = name.replace("size", "64").replace("bool", "u8");
    [F32, F64, I8, I16, I32, I64, U8, U16, U32, U64].into_iter().find(|one| one.to_string() == name)
}

/// The way to it changes with the compiler.
fn pointer_in(gdb: &mut Gdb, record: &str) -> Result<String> {
    let mut pointers = gdb.members(record, "pointer")?.into_iter();
    let (path, _) = pointers.find(|(_, it)| it.form == Form::Plain).context("it has no pointer")?;
    Ok(format!("({record}){path}"))
}

impl Recipe {
    pub fn new(gdb: &mut Gdb, operand: &str) -> Result<Recipe> {
        let name = &gdb.shape(operand)?.type_name;
        let refusal = || {
            format!(
                "it is a `{name}`, not a vector, slice or array of numbers; name a field, as in grid.u"
            )
        };
        // gdb shows a reference as a raw pointer, and looks through it for a field.
        let pointee = name.strip_prefix("*mut ").or(name.strip_prefix("*const "));
        let field = |field: &str| format!("({operand}).{field}");
        let target = pointee.unwrap_or(name);
        if let Some((before, parameters)) =
            target.split_once("ndarray::Array").filter(|(before, _)| !before.contains('<'))
        {
            let first = parameters
                .split([',', '>'])
                .next()
                .and_then(|it| it.rsplit(['<', '&', ' ']).next());
            let element = first.and_then(element).with_context(refusal)?;
            // `ArrayRef` is unsized, so a reference to it is a structure.
            let whole = if before.is_empty() {
                operand.to_owned()
            } else {
                format!("*{}", field("data_ptr"))
            };
            let (path, _) = gdb.members(&whole, "strides")?.pop().with_context(refusal)?;
            // gdb would read `.0.0` as a number.
            let members = path.trim_end_matches(".strides").split('.').skip(1);
            let parts = members
                .fold(whole, |outer, it| format!("({outer}).{}", it.trim_start_matches("__")));
            let address = pointer_in(gdb, &format!("{parts}.ptr"))?;
            return Ok(Recipe { element, address, layout: Layout::Strided(parts) });
        }
        let slice = ["&[", "&mut [", "alloc::boxed::Box<["]
            .iter()
            .find_map(|start| target.strip_prefix(start));
        let (inner, address, mut extents) = match (target.strip_prefix("alloc::vec::Vec<"), slice) {
            (Some(inner), _) => (inner, pointer_in(gdb, &field("buf"))?, vec![Some(field("len"))]),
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
        let element = pieces.next().and_then(element).with_context(refusal)?;
        let lengths = pieces.filter(|piece| piece.parse::<u64>().is_ok());
        extents.splice(..0, lengths.map(|length| Some(length.to_owned())));
        Ok(Recipe { element, address, layout: Layout::Dense(extents) })
    }

    pub fn follow(&self, gdb: &mut Gdb, process: &Process) -> Result<Array> {
        let (element, size) = (self.element, self.element.size() as i64);
        if matches!(&self.layout, Layout::Dense(extents) if extents.is_empty()) {
            return Ok(Array::scalar(gdb.number(&self.address)?, element, Notation::C));
        }
        let base = gdb.integer(&format!("({}) as isize", self.address))? as u64;
        let (mut axes, mut steps, mut room) = (Vec::new(), Vec::new(), None);
        match &self.layout {
            Layout::Dense(extents) => {
                let mut stride = size;
                for extent in extents {
                    let extent = extent.as_deref().map(|extent| gdb.integer(extent)).transpose()?;
                    if extent.is_none() {
                        room = heap::room(process, base)?.map(|bytes| bytes as i64 / stride);
                    }
                    axes.push(Bounds { lower: 0, extent });
                    steps.insert(0, Step::Index(stride));
                    stride = stride.saturating_mul(extent.unwrap_or(1));
                }
            }
            Layout::Strided(parts) => {
                let (extents, strides) = (
                    per_axis(gdb, &format!("{parts}.dim"))?,
                    per_axis(gdb, &format!("{parts}.strides"))?,
                );
                axes.extend(
                    extents.iter().rev().map(|&extent| Bounds { lower: 0, extent: Some(extent) }),
                );
                steps.extend(strides.iter().map(|stride| Step::Index(stride.wrapping_mul(size))));
            }
        }
        Array::new(Declared { room, ..Declared::new(element, Notation::C, axes) }, base, steps)
    }
}

/// The numbers in one of ndarray's `Dim`, whose number of axes need not be in its type.
fn per_axis(gdb: &mut Gdb, dim: &str) -> Result<Vec<i64>> {
    let numbers =
        match gdb.integers([")", ".0).0", ".0).1"].map(|part| format!("({dim}.index{part}")))? {
            [Some(fixed), ..] => fixed,
            [_, Some(count), Some(room)] => room.into_iter().take(count[0] as usize).collect(),
            _ => Vec::new(),
        };
    ensure!(
        (1..=3).contains(&numbers.len()),
        "it is not an ndarray array of one to three dimensions"
    );
    Ok(numbers)
}
