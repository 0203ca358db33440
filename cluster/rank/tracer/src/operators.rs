//! Reduction operators, and the kinds of type on which each is defined.

use haloscope_mpi_record::Class::{self, *};

use crate::Tracer;
use crate::abi::abi;
use crate::call::{Call, Checked};
use crate::datatypes::Datatype;
use crate::library::Word;
use crate::spec::Role;

/// What a reduction with the program's own function is called in the ledger.
const USER_DEFINED: &str = "a user-defined operator";

// Libraries also reduce characters as small integers, and programs rely on it.
const ORDERED: &[Class] = &[Signed, Unsigned, Character, Real, Byte];
const ARITHMETIC: &[Class] = &[Signed, Unsigned, Character, Real, Complex, Byte];
const LOGICAL: &[Class] = &[Signed, Unsigned, Character, Logical, Byte];
const BITWISE: &[Class] = &[Signed, Unsigned, Character, Byte];

#[derive(Clone, Copy)]
enum Domain {
    Classes(&'static [Class]),
    Pairs,
    OneSided,
}

const PREDEFINED: [(&str, Domain); 14] = [
    ("MPI_SUM", Domain::Classes(ARITHMETIC)),
    ("MPI_MAX", Domain::Classes(ORDERED)),
    ("MPI_MIN", Domain::Classes(ORDERED)),
    ("MPI_PROD", Domain::Classes(ARITHMETIC)),
    ("MPI_LAND", Domain::Classes(LOGICAL)),
    ("MPI_LOR", Domain::Classes(LOGICAL)),
    ("MPI_LXOR", Domain::Classes(LOGICAL)),
    ("MPI_BAND", Domain::Classes(BITWISE)),
    ("MPI_BOR", Domain::Classes(BITWISE)),
    ("MPI_BXOR", Domain::Classes(BITWISE)),
    ("MPI_MAXLOC", Domain::Pairs),
    ("MPI_MINLOC", Domain::Pairs),
    ("MPI_REPLACE", Domain::OneSided),
    ("MPI_NO_OP", Domain::OneSided),
];

pub struct Operators {
    null: Word,
    predefined: [Word; PREDEFINED.len()],
}

impl Operators {
    pub fn new() -> Self {
        let predefined = PREDEFINED.map(|(name, _)| abi().named(name));
        Operators { null: abi().named("MPI_OP_NULL"), predefined }
    }
}

impl Tracer {
    /// Checks a reduction's operator against its datatype, and names it.
    pub fn operator(&mut self, call: &Call, datatype: Option<&Datatype>) -> Checked<&'static str> {
        let handle = call.handle(Role::Operator);
        if handle == 0 || handle == self.operators.null {
            return Err(self.refuse(call, "a null operator".into(), "Pass one such as MPI_SUM."));
        }
        let place = self.operators.predefined.iter().position(|&known| known == handle);
        let Some((name, domain)) = place.map(|place| PREDEFINED[place]) else {
            return Ok(USER_DEFINED);
        };
        let named = datatype.and_then(|datatype| datatype.predefined.as_ref());
        let remedy = match (domain, named) {
            (Domain::OneSided, _) => "That operator is for one-sided accumulation only.",
            (Domain::Pairs, Some(basic)) if basic.class != Opaque => {
                "It needs a type of pairs, such as MPI_DOUBLE_INT."
            }
            (Domain::Classes(classes), Some(basic))
                if basic.class != Opaque && !classes.contains(&basic.class) =>
            {
                "The operator is not defined on that type."
            }
            _ => return Ok(name),
        };
        let on = named.map(|basic| format!(" for {}", basic.name)).unwrap_or_default();
        self.refuse(call, format!("{name}{on}"), remedy);
        Ok(name)
    }
}
