//! The order that streams and events promise, as vector clocks, and the work that has yet to land.

use std::collections::{HashMap, VecDeque};
use std::time::Instant;

use crate::error::{Code, Result};
use crate::rows::Transfer;

/// Older work of a stream that nobody waits for is taken to have finished.
const MOST_PENDING: usize = 4096;
/// Handles below this are `hipStreamLegacy` and the like.
const FIRST_HANDLE: usize = 0x1000;
pub const NON_BLOCKING: u32 = 1;

/// Names a piece of work. Later work has a higher one.
pub type Ticket = u64;

/// For each stream, its last work that is known to have finished.
#[derive(Clone, Debug, Default)]
pub struct Clock(Vec<Ticket>);

impl Clock {
    fn at(&self, stream: usize) -> Ticket {
        self.0.get(stream).copied().unwrap_or(0)
    }

    pub fn covers(&self, stream: usize, ticket: Ticket) -> bool {
        ticket <= self.at(stream)
    }

    fn advance(&mut self, stream: usize, ticket: Ticket) {
        if self.0.len() <= stream {
            self.0.resize(stream + 1, 0);
        }
        self.0[stream] = self.0[stream].max(ticket);
    }

    pub fn join(&mut self, other: &Clock) {
        other.0.iter().enumerate().for_each(|(stream, &ticket)| self.advance(stream, ticket));
    }
}

pub struct Stream {
    pub device: usize,
    pub flags: u32,
    is_default: bool,
    /// Its work, and all that comes before that.
    pub clock: Clock,
    /// The work that the host has not waited for.
    pending: VecDeque<Ticket>,
}

#[derive(Default)]
pub struct Event {
    pub flags: u32,
    pub clock: Clock,
    pub time: Option<Instant>,
}

pub enum Late {
    Transfer(Transfer, u64),
    /// Sets this event's time.
    Stamp(usize),
}

#[derive(Default)]
pub struct Streams {
    /// A destroyed stream's slot is used again, which rising tickets make safe.
    slots: Vec<Option<Stream>>,
    handles: HashMap<usize, usize>,
    last_handle: usize,
    pub events: HashMap<usize, Event>,
    /// What the host has waited for.
    pub host: Clock,
    late: VecDeque<(usize, Ticket, Late)>,
}

impl Streams {
    pub fn new_handle(&mut self) -> usize {
        self.last_handle = self.last_handle.max(FIRST_HANDLE) + 16;
        self.last_handle
    }

    fn add(&mut self, device: usize, flags: u32, is_default: bool) -> usize {
        let slot = self.slots.iter().position(Option::is_none).unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        let (clock, pending) = Default::default();
        self.slots[slot] = Some(Stream { device, flags, is_default, clock, pending });
        slot
    }

    pub fn create(&mut self, device: usize, flags: u32) -> usize {
        let (slot, handle) = (self.add(device, flags, false), self.new_handle());
        self.handles.insert(handle, slot);
        handle
    }

    /// The host must have waited for it.
    pub fn destroy(&mut self, handle: usize) -> Result {
        self.slots[self.handles.remove(&handle).ok_or(Code::INVALID_HANDLE)?] = None;
        Ok(())
    }

    fn live(&self) -> impl Iterator<Item = (usize, &Stream)> {
        self.slots.iter().enumerate().filter_map(|(slot, stream)| Some((slot, stream.as_ref()?)))
    }

    /// The slot of a handle, or of the default stream of `device`.
    pub fn find(&mut self, handle: usize, device: usize) -> Result<usize> {
        if handle >= FIRST_HANDLE {
            return self.handles.get(&handle).copied().ok_or(Code::INVALID_HANDLE);
        }
        let known = self.live().find(|(_, s)| s.is_default && s.device == device).map(|(i, _)| i);
        Ok(known.unwrap_or_else(|| self.add(device, 0, true)))
    }

    pub fn get(&mut self, slot: usize) -> &mut Stream {
        self.slots[slot].as_mut().expect("slots come from `find`")
    }

    /// What the next work on this stream will wait for.
    pub fn before_next(&mut self, slot: usize) -> Clock {
        let Stream { device, flags, is_default, .. } = *self.get(slot);
        let mut clock = self.host.clone();
        for (other_slot, other) in self.live() {
            // The default stream and the blocking streams of a device wait for each other.
            let blocks = (flags | other.flags) & NON_BLOCKING == 0 && other.device == device;
            if other_slot == slot || (blocks && (is_default || other.is_default)) {
                clock.join(&other.clock);
            }
        }
        clock
    }

    /// All the work of a device.
    pub fn of_device(&self, device: usize) -> Clock {
        let mut clock = Clock::default();
        self.live().filter(|(_, s)| s.device == device).for_each(|(_, s)| clock.join(&s.clock));
        clock
    }

    /// Adds work, and returns its clock.
    pub fn issue(&mut self, slot: usize, ticket: Ticket) -> Clock {
        let mut clock = self.before_next(slot);
        clock.advance(slot, ticket);
        let stream = self.get(slot);
        stream.clock = clock.clone();
        if stream.pending.len() == MOST_PENDING {
            stream.pending.pop_front();
        }
        stream.pending.push_back(ticket);
        clock
    }

    /// The earliest work that may still be running when `clock` has been reached.
    pub fn earliest_unordered(&self, clock: &Clock) -> Option<Ticket> {
        let first = |(slot, stream): (usize, &Stream)| {
            stream.pending.get(stream.pending.partition_point(|&t| clock.covers(slot, t))).copied()
        };
        self.live().filter_map(first).min()
    }

    pub fn put_off(&mut self, slot: usize, ticket: Ticket, work: Late) {
        self.late.push_back((slot, ticket, work));
        if self.late.len() > MOST_PENDING {
            let (.., oldest) = self.late.pop_front().expect("it is not empty");
            self.perform(oldest);
        }
    }

    pub fn is_waiting_to_land(&self, clock: &Clock) -> bool {
        self.late.iter().any(|(slot, ticket, _)| clock.covers(*slot, *ticket))
    }

    /// Lands the work that `clock` covers, in the order of issue.
    pub fn land(&mut self, clock: &Clock) {
        for (slot, ticket, work) in std::mem::take(&mut self.late) {
            if clock.covers(slot, ticket) {
                self.perform(work);
            } else {
                self.late.push_back((slot, ticket, work));
            }
        }
    }

    fn perform(&mut self, work: Late) {
        match work {
            Late::Transfer(transfer, pc) => transfer.perform(pc),
            Late::Stamp(handle) => {
                if let Some(event) = self.events.get_mut(&handle) {
                    event.time = Some(Instant::now());
                }
            }
        }
    }

    pub fn host_waits_for(&mut self, clock: &Clock) {
        self.land(clock);
        self.host.join(clock);
        for (slot, stream) in self.slots.iter_mut().enumerate() {
            if let Some(Stream { pending, .. }) = stream {
                pending.drain(..pending.partition_point(|&ticket| clock.covers(slot, ticket)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stream(streams: &mut Streams, device: usize, flags: u32) -> usize {
        let handle = streams.create(device, flags);
        streams.find(handle, device).unwrap()
    }

    #[test]
    fn the_default_stream_orders_only_the_blocking_streams_of_its_device() {
        let mut streams = Streams::default();
        let others = [(0, 0), (0, NON_BLOCKING), (1, 0)].map(|(d, f)| stream(&mut streams, d, f));
        for (slot, ticket) in others.into_iter().zip(1..) {
            streams.issue(slot, ticket);
        }
        let default = streams.find(0, 0).unwrap();
        let clock = streams.issue(default, 4);
        assert_eq!(others.map(|slot| clock.at(slot)), [1, 0, 0]);
        assert_eq!(streams.earliest_unordered(&clock), Some(2));
    }

    #[test]
    fn what_the_host_has_waited_for_precedes_all_later_work() {
        let mut streams = Streams::default();
        let [one, other] = [(); 2].map(|()| stream(&mut streams, 0, 0));
        let first = streams.issue(one, 1);
        assert!(!streams.issue(other, 2).covers(one, 1));
        streams.host_waits_for(&first);
        assert!(streams.issue(other, 3).covers(one, 1));
    }
}
