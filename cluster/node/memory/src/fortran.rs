//! Fortran arrays: of any bounds and strides, in modules and derived types, whole or in sections.

use anyhow::{Context, Result, bail, ensure};
use haloscope_debugger::spell_fortran;
use haloscope_grids::{Bounds, Declared, Element, Notation};

use crate::array::{Array, Step};
use crate::process::Process;
use crate::scope::{Form, Gdb};

const ABSENT: &str = "it is not allocated, or not associated";

pub struct Recipe {
    /// The whole array.
    head: String,
    /// For each dimension of a section, the index that picks from it; `None` if it is an axis.
    picks: Vec<Option<String>>,
    /// The component of each element, such as `%rho`.
    member: String,
    element: Element,
    is_array: bool,
    /// Arrays met before, by bounds and address. Programs swap a few of them back and forth.
    known: Vec<([Option<Vec<i64>>; 3], Whole)>,
    /// The same, by what the debugger sees of them without gdb.
    by_layout: Vec<(Vec<u64>, Whole)>,
}

#[derive(Clone)]
struct Whole {
    first: u64,
    dimensions: Vec<(Bounds, i64)>,
}

/// An expression as gdb needs it: in lower case, and with the module of each variable that is not
/// in scope. gdb does not see what one module passes on from another.
pub fn spelled(gdb: &mut Gdb, expression: &str) -> Result<String> {
    let expression = expression.to_ascii_lowercase();
    let in_name = |c: char| c.is_alphanumeric() || c == '_';
    let (mut done, mut rest) = (String::new(), expression.as_str());
    while let Some(start) = rest.find(in_name) {
        done += &rest[..start];
        let name = rest[start..].split(|c| !in_name(c)).next().unwrap_or_default();
        rest = &rest[start + name.len()..];
        let is_free = name.starts_with(char::is_alphabetic)
            && !done.ends_with(['%', '.'])
            && !done.ends_with("::")
            && !rest.starts_with("::");
        let is_unknown = is_free && gdb.shape(name).is_err();
        let qualified = if is_unknown { qualified(gdb, name, rest)? } else { None };
        done += qualified.as_deref().unwrap_or(name);
    }
    Ok(done + rest)
}

/// A variable that shares its name with an intrinsic, such as `rank`, needs its procedure's too.
fn qualified(gdb: &mut Gdb, name: &str, rest: &str) -> Result<Option<String>> {
    let local = spell_fortran(name, &gdb.function()?);
    if !rest.starts_with('(') && local != name && gdb.shape(&local).is_ok() {
        return Ok(Some(local));
    }
    Ok(gdb.debugger.qualify(gdb.rank, name)?)
}

/// Splits `q(k,:,:)%rho` into `q`, its subscripts and `%rho`.
fn split(operand: &str) -> (&str, Vec<Option<String>>, &str) {
    let (mut depth, mut open, mut start) = (0, 0, 0);
    let mut picks = Vec::new();
    for (at, c) in operand.char_indices() {
        depth += i32::from(c == '(') - i32::from(c == ')');
        match (c, depth) {
            ('(', 1) => (open, start, picks) = (at, at + 1, Vec::new()),
            (',', 1) | (')', 0) => {
                let index = operand[start..at].trim();
                picks.push((index != ":").then(|| index.to_owned()));
                start = at + 1;
                if c == ')' && picks.contains(&None) {
                    return (&operand[..open], picks, &operand[at + 1..]);
                }
            }
            _ => {}
        }
    }
    (operand, Vec::new(), "")
}

impl Recipe {
    pub fn new(gdb: &mut Gdb, operand: &str) -> Result<Recipe> {
        let operand = spelled(gdb, operand)?;
        let (head, picks, member) = split(&operand);
        let ranged = picks.iter().flatten().any(|index| index.replace("::", "").contains(':'));
        ensure!(
            !ranged,
            "a section takes whole dimensions, as in q(2,:,:); --window narrows a view"
        );
        let mut recipe = Recipe {
            head: head.to_owned(),
            is_array: !picks.is_empty() || matches!(gdb.shape(head)?.form, Form::Array(_)),
            picks,
            member: member.to_owned(),
            element: Element::F64,
            known: Vec::new(),
            by_layout: Vec::new(),
        };
        let mut first = recipe.head.clone();
        if recipe.is_array {
            let lower: Vec<_> = recipe.whole(gdb)?.dimensions.iter().map(|it| it.0.lower).collect();
            first = recipe.subscripted(&lower);
        }
        // A variable of gdb's own carries the type over to C, in which it can be asked about.
        let shape = gdb.shape(&first)?;
        let mut element = None;
        if shape.form == Form::Plain {
            gdb.value(&format!("$haloscope = {first}"))?;
            element = gdb.element("$haloscope")?;
        }
        recipe.element = match element {
            // `logical` is unsigned there.
            Some(Element::U8) => Element::I8,
            Some(Element::U16) => Element::I16,
            Some(Element::U32) => Element::I32,
            Some(Element::U64) => Element::I64,
            Some(element) => element,
            None => bail!(
                "it holds `{}`, not integers or reals of up to 8 bytes; name a component, as in \
                 grid%u or cells(:,:)%rho",
                shape.type_name
            ),
        };
        Ok(recipe)
    }

    fn subscripted(&self, indices: &[i64]) -> String {
        let indices: Vec<String> = indices.iter().map(i64::to_string).collect();
        format!("{}({}){}", self.head, indices.join(","), self.member)
    }

    fn whole(&mut self, gdb: &mut Gdb) -> Result<Whole> {
        let Some(layout) = gdb.layout(&self.head) else { return self.ask(gdb) };
        if let Some((_, whole)) = self.by_layout.iter().find(|it| it.0 == layout) {
            return Ok(whole.clone());
        }
        let whole = self.ask(gdb)?;
        self.by_layout.truncate(7);
        self.by_layout.insert(0, (layout, whole.clone()));
        Ok(whole)
    }

    fn ask(&mut self, gdb: &mut Gdb) -> Result<Whole> {
        let facts =
            gdb.integers(["lbound", "ubound", "loc"].map(|it| format!("{it}({})", self.head)))?;
        if let Some((_, whole)) = self.known.iter().find(|(known, _)| *known == facts) {
            return Ok(whole.clone());
        }
        let Form::Array(last) = gdb.shape(&self.head)?.form else { bail!("it is not an array") };
        let [Some(lower), Some(upper), Some(lowest)] = &facts else { bail!(ABSENT) };
        let lowest = Some(lowest[0]).filter(|&at| at != 0).context(ABSENT)?;
        let bounds = |(&lower, &upper): (&i64, &i64)| Bounds {
            lower,
            extent: Some(upper.saturating_sub(lower).saturating_add(1)),
        };
        let mut axes = Vec::from_iter(lower.iter().zip(upper).map(bounds));
        ensure!(axes.iter().all(|axis| axis.extent > Some(0)), "it has no elements");
        // gdb gives `a(n, *)` a last upper bound that is the lower one, but no items.
        axes.last_mut().filter(|_| last == 0).into_iter().for_each(|axis| axis.extent = None);
        let lower: Vec<i64> = axes.iter().map(|axis| axis.lower).collect();
        let mut place =
            |indices: &[i64]| gdb.integer(&format!("loc({})", self.subscripted(indices)));
        let start = place(&lower)?;
        let mut whole = Whole { first: start as u64, dimensions: Vec::new() };
        let mut backwards = 0;
        for (dimension, &axis) in axes.iter().enumerate() {
            let mut second = lower.clone();
            second[dimension] += i64::from(axis.extent != Some(1));
            // gdb 13 keeps a stride as an unsigned count of bits, and so loses the top three.
            let stride = place(&second)?.wrapping_sub(start) << 3 >> 3;
            backwards += (axis.extent.unwrap_or(1) - 1) * (-stride).max(0);
            whole.dimensions.push((axis, stride));
        }
        // It also takes the lowest address of a reversed array for its first element's.
        if start - lowest < backwards {
            whole.first += backwards as u64;
        }
        self.known.truncate(7);
        self.known.insert(0, (facts, whole.clone()));
        Ok(whole)
    }

    pub fn follow(&mut self, gdb: &mut Gdb, process: &Process) -> Result<Array> {
        if !self.is_array {
            return Ok(Array::scalar(gdb.number(&self.head)?, self.element, Notation::Fortran));
        }
        let Whole { mut first, dimensions } = self.whole(gdb)?;
        let rank = dimensions.len();
        ensure!(self.picks.is_empty() || self.picks.len() == rank, "it takes {rank} subscripts");
        let (mut axes, mut steps) = (Vec::new(), Vec::new());
        for (dimension, (axis, stride)) in dimensions.into_iter().enumerate() {
            match self.picks.get(dimension) {
                Some(Some(index)) => {
                    let index = gdb.subscript(index)?;
                    let inside = (0..axis.extent.unwrap_or(i64::MAX))
                        .contains(&index.saturating_sub(axis.lower));
                    ensure!(inside, "the subscript {index} is out of bounds");
                    first = first.wrapping_add_signed((index - axis.lower).wrapping_mul(stride));
                }
                _ => {
                    axes.push(axis);
                    steps.insert(0, Step::Index(stride));
                }
            }
        }
        process.gather(&[first], &mut [0])?;
        Array::new(Declared::new(self.element, Notation::Fortran, axes), first, steps)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_section_is_the_subscripts_with_a_colon() {
        let picks = vec![Some("k(1,2)".to_owned()), None];
        assert_eq!(split("m::c(1)%q(k(1,2), :)%v(3)"), ("m::c(1)%q", picks, "%v(3)"));
        assert_eq!(split("c(1)%u"), ("c(1)%u", vec![], ""));
    }

    #[test]
    fn fuzz_operands() {
        haloscope_fuzz::text(&["c(n)%q(k(1),:,:)%rho"], |text| split(text).1);
    }
}
