//! What can be compared outside the beats that were transcribed: the output, and the samples.

use std::collections::{BTreeMap, BTreeSet};

use haloscope_trail::transcript::{Event, Kind, Reduction, WIDE, are_close, lot, rounding};
use rustc_hash::FxHashMap;

use crate::matching::note_scale;
use crate::transcript::{SiteId, Sites, Transcript, site};

/// A rank that prints no more than this at a line, in a beat, tells of itself.
const MOST_FOR_OWN: usize = 16;

/// A value that the reference has printed or written, and the run has not.
#[derive(Clone, Copy, Debug)]
pub struct Difference {
    pub site: SiteId,
    /// What has computed it, or brought it from another rank.
    pub origin: SiteId,
    pub beat: u32,
    pub right: f64,
}

/// The instructions whose sampled results are not all in the run.
#[derive(Clone, Debug, Default)]
pub struct Sampled {
    pub differing: BTreeSet<SiteId>,
    pub inexact: BTreeSet<SiteId>,
    /// Of the run.
    pub stores: u64,
    pub growth: Option<Growth>,
}

impl Transcript {
    /// Each with its rank, its beat and its origin.
    fn outputs(&self, beat: SiteId) -> impl Iterator<Item = (usize, u32, &Event, SiteId)> {
        let mut origin = 0;
        let all = (0..self.ranks.len())
            .flat_map(move |rank| self.timed(rank, beat).map(move |(now, it)| (rank, now, it)));
        all.filter_map(move |(rank, now, event)| {
            origin = if event.kind() == Kind::Caller { site(event) } else { origin };
            (event.kind() == Kind::Output).then_some((rank, now, event, origin))
        })
    }

    /// The instructions at which each rank prints a few numbers of its own.
    pub fn printed_by_rank(&self, beat: SiteId) -> BTreeSet<SiteId> {
        let mut counts = BTreeMap::<SiteId, BTreeMap<usize, BTreeMap<u32, usize>>>::new();
        self.outputs(beat).for_each(|(rank, now, it, _)| {
            *counts.entry(site(it)).or_default().entry(rank).or_default().entry(now).or_default() +=
                1
        });
        counts.retain(|_, ranks| {
            ranks.len() > 1
                && ranks.values().flat_map(BTreeMap::values).all(|&it| it <= MOST_FOR_OWN)
        });
        counts.into_keys().collect()
    }

    fn samples(&self, beat: SiteId) -> BTreeMap<u32, Vec<(&Event, &[Event])>> {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for part in self.ranks.iter().flat_map(|it| {
            it.chunk_by(|a, b| is_in_sample(b) && (a.kind() == Kind::Sample || is_in_sample(a)))
        }) {
            if part[0].kind() == Kind::Sample && site(&part[0]) == beat {
                all.entry(part[0].more as u32).or_default().push((&part[0], &part[1..]));
            }
        }
        all.retain(|&now, it| {
            it.len() == self.ranks.len() && (self.is_over() || now + 1 < self.last(beat))
        });
        all
    }
}

fn is_in_sample(event: &Event) -> bool {
    matches!(event.kind(), Kind::Sampled | Kind::Counted)
}

/// How much of the run's work there is for each unit of the reference's.
#[derive(Clone, Copy, Debug)]
pub struct Growth {
    pub times: f64,
    /// How often the reference runs a usual line.
    pub cells: u64,
}

/// From each line's stores, in the run and in the reference. The median leaves out a GPU's idle threads.
pub(crate) fn growth(counts: impl Iterator<Item = [u64; 2]>) -> Option<Growth> {
    let counts = Vec::from_iter(counts.filter(|it| it[0] > 0 && it[1] >= 8));
    let mut sizes = Vec::from_iter(counts.iter().map(|it| it[1]));
    sizes.sort_unstable();
    let usual = *sizes.get(sizes.len() * 2 / 3)?;
    let large = counts.iter().filter(|it| 4 * it[1] >= usual);
    let mut all =
        Vec::from_iter(large.map(|it| Growth { times: it[0] as f64 / it[1] as f64, cells: usual }));
    all.sort_by(|a, b| a.times.total_cmp(&b.times));
    all.get((all.len() - 1) / 2).copied()
}

/// `values` are in order.
fn has_close(values: &[f64], value: f64, flags: u8, scale: f64) -> bool {
    let at = values.partition_point(|it| it.total_cmp(&value).is_lt());
    let near =
        values[at.saturating_sub(1)..].iter().take(2).chain(values.first()).chain(values.last());
    near.into_iter().any(|&it| are_close(it, value, flags, scale))
}

/// Each transcript comes with its beat. Also gives how many values were compared.
pub fn compare_outputs(
    run: (&Transcript, SiteId),
    reference: (&Transcript, SiteId),
) -> (Vec<Difference>, usize) {
    let are_over = run.0.is_over() && reference.0.is_over();
    let end = run.0.reached(run.1).min(reference.0.reached(reference.1));
    // A solver that takes a step more has its last output in another beat.
    let is_in_step = !are_over || run.0.last(run.1) == reference.0.last(reference.1);
    let when = |now: u32| if is_in_step { now } else { 0 };
    let mut found = FxHashMap::<u32, Vec<f64>>::default();
    run.0
        .outputs(run.1)
        .for_each(|(_, now, it, _)| found.entry(when(now)).or_default().push(it.value()));
    found.values_mut().for_each(|it| it.sort_unstable_by(f64::total_cmp));
    let wanted =
        Vec::from_iter(reference.0.outputs(reference.1).filter(|it| it.1 < end || !is_in_step));
    let mut scales = FxHashMap::default();
    wanted.iter().for_each(|it| note_scale(&mut scales, site(it.2), it.2.value()));
    let mut first = BTreeMap::new();
    for &(_, beat, event, origin) in &wanted {
        // Several quantities may share a line, so the largest says little of the others.
        let scale = 1e-3 * scales[&site(event)];
        if !found
            .get(&when(beat))
            .is_some_and(|it| has_close(it, event.value(), event.flags(), scale))
        {
            first.entry((site(event), origin)).or_insert(Difference {
                site: site(event),
                origin,
                beat,
                right: event.value(),
            });
        }
    }
    let mut differences = Vec::from_iter(first.into_values());
    differences.sort_by_key(|it| it.beat);
    (differences, wanted.len())
}

pub fn compare_samples(
    run: (&Transcript, SiteId),
    reference: (&Transcript, SiteId),
) -> BTreeMap<u32, Sampled> {
    let theirs = run.0.samples(run.1);
    let compare = |(beat, wanted): (u32, Vec<(&Event, &[Event])>)| {
        let found = theirs.get(&beat)?;
        let below = found.iter().chain(&wanted).map(|it| it.0.address).min()?;
        let mut values = Vec::from_iter(
            found
                .iter()
                .flat_map(|it| it.1)
                .filter(|it| it.kind() == Kind::Sampled)
                .map(Event::value),
        );
        values.sort_unstable_by(f64::total_cmp);
        let mut counts = BTreeMap::<SiteId, [u64; 2]>::new();
        for (side, ranks) in [found, &wanted].into_iter().enumerate() {
            let counted = ranks.iter().flat_map(|it| it.1).filter(|it| it.kind() == Kind::Counted);
            counted.for_each(|it| counts.entry(site(it)).or_default()[side] += it.more);
        }
        let (stores, growth) =
            (counts.values().map(|it| it[0]).sum(), growth(counts.into_values()));
        let (mut sampled, mut scales) =
            (Sampled { stores, growth, ..Sampled::default() }, FxHashMap::default());
        let wanted = wanted.iter().flat_map(|it| it.1).filter(|it| it.kind() == Kind::Sampled);
        wanted.clone().for_each(|it| note_scale(&mut scales, site(it), it.value()));
        for event in wanted.filter(|it| {
            lot(it.bits, it.flags()) < below
                && values.binary_search_by(|other| other.total_cmp(&it.value())).is_err()
        }) {
            let (value, flags, scale) = (event.value(), event.flags(), scales[&site(event)]);
            let bits = |it: f64| {
                if flags & WIDE != 0 { it.to_bits() } else { (it as f32).to_bits().into() }
            };
            // A twin that is a little off may have drawn another lot.
            let is_fair = below == u64::MAX
                || [-1.0, 1.0]
                    .iter()
                    .all(|way| lot(bits(value + way * rounding(flags) * scale), flags) < below);
            sampled.inexact.insert(site(event));
            sampled.differing.extend(
                (is_fair && !has_close(&values, value, flags, scale)).then_some(site(event)),
            );
        }
        Some((beat, sampled))
    };
    reference.0.samples(reference.1).into_iter().filter_map(compare).collect()
}

/// Rank 0's, for a reference to adopt.
pub fn reductions(run: &Transcript, sites: &Sites) -> Vec<Reduction> {
    let of_kind = |events: &[Event], kind| {
        let mut all = FxHashMap::<SiteId, Vec<Event>>::default();
        events
            .iter()
            .filter(|it| it.kind() == kind)
            .for_each(|it| all.entry(site(it)).or_default().push(*it));
        all
    };
    let given = Vec::from_iter(run.ranks.iter().map(|it| of_kind(it, Kind::Given)));
    let results = run.ranks.first().map(|it| of_kind(it, Kind::Reduced)).unwrap_or_default();
    let each = results
        .iter()
        .flat_map(|(site, all)| all.iter().enumerate().map(move |(nth, it)| (site, nth, it)));
    let reduction = |(&site, nth, result): (&SiteId, usize, &Event)| {
        let parts = Vec::from_iter(given.iter().filter_map(|it| it.get(&site)?.get(nth)));
        // The ranks' times are alike, and never the same.
        let is_like = |it: &&Event| {
            it.bits != parts[0].bits && (0.2..5.0).contains(&(it.value() / parts[0].value()))
        };
        let is_time =
            parts.len() == given.len() && parts.len() > 1 && parts[1..].iter().all(is_like);
        Reduction {
            offset: sites.offset(site),
            result: result.bits,
            alias: if is_time { parts[0].bits } else { result.bits },
        }
    };
    each.map(reduction).collect()
}
