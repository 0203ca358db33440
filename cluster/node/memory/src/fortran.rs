//! Fortran arrays: of any bounds and strides, in modules and derived types, whole or in sections.

use anyhow::{Context, Result, bail, ensure};
use haloscope_debugger::mi::Field;
use haloscope_debugger::spell_fortran;
use haloscope_grids::{Bounds, Declared, Element, Notation};

use crate::array::{Array, Step};
use crate::process::Process;
use crate::scope::Gdb;

pub struct Recipe {
    /// The whole array.
    head: String,
    /// For each dimension of a section, the index that picks from it; `None` if it is an axis.
    picks: Vec<Option<String>>,
    /// The component of each element, such as `%rho`.
    member: String,
    element: Element,
    is_array: bool,
    /// Arrays met before, by type and address. Programs swap a few of them back and forth.
    known: Vec<(String, i64, Whole)>,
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
        let is_unknown = is_free && gdb.type_of(name).is_err();
        let qualified = if is_unknown { qualified(gdb, name, rest)? } else { None };
        done += qualified.as_deref().unwrap_or(name);
    }
    Ok(done + rest)
}

/// A variable that shares its name with an intrinsic, such as `rank`, needs its procedure's too.
fn qualified(gdb: &mut Gdb, name: &str, rest: &str) -> Result<Option<String>> {
    let local = spell_fortran(name, &gdb.function()?);
    if !rest.starts_with('(') && local != name && gdb.type_of(&local).is_ok() {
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

/// The dimensions in a type such as `real(kind=8), allocatable (-1:10,4)`; `None` for a scalar.
fn dimensions(type_name: &str) -> Option<&str> {
    let (_, inside) = type_name.strip_suffix(')')?.rsplit_once(" (")?;
    inside.chars().all(|c| c.is_ascii_digit() || "-:,*".contains(c)).then_some(inside)
}

fn bounds(dimension: &str) -> Result<Bounds> {
    let (lower, upper) = dimension.split_once(':').unwrap_or(("1", dimension));
    let lower: i64 = lower.parse().ok().context("it is not allocated, or not associated")?;
    let extent = upper.parse().ok().map(|upper: i64| upper.saturating_sub(lower).saturating_add(1));
    ensure!(extent.is_none_or(|extent| extent > 0), "it has no elements");
    Ok(Bounds { lower, extent })
}

/// flang leaves the kind out of a type's name, so that is the debugger's `size` of one element.
fn element(type_name: &str, size: impl FnOnce() -> Result<i64>) -> Result<Element> {
    let name = type_name.trim_start_matches("PTR TO -> ( ").trim_start_matches("REF TO -> ( ");
    let (family, rest) =
        name.split_at(name.find(|c: char| !c.is_alphabetic()).unwrap_or(name.len()));
    let digits = rest.trim_start_matches("(kind=").trim_start_matches('*');
    let kind = digits.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
    let is_unsaid = kind.is_empty() && ["real", "integer", "logical"].contains(&family);
    let kind = if is_unsaid { size()?.to_string() } else { kind.to_owned() };
    Ok(match (family, kind.as_str()) {
        ("real", "4") => Element::F32,
        ("real", "8") | ("double", _) => Element::F64,
        ("integer" | "logical", "1") => Element::I8,
        ("integer" | "logical", "2") => Element::I16,
        ("integer" | "logical", "4") => Element::I32,
        ("integer" | "logical", "8") => Element::I64,
        _ => bail!(
            "it holds `{}`, not integers or reals of up to 8 bytes; name a component, as in \
             grid%u or cells(:,:)%rho",
            name.lines().next().unwrap_or_default()
        ),
    })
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
        let type_name = gdb.type_of(head)?;
        let mut recipe = Recipe {
            head: head.to_owned(),
            is_array: !picks.is_empty() || dimensions(&type_name).is_some(),
            picks,
            member: member.to_owned(),
            element: Element::F64,
            known: Vec::new(),
        };
        let first = |recipe: &mut Recipe, gdb: &mut Gdb| -> Result<String> {
            if !recipe.is_array {
                return Ok(recipe.head.clone());
            }
            let lower: Vec<_> = recipe.whole(gdb)?.dimensions.iter().map(|it| it.0.lower).collect();
            Ok(recipe.subscripted(&lower))
        };
        let type_name = match member {
            "" => type_name,
            _ => first(&mut recipe, gdb).and_then(|first| gdb.type_of(&first))?,
        };
        let size =
            || first(&mut recipe, gdb).and_then(|first| gdb.integer(&format!("kind({first})")));
        recipe.element = element(&type_name, size)?;
        Ok(recipe)
    }

    fn subscripted(&self, indices: &[i64]) -> String {
        let indices: Vec<String> = indices.iter().map(i64::to_string).collect();
        format!("{}({}){}", self.head, indices.join(","), self.member)
    }

    fn whole(&mut self, gdb: &mut Gdb) -> Result<Whole> {
        // Unlike `whatis`, a variable object costs the same whatever the array's size.
        let commands = [
            gdb.command("-var-create haloscope_array *", &self.head),
            gdb.command("-data-evaluate-expression", &format!("loc({})", self.head)),
            (gdb.rank, "-var-delete haloscope_array".to_owned()),
        ];
        let mut answers = gdb.debugger.mi_batch(&commands).into_iter();
        let mut next = || answers.next().expect("each command is answered");
        let type_name = next()?["type"].text().to_owned();
        let all = dimensions(&type_name).context("it is not an array")?;
        let axes = all.split(',').map(bounds).collect::<Result<Vec<_>>>()?;
        let lowest: i64 =
            next()?["value"].number().filter(|&at| at != 0).context("it is not allocated")?;
        if let Some((.., whole)) =
            self.known.iter().find(|known| known.0 == type_name && known.1 == lowest)
        {
            return Ok(whole.clone());
        }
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
        self.known.insert(0, (type_name, lowest, whole.clone()));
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
                    let index = gdb.integer(index)?;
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
    fn types_give_element_and_bounds() {
        let name = "real(kind=8), allocatable (-1:6,3)";
        let element = |name| element(name, || Ok(8));
        assert_eq!((element(name).unwrap(), dimensions(name)), (Element::F64, Some("-1:6,3")));
        assert_eq!(element("real (100)").unwrap(), Element::F64);
        assert_eq!(element("real(kind=4) (100)").unwrap(), Element::F32);
        assert_eq!(bounds("-1:6").unwrap(), Bounds { lower: -1, extent: Some(8) });
        assert_eq!(bounds("0:*").unwrap(), Bounds { lower: 0, extent: None });
        assert!(bounds(":").is_err() && element("complex(kind=8) (4)").is_err());
        assert_eq!(dimensions("integer(kind=4)"), None);
    }

    #[test]
    fn fuzz_operands_and_types() {
        let samples = ["c(n)%q(k(1),:,:)%rho", "PTR TO -> ( real(kind=8), allocatable (-1:10,4)"];
        haloscope_fuzz::text(&samples, |text| {
            (
                split(text).1,
                element(text, || Ok(4)),
                dimensions(text).map(|all| Vec::from_iter(all.split(',').map(bounds))),
            )
        });
    }
}
