//! The transcripts of one run's ranks, and what tells the time in them.

use std::collections::BTreeMap;
use std::ops::Range;

use haloscope_base::Address;
use haloscope_base::moment::Tick;
use haloscope_trail::record::MIX;
use haloscope_trail::transcript::{Event, Kind, Loaded};
use rustc_hash::FxHashMap;

/// An instruction, the same in all runs of a build. 0 is none.
pub type SiteId = u32;

/// A loop of two passes has these: its head three times, and its end.
const FEWEST_BEATS: u32 = 4;

#[derive(Default)]
pub struct Sites {
    all: Vec<Address>,
    ids: FxHashMap<Address, SiteId>,
}

impl Sites {
    fn id(&mut self, address: Address) -> SiteId {
        *self.ids.entry(address).or_insert_with_key(|it| {
            self.all.push(it.clone());
            self.all.len() as SiteId
        })
    }

    pub fn address(&self, site: SiteId) -> Option<&Address> {
        self.all.get(site.checked_sub(1)? as usize)
    }

    pub(crate) fn offset(&self, site: SiteId) -> u64 {
        self.address(site).map_or(0, |it| it.offset)
    }
}

/// Each event has a [`SiteId`] in the place of its instruction.
#[derive(Default)]
pub struct Transcript {
    pub(crate) ranks: Vec<Vec<Event>>,
}

#[derive(Default)]
struct Loop {
    /// By rank.
    beats: BTreeMap<usize, u32>,
    cycles: BTreeMap<usize, u64>,
    communicates: bool,
}

pub(crate) fn site(event: &Event) -> SiteId {
    event.pc() as SiteId
}

/// Round numbers differ only in their high bits, which a product alone would lose.
pub(crate) fn mixed(bits: u64) -> u64 {
    let wide = u128::from(bits ^ MIX) * u128::from(MIX);
    (wide >> 64) as u64 ^ wide as u64
}

impl Transcript {
    pub fn add_rank(&mut self, mut events: Vec<Event>, modules: &[Loaded], sites: &mut Sites) {
        let mut known = FxHashMap::default();
        for event in events.iter_mut().filter(|it| it.kind() != Kind::Thread) {
            let pc = event.pc();
            let id = *known.entry(pc).or_insert_with(|| {
                let module = modules.iter().filter(|it| it.pc <= pc).max_by_key(|it| it.pc);
                module.map_or(0, |it| {
                    sites.id(Address { offset: it.first.offset + pc - it.pc, ..it.first.clone() })
                })
            });
            *event = event.with_pc(id.into());
        }
        self.ranks.push(events);
    }

    pub fn is_empty(&self) -> bool {
        self.ranks.iter().any(Vec::is_empty)
    }

    pub fn events(&self) -> usize {
        self.ranks.iter().map(Vec::len).sum()
    }

    /// Whether every rank has exited.
    pub fn is_over(&self) -> bool {
        self.ranks
            .iter()
            .all(|it| it.last().is_some_and(|it| it.kind() == Kind::End && it.more == 1))
    }

    /// A rank's events, each with the beat in which it lies.
    pub(crate) fn timed(&self, rank: usize, beat: SiteId) -> impl Iterator<Item = (u32, &Event)> {
        self.ranks[rank].iter().scan(0, move |now, event| {
            if event.kind() == Kind::Beat && site(event) == beat {
                *now = event.more as u32;
            }
            Some((*now, event))
        })
    }

    fn loops(&self) -> BTreeMap<SiteId, Loop> {
        let mut loops = BTreeMap::<_, Loop>::new();
        for (rank, events) in self.ranks.iter().enumerate() {
            for event in events.iter().filter(|it| it.kind() == Kind::Loop) {
                let one = loops.entry(site(event)).or_default();
                one.beats.insert(rank, event.more as u32);
                one.cycles.insert(rank, event.bits);
                one.communicates |= event.address != 0;
            }
        }
        loops
    }

    /// The loop over time, or 0. A loop over cells has other passes in a `reference` that has ended.
    pub fn time_loop(&self, reference: Option<&Transcript>) -> SiteId {
        let (loops, theirs) = (
            self.loops(),
            reference.filter(|it| it.is_over() && self.is_over()).map(Transcript::loops),
        );
        let cycles = |it: &Loop| it.cycles.values().sum::<u64>();
        let total: u64 = loops.values().map(cycles).sum();
        let fits = |(site, it): &(&SiteId, &Loop)| {
            let first = it.beats.get(&0).copied().unwrap_or(0);
            let is_shared = |all: &BTreeMap<SiteId, Loop>| {
                all.get(site).is_some_and(|it| it.beats.get(&0) == Some(&first))
            };
            it.beats.len() == self.ranks.len()
                && it.beats.values().all(|&beats| {
                    if self.is_over() { beats == first && beats >= FEWEST_BEATS } else { beats > 0 }
                })
                && (theirs.as_ref().is_none_or(is_shared)
                    || it.communicates && 2 * cycles(it) > total)
        };
        let weight = |it: &Loop| cycles(it) * if it.communicates { 100 } else { 1 };
        loops.iter().filter(fits).max_by_key(|it| weight(it.1)).map_or(0, |it| *it.0)
    }

    /// Whether the run has got beyond its start, and into a loop in which the ranks talk.
    pub fn has_stepped(&self) -> bool {
        self.loops().get(&self.time_loop(None)).is_some_and(|it| it.communicates)
    }

    /// The reduction that rank 0 has made most often, if that is more often than `beat`.
    pub fn finer_beat(&self, beat: SiteId) -> Option<SiteId> {
        let (loops, events) = (self.loops(), self.ranks.first()?.iter());
        let others = events.filter(|it| it.kind() == Kind::Beat && !loops.contains_key(&site(it)));
        others
            .max_by_key(|it| it.more)
            .filter(|it| it.more > 4 * u64::from(self.last(beat)))
            .map(site)
    }

    /// The last beat that all ranks have begun.
    pub fn last(&self, beat: SiteId) -> u32 {
        let of_rank = |events: &Vec<Event>| {
            events
                .iter()
                .rfind(|it| it.kind() == Kind::Beat && site(it) == beat)
                .map_or(0, |it| it.more as u32)
        };
        self.ranks.iter().map(of_rank).min().unwrap_or(0)
    }

    /// Of the values that were stored in these beats, whatever their order.
    pub fn digest(&self, beat: SiteId, beats: &Range<u32>) -> u64 {
        let all = (0..self.ranks.len()).flat_map(|rank| self.timed(rank, beat));
        let stores = all.filter(|it| it.1.kind() == Kind::Store && beats.contains(&it.0));
        stores.fold(0, |sum, it| sum.wrapping_add(mixed(it.1.bits)))
    }

    /// When rank 0 began this beat, or the first after it that is here.
    pub fn start_of(&self, beat: SiteId, number: u32) -> Option<Tick> {
        let begun = self.timed(0, beat).find(|it| it.0 >= number.max(1))?;
        Some(Tick::on_main_thread(begun.1.bits))
    }

    /// How many beats have all their reductions and output here.
    pub fn reached(&self, beat: SiteId) -> u32 {
        let full =
            |rank| self.timed(rank, beat).find(|it| it.1.kind() == Kind::Full).map(|it| it.0);
        (0..self.ranks.len())
            .filter_map(full)
            .fold(self.last(beat) + u32::from(self.is_over()), u32::min)
    }

    /// The beats of which every rank has transcribed everything.
    pub fn whole(&self, beat: SiteId) -> Range<u32> {
        let of_rank = |rank| {
            let mut rest =
                self.timed(rank, beat).skip_while(|it| it.1.kind() != Kind::Begin).peekable();
            let mut range = rest.peek().map_or(0..0, |it| it.0..it.0);
            for (now, event) in rest {
                range.end = now;
                if event.kind() == Kind::End {
                    return range.start..now + event.more as u32;
                }
            }
            range
        };
        let all = (0..self.ranks.len()).map(of_rank);
        all.reduce(|a, b| a.start.max(b.start)..a.end.min(b.end)).unwrap_or(0..0)
    }
}
