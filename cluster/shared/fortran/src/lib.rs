//! The one reader of Fortran source: from lines to statements, and from those to tokens.

mod lines;
mod outline;
pub mod tokens;

pub use lines::{Dialect, FixedForm, Includer, Line, LineKind, Place, after, read};
pub use outline::Outline;
pub use tokens::{Sentence, sentences};
