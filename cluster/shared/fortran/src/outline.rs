//! What the debugger and the checkers ask of a source file.

use std::ops::RangeInclusive;
use std::path::Path;

use haloscope_base::Language;

use crate::tokens::{Sentence, bracketed, find, is_name, outer, sentences, split};

/// The statements of one file.
pub struct Outline(Vec<Sentence>);

impl Sentence {
    fn lines(&self) -> RangeInclusive<u32> {
        self.line..=self.last_line
    }

    fn words(&self) -> Vec<&str> {
        self.tokens.iter().map(String::as_str).collect()
    }

    /// What follows `call name`.
    fn after_call(&self, name: &str) -> Option<&[String]> {
        let is_it = |pair: &[String]| pair[0] == "call" && pair[1].eq_ignore_ascii_case(name);
        Some(&self.tokens[self.tokens.windows(2).position(is_it)? + 2..])
    }
}

impl Outline {
    /// The file's name says which form it is in.
    pub fn of(file: impl AsRef<Path>, source: &str) -> Outline {
        // The flag that allows wider lines is not known here, and they are commoner than numbered ones.
        Outline(sentences(source, Language::is_fixed_form(file).then_some(usize::MAX)))
    }

    /// `None` unless it is a Fortran source that can be read.
    pub fn read(file: &str) -> Option<Outline> {
        Language::of(file).filter(|&language| language == Language::Fortran)?;
        Some(Outline::of(file, &String::from_utf8_lossy(&std::fs::read(file).ok()?)))
    }

    /// The lines of each `do` loop, an inner one before the one around it.
    pub fn loops(&self) -> Vec<RangeInclusive<u32>> {
        // Each with the label that ends it, if it has one.
        let (mut open, mut loops) = (Vec::<(u32, Option<u32>)>::new(), Vec::new());
        for sentence in &self.0 {
            let words = sentence.words();
            let ends = match words[if words.get(1) == Some(&":") { 2 } else { 0 }..] {
                ["do", "=", ..] => 0,
                ["do", ref rest @ ..] => {
                    open.push((sentence.line, rest.first().and_then(|it| it.parse().ok())));
                    0
                }
                ["end", "do", ..] => 1,
                _ => open
                    .iter()
                    .rev()
                    .take_while(|it| it.1.is_some() && it.1 == sentence.label)
                    .count(),
            };
            let heads = std::iter::from_fn(|| open.pop()).take(ends);
            loops.extend(heads.map(|(head, _)| head..=sentence.last_line));
        }
        loops
    }

    /// Whether this line is part of a procedure's heading or of a declaration.
    pub fn declares(&self, line: u32) -> bool {
        self.0.iter().find(|it| it.lines().contains(&line)).is_some_and(|sentence| {
            let mut outside = outer(&sentence.tokens).map(|at| sentence.tokens[at].as_str());
            match sentence.words()[..] {
                // gfortran can put a call of a module's procedure on the line of a `use`.
                ["end" | "use", ..] | [_, "=", ..] => false,
                ["program", ..] => true,
                _ => outside.any(|word| ["::", "subroutine", "function"].contains(&word)),
            }
        })
    }

    /// The modules that statements with this keyword name, as `use, intrinsic :: name, only: x` does.
    pub fn modules(&self, keyword: &str) -> Vec<String> {
        let statements =
            self.0.iter().filter(|it| it.tokens[0] == keyword && find(&it.tokens, "=").is_none());
        let named = statements.filter_map(|Sentence { tokens, .. }| {
            tokens[find(tokens, "::").unwrap_or(0) + 1..].iter().find(|it| is_name(it)).cloned()
        });
        named.collect()
    }

    /// The lines of the statement that calls `name`.
    ///
    /// gfortran gives a call through a generic interface, as in `use mpi`, the line of the construct
    /// around it. So if `reported` is no such statement, `before` is asked for the line of the code
    /// that precedes the call.
    pub fn lines_of_call(
        &self,
        name: &str,
        reported: u32,
        before: impl FnOnce() -> Option<u32>,
    ) -> RangeInclusive<u32> {
        let calls = Vec::from_iter(
            self.0.iter().filter(|it| it.after_call(name).is_some()).map(Sentence::lines),
        );
        let call = calls.iter().find(|call| call.contains(&reported)).or_else(|| {
            let before = calls.first().and_then(|_| before()).unwrap_or(reported);
            let next = calls.iter().find(|call| *call.start() > before);
            next.or_else(|| calls.iter().min_by_key(|call| call.start().abs_diff(reported)))
        });
        call.cloned().unwrap_or(reported..=reported)
    }

    /// How many the call on this line has.
    pub fn arguments(&self, name: &str, line: u32) -> Option<usize> {
        let rest = self.0.iter().filter(|it| it.line == line).find_map(|it| it.after_call(name))?;
        let inside = if rest.is_empty() { rest } else { bracketed(rest)?.0 };
        Some(if inside.is_empty() { 0 } else { split(inside, ",").len() })
    }

    /// Whether the first argument of the call on this line is a section that surely has gaps, as
    /// `u(0,:)` and `a(1:n:2)` have.
    pub fn passes_section(&self, name: &str, line: u32) -> bool {
        let colons = || {
            let rest =
                self.0.iter().filter(|it| it.line == line).find_map(|it| it.after_call(name))?;
            let first = *split(bracketed(rest)?.0, ",").first()?;
            let last_part = split(first, "%").pop()?;
            let count = |subscript: &[String]| {
                outer(subscript).map(|at| subscript[at].matches(':').count()).sum()
            };
            Some(Vec::<usize>::from_iter(
                split(bracketed(last_part.get(1..)?)?.0, ",").into_iter().map(count),
            ))
        };
        let colons = colons().unwrap_or_default();
        colons.contains(&2) || colons.iter().skip_while(|&&count| count > 0).any(|&count| count > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCE: &str = "program p\r
  if (first) then\r
    CALL  mpi_send (a, n, & ! call MPI_Recv(\r
                    comm, ierror)\r
    call MPI_Sendrecv(a)\r
  else\r
    call MPI_Send(a, n, comm, ierror)\r
  end if\r
  call MPI_Finalize\r
end";

    #[test]
    fn a_line_inside_the_call_becomes_its_first() {
        assert_eq!(
            Outline::of("a.f90", SOURCE).lines_of_call("MPI_Send", 4, || unreachable!()),
            3..=4
        );
    }

    #[test]
    fn a_wrong_line_becomes_that_of_the_next_such_call() {
        assert_eq!(Outline::of("a.f90", SOURCE).lines_of_call("MPI_Send", 8, || Some(2)), 3..=4);
        assert_eq!(Outline::of("a.f90", SOURCE).lines_of_call("MPI_Send", 8, || Some(5)), 7..=7);
        assert_eq!(Outline::of("a.f90", SOURCE).lines_of_call("MPI_Finalize", 1, || None), 9..=9);
    }

    #[test]
    fn a_call_that_the_text_does_not_show_keeps_its_line() {
        assert_eq!(Outline::of("a.f90", SOURCE).lines_of_call("MPI_Recv", 5, || None), 5..=5);
    }

    #[test]
    fn statements_are_told_from_declarations() {
        for line in ["pure REAL function f(x)", "real(8), dimension(n) :: a = 1\r"] {
            assert!(Outline::of("a.f90", line).declares(1), "{line}");
        }
        for line in ["end subroutine", "allocate (real :: x)", "use mpi", "call f ! a function"] {
            assert!(!Outline::of("a.f90", line).declares(1), "{line}");
        }
    }

    #[test]
    fn a_section_has_gaps_if_it_skips_or_follows_a_single_index() {
        let passes = |argument| {
            Outline::of("a.f90", &format!("call f({argument}, n)")).passes_section("f", 1)
        };
        assert_eq!(
            ["u(0,:)", "a(::2)", "c(1)%u(k(1,2),1:n)", "u(:,3)", "u"].map(passes),
            [true, true, true, false, false]
        );
    }

    #[test]
    fn fuzz_sources() {
        let samples = ["if (a) call MPI_Send(b, & ! (\n  c(1))\ncall mpi_send()\n"];
        haloscope_fuzz::text(&samples, |text| {
            Outline::of("a.f90", text).lines_of_call("MPI_Send", 2, || Some(1))
        });
    }
}
