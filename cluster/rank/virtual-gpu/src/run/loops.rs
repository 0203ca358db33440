//! Runs release kernels, whose threads the compiler has turned into loops over rows.

use std::cell::RefCell;
use std::ops::Range;
use std::ptr::null_mut;

use haloscope_gpu_abi::code::{Lanes, Row, RunRow, Style, position};
use haloscope_gpu_abi::debug::MAX_THREADS;

use super::{lanes, workers};
use crate::grid::{Launch, unflatten, volume};

/// Long enough to hide a call, and short enough to share out.
const LONG_ROW: u32 = 16384;
/// After so many steps with no barrier, wavefronts take turns, in case one spins on another.
const PATIENCE: usize = 4096;
/// Of a block for which a loop is moved. Its rows must fill a vector.
const FEWEST_THREADS: u64 = 32;
const NARROWEST: u32 = 8;
const WORD: usize = 64;

#[repr(align(64))]
#[derive(Clone, Copy)]
struct CacheLine(#[expect(dead_code, reason = "the kernel uses it")] [u8; 64]);

thread_local! {
    static STORAGE: RefCell<(Box<Lanes>, Vec<CacheLine>)> = RefCell::new((lanes::new(), Vec::new()));
}

pub fn run(launch: &Launch) {
    let is_large =
        volume(launch.shape.block) >= FEWEST_THREADS && launch.shape.block[0] >= NARROWEST;
    let style = match launch.kernel.code.style {
        Style::RowsOrRegions | Style::LongRowsOrRegions if is_large => Style::Regions,
        Style::LongRowsOrRegions => Style::LongRows,
        other => other,
    };
    if style == Style::Regions {
        return workers::share(launch, volume(launch.shape.grid), |blocks| {
            run_regions(launch, blocks)
        });
    }
    let ([blocks, high, deep], [width, height, depth]) = (launch.shape.grid, launch.shape.block);
    let joined = if style == Style::LongRows { LONG_ROW / width } else { 1 };
    let strips = [blocks.div_ceil(joined), high, deep];
    workers::share(launch, volume(strips), |units| {
        for [strip, y, z] in units.map(|unit| unflatten(unit, strips)) {
            let mut row = first_row(launch, [strip * joined, y, z]);
            row.end = joined.min(blocks - strip * joined) * width;
            for index in crate::grid::coordinates([1, height, depth]) {
                row.indices[0] = index;
                call(launch, &row, null_mut(), null_mut());
            }
        }
    });
}

fn first_row(launch: &Launch, block: [u32; 3]) -> Row {
    Row { indices: [[0; 3], block, launch.shape.block, launch.shape.grid], ..Row::default() }
}

fn call(launch: &Launch, row: &Row, lanes: *mut Lanes, frame: *mut u8) {
    // SAFETY: the style says that `run` has this type, and which of the pointers it uses.
    unsafe {
        std::mem::transmute::<*const _, RunRow>(launch.kernel.code.run)(
            launch.arguments,
            row,
            lanes,
            frame,
        )
    };
}

fn run_regions(launch: &Launch, blocks: Range<u64>) {
    STORAGE.with_borrow_mut(|(lanes, frame)| {
        let lines = launch.kernel.code.frame_bytes.div_ceil(size_of::<CacheLine>());
        frame.resize(lines.max(frame.len()), CacheLine([0; 64]));
        let threads = volume(launch.shape.block) as usize;
        for index in blocks {
            let row = first_row(launch, unflatten(index, launch.shape.grid));
            Block { launch, row, lanes, frame: frame.as_mut_ptr().cast(), threads }.run();
        }
    });
}

/// A bit for each thread of a block.
type Mask = [u64; MAX_THREADS / WORD];

fn equal_bits(positions: &[i16; WORD], wanted: i16) -> u64 {
    use std::arch::x86_64::*;
    // SAFETY: every x86-64 has SSE2, and each load is of eight of the sixteen positions.
    let sixteen = |part: &[i16; 16]| unsafe {
        let equal = |at| {
            _mm_cmpeq_epi16(_mm_loadu_si128(part.as_ptr().add(at).cast()), _mm_set1_epi16(wanted))
        };
        _mm_movemask_epi8(_mm_packs_epi16(equal(0), equal(8))) as u64
    };
    positions.as_chunks().0.iter().rev().fold(0, |bits, part| bits << 16 | sixteen(part))
}

#[cfg(not(target_arch = "x86_64"))]
fn equal_bits(positions: &[i16; WORD], wanted: i16) -> u64 {
    positions.iter().rev().fold(0, |bits, &position| bits << 1 | u64::from(position == wanted))
}

/// The threads among `within` that are at `wanted`.
fn mask(positions: &[i16; MAX_THREADS], within: &Range<usize>, wanted: i16) -> Mask {
    let mut mask = Mask::default();
    let words = within.start / WORD..within.end.div_ceil(WORD);
    for (word, chunk) in
        mask.iter_mut().zip(positions.as_chunks::<WORD>().0).take(words.end).skip(words.start)
    {
        *word = equal_bits(chunk, wanted);
    }
    mask
}

/// The runs of set bits.
fn runs(mask: &[u64]) -> impl Iterator<Item = Range<usize>> {
    let next = |from: usize, flip: u64| {
        let masked = |word: usize| {
            (mask[word] ^ flip) & if word == from / WORD { !0 << (from % WORD) } else { !0 }
        };
        let found = (from / WORD..mask.len()).find(|&word| masked(word) != 0)?;
        Some(found * WORD + masked(found).trailing_zeros() as usize)
    };
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = next(end, 0)?;
        end = next(start, !0).unwrap_or(mask.len() * WORD);
        Some(start..end)
    })
}

struct Block<'a> {
    launch: &'a Launch,
    row: Row,
    lanes: &'a mut Lanes,
    frame: *mut u8,
    threads: usize,
}

impl Block<'_> {
    fn run(&mut self) {
        let all = 0..self.threads.next_multiple_of(WORD);
        self.lanes.positions[self.threads..all.end].fill(position::FINISHED);
        self.advance(0..self.threads, position::START);
        let mut steps = 0;
        loop {
            while let Some(barrier) = self.plain_barrier_of_all() {
                self.advance(0..self.threads, barrier);
                steps = 0;
            }
            let (lowest, highest) = self.extremes(&all);
            if lowest == position::FINISHED {
                return;
            } else if lowest & position::BARRIER != 0 {
                self.open_barrier(&all, lowest, highest);
                steps = 0;
            } else if steps < PATIENCE {
                self.step(&all, lowest);
                steps += 1;
            } else {
                self.take_turns(&all);
                steps = 0;
            }
        }
    }

    /// The usual case, which takes one look at each thread.
    fn plain_barrier_of_all(&self) -> Option<i16> {
        let (all, first) = (&self.lanes.positions[..self.threads], self.lanes.positions[0]);
        let is_plain = first != position::FINISHED
            && first & (position::BARRIER | position::EXCHANGE) == position::BARRIER;
        (is_plain && all.iter().fold(0, |differing, &at| differing | (at ^ first)) == 0)
            .then_some(first)
    }

    /// The lowest position, and the highest of a thread that has not finished.
    fn extremes(&self, within: &Range<usize>) -> (i16, i16) {
        let positions = self.lanes.positions[within.clone()].iter();
        // Adding 1 wraps FINISHED round to the bottom.
        let widen = |(low, high): (i16, i16), &p: &i16| (low.min(p), high.max(p.wrapping_add(1)));
        let (lowest, highest) = positions.fold((i16::MAX, 0), widen);
        (lowest, highest - 1)
    }

    fn take_turns(&mut self, all: &Range<usize>) {
        let width = self.launch.kernel.module.wavefront as usize;
        for wavefront in all.clone().step_by(width).map(|first| first..first + width) {
            for _ in 0..PATIENCE {
                match self.extremes(&wavefront) {
                    (lowest, _) if lowest & position::BARRIER == 0 => self.step(&wavefront, lowest),
                    _ => break,
                }
            }
        }
    }

    fn step(&mut self, within: &Range<usize>, at: i16) {
        let mut active = mask(&self.lanes.positions, within, at);
        let width = self.launch.kernel.module.wavefront as usize;
        let lanes = u64::MAX >> (WORD - width);
        if within.len() < WORD {
            active[within.start / WORD] &= lanes << (within.start % WORD);
        }
        if at & position::EXCHANGE != 0 {
            for first in within.clone().step_by(width) {
                lanes::exchange(self.lanes, first, active[first / WORD] >> (first % WORD) & lanes);
            }
        }
        runs(&active[..within.end.div_ceil(WORD)]).for_each(|run| self.advance(run, at));
    }

    /// Threads at different barriers pass together, as on hardware.
    fn open_barrier(&mut self, all: &Range<usize>, lowest: i16, highest: i16) {
        let words = all.end / WORD;
        if lowest == highest && lowest & position::EXCHANGE == 0 {
            let waiting = mask(&self.lanes.positions, all, lowest);
            return runs(&waiting[..words]).for_each(|run| self.advance(run, lowest));
        }
        let waiting = self.lanes.positions;
        let (mut barrier, mut has_counted) = (lowest, false);
        while barrier != position::FINISHED {
            if barrier & position::EXCHANGE != 0 && !std::mem::replace(&mut has_counted, true) {
                let counts = |at: i16| at != position::FINISHED && at & position::EXCHANGE != 0;
                lanes::count(self.lanes, all.clone().filter(|&thread| counts(waiting[thread])));
            }
            runs(&mask(&waiting, all, barrier)[..words]).for_each(|run| self.advance(run, barrier));
            let later = |&at: &i16| if at > barrier { at } else { position::FINISHED };
            barrier = waiting[all.clone()].iter().map(later).fold(position::FINISHED, i16::min);
        }
    }

    /// Runs consecutive threads from a position to their next.
    fn advance(&mut self, threads: Range<usize>, from: i16) {
        let [width, height, _] = self.launch.shape.block;
        let (mut first, end) = (threads.start as u32, threads.end as u32);
        let line = if first < width { 0 } else { first / width };
        let (mut y, mut z) = if line < height { (line, 0) } else { (line % height, line / height) };
        (self.row.base, self.row.position) = (line * width, from as u32);
        while first < end {
            self.row.indices[0] = [first - self.row.base, y, z];
            self.row.end = width.min(end - self.row.base);
            call(self.launch, &self.row, self.lanes, self.frame);
            self.row.base += width;
            first = self.row.base;
            (y, z) = if y + 1 < height { (y + 1, z) } else { (0, z + 1) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_of_threads_at_a_position_cross_words() {
        let mut positions = [position::FINISHED; MAX_THREADS];
        let expected = [0..1, 3..130, 191..192];
        expected.iter().for_each(|run| positions[run.clone()].fill(6));
        assert_eq!(runs(&mask(&positions, &(0..192), 6)[..3]).collect::<Vec<_>>(), expected);
    }
}
