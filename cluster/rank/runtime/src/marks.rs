//! Compares a second run with the first as it goes.
//!
//! A mark is a digest of the run's course so far, and one of its values. Both run on, so a long run
//! needs a mark only now and then.

use haloscope_base::Severity;
use haloscope_base::tape::{HOW, STRAYED};
use haloscope_trail::record::MIX;

use crate::Stack;
use crate::reports::{Key, draft, report};
use crate::tape::{Script, Track};

/// What three bytes of a track hold.
const MARK_BITS: u32 = 21;

pub struct Marks {
    track: Track,
    script: Script,
    /// Of the number of events that each have a mark. Half as many do each time that it doubles.
    bits: u32,
    events: u64,
    course: u64,
}

#[inline]
pub fn mixed(digest: u64, number: u64) -> u64 {
    (digest.rotate_left(5) ^ number).wrapping_mul(MIX)
}

fn stray(how: &'static str, symptom: &str) {
    let describe = || draft(symptom, "").at(Stack::here().site()).with(HOW, how);
    report(Key::new(STRAYED, how), Severity::Warning, describe);
}

impl Marks {
    /// `None` unless the run is recorded.
    pub fn open(kind: &str, bits: u32) -> Option<Marks> {
        Track::open(kind).map(|(track, script)| Marks { track, script, bits, events: 0, course: 0 })
    }

    /// Returns whether this event is to have a mark.
    #[inline]
    pub fn count(&mut self, event: u64) -> bool {
        (self.events, self.course) = (self.events + 1, mixed(self.course, event));
        let apart = (self.events >> self.bits).checked_ilog2().map_or(1, |it| 2 << it);
        self.events & (apart - 1) == 0
    }

    /// Returns false if the run has left the first one's course.
    pub fn mark(&mut self, lines: u64, values: u64) -> bool {
        let mark = [mixed(self.course, lines), values].map(|it| it >> (u64::BITS - MARK_BITS));
        self.track.write(&mark);
        let earlier =
            self.script.next().zip(self.script.next()).filter(|_| self.track.is_scripted());
        match earlier {
            Some((course, _)) if course != mark[0] => return self.leave_course(),
            Some((_, values)) if values != mark[1] => {
                stray("values", "By this line the second run had sent other values than the first.")
            }
            _ => {}
        }
        true
    }

    #[cold]
    pub fn leave_course(&mut self) -> bool {
        stray("course", "By this line the second run had taken another course than the first.");
        self.script = Script::default();
        false
    }
}
