//! What of a rank's calls goes into the marks by which two runs are compared.

use haloscope_runtime::marks::mixed;

use crate::call::Call;
use crate::library::{Word, peek};
use crate::spec::Role;
use crate::{Tracer, device};

/// Of a message of a program that has no history, which would know the values in it.
const SAMPLED_WORDS: u64 = 8;

impl Tracer {
    /// A buffer that is about to be sent. Its length is 0 if it has gaps.
    #[inline]
    pub fn sample(&mut self, (start, bytes): (Word, u64)) {
        if self.marks.is_some() && self.history.is_none() && device::is_host(start) {
            let words =
                (0..(bytes / 4).min(SAMPLED_WORDS) as usize).map(|it| peek::<u32>(start, it));
            self.sampled = words.fold(self.sampled, |digest, word| mixed(digest, word.into()));
        }
    }

    #[inline]
    pub fn mark(&mut self, call: &Call) {
        self.note_course((call.function() as u64) << 32 | u64::from(call.int(Role::Dest) as u32));
    }

    #[inline]
    pub fn note_course(&mut self, event: u64) {
        let Some(marks) = &mut self.marks else { return };
        if marks.count(event) {
            let service = self.history.as_ref().and_then(|_| haloscope_runtime::history());
            let (lines, values) =
                service.map_or((0, self.sampled), |it| ((it.tick)().lines, (it.digest)()));
            if !marks.mark(lines, values) {
                self.choices.iter_mut().for_each(|it| it.forget_script());
            }
        }
    }

    #[cold]
    pub fn leave_course(&mut self) {
        self.marks.iter_mut().for_each(|it| _ = it.leave_course());
        self.choices.iter_mut().for_each(|it| it.forget_script());
    }
}
