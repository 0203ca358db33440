//! What is known about a name.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::syntax::{Argument, Heading, Part, Term};

pub type Symbols = BTreeMap<String, Symbol>;

/// The words that a heading's `attributes(…)` may have.
pub const PREFIXES: [&str; 4] = ["global", "grid_global", "device", "host"];

/// Whose memory a variable is in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Space {
    /// Not a variable, or not known to be one.
    #[default]
    Unknown,
    Host,
    /// Device, managed, constant or texture data, and whatever a device procedure declares.
    Device,
    Shared,
}

impl Space {
    /// The space that one of CUDA Fortran's attributes gives.
    pub fn of_attribute(name: &str) -> Option<Space> {
        match name {
            "device" | "managed" | "constant" | "texture" | "unified" => Some(Space::Device),
            "shared" => Some(Space::Shared),
            "pinned" => Some(Space::Host),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    #[default]
    Host,
    Kernel,
    Device,
    /// `attributes(host, device)`.
    Both,
}

impl Role {
    pub fn of(heading: &Heading) -> Role {
        let given = cuda_prefixes(heading);
        match PREFIXES.map(|name| given.contains(&name)) {
            [true, ..] | [_, true, ..] => Role::Kernel,
            [.., true, true] => Role::Both,
            [.., true, _] => Role::Device,
            _ => Role::Host,
        }
    }
}

/// The words in a heading's `attributes(…)`.
pub fn cuda_prefixes(heading: &Heading) -> Vec<&str> {
    let lists = heading.prefixes.iter().filter_map(Term::part).filter(|it| it.name == "attributes");
    lists.flat_map(Part::list).map(|argument| argument.value.name()).collect()
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Symbol {
    pub space: Space,
    /// 0 for a scalar.
    pub rank: usize,
    /// Its last bound is `*`.
    pub assumed_size: bool,
    /// Its bounds come with it, as those of allocatables, pointers and assumed shapes do.
    pub has_descriptor: bool,
    pub is_allocatable: bool,
    pub is_dummy: bool,
    pub is_optional: bool,
    pub is_parameter: bool,
    /// It is in the device's constant memory.
    pub is_constant: bool,
    pub is_derived: bool,
    pub by_value: bool,
    /// Of a derived type, or of a variable that has one.
    pub components: Symbols,
    pub procedure: Option<Procedure>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Procedure {
    /// `None` for a generic name.
    pub role: Option<Role>,
    /// `attributes(grid_global)`.
    pub spans_grid: bool,
    /// Each with whether it is passed by value.
    pub dummies: Vec<(String, bool)>,
}

impl Symbol {
    pub fn role(&self) -> Option<Role> {
        self.procedure.as_ref()?.role
    }

    pub fn set_shape(&mut self, bounds: &[Argument]) {
        let last = bounds.last().and_then(|bound| bound.value.0.last());
        self.rank = bounds.len();
        self.assumed_size = last.is_some_and(|term| term.is("*"));
        self.has_descriptor = last.is_some_and(|term| term.is(":"));
    }

    pub fn add(&mut self, attribute: &Part) {
        self.space = Space::of_attribute(&attribute.name).unwrap_or(self.space);
        match attribute.name.as_str() {
            "attributes" => {
                let given = attribute.list().iter().filter_map(|it| it.value.0.first()?.part());
                given.for_each(|attribute| self.add(attribute));
            }
            "dimension" => self.set_shape(attribute.list()),
            "allocatable" => self.is_allocatable = true,
            "constant" => self.is_constant = true,
            "optional" => self.is_optional = true,
            "parameter" => self.is_parameter = true,
            "value" => self.by_value = true,
            "external" => self.procedure = Some(Procedure::default()),
            _ => {}
        }
    }
}
