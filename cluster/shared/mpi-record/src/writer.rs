//! The rank's side of the record.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::fence;
use std::time::Duration;

use crate::shared::{FILE, Mapping, Note, OPEN_RUNS, RING_BYTES, RUN_BITS, Shared};
use crate::{Channel, Entry, InCall, Op, Phase, Record, SiteId, Ticket};

const NAP: Duration = Duration::from_millis(1);
/// How long a full ring may hold the rank up. Counted in naps, which stop under a debugger.
const MOST_NAPS: u32 = 10_000;

pub struct Writer {
    shared: Mapping,
    open: Box<[Option<Entry>; OPEN_RUNS]>,
    runs_opened: u64,
    scratch: Vec<u8>,
}

impl Writer {
    /// Fails if an earlier process of this rank has made the record.
    pub fn create(rank_dir: &Path) -> io::Result<Writer> {
        let file = File::create_new(rank_dir.join(FILE))?;
        file.set_len(size_of::<Shared>() as u64)?;
        let shared = Mapping::of(&file)?;
        shared.pid.store(std::process::id(), Release);
        let open = Box::new([const { None }; OPEN_RUNS]);
        Ok(Writer { shared, open, runs_opened: 0, scratch: Vec::new() })
    }

    /// Changes to the standing go between this and [`Writer::end`]. Returns a number never seen before.
    #[inline]
    pub fn begin(&mut self) -> u64 {
        let version = self.shared.version.load(Relaxed) | 1;
        self.shared.version.store(version, Relaxed);
        fence(Release);
        version
    }

    #[inline]
    pub fn end(&mut self) {
        self.shared.version.store(self.shared.version.load(Relaxed) + 1, Release);
    }

    #[inline]
    pub fn advance(&mut self) {
        self.shared.progress.store(self.shared.version.load(Relaxed), Relaxed);
    }

    pub fn set_phase(&mut self, phase: Phase, site: SiteId) {
        self.shared.phase.store(phase as u32, Relaxed);
        self.shared.phase_site.store(site, Relaxed);
    }

    /// Says that any thread may call MPI, and which are the library's own.
    pub fn allow_threads(&mut self, library_threads: &[u32]) {
        self.shared.lone_threads.store(library_threads.len() as u32 + 1, Relaxed);
        self.shared
            .library_threads
            .iter()
            .zip(library_threads)
            .for_each(|(it, &id)| it.store(id, Relaxed));
    }

    pub fn name_thread(&mut self, thread: usize, id: u32) {
        self.shared.thread_ids[thread].store(id, Relaxed);
    }

    #[inline]
    pub fn set_call(&mut self, thread: usize, call: InCall) {
        if let Some(slot) = self.shared.calls.get(thread) {
            slot.store(call);
        }
    }

    #[inline]
    pub fn set_op(&mut self, place: usize, op: Op) {
        let Some(slot) = self.shared.ops.get(place) else { return self.overflow() };
        slot.store(op);
        if place as u32 >= self.shared.ops_used.load(Relaxed) {
            self.shared.ops_used.store(place as u32 + 1, Relaxed);
        }
    }

    #[inline]
    pub fn enter(&mut self, entry: Entry) -> Ticket {
        let slot = slot_of(&entry);
        let next = self.shared.runs[slot].load(Relaxed);
        let has_room = (next + 1) >> RUN_BITS == next >> RUN_BITS;
        let repeats = has_room && self.open[slot].as_ref() == Some(&entry);
        let ticket = if repeats { next } else { self.open_run(slot, next, entry) };
        self.shared.runs[slot].store(ticket + 1, Release);
        ticket
    }

    #[cold]
    fn open_run(&mut self, slot: usize, ended: Ticket, entry: Entry) -> Ticket {
        self.runs_opened += 1;
        let ticket = self.runs_opened << RUN_BITS;
        self.append(&Note::Open { slot: slot as u8, ended, ticket, entry: &entry });
        self.open[slot] = Some(entry);
        ticket
    }

    /// It may be read before entries that were made earlier.
    pub fn record(&mut self, record: &Record) {
        self.append(&Note::Record(record));
    }

    fn append(&mut self, note: &Note<&Record, &Entry>) {
        let mut bytes = std::mem::take(&mut self.scratch);
        bytes.clear();
        bytes.extend([0; 4]);
        let Ok(mut bytes) = postcard::to_extend(note, bytes) else { return self.overflow() };
        let length = bytes.len() as u32 - 4;
        bytes[..4].copy_from_slice(&length.to_le_bytes());

        let head = self.shared.head.load(Relaxed);
        if self.wait_for_room(head + bytes.len() as u64) {
            for (place, &byte) in (head as usize..).zip(&bytes) {
                self.shared.ring[place % RING_BYTES].store(byte, Relaxed);
            }
            self.shared.head.store(head + bytes.len() as u64, Release);
        } else {
            self.overflow();
        }
        self.scratch = bytes;
    }

    fn wait_for_room(&self, end: u64) -> bool {
        for _ in 0..MOST_NAPS {
            if self.shared.overflowed.load(Relaxed) != 0 {
                break;
            }
            if end - self.shared.tail.load(Acquire) <= RING_BYTES as u64 {
                return true;
            }
            std::thread::sleep(NAP);
        }
        false
    }

    #[cold]
    fn overflow(&mut self) {
        self.shared.overflowed.store(1, Release);
    }
}

/// Entries whose order matters always share a slot.
#[inline]
fn slot_of(entry: &Entry) -> usize {
    let of_channel = |channel: &Channel| {
        channel.comm ^ (u64::from(channel.peer) << 20) ^ (u64::from(channel.tag as u32) << 2)
    };
    let key = match entry {
        Entry::Send(send) => of_channel(&send.channel),
        Entry::Receive(receive) => of_channel(&receive.channel) ^ 1,
        Entry::Collective(collective) => collective.comm ^ 2,
    };
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize % OPEN_RUNS
}
