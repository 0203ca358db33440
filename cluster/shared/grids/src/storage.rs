//! An array as the program declares it, and how it lies over a block.

use std::array::from_fn;

use haloscope_base::Rank;
use serde::{Deserialize, Serialize};

use crate::region::{minus, plus};
use crate::{AXES, Block, Element, Index, Region, written};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Notation {
    /// `a[j][i]`
    C,
    /// `a(i,j)`
    Fortran,
    /// `a(j,i)` in C++, with the axis of each subscript.
    Call([u8; 3]),
    /// `a[j,i]` in Python, likewise.
    Tuple([u8; 3]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    pub lower: i64,
    /// Unknown behind a pointer.
    pub extent: Option<i64>,
}

/// What a rank's debug information and memory say about an operand.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Declared {
    pub element: Element,
    pub notation: Notation,
    /// The fastest first. A scalar has none.
    pub axes: Vec<Bounds>,
    /// How many steps along the slowest axis stay inside the allocation, if that is known.
    pub room: Option<i64>,
    pub home: Home,
    pub pointed: Pointed,
    pub boxes: Option<Boxes>,
}

/// The parts of a field that says itself where they lie, as a MultiFab does. Its indices are global.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Boxes {
    /// With their ghosts.
    pub held: Vec<Region>,
    pub ghost: Index,
    pub nodal: [bool; 3],
    pub periodic: [bool; 3],
}

impl Boxes {
    pub fn blocks(&self, rank: Rank) -> impl Iterator<Item = Block> {
        self.held.iter().zip(0..).map(move |(held, number)| {
            let own = held.grown(self.ghost.map(|it| -it));
            let cells = minus(own.size(), self.nodal.map(i64::from));
            Block { number, ..Block::new(rank, own.start, cells, self.ghost) }
        })
    }
}

/// What else is known of the memory behind a pointer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pointed {
    /// Along each axis, how many elements of the allocation come before index 0.
    pub before: Index,
    /// The length of a row, for the address of an element of an array that has rows.
    pub pitch: Option<i64>,
}

/// Whose memory an array is in.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Home {
    Host,
    VirtualGpu,
    RealGpu,
    /// The host's, with a copy on an OpenMP device, which is the one that is read.
    Mapped,
}

/// How an array lies over a block.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fit {
    /// The cells that the array has elements for, padding included.
    pub stored: Region,
    /// The program's indices of the first of them.
    pub lower: Index,
    /// Whether the program has one index for all axes.
    pub flat: bool,
}

impl Declared {
    /// In the host's memory, with nothing known beyond its axes.
    pub fn new(element: Element, notation: Notation, axes: Vec<Bounds>) -> Declared {
        Declared {
            element,
            notation,
            axes,
            room: None,
            home: Home::Host,
            pointed: Pointed::default(),
            boxes: None,
        }
    }

    pub fn is_scalar(&self) -> bool {
        self.axes.is_empty()
    }

    /// The extents, if there are `dims` of them and the program states them all.
    pub fn extents(&self, dims: usize) -> Option<Index> {
        let mut extents = [1; 3];
        for (extent, bounds) in extents.iter_mut().zip(&self.axes) {
            *extent = bounds.extent?;
        }
        (self.axes.len() == dims).then_some(extents)
    }

    /// Lays the array over `block`, or says why it is too small; the text follows its name.
    pub fn fit(&self, block: &Block, dims: usize) -> Result<Fit, String> {
        if let Some(boxes) = &self.boxes {
            let stored =
                boxes.held.get(block.number as usize).filter(|it| it.encloses(&block.owned()));
            let stored = *stored.ok_or("has other boxes than the grid")?;
            return Ok(Fit { stored, lower: stored.start, flat: false });
        }
        let inner = plus(block.cells, block.stagger);
        let [width, height, depth] = block.held().size();
        let pitch = self.pointed.pitch.filter(|_| dims == 2);
        let wanted = block.shape.unwrap_or([pitch.unwrap_or(width), height, depth]);
        let flat = self.axes.len() == 1 && (dims > 1 || block.shape.is_some());
        if !flat && self.axes.len() != dims {
            let section = if self.notation == Notation::C { "a[0][:][:]" } else { "a(:,:,1)" };
            let count = self.axes.len();
            return Err(format!(
                "has {count} dimensions and the grid has {dims}; name a section, as in {section}"
            ));
        }
        let product = |shape| Region::sized([0; 3], shape).volume();
        // A pointer to the first owned cell has the ghosts before it.
        let to_first_owned = match flat {
            true => [Region::sized([0; 3], wanted).offset(block.ghost) as i64, 0, 0],
            false => block.ghost,
        };
        let back: Index = from_fn(|axis| {
            Some(self.pointed.before[axis]).filter(|&it| it == to_first_owned[axis]).unwrap_or(0)
        });
        let room = self.room.map(|room| room + back[self.axes.len() - 1]);
        let length = self.axes[0].extent.or(room).map(|length| length as u64);
        // `malloc` rounds up, so its size cannot show that an array has no ghosts.
        let is_exact = self.is_exact();
        let stated = |axis: usize| self.axes.get(axis).and_then(|bounds| bounds.extent);
        let shape = match flat {
            true if block.shape.is_none() && is_exact && length == Some(product(inner)) => inner,
            true => wanted,
            false => from_fn(|axis| stated(axis).unwrap_or(wanted[axis])),
        };
        let (needed, room) = match flat {
            true => (product(shape), length),
            false => (shape[dims - 1] as u64, room.map(|room| room as u64)),
        };
        if let Some(room) = room.filter(|&room| room < needed) {
            let unit = if flat || dims == 1 { "elements" } else { ["rows", "planes"][dims - 2] };
            return Err(format!(
                "has room for {room} {unit}, but the shape {} needs {needed}: it is larger than \
                 the allocation",
                written(shape, dims, " × ")
            ));
        }
        let lower =
            from_fn(|axis| self.axes.get(axis).map_or(0, |bounds| bounds.lower - back[axis]));
        let mut before = [0; 3];
        for axis in 0..dims {
            let by_index = self.notation == Notation::Fortran && !flat;
            let firsts = [1, block.origin[axis]].map(|first| first - lower[axis]);
            let found =
                ghosts(shape[axis] - inner[axis], block.ghost[axis], by_index.then_some(firsts));
            before[axis] = found.ok_or_else(|| {
                format!(
                    "has {} elements along {}, but {} cells with {} ghosts a side need {}: the \
                     shape is larger than the allocation",
                    shape[axis],
                    AXES[axis],
                    inner[axis],
                    block.ghost[axis],
                    block.held().size()[axis]
                )
            })?;
        }
        Ok(Fit { stored: Region::sized(minus(block.origin, before), shape), lower, flat })
    }

    fn is_exact(&self) -> bool {
        self.axes[0].extent.is_some() || matches!(self.home, Home::VirtualGpu | Home::RealGpu)
    }

    /// The elements of an array with one index, if they are so many that it may well have another
    /// shape than `fit` takes it to have: longer rows, or in one dimension more ghosts.
    pub fn surplus(&self, fit: &Fit, dims: usize) -> Option<u64> {
        const OWN_PAGES: u64 = 128 << 10;
        let is_open = self.axes.len() == 1 && self.pointed.pitch.is_none();
        let length = self.axes[0].extent.or(self.room.map(|room| room - fit.lower[0]));
        let (length, size) = (length.filter(|_| is_open)? as u64, self.element.size() as u64);
        // `malloc` rounds to 16 bytes, may keep 16 more, and gives a large block whole pages.
        let rounding = match length * size {
            _ if self.is_exact() => 0,
            OWN_PAGES.. => 4095,
            _ if dims == 1 => 15,
            _ => 31,
        };
        let column = if dims == 1 { 2 } else { fit.stored.volume() / fit.stored.size()[0] as u64 };
        (length >= fit.stored.volume() + column.max(rounding / size + 1)).then_some(length)
    }

    /// The element that holds `cell`, as the program would write it.
    pub fn element_name(&self, name: &str, fit: &Fit, cell: Index) -> String {
        self.subscripted(name, self.index_of(fit, cell))
    }

    /// How far the element that holds `cell` lies from the lower bounds.
    pub fn index_of(&self, fit: &Fit, cell: Index) -> Index {
        let own = match fit.flat {
            true => [fit.lower[0] + fit.stored.offset(cell) as i64, 0, 0],
            false => fit.own_indices(cell),
        };
        std::array::from_fn(|axis| self.axes.get(axis).map_or(0, |it| own[axis] - it.lower))
    }

    /// The element that lies so far from the lower bounds.
    pub fn subscripted(&self, name: &str, index: Index) -> String {
        self.written(
            name,
            &Vec::from_iter(self.axes.iter().zip(index).map(|(axis, at)| axis.lower + at)),
        )
    }

    fn written(&self, name: &str, indices: &[i64]) -> String {
        let mut indices: Vec<String> = indices.iter().map(i64::to_string).collect();
        match self.notation {
            Notation::C => indices.reverse(),
            Notation::Call(axes) | Notation::Tuple(axes) => {
                indices = axes
                    .iter()
                    .take(indices.len())
                    .map(|&it| indices[usize::from(it)].clone())
                    .collect()
            }
            Notation::Fortran => {}
        }
        let pieces: Vec<&str> = name.split(':').collect();
        match self.notation {
            // A section has a colon for each index.
            _ if !name.contains("::") && pieces.len() == indices.len() + 1 => {
                indices.push(String::new());
                pieces.iter().zip(&indices).flat_map(|(piece, index)| [*piece, index]).collect()
            }
            Notation::C => format!("{name}[{}]", indices.join("][")),
            Notation::Tuple(_) => format!("{name}[{}]", indices.join(",")),
            Notation::Fortran | Notation::Call(_) => format!("{name}({})", indices.join(",")),
        }
    }
}

/// How many elements come before the first owned cell, on an axis with `spare` beyond the cells.
///
/// Arrays of one grid may differ in their ghosts: some have none, and Fortran bounds may say how
/// many, if the owned cells start at one of `firsts` and leave as many behind them.
fn ghosts(spare: i64, ghost: i64, firsts: Option<[i64; 2]>) -> Option<i64> {
    let even = |&before: &i64| before > 0 && matches!(spare - 2 * before, 0 | 1);
    match firsts.into_iter().flatten().find(even) {
        _ if spare == 2 * ghost => Some(ghost),
        Some(before) => Some(before),
        None if spare == 0 => Some(0),
        None => (spare > 2 * ghost).then_some(ghost),
    }
}

impl Fit {
    /// The program's indices of `cell`, counted from the first stored element along each axis.
    pub fn own_indices(&self, cell: Index) -> Index {
        plus(minus(cell, self.stored.start), if self.flat { [0; 3] } else { self.lower })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{fortran, pointer};

    fn block() -> Block {
        Block::new(0, [11, 21, 0], [6, 4, 1], [1, 1, 0])
    }

    fn first_cell(array: &Declared, name: &str, block: &Block) -> String {
        array.element_name(name, &array.fit(block, 2).unwrap(), block.origin)
    }

    #[test]
    fn a_pointer_takes_the_shape_of_the_grid_or_the_one_given() {
        assert_eq!(first_cell(&pointer(None), "u", &block()), "u[9]");
        let padded = Block { shape: Some([16, 6, 1]), ..block() };
        assert_eq!(first_cell(&pointer(Some(96)), "u", &padded), "u[17]");
        let bare = Block { shape: Some([6, 4, 1]), ..block() };
        assert_eq!(first_cell(&pointer(Some(25)), "no_ghosts", &bare), "no_ghosts[0]");
        assert_eq!(first_cell(&fortran(&[(1, 24)]), "no_ghosts", &block()), "no_ghosts(1)");
    }

    #[test]
    fn fortran_bounds_place_the_first_cell() {
        assert_eq!(first_cell(&fortran(&[(0, 7), (0, 5)]), "q(2,:,:)", &block()), "q(2,1,1)");
        assert_eq!(first_cell(&fortran(&[(-1, 9), (-1, 6)]), "deep", &block()), "deep(1,1)");
        assert_eq!(first_cell(&fortran(&[(9, 18), (19, 26)]), "m::g", &block()), "m::g(11,21)");
        assert_eq!(first_cell(&fortran(&[(1, 6), (1, 4)]), "bare", &block()), "bare(1,1)");
    }

    #[test]
    fn an_array_that_is_too_small_is_refused() {
        let why = |array: Declared| array.fit(&block(), 2).unwrap_err();
        assert!(
            why(pointer(Some(47))).contains("room for 47 elements, but the shape 8 × 6 needs 48")
        );
        assert!(why(fortran(&[(0, 7), (1, 5)])).contains("5 elements along y"));
        assert!(why(fortran(&[(1, 3), (0, 7), (0, 5)])).contains("3 dimensions"));
    }
}
