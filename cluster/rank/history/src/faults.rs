//! The compiler's checks, after which the program goes on.

use haloscope_base::Severity;
use haloscope_runtime::reports::{Key, draft, report};
use haloscope_trail::site::Site;

use crate::place;
use crate::registers::Registers;

pub fn overflow(site: &Site) {
    report(Key::new("value.overflow", site.pc()), Severity::Error, || {
        let diagnosis = "The result has wrapped round here, and an optimiser may do anything with it. Widen an operand before the operation, as in `(long)i * n` or `int(i, 8) * n`. For a hash in C, use an unsigned type.";
        draft("A signed integer overflowed.", diagnosis).at(place(site.pc()))
    });
}

/// The registers are those of a call of gfortran's error routine, with or without a place.
pub fn bounds(Registers { site, arguments, .. }: &Registers) {
    let [format, a, b, c, d] = std::array::from_fn(|it| arguments[it + usize::from(site.size)]);
    report(Key::new("fortran.bounds", site.pc()), Severity::Error, || {
        let mut message = [0u8; 512];
        // SAFETY: the format is gfortran's, and these are the arguments that it has set for it.
        unsafe {
            libc::snprintf(message.as_mut_ptr().cast(), message.len(), format as _, a, b, c, d)
        };
        let message = crate::memory::text(message.as_ptr() as u64).to_string_lossy().into_owned();
        let diagnosis = "The program has gone on, with whatever lies there. Check the subscript against this rank's own bounds.";
        draft(format!("{message}."), diagnosis).at(place(site.pc()))
    });
}
