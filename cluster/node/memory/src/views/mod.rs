//! C++ classes with several subscripts: where their elements lie, and operands such as `u(3,4)`.

mod amrex;
mod kokkos;
mod others;

use anyhow::{Context, Result, bail, ensure};
use haloscope_grids::{Bounds, Declared, Element, Notation};

use crate::array::{Array, Step};
use crate::process::Process;
use crate::scope::{Form, Gdb, Leaves};

#[derive(Clone, Copy)]
pub struct Axis {
    pub lower: i64,
    pub extent: i64,
    /// In elements.
    pub stride: i64,
}

struct Strided {
    /// An expression for a pointer to the elements, which gives their type.
    pointer: String,
    /// Of the element at the lower bounds.
    first: u64,
    /// In the order in which subscripts are written.
    axes: Vec<Axis>,
    /// Any other than a call's.
    notation: Option<Notation>,
}

/// The strides of axes that lie one after the other, the first fastest. `pitch` is the second's.
pub fn packed(extents: &[i64], pitch: Option<i64>) -> Vec<Axis> {
    let mut stride = 1;
    let axis = |(at, &extent): (usize, &i64)| {
        let own = Axis { lower: 0, extent, stride };
        stride = pitch.filter(|_| at == 0).unwrap_or(stride.saturating_mul(extent));
        own
    };
    extents.iter().enumerate().map(axis).collect()
}

#[derive(Clone, Copy)]
enum Kind {
    Known(fn(&mut Gdb, &str, &Leaves) -> Result<Strided>),
    MultiFab,
    UsersOwn,
}

type Recognised = (&'static str, fn(&mut Gdb, &str, &Leaves) -> Result<Strided>);

/// Each by what its class, or a base of that, is called. The first that fits is taken.
const KINDS: [Recognised; 10] = [
    ("BasicView<", kokkos::mapped),
    ("mdspan<", kokkos::mapped),
    ("Kokkos::View<", kokkos::legacy),
    ("RAJA::internal::ViewBase<", others::raja),
    ("RAJA::internal::TypedViewBase<", others::raja),
    ("amrex::Array4<", amrex::array),
    ("amrex::BaseFab<", amrex::fab),
    ("amrex::PODVector<", amrex::vector),
    ("_vector<", others::thrust),
    ("vector_base<", others::thrust),
];

pub struct Recipe {
    head: String,
    kind: Kind,
    /// `None` for a colon.
    picks: Vec<Option<String>>,
}

/// The last subscripts of `u(i,:)` or `u[i,j]`, and what is before them.
pub fn split(operand: &str) -> Option<(&str, Vec<Option<String>>)> {
    let (mut depth, mut picks, mut end) = (0, Vec::new(), operand.len().checked_sub(1)?);
    for (at, letter) in operand.char_indices().rev() {
        depth += i32::from(")]".contains(letter)) - i32::from("([".contains(letter));
        if depth == 0 && !"([".contains(letter) {
            return None;
        }
        if depth == 0 || depth == 1 && letter == ',' {
            let index = operand[at + 1..end].trim();
            picks.insert(0, (index != ":").then(|| index.to_owned()));
            end = at;
        }
        if depth == 0 {
            return Some((operand[..at].trim_end(), picks)).filter(|it| !it.0.is_empty());
        }
    }
    None
}

impl Recipe {
    /// With `any_class`, one that is no library's is tried too.
    pub fn new(gdb: &mut Gdb, operand: &str, any_class: bool) -> Result<Option<Recipe>> {
        let is_record = |gdb: &mut Gdb, it: &str| {
            gdb.shape_unevaluated(it).is_ok_and(|it| it.form == Form::Record)
        };
        let (head, picks) = match split(operand) {
            Some((head, picks))
                if is_record(gdb, head)
                    && (operand.ends_with(')')
                        || !gdb.heading(head)?.starts_with("std::vector<")) =>
            {
                (head, picks)
            }
            _ if is_record(gdb, operand) => (operand, Vec::new()),
            _ => return Ok(None),
        };
        let heading = gdb.heading(head)?;
        // A class that only holds one has it among the arguments of its template.
        let classes = Vec::from_iter(
            heading
                .split(" : ")
                .flat_map(|it| it.split(", public "))
                .map(|it| it.split_inclusive('<').next().unwrap_or(it)),
        );
        let is = |name: &str| {
            classes.iter().any(|it| {
                it.contains(name) && (it.contains("thrust::") || !name.contains("vector"))
            })
        };
        let kind = match KINDS.iter().find(|it| is(it.0)) {
            Some(&(_, read)) => Kind::Known(read),
            None if is("amrex::FabArray<") => Kind::MultiFab,
            None if any_class && others::data_of(gdb, head)?.is_some() => Kind::UsersOwn,
            None => return Ok(None),
        };
        Ok(Some(Recipe { head: head.into(), kind, picks }))
    }

    pub fn follow(&self, gdb: &mut Gdb, process: &Process) -> Result<Array> {
        let pick = |it: &Option<String>| it.as_ref().map(|it| gdb.integer(it)).transpose();
        let picks = self.picks.iter().map(pick).collect::<Result<Vec<_>>>()?;
        let strided = match self.kind {
            Kind::Known(read) => {
                let leaves = gdb.leaves(&self.head)?;
                read(gdb, &self.head, &leaves)?
            }
            Kind::MultiFab => return amrex::boxes(gdb, process, &self.head, &picks),
            Kind::UsersOwn => others::users_own(gdb, process, &self.head)?,
        };
        strided.picked(gdb, process, &picks)
    }
}

fn element_of(gdb: &mut Gdb, pointer: &str) -> Result<Element> {
    gdb.element(&format!("*({pointer})"))?
        .context("its elements are not integers, floats or doubles")
}

fn scalar_at(process: &Process, address: u64, element: Element) -> Result<Array> {
    let mut bytes = vec![0; element.size()];
    process.gather(&[address], &mut bytes)?;
    let mut scalar = Array::scalar(element.decode(&bytes)[0], element, Notation::C);
    scalar.address = Some(address);
    Ok(scalar)
}

impl Strided {
    fn picked(mut self, gdb: &mut Gdb, process: &Process, picks: &[Option<i64>]) -> Result<Array> {
        let element = element_of(gdb, &self.pointer)?;
        ensure!(self.first != 0 && self.axes.iter().all(|it| it.extent > 0), "it is empty");
        // AMReX leaves the component out where it is the first.
        if self.notation == Some(Notation::Fortran)
            && (picks.len() + 1 == self.axes.len()
                || picks.is_empty() && self.axes.last().is_some_and(|it| it.extent == 1))
        {
            self.axes.pop();
        }
        let count = self.axes.len();
        ensure!(picks.is_empty() || picks.len() == count, "it has {count} dimensions");
        let (size, mut free) = (element.size() as i64, Vec::new());
        for (at, axis) in self.axes.iter().enumerate() {
            match picks.get(at).copied().flatten() {
                None => free.push(*axis),
                Some(index) if (axis.lower..axis.lower + axis.extent).contains(&index) => {
                    self.first =
                        self.first.wrapping_add_signed((index - axis.lower) * axis.stride * size)
                }
                Some(index) => bail!(
                    "the subscript {index} is outside {} to {}",
                    axis.lower,
                    axis.lower + axis.extent - 1
                ),
            }
        }
        ensure!(
            free.len() <= 3,
            "it has {} dimensions; name a section, as in u(:,:,:,0)",
            free.len()
        );
        if free.is_empty() {
            return scalar_at(process, self.first, element);
        }
        strided(element, self.first, &free, |places| {
            self.notation.unwrap_or(Notation::Call(places))
        })
    }
}

/// The axes come as their subscripts are written. `notation` is given the axis of each subscript.
pub fn strided(
    element: Element,
    first: u64,
    axes: &[Axis],
    notation: impl Fn([u8; 3]) -> Notation,
) -> Result<Array> {
    // Of two with one stride, one has a single element.
    let mut order = Vec::from_iter(0..axes.len());
    order.sort_by_key(|&it| (axes[it].stride.abs(), axes[it].extent > 1));
    let places = std::array::from_fn(|written| {
        order.iter().position(|&it| it == written).unwrap_or(0) as u8
    });
    let bounds =
        order.iter().map(|&it| Bounds { lower: axes[it].lower, extent: Some(axes[it].extent) });
    let steps = order.iter().rev().map(|&it| Step::Index(axes[it].stride * element.size() as i64));
    Array::new(Declared::new(element, notation(places), bounds.collect()), first, steps.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_subscripts_are_split_off() {
        let pick = |index: &str| Some(index.to_owned());
        assert_eq!(split("s[1].u(f(i, j), :)"), Some(("s[1].u", vec![pick("f(i, j)"), None])));
        assert_eq!(split("m[1, 2]"), Some(("m", vec![pick("1"), pick("2")])));
        assert_eq!([split("(u)"), split("u(1).x"), split("")], [None, None, None]);
    }

    #[test]
    fn fuzz_subscripts() {
        haloscope_fuzz::text(&["a.b(c[1], :)", "m[1,2]"], |text| split(text).map(|it| it.1));
    }
}
