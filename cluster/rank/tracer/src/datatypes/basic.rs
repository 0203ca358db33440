//! The predefined datatypes, known by their names.

use haloscope_mpi_record::{Basic, Class};

/// The types that `MPI_MAXLOC` works on, and what they are made of.
const PAIRS: [(&str, &str, &str); 9] = [
    ("MPI_2INT", "MPI_INT", "MPI_INT"),
    ("MPI_SHORT_INT", "MPI_SHORT", "MPI_INT"),
    ("MPI_LONG_INT", "MPI_LONG", "MPI_INT"),
    ("MPI_FLOAT_INT", "MPI_FLOAT", "MPI_INT"),
    ("MPI_DOUBLE_INT", "MPI_DOUBLE", "MPI_INT"),
    ("MPI_LONG_DOUBLE_INT", "MPI_LONG_DOUBLE", "MPI_INT"),
    ("MPI_2INTEGER", "MPI_INTEGER", "MPI_INTEGER"),
    ("MPI_2REAL", "MPI_REAL", "MPI_REAL"),
    ("MPI_2DOUBLE_PRECISION", "MPI_DOUBLE_PRECISION", "MPI_DOUBLE_PRECISION"),
];

/// The first word found in a name decides.
const CLASSES: [(&str, Class); 17] = [
    ("MPI_2", Class::Opaque),
    ("COMPLEX", Class::Complex),
    ("BOOL", Class::Logical),
    ("LOGICAL", Class::Logical),
    ("MPI_BYTE", Class::Byte),
    ("CHAR", Class::Character),
    ("UNSIGNED", Class::Unsigned),
    ("UINT", Class::Unsigned),
    ("FLOAT", Class::Real),
    ("DOUBLE", Class::Real),
    ("REAL", Class::Real),
    ("MPI_INT", Class::Signed),
    ("MPI_SHORT", Class::Signed),
    ("MPI_LONG", Class::Signed),
    ("MPI_AINT", Class::Signed),
    ("MPI_OFFSET", Class::Signed),
    ("MPI_COUNT", Class::Signed),
];

pub fn basic(name: &str, size: u32) -> Basic {
    let known = CLASSES.iter().find(|(word, _)| name.starts_with("MPI_") && name.contains(word));
    match known.filter(|_| pair(name, size).is_none()) {
        Some(&(_, class)) => Basic { name: name.to_owned(), class, size },
        None => Basic { name: name.to_owned(), class: Class::Opaque, size },
    }
}

pub fn pair(name: &str, size: u32) -> Option<[Basic; 2]> {
    let &(_, first, second) = PAIRS.iter().find(|pair| pair.0 == name)?;
    let second_size = if first == second { size / 2 } else { size_of::<i32>() as u32 };
    Some([basic(first, size.checked_sub(second_size)?), basic(second, second_size)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_share_words_get_their_own_classes() {
        let class = |name| basic(name, 16).class;
        assert_eq!(class("MPI_LONG_DOUBLE"), Class::Real);
        assert_eq!(class("MPI_C_DOUBLE_COMPLEX"), Class::Complex);
        assert_eq!(class("MPI_UNSIGNED_LONG"), Class::Unsigned);
        assert_eq!(class("MPI_INTEGER8"), Class::Signed);
        assert_eq!(class("MPI_LONG_INT"), Class::Opaque);
        assert_eq!(class("my INT"), Class::Opaque);
    }
}
