//! `gpu.uninitialized`: a kernel uses, or the host copies back, what nothing has written.
//!
//! The checker cannot see whether the host uses all that it copies, so it goes by the gaps' shape.
//! Padding inside structures and after the rows of `hipMallocPitch` is not reported. Gaps that
//! repeat, like ghost cells, or that make up most of the copy, are a warning. So is an unwritten end,
//! unless the kernel was told to fill exactly what is copied. Other gaps are an error.
//! What a kernel has only copied from unwritten memory is no gap, unless it is most of the copy.

use std::collections::HashSet;
use std::ops::Range;

use haloscope_base::{Severity, counted};
use haloscope_runtime::reports::Key;

use super::report::{InRegion, Touch, found};
use super::{Span, prepare_shadow};
use crate::Runtime;
use crate::memory::shadow::{History, Stamp};
use crate::memory::{Kind, RegionRef};

const CODE: &str = "gpu.uninitialized";
const GAPS_NAMED: usize = 5;
const INDICES_LISTED: usize = 64;

pub fn in_kernel(runtime: &mut Runtime, region: RegionRef, touch: &Touch) {
    // A library's lanes all load, and those beyond the data drop what they got.
    if touch.is_librarys && region.kind == Kind::Shared {
        return;
    }
    runtime.checker.report(Key::new(CODE, touch.stamp.site()), Severity::Error, |checker| {
        let diagnosis = if region.kind == Kind::Shared {
            "Shared memory starts each block with no defined contents. Check that some thread of the \
             block writes this element, and that a __syncthreads() comes between."
        } else {
            "hipMalloc does not clear memory. Check that a copy, a hipMemset or an earlier kernel \
             covers this element."
        };
        checker.in_region(touch, region, ", which nothing has written", diagnosis)
    });
}

pub fn copied_to(runtime: &mut Runtime, address: usize, bytes: usize) {
    let Some(region) = runtime.memory.around(address).filter(|it| it.holds(address, bytes)) else {
        return;
    };
    let range = address - region.base..address - region.base + bytes;
    if prepare_shadow(runtime, region, &range) {
        region.shadow.cells(&range).iter().for_each(|cell| cell.write.set(Stamp::COPIED_UNSET));
    }
}

/// The offsets in a copy's source that were never written, each within one row.
pub fn gaps(runtime: &Runtime, from: &Span) -> Vec<Range<usize>> {
    let shadow = &from.region.shadow;
    let mut gaps = Vec::new();
    if from.region.kind == Kind::Device && !runtime.checker.sees_every_write {
        haloscope_runtime::unchecked!(
            "unwritten device memory was not looked for, since a launch failed, a kernel is a release build, or the host shares that memory."
        );
    }
    if from.region.kind == Kind::Device
        && runtime.checker.sees_every_write
        && !shadow.untracked.get()
    {
        let count_copied = |row: Range<usize>| {
            shadow.cells(&row).iter().filter(|it| it.write.get() == Stamp::COPIED_UNSET).count()
        };
        let copied = from.rows().map(count_copied).sum::<usize>() * shadow.cell_bytes();
        let is_most = 2 * copied > from.width * from.height;
        let latest = if is_most { Stamp::COPIED_UNSET } else { Stamp::NEVER };
        for row in from.rows() {
            let mut start = row.start;
            let is_unwritten = |cell: &History| cell.write.get() <= latest;
            for run in shadow.cells(&row).chunk_by(|a, b| is_unwritten(a) == is_unwritten(b)) {
                let end = start + run.len() * shadow.cell_bytes();
                gaps.extend(is_unwritten(&run[0]).then_some(start..end));
                start = end;
            }
        }
    }
    gaps
}

/// A copy within the device leaves unwritten what was unwritten.
pub fn carry(runtime: &mut Runtime, to: &Span, from: &Span, gaps: &[Range<usize>]) {
    for gap in gaps {
        let within = gap.start - from.offset;
        let start = to.offset + within / from.pitch * to.pitch + within % from.pitch;
        let range = start..start + gap.len();
        if prepare_shadow(runtime, to.region, &range) {
            to.region.shadow.cells(&range).iter().for_each(|cell| cell.write.set(Stamp::NEVER));
        }
    }
}

/// What is known of a copy besides its gaps.
struct Copied {
    range: Range<usize>,
    /// The widest store that filled it.
    element: usize,
    /// The last kernel to write there had the copy's length as an argument.
    meant_to_fill: bool,
}

fn verdict(gaps: &[Range<usize>], copied: &Copied) -> Option<Severity> {
    if gaps.iter().all(|gap| gap.len() < copied.element) {
        return None;
    }
    let lengths: HashSet<_> = gaps.iter().map(Range::len).collect();
    let repeats = 2 * lengths.len() <= gaps.len() + usize::from(gaps.len() > 2);
    let is_most = 2 * gaps.iter().map(Range::len).sum::<usize>() > copied.range.len();
    let is_end = matches!(gaps, [only] if only.end == copied.range.end);
    let is_harmless = repeats || is_most || (is_end && !copied.meant_to_fill);
    Some(if is_harmless { Severity::Warning } else { Severity::Error })
}

pub fn copied_back(runtime: &mut Runtime, from: &Span, gaps: &[Range<usize>]) {
    let (region, checker) = (from.region, &mut runtime.checker);
    let is_padding = |gap: &Range<usize>| {
        region
            .rows
            .get()
            .is_some_and(|(used, pitch)| gap.start % pitch >= used && gap.len() < pitch)
    };
    let gaps: Vec<_> = gaps.iter().filter(|gap| !is_padding(gap)).cloned().collect();
    if gaps.is_empty() {
        return;
    }
    let range = from.offset..from.offset + from.extent();
    let cells = region.shadow.cells(&range);
    let writes = || cells.iter().map(|cell| cell.write.get());
    let widest = writes().map(|write| checker.sites[write.site()].bytes).max().unwrap_or(0);
    let last = writes().max().filter(|write| write.site() != 0);
    let writer = last.and_then(|last| checker.work_of(last));
    let (element, unit) = if widest == 0 { (1, "byte") } else { (widest, "element") };
    let missing = gaps.iter().map(|gap| gap.len().div_ceil(element)).sum::<usize>();
    let all = from.width * from.height / element;
    let meant_to_fill = writer.is_some_and(|work| {
        let was_given = |count: usize| work.integers.contains(&(count as u64));
        was_given(all) && !was_given(all.saturating_sub(missing)) && !work.has_atomics
    });
    let Some(severity) = verdict(&gaps, &Copied { range, element, meant_to_fill }) else { return };

    let writer = writer.map(|work| (work.name, work.trace.clone()));
    checker.report(Key::new(CODE, &checker.work().trace), severity, |checker| {
        let indices = |gap: &Range<usize>| {
            let [start, end] = [gap.start, gap.end].map(|it| region.shown(it) as usize);
            start / element..end.div_ceil(element)
        };
        let named = gaps.iter().map(indices).take(GAPS_NAMED).map(|gap| match gap.len() {
            1 => gap.start.to_string(),
            _ => format!("{} to {}", gap.start, gap.end - 1),
        });
        let named: Vec<_> = named.chain((gaps.len() > GAPS_NAMED).then(|| "...".into())).collect();
        let symptom = format!(
            "{} copies back {} of {all} that nothing has written, at {} {} of {}.",
            checker.work().name,
            counted(missing, unit),
            if missing == 1 { "index" } else { "indices" },
            named.join(", "),
            region.description()
        );
        let diagnosis = match severity {
            Severity::Error => "No thread reached them. Check the kernel's bounds and the grid's size.",
            Severity::Warning => {
                "That is harmless if they are padding, which the host does not use. Otherwise check \
                 the bounds and the grid of the kernel that should write them."
            }
        };
        let listed: Vec<_> = gaps.iter().flat_map(indices).take(INDICES_LISTED).collect();
        let draft = found(symptom, diagnosis, &checker.work().trace);
        let draft = draft.region(region, region.shown(gaps[0].start)).with("indices", listed);
        match &writer {
            Some((name, trace)) => draft.with("kernel", *name).see("the rest was written by this launch", trace.site()),
            None => draft,
        }
        .with("unwritten", missing)
    });
}

#[cfg(test)]
#[allow(clippy::single_range_in_vec_init)]
mod tests {
    use super::*;

    fn judge(gaps: &[Range<usize>], meant_to_fill: bool) -> Option<Severity> {
        verdict(gaps, &Copied { range: 0..800, element: 8, meant_to_fill })
    }

    #[test]
    fn gaps_are_judged_by_their_shape() {
        assert_eq!(judge(&[12..16, 28..32], true), None);
        assert_eq!(judge(&[0..8, 792..800], true), Some(Severity::Warning));
        assert_eq!(judge(&[0..88, 152..168, 232..248, 712..800], true), Some(Severity::Warning));
        assert_eq!(judge(&[768..800], false), Some(Severity::Warning));
        assert_eq!(judge(&[768..800], true), Some(Severity::Error));
        assert_eq!(judge(&[0..8], false), Some(Severity::Error));
    }
}
