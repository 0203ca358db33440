//! Arrays of Rust's ndarray crate: owned, shared or views, with any strides.

use anyhow::{Context, Result};
use haloscope_grids::{Bounds, Declared, Element, Notation};

use crate::array::{Array, Step};
use crate::scope::Gdb;

pub struct Recipe {
    element: Element,
    /// An expression whose value has the fields `ptr`, `dim` and `strides`, at a depth that changes
    /// with the crate's version.
    header: String,
}

impl Recipe {
    /// `None` unless `type_name`, the operand's, is such an array of numbers or a reference to one.
    pub fn new(operand: &str, type_name: &str) -> Option<Recipe> {
        let (before, parameters) = type_name.split_once("ndarray::Array")?;
        let header = match before.trim() {
            "" => operand.to_owned(),
            "*mut" | "*const" => format!("*({operand})"),
            // `ArrayRef` is unsized, so a reference to it is a structure.
            "&" | "&mut" => format!("*({operand}).data_ptr"),
            _ => return None,
        };
        let first = parameters.split([',', '>']).next()?;
        let element = crate::rust::element(first.rsplit(['<', '&', ' ']).next()?)?;
        Some(Recipe { element, header })
    }

    pub fn follow(&self, gdb: &mut Gdb) -> Result<Array> {
        let text = gdb.value(&self.header)?;
        let (base, extents, strides) =
            layout(&text).context("it is not an ndarray array of one to three dimensions")?;
        let axes = extents.iter().rev().map(|&extent| Bounds { lower: 0, extent: Some(extent) });
        let size = self.element.size() as i64;
        let steps = strides.iter().map(|stride| Step::Index(stride.wrapping_mul(size)));
        let declared = Declared::new(self.element, Notation::C, axes.collect());
        Array::new(declared, base, steps.collect())
    }
}

/// The address of the first element, and the extents and strides, the slowest axis first.
fn layout(text: &str) -> Option<(u64, Vec<i64>, Vec<i64>)> {
    let (before, after) = text.split_once(", dim: ")?;
    let digits = before.rsplit("0x").next()?.split(|c: char| !c.is_ascii_hexdigit()).next()?;
    let (extents, strides) = after.split_once(", strides: ")?;
    let (extents, strides) = (numbers(extents)?, numbers(strides)?);
    let base = u64::from_str_radix(digits, 16).ok().filter(|_| (1..=3).contains(&extents.len()))?;
    Some((base, extents, strides))
}

/// From `{index: [3, 4]}`, or `Inline(2, [3, 4, 0, 0])` where the number of axes is not in the type.
fn numbers(text: &str) -> Option<Vec<i64>> {
    let (_, index) = text.split_once("index: ")?;
    let (before, list) = index.split_once(']')?.0.split_once('[')?;
    let count = match before.split_once("Inline(") {
        Some((_, count)) => count.trim_end_matches([',', ' ']).parse().ok()?,
        None => usize::MAX,
    };
    // A negative stride is kept as a `usize`.
    list.split(", ").take(count).map(|number| Some(number.parse::<u64>().ok()? as i64)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_layout_before_version_0_17_is_read_too() {
        let text = "ndarray::ArrayBase<OwnedRepr<f64>, Dim<[usize; 2]>> {data: OwnedRepr<f64> {ptr: \
                    NonNull<f64> {pointer: 0x10}, len: 6, capacity: 6}, ptr: NonNull<f64> {pointer: 0x28}, \
                    dim: Dim<[usize; 2]> {index: [2, 3]}, strides: Dim<[usize; 2]> {index: \
                    [18446744073709551613, 1]}}";
        assert_eq!(layout(text), Some((0x28, vec![2, 3], vec![-3, 1])));
    }

    #[test]
    fn fuzz_types_and_values() {
        let samples = [
            "&mut ndarray::ArrayBase<ndarray::OwnedRepr<f64>, D>",
            "{ptr: 0x10, dim: {index: Inline(2, [3, 4, 0])}, strides: {index: [4, 1]}}",
        ];
        haloscope_fuzz::text(&samples, |text| (Recipe::new("a", text), layout(text)));
    }
}
