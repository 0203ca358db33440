//! NumPy's arrays, and others that describe themselves as those do.

use anyhow::{Context, Result, ensure};
use haloscope_grids::{Element, Notation};

use crate::array::Array;
use crate::scope::{Described, Gdb, describe};
use crate::views::{Axis, packed, strided};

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
