//! The true line of a Fortran call.
//!
//! gfortran gives a call through a generic interface, as in `use mpi`, no line of its own: it gets
//! that of the construct around it. The source text tells which statement was meant.

use std::ops::RangeInclusive;
use std::path::Path;

pub fn is_source(file: &str) -> bool {
    let extension = Path::new(file).extension().unwrap_or_default().to_ascii_lowercase();
    ["f", "for", "f90", "f95", "f03", "f08", "cuf"].iter().any(|known| extension == *known)
}

/// The lines of the statement that calls `name`. `before` gives the line of the code that
/// precedes the call, and is asked only if `reported` is no such statement.
pub fn lines_of_call(
    source: &str,
    name: &str,
    reported: u32,
    before: impl FnOnce() -> Option<u32>,
) -> RangeInclusive<u32> {
    let calls = calls(source, name);
    let call = calls.iter().find(|call| call.contains(&reported)).or_else(|| {
        let before = before().unwrap_or(reported);
        let next = calls.iter().find(|call| *call.start() > before);
        next.or_else(|| calls.iter().min_by_key(|call| call.start().abs_diff(reported)))
    });
    call.cloned().unwrap_or(reported..=reported)
}

/// Whether the first argument of the call on these lines is a section that surely has gaps, as
/// `u(0,:)` and `a(1:n:2)` have.
pub fn passes_section(source: &str, name: &str, lines: &RangeInclusive<u32>) -> bool {
    let statement = (1..).zip(source.lines()).filter(|(number, _)| lines.contains(number));
    let code: String = statement.map(|(_, line)| bare(line)).collect();
    let Some((_, arguments)) = code.split_once(&format!("{}(", name.to_ascii_lowercase())) else {
        return false;
    };
    // How many colons each subscript has.
    let (mut depth, mut colons) = (0, Vec::new());
    for character in arguments.chars() {
        match (character, depth) {
            (',' | ')', 0) => break,
            ('(', 0) => colons = vec![0],
            (',', 1) => colons.push(0),
            (':', 1) => colons.last_mut().into_iter().for_each(|count| *count += 1),
            _ => {}
        }
        depth += i32::from(character == '(') - i32::from(character == ')');
    }
    colons.contains(&2) || colons.iter().skip_while(|&&count| count > 0).any(|&count| count > 0)
}

/// Without its comment, its spaces and its marks of continuation.
fn bare(line: &str) -> String {
    let code = line.split('!').next().unwrap_or_default().to_ascii_lowercase();
    code.split_whitespace().collect::<String>().replace('&', "")
}

/// The lines of each statement that calls `name`.
fn calls(source: &str, name: &str) -> Vec<RangeInclusive<u32>> {
    let wanted = format!("call{}(", name.to_ascii_lowercase());
    let mut calls: Vec<RangeInclusive<u32>> = Vec::new();
    let mut open_brackets = 0;
    for (number, line) in (1..).zip(source.lines()) {
        let code = bare(line) + "(";
        match calls.last_mut() {
            Some(call) if open_brackets > 0 => *call = *call.start()..=number,
            _ if code.contains(&wanted) => calls.push(number..=number),
            _ => continue,
        }
        open_brackets += code.matches('(').count() as i32 - 1 - code.matches(')').count() as i32;
        open_brackets = open_brackets.max(0);
    }
    calls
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
        assert_eq!(lines_of_call(SOURCE, "MPI_Send", 4, || unreachable!()), 3..=4);
    }

    #[test]
    fn a_wrong_line_becomes_that_of_the_next_such_call() {
        assert_eq!(lines_of_call(SOURCE, "MPI_Send", 8, || Some(2)), 3..=4);
        assert_eq!(lines_of_call(SOURCE, "MPI_Send", 8, || Some(5)), 7..=7);
        assert_eq!(lines_of_call(SOURCE, "MPI_Finalize", 1, || None), 9..=9);
    }

    #[test]
    fn a_call_that_the_text_does_not_show_keeps_its_line() {
        assert_eq!(lines_of_call(SOURCE, "MPI_Recv", 5, || None), 5..=5);
    }

    #[test]
    fn fuzz_sources() {
        let samples = ["if (a) call MPI_Send(b, & ! (\n  c(1))\ncall mpi_send()\n"];
        haloscope_fuzz::text(&samples, |text| lines_of_call(text, "MPI_Send", 2, || Some(1)));
    }
}
