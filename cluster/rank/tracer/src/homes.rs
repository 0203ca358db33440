//! Says where a buffer lives, so that the agent can compare the call with its declaration.

use std::ops::Range;

use haloscope_mpi_record::{BufferUse, FrameSlot, Home, Record};
use haloscope_runtime::locate;

use crate::buffers::{Region, is_mapped};
use crate::call::Call;
use crate::library::{Word, peek};
use crate::{Tracer, device, sites};

/// How often one site's buffers are looked at. It is done again only when one reaches further.
const MOST_LOOKS: u32 = 16;
const DEPTH: usize = 32;
/// Pointers to a buffer are looked for in this many frames, and this many words of each.
const POINTER_FRAMES: usize = 2;
const POINTER_WORDS: usize = 256;

impl Tracer {
    #[inline]
    pub fn locate_buffer(&mut self, call: &Call, region: &Region, span: &Range<i64>) {
        let reach = span.end.saturating_sub(region.base as i64).max(0) as u64;
        let usage = self.sites.usage(call.site);
        let furthest = &mut usage.reach[region.direction as usize];
        if reach > *furthest && usage.buffers_recorded < MOST_LOOKS {
            *furthest = reach;
            usage.buffers_recorded += 1;
            self.record_buffer(call, region, span, reach);
        }
    }

    #[cold]
    fn record_buffer(&mut self, call: &Call, region: &Region, span: &Range<i64>, reach: u64) {
        let role = region.direction.buffer_name(call);
        if !device::is_host(span.start as Word) {
            return;
        }
        if !is_mapped(span.start..span.start + 1) || !is_mapped(span.end - 1..span.end) {
            let remedy = "Check the pointer, the count, and the datatype's displacements.";
            self.refuse(
                call,
                format!("a {role} that reaches outside the program's memory"),
                remedy,
            );
            return;
        }
        let homes = homes(call, region.base);
        if !homes.is_empty() {
            let (site, parts) = (call.site, region.datatype.first_parts.clone());
            let reach = (!region.datatype.addressed).then_some(reach);
            let buffer = BufferUse { site, role: role.to_owned(), reach, parts, homes };
            self.record.record(&Record::Buffer(buffer));
        }
    }
}

fn homes(call: &Call, buffer: Word) -> Vec<Home> {
    if let Some(address) = locate(&[buffer + 1]).pop() {
        return vec![Home::Static(address)];
    }
    let frames = sites::frames(call, DEPTH);
    // A frame reaches from its own stack pointer up to its caller's.
    let extents = frames
        .windows(2)
        .map(|pair| (pair[0].return_address, pair[0].stack_pointer..pair[1].stack_pointer));
    let slot = |code, frame: &Range<Word>, at: Word| {
        Some(FrameSlot { code: locate(&[code]).pop()?, offset: at as i64 - frame.end as i64 })
    };
    if let Some((code, frame)) = extents.clone().find(|(_, frame)| frame.contains(&buffer)) {
        return slot(code, &frame, buffer).map(Home::Stack).into_iter().collect();
    }
    let pointers = extents.take(POINTER_FRAMES).flat_map(|(code, frame)| {
        let words = frame.clone().step_by(size_of::<Word>()).rev().take(POINTER_WORDS);
        let found = words.filter(move |&at| buffer != 0 && peek::<Word>(at, 0) == buffer);
        found.filter_map(move |at| slot(code, &frame, at))
    });
    pointers.map(Home::PointedAt).collect()
}
