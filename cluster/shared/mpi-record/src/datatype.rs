//! Datatypes as matching sees them: sequences of basic types, with no layout.

use serde::{Deserialize, Serialize};

/// Counted by each rank for itself, from 1.
pub type SignatureId = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Class {
    Signed,
    Unsigned,
    Real,
    Complex,
    Logical,
    Character,
    Byte,
    /// Packed data, or a type that the tracer cannot take apart. Only its size is compared.
    Opaque,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Basic {
    pub name: String,
    pub class: Class,
    pub size: u32,
}

/// Basic types in order, each with how often it repeats.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Signature(pub Vec<(Basic, u64)>);

impl Signature {
    pub fn bytes(&self) -> u64 {
        self.0.iter().map(|(basic, count)| u64::from(basic.size) * count).sum()
    }
}

/// So many repeats of a signature. The default is an amount that is not known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Amount {
    pub signature: SignatureId,
    pub count: u64,
}
