//! What a rank remembers of the messages that it has sent.

use bytemuck::{Pod, Zeroable};

use crate::record::TICKETS;
use crate::table;
use crate::walk::{CELLS, Head, Memory};

pub const ENTRIES: u64 = table::END;
pub const MOST_ENTRIES: usize = 8192;
pub const END: u64 = ENTRIES + (MOST_ENTRIES * size_of::<Entry>()) as u64;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Entry {
    /// Of its first word. The others follow.
    pub ticket: u64,
    /// 0 for a vacant entry.
    pub words: u64,
    /// The address of its [`Run`]s, and their number.
    pub runs: u64,
    pub run_count: u64,
    pub pc: u64,
    pub clock: u64,
    pub peer: u64,
}

impl Entry {
    fn run(&self, memory: &impl Memory, index: u64) -> Option<Run> {
        memory.read(self.runs + index * size_of::<Run>() as u64)
    }

    /// The size and the trail of each.
    pub fn values(self, memory: &impl Memory) -> impl Iterator<Item = (u64, Head)> {
        let runs = (0..self.run_count).map_while(move |index| self.run(memory, index));
        let runs = runs.filter(move |run| run.count <= self.words);
        runs.flat_map(|run| (0..run.count).map(move |index| (4 * run.width, run.nth(index))))
    }
}

/// Values that follow each other in a message, and whose trails differ by even steps.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Run {
    pub first_word: u64,
    pub count: u64,
    /// In words.
    pub width: u64,
    pub head: Head,
    pub stamp_step: u64,
    pub cell_steps: [u64; CELLS],
}

impl Run {
    fn nth(&self, index: u64) -> Head {
        let along = |first: u64, step: u64| first.wrapping_add(step.wrapping_mul(index));
        let cells = std::array::from_fn(|it| along(self.head.cells[it], self.cell_steps[it]));
        Head { stamp: along(self.head.stamp, self.stamp_step), cells, ..self.head }
    }
}

/// Adds the value that starts at `word` of a message.
pub fn extend(runs: &mut Vec<Run>, word: u64, width: u64, head: Head) {
    let follows = |last: &&mut Run| last.first_word + last.count * width == word;
    if let Some(last) = runs.last_mut().filter(|it| it.width == width).filter(follows) {
        if last.count == 1 {
            last.stamp_step = head.stamp.wrapping_sub(last.head.stamp);
            last.cell_steps =
                std::array::from_fn(|it| head.cells[it].wrapping_sub(last.head.cells[it]));
        }
        if last.nth(last.count) == head {
            last.count += 1;
            return;
        }
    }
    runs.push(Run { first_word: word, count: 1, width, head, ..Run::zeroed() });
}

/// Another process's journal, as it stood when it was opened.
pub struct Journal(Vec<(u64, Entry)>);

impl Journal {
    pub fn open(memory: &impl Memory) -> Journal {
        const AT_ONCE: usize = 256;
        let places = (ENTRIES..END).step_by(size_of::<Entry>());
        let pages = places.clone().step_by(AT_ONCE);
        let entries = pages.map_while(|at| memory.read::<[Entry; AT_ONCE]>(at)).flatten();
        Journal(places.zip(entries).filter(|(_, entry)| entry.words > 0).collect())
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        self.0.iter().map(|it| it.1)
    }

    /// The message that had this ticket, and the size and trail of the value that it stood for.
    pub fn find(&self, memory: &impl Memory, ticket: u64) -> Option<(Entry, u64, Head)> {
        let word_in = |entry: &Entry| ticket.wrapping_sub(entry.ticket) % TICKETS;
        let &(place, entry) = self.0.iter().find(|(_, entry)| word_in(entry) < entry.words)?;
        let word = word_in(&entry);
        let run = |index| entry.run(memory, index);
        let (mut low, mut high) = (0, entry.run_count);
        while high - low > 1 {
            let middle = low.midpoint(high);
            *(if run(middle)?.first_word <= word { &mut low } else { &mut high }) = middle;
        }
        let found = run(low).filter(|_| high > 0).and_then(|run| {
            let index = word.checked_sub(run.first_word)?.checked_div(run.width)?;
            (index < run.count).then(|| (4 * run.width, run.nth(index)))
        });
        let (size, head) = found.unwrap_or((4, Head::default()));
        // A rank that is running may have dropped the entry meanwhile.
        (memory.read(place) == Some(entry)).then_some((entry, size, head))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packed_column_is_one_run() {
        let head = |row: u64, path| Head {
            path,
            cells: [4096 + 8 * row, 90_000 - 400 * row, 0, 0, 0],
            ..Head::default()
        };
        let mut runs = Vec::new();
        (0..50).for_each(|row| extend(&mut runs, 2 * row, 2, head(row, 7 + row / 49)));
        assert_eq!(Vec::from_iter(runs.iter().map(|run| run.count)), [49, 1]);
        assert_eq!(runs[0].nth(31), head(31, 7));
    }
}
