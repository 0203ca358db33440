//! Works out what wrong ghost values are, by trying the usual mistakes on the data.

use std::array::from_fn;

use haloscope_base::Rank;

use super::{Cause, Edges, Ghost, Mismatch, Side};
use crate::region::{minus, permutations, plus};
use crate::{Block, Decomposition, Index, Number, Region};

/// One side of one rank that has wrong ghosts.
pub(super) struct Case<'a> {
    pub grid: &'a Decomposition,
    pub edges: &'a Edges,
    pub earlier: &'a [Edges],
    pub block: &'a Block,
    pub side: Side,
    pub all: &'a [Ghost],
    pub wrong: &'a [Ghost],
}

/// The ghosts that one rank should have sent.
struct Message<'a> {
    sender: &'a Block,
    /// The sender's cells.
    cells: Region,
    /// Each with its source.
    ghosts: Vec<(Ghost, Index)>,
}

/// What a mistake would have put in a ghost cell.
enum Guess {
    Is(Number),
    /// The source may have changed since, or the cell may have been missed: agreement counts for
    /// the mistake, but disagreement not against it.
    Perhaps(Option<Number>),
}

impl Case<'_> {
    pub fn causes(&self) -> Vec<Cause> {
        let mut causes: Vec<Cause> = self.previous_pass().into_iter().collect();
        let unwritten = self.never_written();
        // Where a field is flat, a misplaced copy holds one value too.
        let (sure, unsure) = match unwritten {
            Some(value) if self.is_blank(value) => (unwritten, None),
            _ => (None, unwritten),
        };
        causes.extend(sure.map(Cause::NeverWritten));
        let rounded = |g: &Ghost| g.actual == Number::Single(g.expected.to_f64() as f32);
        causes.extend(self.wrong.iter().all(rounded).then_some(Cause::SinglePrecision));
        if let Some(message) = self.message() {
            causes.extend(self.misplacements(&message));
            causes
                .extend((causes.is_empty() && message.is_reordered()).then_some(Cause::Reordered));
        }
        causes.extend(unsure.map(Cause::NeverWritten));
        causes
    }

    fn previous_pass(&self) -> Option<Cause> {
        let was_right = |edges: &Edges, ghost: &Ghost| {
            ghost.source.is_some_and(|(owner, cell)| edges.get(owner, cell) == Some(ghost.actual))
        };
        let age =
            self.earlier.iter().position(|then| self.wrong.iter().all(|g| was_right(then, g)));
        age.map(|age| Cause::PreviousPass(age + 1))
    }

    fn never_written(&self) -> Option<Number> {
        let value = self.wrong[0].actual;
        let shared = self.wrong.len() > 1 || self.is_blank(value);
        (shared && self.wrong.iter().all(|ghost| ghost.actual == value)).then_some(value)
    }

    /// Whether `value` looks like what an array is filled with before use: zero or NaN, or else
    /// something that no rank has near its edges, and other ghosts of this rank have too.
    fn is_blank(&self, value: Number) -> bool {
        let holders = |block: &Block, owned: bool| {
            let patches = self.edges.0.get(&block.id()).into_iter().flatten();
            let cells = patches.flat_map(|patch| patch.region.cells().zip(patch.numbers()));
            cells.filter(|&(at, held)| held == value && block.owned().contains(at) == owned).count()
        };
        !value.to_f64().is_normal()
            || holders(self.block, false) > 1
                && self.nearby().all(|block| holders(block, true) == 0)
    }

    /// This rank and those that send to this side.
    fn nearby(&self) -> impl Iterator<Item = &Block> {
        self.grid.neighbours(self.block, self.side).into_iter().chain([self.block])
    }

    /// The message that holds the first wrong ghost.
    fn message(&self) -> Option<Message<'_>> {
        let route = |ghost: &Ghost| {
            let (owner, source) = ghost.source.filter(|_| !ghost.physical)?;
            Some((owner, minus(source, ghost.cell)))
        };
        let (owner, step) = self.wrong.iter().find_map(route)?;
        let sent = self.all.iter().filter(|ghost| route(ghost) == Some((owner, step)));
        let ghosts: Vec<_> = sent.map(|ghost| (*ghost, plus(ghost.cell, step))).collect();
        let cells = ghosts.iter().map(|&(_, at)| Region::cell(at)).reduce(|a, b| a.hull(&b))?;
        Some(Message { sender: self.grid.block(owner)?, cells, ghosts })
    }

    fn guess(&self, holder: &Block, cell: Index) -> Guess {
        match self.edges.get(holder.id(), cell) {
            Some(value) if holder.owned().contains(cell) => Guess::Is(value),
            value => Guess::Perhaps(value),
        }
    }

    /// The mistakes that take values from the wrong place, those that explain the most first.
    fn misplacements(&self, message: &Message) -> Vec<Cause> {
        let sender = message.sender;
        let mut found: Vec<(usize, Cause)> = Vec::new();
        let mut consider = |cause, guess: &dyn Fn(Index, Index) -> Guess| {
            found.extend(message.explained_by(guess).map(|count| (count, cause)));
        };
        let reach = self.block.ghost.into_iter().max().unwrap_or(0).max(1);
        for by in (1..=reach).flat_map(|by| [-by, by]) {
            for axis in 0..self.grid.dims {
                let moved = |source| plus(source, from_fn(|a| if a == axis { by } else { 0 }));
                let packed = |_, source| self.guess(sender, moved(source));
                consider(Cause::Shifted { axis, by, in_pack: true }, &packed);
                let unpacked = |_, source| match message.cells.contains(moved(source)) {
                    true => packed(source, source),
                    false => Guess::Perhaps(None),
                };
                consider(Cause::Shifted { axis, by, in_pack: false }, &unpacked);
            }
        }
        // A step across `block` in the direction of this side, for cells as thick as the message.
        let across = |block: &Block, less: Index| -> Index {
            from_fn(|axis| self.side.0[axis] * (block.cells[axis] - less[axis]))
        };
        let (thickness, stagger) = (message.cells.size(), self.block.stagger);
        let far_edge = across(sender, minus(thickness, stagger));
        consider(Cause::OppositeSide { in_pack: true }, &|_, at| {
            self.guess(sender, plus(at, far_edge))
        });
        let to_opposite = across(self.block, minus([0; 3], plus(thickness, stagger)));
        consider(Cause::OppositeSide { in_pack: false }, &|cell, _| {
            let cell = self.grid.wrap(minus(cell, to_opposite));
            self.grid.owner(cell).map_or(Guess::Perhaps(None), |owner| self.guess(owner, cell))
        });
        for (extent, order) in self.transpositions(message) {
            consider(Cause::Transposed, &|_, at| self.guess(sender, repacked(&extent, order, at)));
        }
        for order in permutations().skip(1) {
            let swapped = |at| from_fn(|axis| minus(at, sender.origin)[order[axis]]);
            consider(Cause::Transposed, &|_, at| {
                self.guess(sender, plus(sender.origin, swapped(at)))
            });
        }
        let flipped = |at: Index| -> Index {
            let Region { start, end } = message.cells;
            from_fn(|a| if self.side.0[a] == 0 { at[a] } else { start[a] + end[a] - 1 - at[a] })
        };
        consider(Cause::Reversed, &|_, at| self.guess(sender, flipped(at)));
        let inward: Index = from_fn(|axis| self.side.0[axis] * thickness[axis]);
        consider(Cause::OwnEdge, &|cell, _| self.guess(self.block, minus(cell, inward)));
        consider(Cause::OwnEdge, &|cell, at| {
            self.guess(self.block, minus(plus(cell, minus(flipped(at), at)), inward))
        });
        for other in self.grid.blocks.iter().filter(|other| other.id() != sender.id()) {
            // The edge that the other rank would send this way.
            let step: Index = from_fn(|axis| match self.side.0[axis] {
                -1 => other.owned().end[axis] - sender.owned().end[axis],
                _ => other.origin[axis] - sender.origin[axis],
            });
            consider(Cause::WrongNeighbour(other.rank), &|_, at| self.guess(other, plus(at, step)));
        }
        found.sort_by_key(|&(count, _)| std::cmp::Reverse(count));
        let most = found.first().map(|&(count, _)| count);
        found.retain(|&(count, _)| Some(count) == most);
        // On a tie, nothing shows that a cell outside the message was sent.
        let unpacked =
            |(_, cause): &(usize, Cause)| matches!(cause, Cause::Shifted { in_pack: false, .. });
        found.sort_by_key(|one| !unpacked(one));
        found.into_iter().map(|(_, cause)| cause).collect()
    }

    /// The cells that the message may have held, with or without ghosts along the face, and the
    /// loop orders of a pack and an unpack.
    fn transpositions(&self, message: &Message) -> Vec<(Region, [[usize; 3]; 2])> {
        let mut extents = vec![message.cells];
        for axis in (0..self.grid.dims).filter(|&axis| self.side.0[axis] == 0) {
            let held = message.sender.held().along(axis);
            let wider: Vec<_> =
                extents.iter().map(|cells| cells.with(axis, held.clone())).collect();
            extents.extend(wider);
        }
        let orders = permutations().filter(|order| order[2] == 2 || self.grid.dims == 3);
        let pairs =
            orders.clone().flat_map(|pack| orders.clone().map(move |unpack| [pack, unpack]));
        let pairs = pairs.filter(|[pack, unpack]| pack != unpack);
        pairs.flat_map(|pair| extents.iter().map(move |&extent| (extent, pair))).collect()
    }
}

/// The cell that lands in `cell`'s place when `extent` is packed and unpacked in different orders.
fn repacked(extent: &Region, [pack, unpack]: [[usize; 3]; 2], cell: Index) -> Index {
    let turned = |index: Index, order: [usize; 3]| order.map(|axis| index[axis]);
    let looped =
        |order| Region { start: turned(extent.start, order), end: turned(extent.end, order) };
    let packed = looped(pack).nth(looped(unpack).offset(turned(cell, unpack)));
    let mut source = [0; 3];
    pack.into_iter().zip(packed).for_each(|(axis, index)| source[axis] = index);
    source
}

impl Message<'_> {
    /// How many wrong ghosts a mistake explains; `None` if less than half, or if a ghost refutes it.
    fn explained_by(&self, guess: &dyn Fn(Index, Index) -> Guess) -> Option<usize> {
        let (mut explained, mut wrong) = (0, 0);
        for (ghost, source) in &self.ghosts {
            let agrees = match guess(ghost.cell, *source) {
                Guess::Is(value) => (value == ghost.actual).then_some(true)?,
                Guess::Perhaps(value) => value == Some(ghost.actual),
            };
            if ghost.actual != ghost.expected {
                wrong += 1;
                explained += usize::from(agrees);
            }
        }
        (2 * explained >= wrong).then_some(explained)
    }

    fn is_reordered(&self) -> bool {
        let sorted = |pick: fn(&Ghost) -> Number| {
            let mut all: Vec<_> =
                self.ghosts.iter().map(|(g, _)| pick(g).to_f64().to_bits()).collect();
            all.sort_unstable();
            all
        };
        sorted(|ghost| ghost.actual) == sorted(|ghost| ghost.expected)
    }
}

/// Blames a wrong corner on a wrong face of a neighbour, if it is a faithful copy of that.
pub(super) fn trace_corners(grid: &Decomposition, mismatches: &mut [Mismatch]) {
    let blame = |corner: &Mismatch| -> Option<(Rank, Side)> {
        let first = corner.side.normal().is_none().then_some(corner.wrong[0])?;
        let copied = |ghost: &Ghost| {
            grid.wrap(ghost.cell) == grid.wrap(first.cell) && ghost.actual == first.actual
        };
        let mut faces = mismatches.iter().filter(|other| other.side.normal().is_some());
        let face = faces.find(|face| face.wrong.iter().any(copied))?;
        Some((face.block.rank, face.side))
    };
    let blamed: Vec<_> = mismatches.iter().map(blame).collect();
    for (mismatch, blamed) in mismatches.iter_mut().zip(blamed) {
        if let Some((rank, side)) = blamed {
            mismatch.causes = vec![Cause::Inherited(rank, side)];
        }
    }
}
