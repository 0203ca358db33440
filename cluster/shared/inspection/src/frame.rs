//! One call on a stack.

use std::fmt;

use haloscope_base::{Language, Location};
use serde::{Deserialize, Serialize};

/// In the name of the host function that clang makes for each kernel.
pub const LAUNCH_STUB: &str = "__device_stub__";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Origin {
    /// The user's code, with its source lines.
    User,
    /// The user's executable, where it was built without `-g`.
    Bare,
    /// A library, a system header, or code that a compiler made up.
    Library,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub function: String,
    pub location: Option<Location>,
    pub origin: Origin,
}

impl Frame {
    pub fn is_user(&self) -> bool {
        self.origin == Origin::User
    }

    pub fn language(&self) -> Language {
        self.location.as_ref().map_or(Language::C, |place| Language::of_file(&place.file))
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.location {
            Some(location) => write!(f, "{} at {location}", self.function),
            None => f.write_str(&self.function),
        }
    }
}
