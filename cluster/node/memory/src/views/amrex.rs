//! AMReX's arrays, whose subscripts are global, and its MultiFabs of several boxes on each rank.

use anyhow::{Context, Result, ensure};
use haloscope_grids::{Bounds, Boxes, Declared, Index, Notation, Region};

use super::{Axis, Strided, element_of, packed, scalar_at};
use crate::array::Array;
use crate::process::Process;
use crate::scope::{Gdb, Leaves};

const PERIODIC: &str =
    "(*(amrex::AMReX **)amrex::AMReX::m_instance._M_impl._M_start)->m_geom->is_periodic";

fn over(lower: &[i64], extents: &[i64]) -> Vec<Axis> {
    packed(extents, None)
        .into_iter()
        .zip(lower.iter().chain([&0]))
        .map(|(it, &lower)| Axis { lower, ..it })
        .collect()
}

pub fn array(_: &mut Gdb, head: &str, leaves: &Leaves) -> Result<Strided> {
    let corner = |name: &str| {
        ["x", "y", "z"]
            .map(|it| leaves.number(&format!(".{name}.{it}")))
            .into_iter()
            .collect::<Result<Vec<_>>>()
    };
    let (begin, end) = (corner("begin")?, corner("end")?);
    let extents =
        begin.iter().zip(end).map(|(begin, end)| end - begin).chain([leaves.number(".ncomp")?]);
    leaves.strided(head, ".p", over(&begin, &Vec::from_iter(extents)), Some(Notation::Fortran))
}

pub fn fab(_: &mut Gdb, head: &str, leaves: &Leaves) -> Result<Strided> {
    let (low, high) = (leaves.list(".domain.smallend.vect"), leaves.list(".domain.bigend.vect"));
    let extents =
        low.iter().zip(high).map(|(low, high)| high + 1 - low).chain([leaves.number(".nvar")?]);
    leaves.strided(head, ".dptr", over(&low, &Vec::from_iter(extents)), Some(Notation::Fortran))
}

pub fn vector(_: &mut Gdb, head: &str, leaves: &Leaves) -> Result<Strided> {
    leaves.strided(head, ".m_data", packed(&[leaves.number(".m_size")?], None), Some(Notation::C))
}

fn index(values: &[i64]) -> Index {
    std::array::from_fn(|axis| values.get(axis).copied().unwrap_or(0))
}

pub fn boxes(gdb: &mut Gdb, process: &Process, head: &str, picks: &[Option<i64>]) -> Result<Array> {
    let fabs = format!("({head}).m_fabs_v._M_impl");
    let count = gdb.integer(&format!("{fabs}._M_finish - {fabs}._M_start"))?;
    let ghost = gdb.leaves(&format!("({head}).n_grow"))?.list(".vect");
    let (dims, components) = (ghost.len(), gdb.integer(&format!("({head}).n_comp"))?);
    let element = element_of(gdb, &format!("{fabs}._M_start[0]->dptr"))?;
    let colons = ":,".repeat(dims);
    ensure!(
        components == 1 || picks.len() >= dims,
        "it has {components} components; name one, as in {head}({colons}0)"
    );
    let component = picks.get(dims).copied().flatten().unwrap_or(0);
    ensure!((0..components).contains(&component), "it has no component {component}");
    let mut boxes = Boxes { ghost: index(&ghost), ..Boxes::default() };
    let mut starts = Vec::new();
    for number in 0..count {
        let leaves = gdb.leaves(&format!("{fabs}._M_start[{number}]->domain"))?;
        let (start, last) =
            (index(&leaves.list(".smallend.vect")), index(&leaves.list(".bigend.vect")));
        let held = Region { start, end: last.map(|it| it + 1) };
        let first = gdb.integer(&format!("(long){fabs}._M_start[{number}]->dptr"))? as u64;
        starts.push(first + component as u64 * held.volume() * element.size() as u64);
        boxes.nodal = std::array::from_fn(|axis| {
            leaves.number(".btype.itype").is_ok_and(|it| it >> axis & 1 == 1)
        });
        boxes.held.push(held);
    }
    let cell = Vec::from_iter(picks.iter().take(dims).flatten().copied());
    if !cell.is_empty() {
        ensure!(
            cell.len() == dims,
            "name one cell, or all with {head}({colons}0); --slice and --window narrow a view"
        );
        let (cell, inward) = (index(&cell), boxes.ghost.map(|it| -it));
        let holders = boxes.held.iter().zip(starts).filter(|it| it.0.contains(cell));
        let (held, first) = holders
            .max_by_key(|it| it.0.grown(inward).contains(cell))
            .context("no box of this rank has that cell")?;
        return scalar_at(process, first + (held.offset(cell) * element.size()) as u64, element);
    }
    let periodic =
        gdb.integers([0, 1, 2].map(|axis| format!("{PERIODIC}[{}] + 0", axis.min(dims - 1))))?;
    boxes.periodic = std::array::from_fn(|axis| axis < dims && periodic[axis] == Some(vec![1]));
    let axes = vec![Bounds { lower: 0, extent: None }; dims];
    Ok(Array::in_boxes(
        Declared { boxes: Some(boxes), ..Declared::new(element, Notation::Fortran, axes) },
        starts,
    ))
}
