//! Compares what one side sends with what the other expects.

use std::fmt;

use haloscope_mpi_record::{Basic, Class, Signature};

#[derive(Clone, Copy)]
pub struct Data<'a> {
    pub signature: &'a Signature,
    pub count: u64,
}

/// In order of gravity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Misfit {
    /// One side says `MPI_BYTE`. The standard forbids it, but it works between like machines.
    Untyped,
    /// There is room left over, which only a collective forbids.
    Shorter,
    Longer,
    Type,
}

impl Data<'_> {
    pub fn bytes(self) -> u64 {
        self.signature.bytes().saturating_mul(self.count)
    }

    fn has(self, class: Class) -> bool {
        self.signature.0.iter().any(|(basic, _)| basic.class == class)
    }

    /// How this fits into `room`. With `exactly`, it must fill it.
    pub fn misfit(self, room: Data, exactly: bool) -> Option<Misfit> {
        let size = match self.bytes().cmp(&room.bytes()) {
            std::cmp::Ordering::Greater => Some(Misfit::Longer),
            std::cmp::Ordering::Less if exactly => Some(Misfit::Shorter),
            _ => None,
        };
        let opaque = self.has(Class::Opaque) || room.has(Class::Opaque);
        let types = (!opaque).then(|| self.first_difference(room)).flatten().map(|pair| {
            let untyped = pair.iter().any(|basic| basic.class == Class::Byte);
            if untyped { Misfit::Untyped } else { Misfit::Type }
        });
        size.max(types)
    }

    fn first_difference<'a>(self, other: Data<'a>) -> Option<[Basic; 2]> {
        // Two periodic sequences that agree for the sum of their periods agree for ever.
        let periods = self.signature.bytes().saturating_add(other.signature.bytes());
        let mut left = self.bytes().min(other.bytes()).min(periods);
        let (mut ours, mut theirs) = (self.runs(), other.runs());
        let (mut a, mut b) = (ours.next()?, theirs.next()?);
        while left > 0 {
            // `MPI_INT`, `MPI_INT32_T` and `MPI_INTEGER` are mixed freely, and rightly.
            if (a.0.class, a.0.size) != (b.0.class, b.0.size) {
                return Some([a.0.clone(), b.0.clone()]);
            }
            let step = a.1.min(b.1).max(1);
            left = left.saturating_sub(step.saturating_mul(a.0.size.max(1).into()));
            a = if a.1 > step { (a.0, a.1 - step) } else { ours.next()? };
            b = if b.1 > step { (b.0, b.1 - step) } else { theirs.next()? };
        }
        None
    }
}

impl<'a> Data<'a> {
    fn runs(self) -> impl Iterator<Item = (&'a Basic, u64)> {
        let endless = self.signature.0.len() == 1;
        let runs = self.signature.0.iter();
        runs.map(move |(basic, count)| (basic, if endless { u64::MAX } else { *count })).cycle()
    }
}

impl fmt::Display for Data<'_> {
    /// "4 × MPI_INT", or "2 × {MPI_INT, 3 × MPI_DOUBLE}".
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MOST_SHOWN: usize = 6;
        match &self.signature.0[..] {
            [] => write!(f, "nothing"),
            [(basic, _)] if basic.class == Class::Opaque => write!(f, "{} bytes", self.bytes()),
            [(basic, each)] => write!(f, "{} × {}", self.count.saturating_mul(*each), basic.name),
            runs => {
                let shown = runs.iter().take(MOST_SHOWN).map(|(basic, count)| match count {
                    1 => basic.name.clone(),
                    _ => format!("{count} × {}", basic.name),
                });
                let more = if runs.len() > MOST_SHOWN { ", …" } else { "" };
                write!(f, "{} × {{{}{more}}}", self.count, Vec::from_iter(shown).join(", "))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each letter is one element: int, unsigned, double, byte or packed.
    fn misfit(sent: (&str, u64), room: (&str, u64)) -> Option<Misfit> {
        let signature = |letters: &str| {
            let basic = |letter| match letter {
                'i' => (Class::Signed, 4),
                'u' => (Class::Unsigned, 4),
                'd' => (Class::Real, 8),
                'b' => (Class::Byte, 1),
                _ => (Class::Opaque, 1),
            };
            let basics = letters.chars().map(basic);
            Signature(
                basics.map(|(class, size)| (Basic { name: "".into(), class, size }, 1)).collect(),
            )
        };
        let (ours, theirs) = (signature(sent.0), signature(room.0));
        Data { signature: &ours, count: sent.1 }
            .misfit(Data { signature: &theirs, count: room.1 }, false)
    }

    #[test]
    fn a_message_may_be_any_prefix_of_its_receive() {
        assert_eq!(misfit(("id", 3), ("idid", 2)), None);
        assert_eq!(misfit(("i", 1), ("id", 1)), None);
        assert_eq!(misfit(("d", 0), ("i", 1)), None);
        assert_eq!(misfit(("id", 1 << 40), ("idid", 1 << 40)), None);
        assert_eq!(misfit(("p", 12), ("id", 1)), None);
    }

    #[test]
    fn the_gravest_difference_is_named() {
        assert_eq!(misfit(("i", 5), ("i", 4)), Some(Misfit::Longer));
        assert_eq!(misfit(("i", 2), ("u", 2)), Some(Misfit::Type));
        assert_eq!(misfit(("iid", 2), ("iidid", 2)), Some(Misfit::Type));
        assert_eq!(misfit(("b", 8), ("d", 1)), Some(Misfit::Untyped));
        assert_eq!(misfit(("b", 9), ("d", 1)), Some(Misfit::Longer));
    }
}
