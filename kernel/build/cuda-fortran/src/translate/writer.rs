//! Lines of Fortran, each attributed to a line of the user's by a preprocessor's marker.

use std::fmt::{Display, Write};

use crate::syntax::Place;

/// The file of code that has no line. The assembly loses all mention of it.
pub const HIDDEN: &str = "<haloscope>";

#[derive(Default)]
pub struct Writer {
    pub text: String,
    /// Where gfortran will think that the next line is.
    next: Option<Place>,
}

impl Writer {
    pub fn line(&mut self, place: &Place, text: impl Display) {
        if self.next.as_ref() != Some(place) {
            let file = place.file.replace('\\', "\\\\").replace('"', "\\\"");
            self.text += &format!("# {} \"{file}\"\n", place.line);
        }
        writeln!(self.text, "{text}").expect("a string takes any text");
        self.next = Some(Place { line: place.line + 1, ..place.clone() });
    }

    pub fn hidden(&mut self, text: impl Display) {
        self.line(&Place { file: HIDDEN.into(), line: 1 }, text);
    }
}
