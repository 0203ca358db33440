//! Where each rank takes a border to be, by what it packs and by what it unpacks.

use std::array::from_fn;
use std::collections::BTreeMap;

use haloscope_base::Rank;

use super::{Extent, Link};
use crate::region::minus;
use crate::{Index, Region};

/// The ghosts of one side of a block.
#[derive(Clone, Debug)]
pub struct Face {
    pub rank: Rank,
    pub owner: Rank,
    pub axis: usize,
    pub is_high: bool,
    /// From the owner's indices to the rank's.
    pub shift: Index,
    ghosts: Region,
    /// One of its links, by its place among all.
    link: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Packing,
    Unpacking,
}

impl End {
    pub fn name(self) -> &'static str {
        if self == End::Packing { "pack" } else { "unpack" }
    }
}

/// Two ranks disagree on which of their cells lie side by side.
#[derive(Clone, Debug, PartialEq)]
pub struct Dispute {
    pub axis: usize,
    /// A link of the exchange that is the likelier to be wrong, and one of the exchange that goes
    /// the other way, by their places among all.
    pub links: [usize; 2],
    pub is_high: bool,
    /// `None` where the arrays' sizes do not tell.
    pub end: Option<End>,
    /// How far the first one's source would have to move.
    pub error: Index,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Widths {
    pub ghost: i64,
    pub is_staggered: bool,
    padding: i64,
}

impl Widths {
    pub fn spare(self) -> i64 {
        2 * self.ghost + i64::from(self.is_staggered) + self.padding
    }
}

/// `None` if there are none, or the links are too scattered for faces.
pub fn faces(extents: &[Extent], links: &[Link]) -> Option<Vec<Face>> {
    let mut groups: BTreeMap<_, (Region, u64, usize)> = BTreeMap::new();
    for (place, link) in links.iter().enumerate() {
        let (cell, key) =
            (Region::cell(link.ghost), (link.rank, link.owner, minus(link.ghost, link.cell)));
        let group = groups.entry(key).or_insert((cell, 0, place));
        *group = (group.0.hull(&cell), group.1 + 1, group.2);
    }
    let mut faces: BTreeMap<_, (u64, Face)> = BTreeMap::new();
    for ((rank, owner, shift), (ghosts, count, link)) in groups {
        let size = extents[rank as usize].size;
        // Edges and corners are shifted far along more than one axis. A slip of one or two is not far.
        let far = |axis: &usize| {
            shift[*axis] != 0
                && ghosts.size()[*axis] <= shift[*axis].abs()
                && 2 * ghosts.size()[*axis] < size[*axis]
        };
        let [axis] = Vec::from_iter((0..3).filter(far))[..] else { continue };
        (2 * count > ghosts.volume()).then_some(())?;
        let face = Face { rank, owner, axis, is_high: shift[axis] > 0, shift, ghosts, link };
        // One side of two kinds is more than one block's, or is no grid's.
        faces.insert((rank, axis, face.is_high), (count, face)).is_none().then_some(())?;
    }
    let covered: u64 = faces.values().map(|it| it.0).sum();
    (4 * covered > links.len() as u64).then(|| faces.into_values().map(|it| it.1).collect())
}

impl Face {
    /// How far the ghosts' inner edge is from the end of their array, and their sources' outer edge
    /// from the end of theirs. In a plain grid both are the width of the halo.
    fn margins(&self, extents: &[Extent]) -> [i64; 2] {
        let (axis, size) = (self.axis, |rank: Rank| extents[rank as usize].size[self.axis]);
        match self.is_high {
            true => [
                size(self.rank) - self.ghosts.start[axis],
                self.ghosts.start[axis] - self.shift[axis],
            ],
            false => [
                self.ghosts.end[axis],
                size(self.owner) - (self.ghosts.end[axis] - self.shift[axis]),
            ],
        }
    }
}

/// `Ok(None)` if blocks differ in their halos.
pub fn agree(extents: &[Extent], faces: &[Face]) -> Result<Option<[Widths; 3]>, Box<Dispute>> {
    let by_side: BTreeMap<_, _> =
        faces.iter().map(|it| ((it.rank, it.axis, it.is_high), it)).collect();
    let mut found: [Option<Widths>; 3] = [None; 3];
    for face in faces {
        let other =
            by_side.get(&(face.owner, face.axis, !face.is_high)).filter(|it| it.owner == face.rank);
        let (low, high) =
            if face.is_high { (other.copied(), Some(face)) } else { (Some(face), other.copied()) };
        let widths = match (low.map(|it| it.margins(extents)), high.map(|it| it.margins(extents))) {
            (Some([ghost, _]), Some([above, first_sent])) => {
                let both = low.zip(high).expect("both have margins");
                if !is_one_border(extents, both) {
                    return Ok(None);
                }
                dispute(extents, both)?;
                let is_staggered = first_sent == ghost + 1;
                if first_sent != ghost && !is_staggered || above < ghost {
                    return Ok(None);
                }
                Widths { ghost, is_staggered, padding: above - ghost }
            }
            // An upwind scheme sends one way only.
            (Some([ghost, sent]), None) | (None, Some([sent, ghost])) if sent == ghost => {
                Widths { ghost, ..Widths::default() }
            }
            _ => return Ok(None),
        };
        let known = found[face.axis].get_or_insert(widths);
        if (known.ghost, known.is_staggered) != (widths.ghost, widths.is_staggered) {
            return Ok(None);
        }
        known.padding = known.padding.min(widths.padding);
    }
    if faces.iter().any(|face| (0..3).any(|axis| axis != face.axis && face.shift[axis] != 0)) {
        return Ok(None);
    }
    let usual = found.iter().flatten().map(|it| it.ghost).max().unwrap_or(0);
    Ok(Some(from_fn(|axis| {
        found[axis].unwrap_or_else(|| {
            // No rank lies beyond, so only the bounds and what the other faces leave out can tell.
            let left_out = faces.iter().map(|it| it.ghosts.start[axis]).max().unwrap_or(0);
            let by_bounds = extents[0].before_one[axis].filter(|&it| it > 0);
            let ghost = by_bounds.unwrap_or(if left_out > 0 { left_out.max(usual) } else { 0 });
            Widths { ghost, ..Widths::default() }
        })
    })))
}

/// As [`agree`], once each face that is known to be astray has been put right.
pub fn mend(extents: &[Extent], faces: &mut [Face]) -> Option<[Widths; 3]> {
    for _ in 0..=faces.len() {
        let dispute = match agree(extents, faces) {
            Ok(widths) => return widths,
            Err(dispute) => dispute,
        };
        (dispute.end.is_some() || dispute.error[dispute.axis] == 0).then_some(())?;
        let face = faces.iter_mut().find(|it| it.link == dispute.links[0])?;
        face.shift = minus(face.shift, dispute.error);
        if dispute.end == Some(End::Unpacking) {
            face.ghosts =
                Region::sized(minus(face.ghosts.start, dispute.error), face.ghosts.size());
        }
    }
    None
}

/// Whether two faces lie as a grid's do, but for a slip. Ghosts that follow the owned cells do not.
fn is_one_border(extents: &[Extent], (low, high): (&Face, &Face)) -> bool {
    const SLIP: i64 = 3;
    let size = |face: &Face| extents[face.rank as usize].size[face.axis];
    let layers = |axis| if axis == low.axis { low.ghosts.size()[axis] } else { 1 };
    let rows = |face: &Face| &extents[face.rank as usize].size[..face.axis];
    rows(low) == rows(high)
        && 2 * low.ghosts.end[low.axis] <= size(low)
        && 2 * high.ghosts.start[low.axis] >= size(high)
        && (0..3).all(|axis| (low.shift[axis] + high.shift[axis]).abs() <= SLIP * layers(axis))
}

/// The two directions across one border must undo each other, whatever the values are.
fn dispute(extents: &[Extent], (low, high): (&Face, &Face)) -> Result<(), Box<Dispute>> {
    let error: Index = from_fn(|axis| low.shift[axis] + high.shift[axis]);
    if error == [0; 3] {
        return Ok(());
    }
    let ([below, last_sent], [above, first_sent]) = (low.margins(extents), high.margins(extents));
    // With nothing to go by, a slip inwards is the likelier, as one outwards may leave the array.
    let is_first_astray =
        |[one, other]: [i64; 2], right: i64| other == right || one != right && one > other;
    let (is_high, end) = match error[low.axis] {
        0 => (low.shift.iter().filter(|&&it| it != 0).count() == 1, None),
        _ if below == above => {
            (is_first_astray([first_sent, last_sent], below), Some(End::Packing))
        }
        _ if first_sent == last_sent => {
            (is_first_astray([above, below], first_sent), Some(End::Unpacking))
        }
        _ => (false, None),
    };
    let links = if is_high { [high.link, low.link] } else { [low.link, high.link] };
    Err(Box::new(Dispute { axis: low.axis, links, is_high, end, error }))
}
