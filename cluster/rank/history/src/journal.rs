//! The trails of the values in the latest messages of each shape.

use std::collections::{BTreeMap, VecDeque};
use std::hash::BuildHasher;
use std::sync::Mutex;

use haloscope_trail::journal::{ENTRIES, Entry, MOST_ENTRIES, Run};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::locked;

/// A ghost nearly always holds one of the last few messages that were packed as it was.
const MOST_ALIKE: usize = 4;
const MOST_BYTES: usize = 64 << 20;

struct Kept {
    place: usize,
    shape: u64,
    runs: Box<[Run]>,
}

struct Journal {
    by_age: BTreeMap<u64, Kept>,
    by_shape: FxHashMap<u64, VecDeque<u64>>,
    vacant: Vec<usize>,
    bytes: usize,
    count: u64,
}

static JOURNAL: Mutex<Journal> = Mutex::new(Journal {
    by_age: BTreeMap::new(),
    by_shape: FxHashMap::with_hasher(FxBuildHasher),
    vacant: Vec::new(),
    bytes: 0,
    count: 0,
});

fn publish(place: usize, entry: Entry) {
    // SAFETY: the place is one of the table's, and the lock is held.
    unsafe { (ENTRIES as *mut Entry).add(place).write_volatile(entry) };
}

impl Journal {
    fn forget(&mut self, age: u64) {
        let Some(Kept { place, shape, runs }) = self.by_age.remove(&age) else { return };
        publish(place, Entry::default());
        self.vacant.push(place);
        self.bytes -= size_of_val(&*runs);
        let alike = self.by_shape.entry(shape).or_default();
        alike.retain(|&it| it != age);
        if alike.is_empty() {
            self.by_shape.remove(&shape);
        }
    }
}

pub fn keep(entry: Entry, runs: Vec<Run>) {
    // The buffer may be another at each step, but what is packed into it is not.
    let homes = runs.iter().map(|run| {
        if run.head.cells[1] == 0 { &run.head.cells[..1] } else { &run.head.cells[1..] }
    });
    let shape = FxBuildHasher.hash_one((entry.pc, entry.peer, entry.words, Vec::from_iter(homes)));
    let (mut journal, runs) = (locked(&JOURNAL), runs.into_boxed_slice());
    if let Some(alike) = journal.by_shape.get(&shape).filter(|it| it.len() == MOST_ALIKE) {
        let oldest = alike[0];
        journal.forget(oldest);
    }
    journal.bytes += size_of_val(&*runs);
    while journal.by_age.len() == MOST_ENTRIES || journal.bytes > MOST_BYTES {
        let Some((&oldest, _)) = journal.by_age.first_key_value() else { break };
        journal.forget(oldest);
    }
    let place = journal.vacant.pop().unwrap_or(journal.by_age.len());
    publish(place, Entry { runs: runs.as_ptr() as u64, run_count: runs.len() as u64, ..entry });
    journal.count += 1;
    let age = journal.count;
    journal.by_shape.entry(shape).or_default().push_back(age);
    journal.by_age.insert(age, Kept { place, shape, runs });
}
