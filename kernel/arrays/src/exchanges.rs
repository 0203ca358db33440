//! The grid that a program's own exchanges show, where none is declared.

use std::collections::HashMap;

use anyhow::Result;
use haloscope_base::{Finding, Location, Rank, RankSet};
use haloscope_grids::exchanges::{Dispute, End, Extent, Layout, Link, layout, meant};
use haloscope_grids::{AXES, Declared, Index, Notation, written};
use haloscope_wire::history::{Element, Query, Reply, Usage};

use crate::inferred::{BORDER, Inferred};
use crate::nodes::{BadGrid, Nodes};
use crate::why::ask;

/// One rank's array, as its agent has described it.
struct Part {
    declared: Declared,
    /// From its lower bounds to its first element.
    start: Index,
}

/// A rank's ghost, and its source.
type Pair = (Rank, Element, Element);

/// An array's ghosts, each with the element of the same array that it is a copy of.
#[derive(Default)]
pub struct Links {
    array: String,
    parts: Vec<Part>,
    extents: Vec<Extent>,
    pairs: Vec<Pair>,
    /// The lines that have given it its values.
    pub stored_at: Vec<Location>,
}

/// One way across a border.
pub struct Way {
    pub text: String,
    pub ranks: RankSet,
    pub packed: Option<Location>,
    pub unpacked: Option<Location>,
}

impl Links {
    /// Empty if the program has no history.
    pub fn of(nodes: &mut Nodes, array: &str) -> Result<Links> {
        let (mut all, mut ghosts) = (Links { array: array.into(), ..Links::default() }, Vec::new());
        let visit = nodes.visit;
        for (rank, reply) in ask(nodes.job, Query::Ghosts { array: array.into(), visit })? {
            let Reply::Ghosts { declared, region, ghosts: own, stored_at } = reply else {
                continue;
            };
            let lower = |axis: usize| {
                declared.axes.get(axis).filter(|_| declared.notation == Notation::Fortran)
            };
            let before_one = std::array::from_fn(|axis| lower(axis).map(|it| 1 - it.lower));
            all.extents.push(Extent { dims: declared.axes.len(), size: region.size(), before_one });
            all.parts.push(Part { declared, start: region.start });
            all.stored_at = stored_at;
            ghosts.extend(own.into_iter().map(|it| (rank, it)));
        }
        if all.parts.len() != nodes.job.ranks.len() || ghosts.is_empty() {
            return Ok(all);
        }
        let tickets = ghosts.iter().map(|(_, it)| it.ticket).collect();
        let mut owners = HashMap::new();
        for (_, reply) in ask(nodes.job, Query::Owners { array: array.into(), visit, tickets })? {
            if let Reply::Owners(found) = reply {
                owners.extend(found.into_iter().map(|it| (it.ticket, it)));
            }
        }
        // A program that has used none of them has perhaps not come so far.
        if !ghosts.iter().any(|it| matches!(it.1.usage, Usage::Used | Usage::PassedOn)) {
            ghosts.iter_mut().for_each(|it| it.1.usage = Usage::Unknown);
        }
        let pair = |(rank, ghost): (Rank, Element)| {
            owners.get(&ghost.ticket).map(|source| (rank, ghost, source.clone()))
        };
        all.pairs = ghosts.into_iter().filter_map(pair).collect();
        Ok(all)
    }

    /// Each ghost with its source, by its rank and index.
    pub fn by_ghost(&self) -> HashMap<(Rank, Index), (&Element, &Element)> {
        self.pairs.iter().map(|(rank, ghost, cell)| ((*rank, ghost.index), (ghost, cell))).collect()
    }

    /// `None` if the exchanges show no grid. Ghosts that the program does not use cannot spoil it.
    pub fn grid(&self) -> Result<Option<Inferred>, BadGrid> {
        let found = self.layout(|_| true).or_else(|_| self.layout(|it| it.usage != Usage::Idle));
        let (layout, dispute) = match found {
            Ok(layout) => (layout, None),
            Err(bad) => match meant(&self.extents, &self.links(|_| true).1) {
                None => return Err(bad),
                layout => (layout, bad.0.into_iter().next()),
            },
        };
        Ok(layout.map(|layout| {
            let first = layout.blocks.iter().position(|it| it.origin == [0; 3]).unwrap_or(0);
            let base = self.extents[first].before_one;
            let base = std::array::from_fn(|axis| {
                base[axis].filter(|_| !layout.is_folded).map_or(0, |it| 1 - it + layout.ghost[axis])
            });
            Inferred { array: self.array.clone(), layout, base, dispute }
        }))
    }

    /// The pairs whose ghosts count, and the same as the grids' logic takes them.
    fn links(&self, counts: fn(&Element) -> bool) -> (Vec<&Pair>, Vec<Link>) {
        let pairs = Vec::from_iter(self.pairs.iter().filter(|it| counts(&it.1)));
        let within = |rank: Rank, index: Index| {
            std::array::from_fn(|axis| index[axis] - self.parts[rank as usize].start[axis])
        };
        let links = Vec::from_iter(pairs.iter().map(|&&(rank, ref ghost, ref cell)| {
            let owner = ghost.ticket.sender;
            Link { rank, ghost: within(rank, ghost.index), owner, cell: within(owner, cell.index) }
        }));
        (pairs, links)
    }

    fn layout(&self, counts: fn(&Element) -> bool) -> Result<Option<Layout>, BadGrid> {
        let (pairs, links) = self.links(counts);
        if pairs.is_empty() {
            return Ok(None);
        }
        let part = |rank: Rank| &self.parts[rank as usize];
        let way = |link: usize| {
            let &(rank, ref ghost, ref cell) = pairs[link];
            let name = |rank, index| part(rank).declared.subscripted(&self.array, index);
            let owner = ghost.ticket.sender;
            Way {
                text: format!(
                    "`{}` on rank {rank} is a copy of `{}` on rank {owner}",
                    name(rank, ghost.index),
                    name(owner, cell.index)
                ),
                ranks: RankSet::from_iter([rank, owner]),
                packed: cell.line.clone(),
                unpacked: ghost.line.clone(),
            }
        };
        let array = format!("`{}`", self.array);
        layout(&self.extents, &links)
            .map_err(|it| BadGrid(vec![disputed(&array, &it, it.links.map(way))]))
    }
}

/// The way that is likelier to be wrong comes first.
pub fn disputed(array: &str, dispute: &Dispute, [wrong, other]: [Way; 2]) -> Finding {
    let (axis, Way { text, ranks, packed, unpacked }) = (AXES[dispute.axis], wrong);
    let dims = dispute.error.iter().rposition(|&it| it != 0).unwrap_or(0).max(dispute.axis) + 1;
    let symptom = format!(
        "Two ranks disagree on their border in {array}, along {axis}: {text}, but {}. These are out of step by ({}).",
        other.text,
        written(dispute.error, dims, ", ")
    );
    let diagnosis = match dispute.end {
        Some(End::Packing) => {
            "By the arrays' sizes, it is most likely this line that takes the wrong cells."
        }
        Some(End::Unpacking) => {
            "By the arrays' sizes, it is most likely this line that puts the ghosts in the wrong place."
        }
        None => "An index is wrong where one of the two is packed or unpacked.",
    };
    let (line, label, rest) = match dispute.end {
        Some(End::Unpacking) => (unpacked, "it was packed here", packed),
        _ => (packed, "it was unpacked here", unpacked),
    };
    let rest = rest.filter(|it| Some(it) != line.as_ref());
    let other_unpacked = other.unpacked.filter(|it| Some(it) != other.packed.as_ref());
    Finding::error(BORDER, symptom)
        .because(diagnosis)
        .on(ranks)
        .at(line)
        .see(label, rest)
        .see("the other way is packed here", other.packed)
        .see("and unpacked here", other_unpacked)
        .with("problem", "border")
        .with("end", dispute.end.map(End::name))
        .with("side", format!("{axis}{}", if dispute.is_high { '+' } else { '-' }))
}
