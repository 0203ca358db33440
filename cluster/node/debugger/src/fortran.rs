//! What gdb leaves to its user in Fortran.

use std::ops::RangeInclusive;

use haloscope_base::{Language, Rank};
use haloscope_fortran::Outline;
use haloscope_inspection::{Frame, Origin, Variable, mpi_name};

use crate::command::location_of;
use crate::mi::{Field, quote};
use crate::{Debugger, Error, Result};

/// Intrinsics that gdb takes for reserved words, though they are common names for variables.
const INTRINSICS: &str = "rank size shape kind loc abs mod modulo floor ceiling cmplx lbound ubound \
                          allocated associated single";

fn is_intrinsic(word: &str) -> bool {
    INTRINSICS.split_whitespace().any(|name| name == word)
}

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// An expression as gdb needs it written.
pub(crate) fn spelled(expression: &str, language: Language, function: &str) -> String {
    match language {
        Language::Fortran => spell_fortran(expression, function),
        _ => expression.to_owned(),
    }
}

/// A Fortran expression as gdb needs it written, to be evaluated in `function`.
///
/// gdb cannot parse a variable named `rank` or `size`, but it can parse `solve::rank`.
pub fn spell_fortran(expression: &str, function: &str) -> String {
    let lower = lower_case(expression);
    let (mut spelled, mut end, mut quotes) = (String::new(), 0, 0);
    for piece in lower.split_inclusive(|letter| !is_in_name(letter)) {
        let word = piece.trim_end_matches(|letter| !is_in_name(letter));
        let (before, after) = (lower[..end].trim_end(), lower[end + word.len()..].trim_start());
        let is_quoted = quotes % 2 == 1;
        quotes += piece.matches(['\'', '"']).count();
        let is_variable =
            !after.starts_with('(') && !before.ends_with('%') && !before.ends_with("::");
        if is_intrinsic(word) && is_variable && !is_quoted {
            // gdb would take a colon just before the name for a part of it.
            spelled.extend([if before.ends_with(':') { " " } else { "" }, function, "::"]);
        }
        // gdb would take the dot of `1.and.` for a part of the number.
        let operator = after.strip_prefix('.').and_then(|rest| rest.split_once('.')).map(|it| it.0);
        let is_joined = word.starts_with(|it: char| it.is_ascii_digit())
            && operator.is_some_and(|it| it.len() > 1 && it.chars().all(char::is_alphabetic));
        spelled.extend([
            word,
            if is_joined && !is_quoted { " " } else { "" },
            &piece[word.len()..],
        ]);
        end += piece.len();
    }
    spelled
}

/// A component such as `boxes(1)%size` cannot be written in gdb's Fortran at all, only in C++.
pub(crate) fn component_in_cpp(expression: &str) -> Option<String> {
    let lower = expression.to_ascii_lowercase();
    let is_designator = lower.chars().all(|letter| is_in_name(letter) || "%():-".contains(letter));
    let mut components = lower.split('%').skip(1).filter_map(|part| part.split('(').next());
    (is_designator && components.any(is_intrinsic))
        .then(|| lower.replace('%', ".").replace('(', "[").replace(')', "]"))
}

/// gdb ignores the case of variables, but not of components, modules or intrinsics.
pub(crate) fn lower_case(expression: &str) -> String {
    let mut quote = None;
    let lower = |letter: char| {
        match quote {
            None if "'\"".contains(letter) => quote = Some(letter),
            Some(open) if open == letter => quote = None,
            _ => {}
        }
        if quote.is_some() { letter } else { letter.to_ascii_lowercase() }
    };
    expression.chars().map(lower).collect()
}

/// The bounds in a type such as `real(kind=8), allocatable (-1:10,4)`. Empty for a scalar.
pub(crate) fn bounds(type_name: &str) -> Vec<RangeInclusive<i64>> {
    let dimension = |text: &str| {
        let (low, high) = text.split_once(':').unwrap_or(("1", text));
        Some(low.parse().ok()?..=high.parse().ok()?)
    };
    let shape = type_name.strip_suffix(')').and_then(|name| name.rsplit_once(" ("));
    shape.and_then(|(_, shape)| shape.split(',').map(dimension).collect()).unwrap_or_default()
}

/// The subscripts of the element that comes `offset` places after the first, as in `-1,3`.
pub(crate) fn subscripts(bounds: &[RangeInclusive<i64>], mut offset: i64) -> Option<String> {
    let mut indices = Vec::new();
    for range in bounds {
        let extent = range.end().checked_sub(*range.start())?.checked_add(1)?;
        indices
            .push((range.start() + offset.checked_rem(extent).filter(|_| extent > 0)?).to_string());
        offset /= extent;
    }
    (offset == 0).then(|| indices.join(","))
}

pub(crate) fn c_type(type_name: &str) -> Option<&'static str> {
    match type_name {
        "real(kind=4)" => Some("float"),
        "real(kind=8)" => Some("double"),
        "integer(kind=4)" | "logical(kind=4)" => Some("int"),
        "integer(kind=8)" => Some("long"),
        _ => None,
    }
}

/// Whether a frame is on the heading or the declarations of a Fortran procedure. The code there sets
/// up the bounds of arrays, so that the first statement is a more useful place to stop.
pub(crate) fn is_in_head(frame: &Frame) -> bool {
    let place = frame.location.as_ref();
    place.is_some_and(|place| Outline::read(&place.file).is_some_and(|it| it.declares(place.line)))
}

impl Debugger {
    /// As [`Debugger::stack`], with the true line of each call of MPI. Steps go by gdb's own lines.
    pub fn shown_stack(&mut self, rank: Rank) -> Result<Vec<Frame>> {
        let mut stack = self.stack(rank)?;
        for level in 1..stack.len() {
            let callee = Some(&stack[level - 1])
                .filter(|it| it.origin == Origin::Library && stack[level].is_user());
            if let Some(call) = callee.and_then(|it| mpi_name(&it.function))
                && let Some(place) = &mut stack[level].location
                && let Some(outline) = Outline::read(&place.file)
            {
                let before = || self.line_before(rank, level, place.line);
                place.line = *outline.lines_of_call(&call, place.line, before).start();
            }
        }
        Ok(stack)
    }

    /// Of the code that precedes the call which a frame is in.
    fn line_before(&mut self, rank: Rank, level: usize, own: u32) -> Option<u32> {
        let frame = self.mi(rank, &format!("-stack-info-frame --frame {level}")).ok()?;
        let back = frame["frame"]["addr"].address()?;
        let listing = self.mi(rank, &format!("-data-disassemble -a {back:#x} -- 4")).ok()?;
        let mut earlier = listing["asm_insns"].items().iter().rev().filter(|line| {
            line["line_asm_insn"][0]["address"].address().is_some_and(|at| at < back)
        });
        earlier.find_map(|line| Some(location_of(line)?.line).filter(|&line| line != own))
    }

    /// The variables of a module, whether or not the selected frame uses it.
    pub fn module_variables(&mut self, rank: Rank, module: &str) -> Result<Vec<Variable>> {
        let names = self.module_symbols(rank, &format!("^{}::", module.to_ascii_lowercase()))?;
        if names.is_empty() {
            return Err(Error::Refused(format!(
                "no Fortran module named `{module}` has variables"
            )));
        }
        names.iter().map(|name| self.listed_variable(rank, name)).collect()
    }

    /// Finds `module::name` for a variable that is not in scope, if only one module has it.
    pub fn qualify(&mut self, rank: Rank, name: &str) -> Result<Option<String>> {
        // In a file whose symbols gdb has not read yet, it matches the name without its module.
        let mut names = self.module_symbols(rank, &format!(r"\<{name}$"))?;
        names.retain(|found| found.contains("::"));
        Ok(names.pop().filter(|_| names.is_empty()))
    }

    fn module_symbols(&mut self, rank: Rank, pattern: &str) -> Result<Vec<String>> {
        let found =
            self.mi_in_frame(rank, &format!("-symbol-info-variables --name {}", quote(pattern)))?;
        let symbols =
            found["symbols"]["debug"].items().iter().flat_map(|file| file["symbols"].items());
        // The compiler's own tables have no line.
        let declared = symbols.filter(|symbol| !symbol["line"].is_null());
        let mut names: Vec<_> = declared.map(|symbol| symbol["name"].text().to_owned()).collect();
        names.sort();
        names.dedup();
        Ok(names)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_keep_their_case() {
        assert_eq!(lower_case("Cell%Name == 'It\"s A' .AND. X"), "cell%name == 'It\"s A' .and. x");
    }

    #[test]
    fn variables_may_be_named_like_intrinsics() {
        assert_eq!(
            spell_fortran("RANK + size(a) * ranks / Size", "m::f"),
            "m::f::rank + size(a) * ranks / m::f::size"
        );
        assert_eq!(
            spell_fortran("m::rank == b%kind .or. s == 'a rank'", "f"),
            "m::rank == b%kind .or. s == 'a rank'"
        );
        assert_eq!(component_in_cpp("Boxes(-1)%Size").as_deref(), Some("boxes[-1].size"));
        assert_eq!(component_in_cpp("boxes(1)%sizes"), None);
    }

    #[test]
    fn elements_go_in_column_order_from_the_true_bounds() {
        let shape = bounds("real(kind=8), allocatable (-1:0,2)");
        let elements: Vec<_> = (0..).map_while(|offset| subscripts(&shape, offset)).collect();
        assert_eq!(elements, ["-1,1", "0,1", "-1,2", "0,2"]);
        assert_eq!(subscripts(&bounds("integer(kind=4) (1:0)"), 0), None);
        assert!(
            bounds("real(kind=8)").is_empty() && bounds("real(kind=8), allocatable (:)").is_empty()
        );
    }

    #[test]
    fn fuzz_expressions_and_types() {
        let samples = [
            "Rank + b(1:size)%Size // 'a'",
            "real(kind=8), allocatable (-1:10,4)",
            "real(8) :: a(2) ! b",
        ];
        haloscope_fuzz::text(&samples, |text| {
            (spell_fortran(text, "f"), component_in_cpp(text), subscripts(&bounds(text), 13))
        });
    }

    #[test]
    fn bounds_that_are_not_set_yet_have_no_subscripts() {
        assert_eq!(subscripts(&[i64::MIN..=i64::MAX], 1), None);
    }
}
