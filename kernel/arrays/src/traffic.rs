//! Halos of any form, checked by what the ranks have sent, received and computed, with no grid.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Result, bail, ensure};
use haloscope_base::{Finding, Location, Rank, RankSet};
use haloscope_grids::exchanges::reciprocity::{Verdict, accuse};
use haloscope_grids::exchanges::{End, Extent, Link, mirrored};
use haloscope_job::Jobs;
use haloscope_report::{Report, Table, Tone, counted};
use haloscope_wire::history::{Arrival, Border, Departure, Query, Reply, Spot, Usage};
use serde_json::json;

use crate::exchanges::{Way, disputed};
use crate::inferred::BORDER;
use crate::nodes::{Arrays, Nodes};
use crate::why::ask;

/// A ghost, and the element that it is a copy of.
struct Pair {
    rank: Rank,
    ghost: Arrival,
    source: Departure,
}

/// Two ranks' arrays, in order.
type Ends = [(Rank, [u64; 2]); 2];

impl Pair {
    /// A message of bytes has words, which may be halves of the values at its ends.
    fn has_changed(&self) -> bool {
        let unshared = 64 - 8 * self.ghost.spot.size.min(self.source.spot.size);
        self.source.bits.is_none_or(|it| (it ^ self.ghost.bits) << unshared != 0)
    }

    fn ends(&self) -> Option<Ends> {
        let mut ends = [
            (self.rank, self.ghost.spot.array?),
            (self.ghost.ticket.sender, self.source.spot.array?),
        ];
        ends.sort();
        Some(ends)
    }
}

pub struct Traffic {
    array: Option<String>,
    pairs: Vec<Pair>,
    borders: Vec<(Rank, Border)>,
    /// The pairs of arrays that hold each other's ghosts, and agree on where they meet.
    agreed: BTreeSet<Ends>,
    /// One for each line that is accused.
    pub findings: Vec<Finding>,
}

pub fn is_librarys(line: &Option<haloscope_base::Location>) -> bool {
    line.as_ref().is_some_and(|it| haloscope_base::whose::is_library_source(&it.file))
}

impl Traffic {
    /// All exchanges, or those that read or fill `array`.
    pub fn of(nodes: &mut Nodes, array: Option<&str>) -> Result<Traffic> {
        let array = array.map(str::to_owned);
        let (mut ghosts, mut borders, mut followed) = (Vec::new(), Vec::new(), 0);
        for (rank, reply) in ask(nodes.job, Query::Arrivals(array.clone()))? {
            match reply {
                Reply::Arrivals(own, judged) => {
                    followed += 1;
                    ghosts.extend(own.into_iter().map(|it| (rank, it)));
                    borders.extend(judged.into_iter().map(|it| (rank, it)));
                }
                Reply::Failed(why) => bail!("on rank {rank}, {why}"),
                _ => {}
            }
        }
        ensure!(
            followed > 0,
            "exchanges are followed only in a program that has history and was started with %debug. Name an array, and declare its grid with %grid."
        );
        let tickets = BTreeSet::from_iter(ghosts.iter().map(|it| it.1.ticket));
        let query = Query::Departures { array: array.clone(), tickets: Vec::from_iter(tickets) };
        let mut sources = HashMap::new();
        for (_, reply) in ask(nodes.job, query)? {
            if let Reply::Departures(found) = reply {
                sources.extend(found.into_iter().map(|it| (it.ticket, it)));
            }
        }
        let pair = |(rank, ghost): (Rank, Arrival)| {
            Some(Pair { rank, source: sources.get(&ghost.ticket)?.clone(), ghost })
        };
        let mut pairs = Vec::from_iter(ghosts.into_iter().filter_map(pair));
        // A message may be longer than what was packed into it.
        pairs.retain(|it| it.source.was_stored || it.ghost.usage == Usage::Used);
        // A library may keep many arrays in one block, where distances between cells mean nothing.
        pairs.retain(|it| !is_librarys(&it.source.line) && !is_librarys(&it.ghost.line));
        borders.retain(|(_, it)| !is_librarys(&it.packed));
        if array.is_some() {
            pairs.retain(|it| it.ghost.spot.is_named || it.source.spot.is_named);
            let lines = BTreeSet::from_iter(pairs.iter().map(|it| &it.source.line));
            borders.retain(|(_, it)| it.verdict == Verdict::Echo || lines.contains(&it.packed));
        }
        let (agreed, findings) = Default::default();
        let mut traffic = Traffic { array, pairs, borders, agreed, findings };
        traffic.judge();
        Ok(traffic)
    }

    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty() && self.borders.is_empty()
    }

    fn judge(&mut self) {
        let mut groups = BTreeMap::<_, Vec<&Pair>>::new();
        for pair in self.pairs.iter().filter(|it| it.ghost.usage != Usage::Idle) {
            pair.ends().into_iter().for_each(|ends| groups.entry(ends).or_default().push(pair));
        }
        let mut all = Vec::new();
        for (ends, pairs) in groups {
            match self.mirror(ends, &pairs) {
                Ok(is_agreed) => self.agreed.extend(is_agreed.then_some(ends)),
                Err(finding) => all.push(*finding),
            }
        }
        // The plainer evidence is enough.
        if all.is_empty() {
            all.extend(self.borders.iter().filter_map(|(rank, it)| self.unreturned(*rank, it)));
        }
        all.sort_by_key(|it| (it.severity, it.details["end"].is_null()));
        for finding in all {
            let is_vague = finding.details["end"].is_null();
            let others = finding.related.iter().filter(|_| is_vague).map(|it| &it.location);
            let lines = Vec::from_iter(others.chain(&finding.location));
            let explains =
                |it: &&mut Finding| it.location.as_ref().is_none_or(|it| lines.contains(&it));
            match self.findings.iter_mut().find(explains) {
                Some(known) => known.ranks.extend(finding.ranks.iter()),
                None => self.findings.push(finding),
            }
        }
    }

    /// Where two arrays hold each other's ghosts, the two ways must undo each other.
    fn mirror(&self, ends: Ends, pairs: &[&Pair]) -> Result<bool, Box<Finding>> {
        let size = pairs[0].ghost.spot.size;
        let extents = ends.map(|(_, [start, end])| Extent {
            dims: 1,
            size: [((end - start) / size) as i64, 1, 1],
            before_one: [None; 3],
        });
        let indices = |pair: &Pair| [&pair.ghost.spot, &pair.source.spot].map(|it| index(it, size));
        let link = |pair: &&Pair| {
            let rank =
                Rank::from((ends[0].0, Some(ends[0].1)) != (pair.rank, pair.ghost.spot.array));
            let [ghost, cell] = indices(pair).map(|it| [it, 0, 0]);
            Link { rank, ghost, owner: Rank::from(ends[0] != ends[1]) - rank, cell }
        };
        let way = |pair: &Pair| {
            let (rank, owner, [ghost, cell]) = (pair.rank, pair.ghost.ticket.sender, indices(pair));
            Way {
                text: format!(
                    "element {ghost} on rank {rank} is a copy of element {cell} on rank {owner}"
                ),
                ranks: RankSet::from_iter([rank, owner]),
                packed: pair.source.line.clone(),
                unpacked: pair.ghost.line.clone(),
            }
        };
        let array = self.array.as_ref().map_or("an array".into(), |it| format!("`{it}`"));
        let (extents, links) = (
            &extents[..1 + usize::from(ends[0] != ends[1])],
            Vec::from_iter(pairs.iter().map(link)),
        );
        mirrored(extents, &links)
            .map_err(|it| Box::new(disputed(&array, &it, it.links.map(|link| way(pairs[link])))))
    }

    fn unreturned(&self, rank: Rank, border: &Border) -> Option<Finding> {
        let Border { peer, verdict, packed, computed, cells, example, is_use_astray } = border;
        let between = |from: Rank, to: Rank| {
            self.borders.iter().filter(move |it| (it.0, it.1.peer) == (from, to)).map(|it| &it.1)
        };
        // A line that packs one array rightly has no wrong index.
        let is_cleared = |it: &Border| it.verdict == Verdict::Exact && it.packed == *packed;
        let is_mirrored = |it: &Pair| {
            (it.ghost.ticket.sender, it.rank, &it.source.line) == (rank, *peer, packed)
                && it.ends().is_some_and(|it| self.agreed.contains(&it))
        };
        let is_doubted = !matches!(verdict, Verdict::Exact | Verdict::Echo)
            && !between(rank, *peer).any(is_cleared)
            && !self.pairs.iter().any(is_mirrored);
        is_doubted.then_some(())?;
        let mut answers = Vec::from_iter(between(*peer, rank));
        if answers.iter().any(|it| it.computed == *computed) {
            answers.retain(|it| it.computed == *computed);
        }
        let severities: Vec<_> =
            answers.iter().map(|it| accuse(*verdict, it.verdict)).collect::<Option<_>>()?;
        let severity = severities.into_iter().max()?;
        let how = match verdict {
            Verdict::Shifted { by, .. } => {
                let way = if *by > 0 { "after" } else { "before" };
                format!(
                    "those that lie {} {way} them",
                    counted(by.unsigned_abs() as usize, "element")
                )
            }
            _ => "as many others".into(),
        };
        let instance = example.map_or(String::new(), |[missed, sent]| {
            format!(": element {sent} of the array, counted from 0, and not {missed}")
        });
        let symptom = format!(
            "Rank {rank} computes {} from what rank {peer} sends, but sends it {how}{instance}.",
            counted(*cells, "cell")
        );
        let unpacked = unpacked_at(
            self.pairs.iter().filter(|it| (it.rank, it.ghost.ticket.sender) == (rank, *peer)),
        );
        let finding = Finding { severity, ..Finding::error(BORDER, symptom) }
            .because("The cells next to a neighbour are the ones that it needs. An index is wrong where they are packed, or else where its values are unpacked or used.")
            .on(RankSet::from_iter([rank, *peer]))
            .with("problem", "cells");
        let finding = match is_use_astray {
            true => finding.at(computed.clone()).see("they are packed here", packed.clone()),
            false => finding.at(packed.clone()).see("they are computed here", computed.clone()),
        };
        let end = if *is_use_astray { End::Unpacking } else { End::Packing };
        Some(finding.see("the neighbour's are unpacked here", unpacked).with("end", end.name()))
    }

    pub fn report(&self) -> Report {
        let findings = &self.findings;
        let mut exchanges = BTreeMap::<_, Vec<&Pair>>::new();
        self.pairs.iter().for_each(|it| exchanges.entry(&it.source.line).or_default().push(it));
        let mut table = Table::new([
            "packed at",
            "unpacked at",
            "on ranks",
            "ghosts",
            "used",
            "changed since",
            "border",
        ]);
        let (mut fields, mut compared, mut wrong, mut has_doubts) = (Vec::new(), 0, 0, false);
        for (packed, pairs) in exchanges {
            // A value passes through buffers, and counts once.
            let count = |test: fn(&Pair) -> bool| {
                BTreeSet::from_iter(
                    pairs.iter().filter(|it| test(it)).map(|it| (it.rank, it.ghost.ticket)),
                )
                .len()
            };
            let ghosts = count(|_| true);
            let used = count(|it| matches!(it.ghost.usage, Usage::Used | Usage::PassedOn));
            let changed = count(|it| it.has_changed());
            let unpacked = unpacked_at(pairs.iter().copied());
            let is_accused = |it: &Finding| {
                let lines =
                    it.related.iter().filter(|_| it.details["end"] == End::Unpacking.name());
                it.location == *packed
                    || lines.take(1).any(|it| Some(&it.location) == packed.as_ref())
            };
            compared += ghosts;
            let border = if findings.iter().any(is_accused) {
                wrong += ghosts;
                "disputed"
            } else if self.is_confirmed(packed, &pairs) {
                "agreed"
            } else {
                has_doubts = true;
                "not known"
            };
            let [packed, unpacked] = [packed, &unpacked]
                .map(|it| it.as_ref().map(Location::to_string).unwrap_or_default());
            fields.push(json!({
                "packed": packed, "unpacked": unpacked, "ghosts": ghosts, "used": used,
                "changed": changed, "border": border,
            }));
            let ranks = RankSet::from_iter(pairs.iter().map(|it| it.rank)).to_string();
            let counts = [ghosts, used, changed].map(|it| it.to_string());
            table.row([packed, unpacked, ranks].into_iter().chain(counts).chain([border.into()]));
        }
        let subject = self.array.as_ref().map_or("All halos".into(), |it| format!("`{it}`"));
        let ghosts =
            format!("{} of {}", counted(compared, "ghost"), counted(fields.len(), "exchange"));
        let mut report = match (findings.is_empty(), compared == 0) {
            (false, _) => Report::titled(
                Tone::Bad,
                format!("{subject}: an exchange takes or fills the wrong cells."),
            ),
            (true, true) => Report::titled(
                Tone::Warning,
                format!("{subject}: no rank holds a ghost yet, so nothing was compared."),
            ),
            (true, false) => Report::titled(
                if has_doubts { Tone::Plain } else { Tone::Good },
                format!("{subject}: nothing is wrong with the {ghosts}."),
            ),
        };
        report.blocks.extend((compared > 0).then(|| table.into()));
        if has_doubts {
            report = report.note("A border is known once its two ranks hold each other's ghosts in one array, or have both computed from them what they send. A later pass may tell.");
        }
        report
            .field("array", &self.array)
            .field("compared", compared)
            .field("wrong", wrong)
            .field("exchanges", fields)
    }

    /// Whether a check could have failed for what this line packs.
    fn is_confirmed(&self, packed: &Option<Location>, pairs: &[&Pair]) -> bool {
        self.borders.iter().any(|it| it.1.verdict == Verdict::Exact && it.1.packed == *packed)
            || pairs.iter().filter_map(|it| it.ends()).any(|it| self.agreed.contains(&it))
    }
}

/// The line that has put most of these where they were used, or else in their last places.
fn unpacked_at<'a>(pairs: impl Iterator<Item = &'a Pair>) -> Option<Location> {
    let mut last = HashMap::new();
    for Pair { rank, ghost, .. } in pairs {
        let known = last.entry((rank, ghost.ticket)).or_insert(ghost);
        *known = std::cmp::max_by_key(*known, ghost, |it| (it.usage == Usage::Used, it.copies));
    }
    let mut counts = BTreeMap::<_, usize>::new();
    last.values().for_each(|it| *counts.entry(&it.line).or_default() += 1);
    counts.into_iter().max_by_key(|it| it.1)?.0.clone()
}

fn index(spot: &Spot, size: u64) -> i64 {
    ((spot.address - spot.array.unwrap_or_default()[0]) / size) as i64
}

/// What `%halo` finds wrong with any of the stopped job's exchanges, and how many ghosts it has looked at.
pub fn disputed_borders(arrays: &Arrays, jobs: &mut Jobs) -> Result<(Vec<Finding>, usize)> {
    arrays.read(jobs, |nodes| Traffic::of(nodes, None).map(|it| (it.findings, it.pairs.len())))
}
