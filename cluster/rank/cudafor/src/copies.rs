//! `cudaMemcpy` and its kin, which in Fortran count elements. Each is over when it returns.

use std::ffi::c_int;

use crate::gpu::INVALID_VALUE;
use crate::report::error;

/// A Fortran argument of any type and rank: `CFI_cdesc_t`, as gfortran lays it out.
#[repr(C)]
struct Any {
    start: *mut u8,
    element: usize,
    version: c_int,
    rank: u8,
    attribute_and_type: [u8; 3],
    /// `rank` of them follow: lower bound, extent, and step in bytes.
    dimensions: [[isize; 3]; 0],
}

/// Always points to a descriptor that gfortran made for this call.
#[repr(transparent)]
#[derive(Clone, Copy)]
struct Argument(*const Any);

impl Argument {
    fn head(&self) -> &Any {
        // SAFETY: see `Argument`.
        unsafe { &*self.0 }
    }

    fn dimensions(&self) -> &[[isize; 3]] {
        // SAFETY: a descriptor has as many dimensions as its rank.
        unsafe {
            std::slice::from_raw_parts(
                (&raw const (*self.0).dimensions).cast(),
                self.head().rank.into(),
            )
        }
    }

    /// An integer of any kind that is not negative.
    fn count(self) -> Option<usize> {
        let Any { start, element, .. } = *self.head();
        // SAFETY: the argument has `element` bytes.
        let value: i64 = unsafe {
            match element {
                4 => start.cast::<i32>().read().into(),
                8 => start.cast::<i64>().read(),
                _ => return None,
            }
        };
        value.try_into().ok()
    }

    /// Its address, if `elements` may be used from there. An element or `a(*)` does not tell.
    fn holding(self, elements: usize) -> Option<*mut u8> {
        let extents = self.dimensions().iter().map(|&[_, extent, _]| usize::try_from(extent).ok());
        let size = extents.product::<Option<usize>>().filter(|_| self.head().rank > 0);
        if let Some(size) = size.filter(|&size| elements > size && self.is_contiguous()) {
            let symptom =
                format!("A copy or fill of {elements} elements was refused: the array has {size}.");
            let advice = "In CUDA Fortran these counts are of elements, not of bytes.";
            error(crate::bounds::CODE, &symptom, advice);
            return None;
        }
        Some(self.head().start).filter(|start| !start.is_null())
    }

    fn is_contiguous(self) -> bool {
        let mut expected = self.head().element as isize;
        self.dimensions().iter().all(|&[_, extent, step]| {
            let next = expected * extent;
            std::mem::replace(&mut expected, next) == step || extent == 1
        })
    }
}

/// Each side with the elements from one row to the next.
fn copy_rows(
    to: (Argument, usize),
    from: (Argument, usize),
    width: usize,
    height: usize,
) -> Option<()> {
    let element = to.0.head().element;
    (element == from.0.head().element && width <= to.1.min(from.1)).then_some(())?;
    let span = |pitch: usize| {
        height.checked_sub(1).map_or(Some(0), |rows| rows.checked_mul(pitch)?.checked_add(width))
    };
    let (target, source) = (to.0.holding(span(to.1)?)?, from.0.holding(span(from.1)?)?);
    for row in 0..height {
        // SAFETY: the arrays were checked where their sizes are known, and are the caller's to get right elsewhere.
        unsafe {
            source
                .add(row * from.1 * element)
                .copy_to(target.add(row * to.1 * element), width * element)
        };
    }
    Some(())
}

fn status(work: impl FnOnce() -> Option<()>) -> c_int {
    work().map_or(INVALID_VALUE, |()| 0)
}

#[unsafe(no_mangle)]
extern "C" fn haloscope_copy(to: Argument, from: Argument, count: Argument) -> c_int {
    status(|| {
        let count = count.count().filter(|_| to.is_contiguous() && from.is_contiguous())?;
        copy_rows((to, count), (from, count), count, 1)
    })
}

#[unsafe(no_mangle)]
extern "C" fn haloscope_copy_async(to: Argument, from: Argument, count: Argument) -> c_int {
    haloscope_copy(to, from, count)
}

#[unsafe(no_mangle)]
extern "C" fn haloscope_copy_peer(
    to: Argument,
    _: Argument,
    from: Argument,
    _: Argument,
    count: Argument,
) -> c_int {
    haloscope_copy(to, from, count)
}

/// The target and its pitch, the source and its pitch, the width and the height.
#[unsafe(no_mangle)]
extern "C" fn haloscope_copy_2d(
    a: Argument,
    b: Argument,
    c: Argument,
    d: Argument,
    e: Argument,
    f: Argument,
) -> c_int {
    status(|| copy_rows((a, b.count()?), (c, d.count()?), e.count()?, f.count()?))
}

#[unsafe(no_mangle)]
extern "C" fn haloscope_copy_2d_async(
    a: Argument,
    b: Argument,
    c: Argument,
    d: Argument,
    e: Argument,
    f: Argument,
) -> c_int {
    haloscope_copy_2d(a, b, c, d, e, f)
}

#[unsafe(no_mangle)]
extern "C" fn haloscope_fill(array: Argument, value: Argument, count: Argument) -> c_int {
    status(|| {
        let (count, element) = (count.count()?, array.head().element);
        let start = array
            .holding(count)
            .filter(|_| value.head().element == element && array.is_contiguous())?;
        // SAFETY: as in `copy_rows`.
        (0..count).for_each(|index| unsafe {
            start.add(index * element).copy_from(value.head().start, element)
        });
        Some(())
    })
}
