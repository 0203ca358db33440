//! A parser for free-form CUDA Fortran: lines into statements, and those into terms.
//!
//! It takes apart what the translation needs. Whether the rest is valid is for gfortran to say.

mod statement;
mod terms;

use haloscope_fortran::{Dialect, Includer, after};

pub use haloscope_fortran::{Line, LineKind, Place};
pub use statement::{Declaration, Entity, Heading, Kind, Launch, Statement, Use};
pub use terms::{Argument, Bracket, DEEPEST, Expression, Part, Reference, Term};

/// Of the comments, only those are left that gfortran is to get.
pub fn read(file: &str, text: &str, includer: Includer) -> Vec<Line> {
    let kept = |line: Line| match line.kind {
        LineKind::Comment => Some(Line { text: for_gfortran(&line.text)?, ..line }),
        _ => Some(line),
    };
    haloscope_fortran::read(file, text, Dialect::Cuda(includer))
        .into_iter()
        .filter_map(kept)
        .collect()
}

/// The comments that mean something to gfortran, or can be made to.
fn for_gfortran(comment: &str) -> Option<String> {
    let vendors = after(comment, "!dir$").or(after(comment, "!pgi$"));
    if let Some(names) = vendors.and_then(|rest| after(rest.trim_start(), "ignore_tkr")) {
        // `(d)` alone waives only the device attribute, which the translation has dropped.
        let (what, names) = names.trim().rsplit_once(')').unwrap_or(("", names));
        let waives_more = !what.eq_ignore_ascii_case("(d") && !names.trim().is_empty();
        return waives_more.then(|| format!("!GCC$ ATTRIBUTES NO_ARG_CHECK :: {names}"));
    }
    after(comment, "!$").or(after(comment, "!gcc$")).map(|_| comment.to_owned())
}
