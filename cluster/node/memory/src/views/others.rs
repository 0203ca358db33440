//! RAJA's views, Thrust's vectors, and a class of the user's own.

use anyhow::{Context, Result, ensure};
use haloscope_grids::Notation;

use super::{Axis, Strided, element_of, packed};
use crate::containers::Container;
use crate::heap;
use crate::process::Process;
use crate::scope::{Form, Gdb, Leaves};

pub fn raja(_: &mut Gdb, head: &str, leaves: &Leaves) -> Result<Strided> {
    let (sizes, strides, offsets) =
        (leaves.list(".sizes"), leaves.list(".strides"), leaves.list(".offsets"));
    ensure!(!sizes.is_empty(), "its layout is a static one, whose sizes are not stored");
    // An axis that is projected out has the size 0.
    let axis = |(at, (&size, stride)): (usize, (&i64, i64))| Axis {
        lower: offsets.get(at).copied().unwrap_or(0),
        extent: size.max(1),
        stride,
    };
    leaves.strided(head, ".m_data", sizes.iter().zip(strides).enumerate().map(axis).collect(), None)
}

pub fn thrust(_: &mut Gdb, head: &str, leaves: &Leaves) -> Result<Strided> {
    let size =
        leaves.0.iter().find(|it| it.path == ".m_size").context("its size cannot be read")?;
    leaves.strided(head, ".m_iterator", packed(&[size.value], None), Some(Notation::C))
}

/// The only member that leads to numbers: an expression for the pointer, and one for its end if it has one.
pub fn data_of(gdb: &mut Gdb, head: &str) -> Result<Option<(String, Option<i64>)>> {
    if Container::of(gdb, head)?.is_some() {
        return Ok(None);
    }
    let mut found = Vec::new();
    for (name, shape) in gdb.own_members(head)? {
        let member = format!("({head}){name}");
        let holder = match shape.form {
            Form::Record => Container::of(gdb, &member)?.map(|it| (it.items, it.end)),
            Form::Plain if !shape.type_name.contains("char") => Some((member, None)),
            _ => None,
        };
        // gdb would take any integer for a pointer to one.
        let is_pointer =
            |gdb: &mut Gdb, it: &str| gdb.integer(&format!("sizeof(({it})[0])")).is_ok();
        found.extend(holder.filter(|it| is_pointer(gdb, &it.0) && element_of(gdb, &it.0).is_ok()));
    }
    Ok(found.pop().filter(|_| found.is_empty()))
}

/// Its own `operator()` says how it is laid out. Without one it is a row of numbers.
pub fn users_own(gdb: &mut Gdb, process: &Process, head: &str) -> Result<Strided> {
    let (pointer, end) = data_of(gdb, head)?.context("it has no pointer to its elements")?;
    let (first, size) =
        (gdb.integer(&format!("(long)({pointer})"))?, element_of(gdb, &pointer)?.size() as i64);
    let bytes = match end {
        Some(end) => gdb.integer(&format!("*(long *)((char *)&{pointer} + {end})"))? - first,
        None => heap::room(process, first as u64)?
            .with_context(|| format!("its size is not known; name its pointer, {pointer}"))?
            as i64,
    };
    // 1 is a subscript whether they count from 0 or from 1.
    let mut probe = |dims: usize, raised: usize| {
        let subscripts =
            Vec::from_iter((0..dims).map(|it| if it == raised { "2" } else { "1" })).join(",");
        gdb.integer_by_call(&format!("(long)&({head}).operator()({subscripts})"))
            .map(|it| (it - first) / size)
    };
    let Some((dims, mut offset)) =
        [3, 2].into_iter().find_map(|dims| Some((dims, probe(dims, dims)?)))
    else {
        return Ok(Strided {
            pointer,
            first: first as u64,
            axes: packed(&[bytes / size], None),
            notation: Some(Notation::C),
        });
    };
    let strides = (0..dims)
        .map(|axis| Some(probe(dims, axis)? - offset).filter(|&it| it > 0))
        .collect::<Option<Vec<_>>>();
    let strides = strides.with_context(|| {
        format!("its subscripts have no steady strides; name its pointer, {pointer}")
    })?;
    let mut axes =
        Vec::from_iter(strides.iter().map(|&stride| Axis { lower: 0, extent: 0, stride }));
    let mut slowest_first = Vec::from_iter(axes.iter_mut());
    slowest_first.sort_by_key(|it| -it.stride);
    let mut room = bytes / size;
    for axis in slowest_first {
        (axis.lower, axis.extent) = (1 - offset.div_euclid(axis.stride), room / axis.stride);
        (offset, room) = (offset.rem_euclid(axis.stride), axis.stride);
    }
    Ok(Strided { pointer, first: first as u64, axes, notation: None })
}

impl Leaves {
    pub(super) fn strided(
        &self,
        head: &str,
        name: &str,
        axes: Vec<Axis>,
        notation: Option<Notation>,
    ) -> Result<Strided> {
        let data = self
            .0
            .iter()
            .find(|it| it.is_pointer && it.path.contains(name))
            .context("it has no pointer to its elements")?;
        Ok(Strided {
            pointer: format!("({head}){}", data.path),
            first: data.value as u64,
            axes,
            notation,
        })
    }
}
