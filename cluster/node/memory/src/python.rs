//! NumPy's arrays, and others that describe themselves as those do.

use anyhow::{Context, Result, ensure};
use haloscope_grids::{Element, Notation};
use serde::Deserialize;

use crate::array::Array;
use crate::scope::Gdb;
use crate::views::{Axis, packed, strided};

#[derive(Deserialize)]
struct Described {
    /// Such as `<f8`.
    typestr: String,
    value: Option<String>,
    #[serde(default)]
    address: u64,
    #[serde(default)]
    shape: Vec<i64>,
    /// In bytes. `None` where the last subscript is fastest, with no gaps.
    strides: Option<Vec<i64>>,
}

fn describe(gdb: &mut Gdb, operand: &str) -> Result<Described> {
    let found = gdb.debugger.ask_in_python(gdb.rank, gdb.scope.level, "array", operand)?;
    found.context("the frame is not Python's")
}

pub fn number(gdb: &mut Gdb, expression: &str) -> Result<String> {
    describe(gdb, expression)?.value.context("it is an array, and a number is needed")
}

pub fn array(gdb: &mut Gdb, operand: &str) -> Result<Array> {
    let Described { typestr, value, address, mut shape, strides } = describe(gdb, operand)?;
    let named = typestr.strip_prefix(['<', '|']).and_then(|it| {
        let (kind, bytes) = it.split_at_checked(1)?;
        crate::rust::element(&format!(
            "{}{}",
            kind.replace('b', "u"),
            bytes.parse::<u32>().ok()? * 8
        ))
    });
    let element: Element = named.with_context(|| {
        format!("its elements are `{typestr}`, and not this machine's integers, floats or doubles")
    })?;
    if let Some(value) = value {
        return Ok(Array::scalar(value.parse()?, element, Notation::C));
    }
    ensure!(shape.iter().all(|&it| it > 0), "it is empty");
    ensure!(shape.len() <= 3, "it has {} dimensions; name a section, as in u[0]", shape.len());
    let (size, is_packed) = (element.size() as i64, strides.is_none());
    let axes = match strides {
        Some(strides) => {
            ensure!(strides.iter().all(|it| it % size == 0), "its elements are not aligned");
            Vec::from_iter(shape.iter().zip(strides).map(|(&extent, bytes)| Axis {
                lower: 0,
                extent,
                stride: bytes / size,
            }))
        }
        None => {
            shape.reverse();
            packed(&shape, None)
        }
    };
    let axes = if is_packed { axes.into_iter().rev().collect() } else { axes };
    strided(element, address, &axes, Notation::Tuple)
}
