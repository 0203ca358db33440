//! A parser for free-form CUDA Fortran: lines into statements, and those into terms.
//!
//! It takes apart what the translation needs. Whether the rest is valid is for gfortran to say.

mod lines;
mod statement;
mod terms;

pub use lines::{Line, LineKind, Place, read};
pub use statement::{Declaration, Entity, Heading, Kind, Launch, Statement, Use};
pub use terms::{Argument, Bracket, DEEPEST, Expression, Part, Reference, Term};
