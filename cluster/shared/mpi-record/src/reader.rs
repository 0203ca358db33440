//! The agent's side of the record. Reading never stops the rank.

use std::fs::File;
use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::fence;
use std::time::Duration;

use crate::rest::Rest;
use crate::shared::{FILE, Mapping, Note, OPEN_RUNS, RING_BYTES, RUN_BITS};
use crate::{Entry, InCall, Mode, Op, OpKind, Record, Standing, Ticket, task};

/// A library that has spun for this many clock ticks in one call is not about to buffer it.
const SETTLING_TICKS: u64 = 2;
/// Only after this long is it worth asking what each thread is doing.
const AT_REST: Duration = Duration::from_millis(150);

pub struct Update {
    /// What is new since the last reading, in the rank's order for each channel.
    pub records: Vec<Record>,
    pub standing: Standing,
    /// The ring is filling fast, so the next reading should come soon.
    pub crowded: bool,
}

pub struct Reader {
    shared: Mapping,
    /// Each open run, with the first ticket not yet reported.
    open: Vec<Option<(Entry, Ticket)>>,
    version: Option<u64>,
    rest: Rest,
    /// The waiting threads' ticks when they were first seen in their calls.
    ticks_before: Option<Vec<u64>>,
    damaged: bool,
}

impl Reader {
    /// There is no record until the rank's first MPI call.
    pub fn open(rank_dir: &Path) -> Option<Reader> {
        let file = File::options().read(true).write(true).open(rank_dir.join(FILE)).ok()?;
        let shared = Mapping::of(&file).ok().filter(|shared| shared.pid.load(Acquire) != 0)?;
        let (open, rest) = (vec![None; OPEN_RUNS], Rest::new(0));
        Some(Reader { shared, open, version: None, rest, ticks_before: None, damaged: false })
    }

    pub fn read(&mut self) -> Update {
        let pid = self.shared.pid.load(Relaxed);
        let process = task::of(pid, pid).filter(|task| task.state != 'Z');

        let version = self.shared.version.load(Acquire);
        let (mut standing, threads) = self.standing();
        let crowded = self.unread() > RING_BYTES as u64 / 8;
        let records = self.drain();
        fence(Acquire);
        let whole = version.is_multiple_of(2) && version == self.shared.version.load(Relaxed);

        standing.steady = whole && self.version == Some(version);
        if !standing.steady {
            self.ticks_before = None;
        }
        self.version = Some(version);
        standing.overflowed = self.damaged || self.shared.overflowed.load(Acquire) != 0;
        standing.gone = process.is_none();
        let lone = self.shared.lone_threads.load(Relaxed);
        standing.threaded = lone > 0 && process.is_some_and(|process| process.threads > lone);
        let tasks: Option<Vec<_>> = threads.iter().map(|&it| task::of(pid, it)).collect();
        if let Some(tasks) = tasks.filter(|it| !it.is_empty()) {
            let before =
                self.ticks_before.get_or_insert_with(|| tasks.iter().map(|it| it.ticks).collect());
            standing.settled = tasks
                .iter()
                .zip(before)
                .all(|(it, before)| it.state == 'S' || it.ticks >= *before + SETTLING_TICKS);
            let polling = standing.calls.iter().zip(&tasks).filter(|it| it.0.mode == Mode::Polling);
            let ticks = polling.map(|it| it.1.ticks).reduce(|sum, it| sum + it);
            standing.is_spinning = ticks.is_some_and(|it| self.rest.is_spinning(version, it));
        }
        if standing.threaded && standing.waited > AT_REST && !threads.is_empty() {
            let library = self.shared.library_threads.iter().map(|it| it.load(Relaxed));
            standing.others = self.rest.others(pid, &Vec::from_iter(library.chain(threads)));
        }
        Update { records, standing, crowded }
    }

    /// Also gives the thread of each call.
    fn standing(&mut self) -> (Standing, Vec<u32>) {
        let shared = &*self.shared;
        let progress = shared.progress.load(Relaxed);
        if progress != self.rest.progress {
            self.rest = Rest::new(progress);
        }
        let (calls, threads): (Vec<_>, Vec<_>) = (shared.calls.iter().zip(&shared.thread_ids))
            .filter_map(|(call, id)| Some((call.load::<InCall>()?, id.load(Relaxed))))
            .filter(|(call, _)| call.mode != Mode::Outside)
            .unzip();
        let used = shared.ops.iter().take(shared.ops_used.load(Relaxed) as usize);
        let mut pending: Vec<Op> =
            used.filter_map(|op| op.load::<Op>()).filter(|op| op.kind != OpKind::Vacant).collect();
        pending.sort_unstable_by_key(|op| op.order);
        // Each poll has a serial of its own, and a loop may take several requests in turn.
        if let Some(poll) = calls.iter().find(|it| it.mode == Mode::Polling) {
            pending
                .iter_mut()
                .filter(|it| it.waiter > progress)
                .for_each(|it| it.waiter = poll.serial);
        }
        let standing = Standing {
            phase: bytemuck::checked::try_cast(shared.phase.load(Relaxed)).unwrap_or_default(),
            phase_site: shared.phase_site.load(Relaxed),
            calls,
            pending,
            waited: self.rest.since.elapsed(),
            ..Standing::default()
        };
        (standing, threads)
    }

    fn unread(&self) -> u64 {
        self.shared.head.load(Acquire).wrapping_sub(self.shared.tail.load(Relaxed))
    }

    fn drain(&mut self) -> Vec<Record> {
        // Taken before the ring, so that whatever a counted entry refers to is in the ring already.
        let counted = self.shared.runs.each_ref().map(|next| next.load(Acquire));
        let tail = self.shared.tail.load(Relaxed);
        let length = self.unread().min(RING_BYTES as u64);
        let bytes: Vec<u8> = (0..length)
            .map(|n| self.shared.ring[tail.wrapping_add(n) as usize % RING_BYTES].load(Relaxed))
            .collect();
        self.shared.tail.store(tail.wrapping_add(length), Release);

        let mut records = Vec::new();
        // A wild pointer in the program can reach the mapping.
        self.damaged |= self.decode(&bytes, &mut records).is_none();
        for (slot, next) in counted.into_iter().enumerate() {
            records.extend(self.catch_up(slot, next));
        }
        records
    }

    fn decode(&mut self, mut bytes: &[u8], records: &mut Vec<Record>) -> Option<()> {
        while let Some((length, rest)) = bytes.split_first_chunk() {
            let (note, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            bytes = rest;
            match postcard::from_bytes::<Note>(note).ok()? {
                Note::Record(record) => records.push(record),
                Note::Open { slot, ended, ticket, entry } => {
                    records.extend(self.catch_up(slot.into(), ended));
                    self.open[usize::from(slot)] = Some((entry, ticket));
                }
            }
        }
        Some(())
    }

    /// Reports the repeats of an open run up to the ticket `next`, if that is of the same run.
    fn catch_up(&mut self, slot: usize, next: Ticket) -> Option<Record> {
        let (entry, seen) = self.open[slot].as_mut()?;
        (next >> RUN_BITS == *seen >> RUN_BITS && next > *seen).then(|| {
            let ticket = std::mem::replace(seen, next);
            Record::Run { entry: entry.clone(), ticket, count: next - ticket }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Amount, Channel, Transfer, Writer};

    fn send(tag: i32, count: u64) -> Entry {
        let (channel, amount) = (Channel { comm: 1, peer: 0, tag }, Amount { signature: 1, count });
        Entry::Send(Transfer { channel, amount, site: 1, in_order: true })
    }

    fn pair() -> (Writer, Reader, tempfile::TempDir) {
        let dir = tempfile::tempdir().unwrap();
        (Writer::create(dir.path()).unwrap(), Reader::open(dir.path()).unwrap(), dir)
    }

    fn entries(update: Update) -> impl Iterator<Item = Entry> {
        update.records.into_iter().flat_map(|record| match record {
            Record::Run { entry, count, .. } => std::iter::repeat_n(entry, count as usize),
            other => panic!("{other:?}"),
        })
    }

    #[test]
    fn repeats_take_no_room() {
        let (mut writer, mut reader, _dir) = pair();
        let first = writer.enter(send(0, 8));
        (1..1_000_000).for_each(|_| _ = writer.enter(send(0, 8)));
        assert!(reader.unread() < 100);
        let run = Record::Run { entry: send(0, 8), ticket: first, count: 1_000_000 };
        assert_eq!(reader.read().records, [run]);
        assert_eq!(reader.read().records, []);
    }

    #[test]
    fn a_channel_keeps_its_order_while_the_ring_wraps_under_the_reader() {
        const SENDS: u64 = 300_000;
        let (mut writer, mut reader, _dir) = pair();
        let rank = std::thread::spawn(move || {
            (0..SENDS).for_each(|n| _ = writer.enter(send(0, n / 2)));
        });
        let mut seen = 0;
        while seen < SENDS {
            let update = reader.read();
            assert!(!update.standing.overflowed);
            for entry in entries(update) {
                assert_eq!(entry, send(0, seen / 2));
                seen += 1;
            }
        }
        rank.join().unwrap();
    }

    #[test]
    fn a_standing_is_steady_only_when_whole_and_seen_twice() {
        let (mut writer, mut reader, _dir) = pair();
        let mut twice = || [reader.read().standing.steady, reader.read().standing.steady];
        writer.begin();
        assert_eq!(twice(), [false, false]);
        writer.end();
        assert_eq!(twice(), [false, true]);
    }

    #[test]
    fn rubbish_in_the_ring_marks_the_record_as_incomplete() {
        let (_writer, mut reader, _dir) = pair();
        reader.shared.ring[..8].iter().for_each(|byte| byte.store(0xff, Relaxed));
        reader.shared.head.store(8, Relaxed);
        assert!(reader.read().standing.overflowed);
    }

    #[test]
    fn fuzz_the_ring() {
        let (mut writer, mut reader, _dir) = pair();
        [0, 0, 1, 2].into_iter().for_each(|n| _ = writer.enter(send(n % 2, n as u64)));
        let ring = |reader: &Reader| {
            Vec::from_iter(
                reader.shared.ring[..reader.unread() as usize]
                    .iter()
                    .map(|byte| byte.load(Relaxed)),
            )
        };
        let samples = [ring(&reader)];
        haloscope_fuzz::bytes(&samples, |bytes| {
            let mut records = Vec::new();
            reader.decode(bytes, &mut records);
            (0..OPEN_RUNS).filter_map(|slot| reader.catch_up(slot, 9)).count()
        });
    }

    #[test]
    fn fuzz_the_head_of_the_mapping() {
        use std::os::unix::fs::FileExt;
        let (mut writer, mut reader, dir) = pair();
        writer.enter(send(0, 8));
        let path = dir.path().join(FILE);
        let file = File::options().write(true).open(&path).unwrap();
        let samples = [&std::fs::read(&path).unwrap()[..96]];
        haloscope_fuzz::bytes(&samples, |bytes| {
            file.write_all_at(&bytes[..bytes.len().min(4096)], 0).unwrap();
            reader.read()
        });
    }
}
