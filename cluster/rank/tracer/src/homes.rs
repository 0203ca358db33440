//! Says where a buffer lives, so that the agent can compare the call with its declaration.

use std::ops::Range;

use haloscope_mpi_record::{BufferUse, FrameSlot, Home, Record};
use haloscope_runtime::locate;
use haloscope_runtime::modules::segments;

use crate::buffers::{Region, is_mapped};
use crate::call::Call;
use crate::library::{Word, peek};
use crate::{Tracer, device, sites};

/// How often one site's buffers are looked at. It is done again only when one reaches further.
const MOST_LOOKS: u32 = 16;
const DEPTH: usize = 32;
/// Pointers to a buffer are looked for in this many frames, and this many words of each.
const POINTER_FRAMES: usize = 6;
const POINTER_WORDS: usize = 1024;
/// And in this much of the executable's static data.
const STATIC_WORDS: usize = 1 << 16;

impl Tracer {
    #[inline]
    pub fn locate_buffer(&mut self, call: &Call, region: &Region, span: &Range<i64>) {
        let reach = span.end.saturating_sub(region.base as i64).max(0) as u64;
        // A part of a collective's buffer counts from the start of that.
        let start = Some(call.word(region.direction.roles().buffer))
            .filter(|&it| it != 0)
            .unwrap_or(region.base);
        let whole = span.end.saturating_sub(start as i64).max(0) as u64;
        let usage = self.sites.usage(call.site);
        let furthest = &mut usage.reach[region.direction as usize];
        if whole > *furthest && usage.buffers_recorded < MOST_LOOKS {
            *furthest = whole;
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
            let remedy = "Check the datatype's displacements, the count and the pointer.";
            self.refuse(
                call,
                format!("a {role} that reaches outside the program's memory"),
                remedy,
            );
            return;
        }
        let block = self.block_around(region.base);
        let homes = homes(call, region.base, block.as_ref().map_or(region.base, |it| it.start));
        let block = block.map(|it| ((region.base - it.start) as u64, it.len() as u64));
        if !homes.is_empty() || block.is_some() {
            let (site, parts) = (call.site, region.datatype.first_parts.clone());
            let reach = (!region.datatype.addressed).then_some(reach);
            let buffer = BufferUse { site, role: role.to_owned(), reach, parts, homes, block };
            self.record.record(&Record::Buffer(buffer));
        }
    }
}

/// `start` is that of its allocation.
fn homes(call: &Call, buffer: Word, start: Word) -> Vec<Home> {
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
    let points = |&at: &Word| start != 0 && peek::<Word>(at, 0) == start;
    let pointers = extents.take(POINTER_FRAMES).flat_map(|(code, frame)| {
        let words = frame.clone().step_by(size_of::<Word>()).rev().take(POINTER_WORDS);
        words.filter(points).filter_map(move |at| slot(code, &frame, at))
    });
    let data = segments()
        .into_iter()
        .filter(|it| it.module.as_os_str().is_empty() && it.flags & libc::PF_W != 0);
    let words = data.flat_map(|it| {
        (it.addresses.start.next_multiple_of(8)..it.addresses.end.saturating_sub(7))
            .step_by(8)
            .take(STATIC_WORDS)
    });
    let statics = locate(&Vec::from_iter(words.filter(points).map(|at| at + 1)));
    pointers.map(Home::PointedAt).chain(statics.into_iter().map(Home::PointedAtBy)).collect()
}
