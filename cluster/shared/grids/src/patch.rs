//! Values as the program stores them.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Index, Region};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Element {
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
}

/// Evaluates `$body` with `$type` naming the Rust type of an [`Element`].
#[macro_export]
macro_rules! with_element {
    ($element:expr, $type:ident => $body:expr) => {
        $crate::with_element!(@ $element, $type, $body,
            F32 f32, F64 f64, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64)
    };
    (@ $element:expr, $type:ident, $body:expr, $($variant:ident $rust:ty),*) => {
        match $element {
            $($crate::Element::$variant => {
                type $type = $rust;
                $body
            })*
        }
    };
}

impl Element {
    pub fn size(self) -> usize {
        with_element!(self, T => size_of::<T>())
    }

    /// Replaces `values` by those that lie side by side in `bytes`.
    #[allow(clippy::unnecessary_cast, reason = "only for one of the types")]
    pub fn decode(self, bytes: &[u8]) -> Cow<'_, [f64]> {
        match bytemuck::try_cast_slice(bytes) {
            // Copying them would take as long as reading them from the rank did.
            Ok(doubles) if self == Element::F64 => Cow::Borrowed(doubles),
            _ => with_element!(self, T => {
                bytes.as_chunks().0.iter().map(|&raw| T::from_ne_bytes(raw) as f64).collect()
            }),
        }
    }

    pub fn number(self, bytes: &[u8]) -> Number {
        match self {
            Element::F32 => Number::Single(f32::from_ne_bytes(bytes.as_chunks().0[0])),
            Element::F64 => Number::Double(f64::from_ne_bytes(bytes.as_chunks().0[0])),
            _ => with_element!(self, T => {
                Number::Whole(T::from_ne_bytes(bytes.as_chunks().0[0]) as i128)
            }),
        }
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(with_element!(self, T => std::any::type_name::<T>()))
    }
}

/// One value, exactly: a 64-bit integer does not fit a double.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Single(f32),
    Double(f64),
    Whole(i128),
}

impl Number {
    pub fn to_f64(self) -> f64 {
        match self {
            Number::Single(value) => value.into(),
            Number::Double(value) => value,
            Number::Whole(value) => value as f64,
        }
    }

    /// Whether this differs from `other` by at most `tolerance`, relative to `other`.
    pub fn near(self, other: Number, tolerance: f64) -> bool {
        let (a, b) = (self.to_f64(), other.to_f64());
        self == other || tolerance > 0.0 && b.is_finite() && (a - b).abs() <= tolerance * b.abs()
    }

    pub(crate) fn negated(self) -> Number {
        match self {
            Number::Single(value) => Number::Single(-value),
            Number::Double(value) => Number::Double(-value),
            Number::Whole(value) => Number::Whole(-value),
        }
    }
}

impl PartialEq for Number {
    /// Whether one could be a copy of the other, so a NaN equals a NaN.
    fn eq(&self, other: &Number) -> bool {
        match (*self, *other) {
            (Number::Whole(a), Number::Whole(b)) => a == b,
            (a, b) => a.to_f64() == b.to_f64() || a.to_f64().is_nan() && b.to_f64().is_nan(),
        }
    }
}

impl fmt::Display for Number {
    /// The shortest text that reads back as the same value.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = self.to_f64().abs();
        match (self, size == 0.0 || (1e-4..1e15).contains(&size)) {
            (Number::Whole(value), _) => write!(f, "{value}"),
            (Number::Single(value), true) => write!(f, "{value}"),
            (Number::Single(value), false) => write!(f, "{value:e}"),
            (Number::Double(value), true) => write!(f, "{value}"),
            (Number::Double(value), false) => write!(f, "{value:e}"),
        }
    }
}

impl From<Number> for serde_json::Value {
    /// JSON has no NaN or infinity, so those become text.
    fn from(number: Number) -> Self {
        let exact = match number {
            Number::Whole(value) => serde_json::Number::from_i128(value),
            real => serde_json::Number::from_f64(real.to_f64()),
        };
        exact.map_or_else(|| number.to_string().into(), Self::Number)
    }
}

/// The values of a region, x varying fastest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Patch {
    pub region: Region,
    pub element: Element,
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

impl Patch {
    pub fn of_doubles(region: Region, values: impl IntoIterator<Item = f64>) -> Patch {
        let bytes = values.into_iter().flat_map(f64::to_ne_bytes).collect();
        Patch { region, element: Element::F64, bytes }
    }

    pub fn get(&self, cell: Index) -> Option<Number> {
        let start = self.region.contains(cell).then(|| self.region.offset(cell))?;
        let size = self.element.size();
        Some(self.element.number(&self.bytes[start * size..][..size]))
    }

    pub fn numbers(&self) -> impl Iterator<Item = Number> + '_ {
        self.bytes.chunks_exact(self.element.size()).map(|raw| self.element.number(raw))
    }

    /// Joins disjoint parts. `None` unless they are of one type and fill `region`.
    pub fn stitch(region: Region, parts: &[Patch]) -> Option<Patch> {
        let element = parts.first()?.element;
        let size = element.size();
        let mut bytes = vec![0; region.volume() as usize * size];
        let mut filled = 0;
        for part in parts {
            if part.element != element {
                return None;
            }
            let shared = part.region.intersect(&region);
            let length = shared.size()[0] as usize * size;
            for row in shared.rows() {
                let source = &part.bytes[part.region.offset(row) * size..][..length];
                bytes[region.offset(row) * size..][..length].copy_from_slice(source);
            }
            filled += shared.volume();
        }
        (filled == region.volume()).then_some(Patch { region, element, bytes })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_integers_stay_distinct() {
        let bytes = [u64::MAX, u64::MAX - 1].into_iter().flat_map(u64::to_ne_bytes).collect();
        let patch =
            Patch { region: Region::sized([5, 0, 0], [2, 1, 1]), element: Element::U64, bytes };
        assert_ne!(patch.get([5, 0, 0]), patch.get([6, 0, 0]));
        assert_eq!(patch.get([6, 0, 0]).unwrap().to_string(), "18446744073709551614");
        assert_eq!(patch.get([7, 0, 0]), None);
    }

    #[test]
    fn a_copied_nan_is_equal_but_near_no_number() {
        let (nan, one) = (Number::Double(f64::NAN), Number::Double(1.0));
        assert_eq!(nan, nan);
        assert!(!nan.near(one, 1e9) && !one.near(nan, 1e9));
        assert!(!one.near(Number::Double(f64::INFINITY), 0.1));
    }

    #[test]
    fn a_stitch_with_a_hole_is_refused() {
        let part = Patch::of_doubles(Region::cell([0; 3]), [1.0]);
        assert_eq!(Patch::stitch(Region::sized([0; 3], [2, 1, 1]), &[part]), None);
    }
}
