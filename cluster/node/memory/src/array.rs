//! An array that has been found, and how its elements are reached.

use anyhow::{Context, Result, ensure};
use haloscope_grids::{Declared, Element, Fit, Home, Index, Notation, Patch, Region};

use crate::process::Process;
use crate::rows::Rows;

/// Rows with less than this between them are read as one span, gaps and all: the system takes
/// longer over a new span than over this many bytes.
const SMALL_GAP: u64 = 1024;
/// The most that is read at once only to be thinned out.
const MOST_SCRATCH: u64 = 1 << 20;

/// One step from an array's address towards an element's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// The next index, slowest first, times this many bytes.
    Index(i64),
    Offset(i64),
    /// Through a pointer.
    Follow,
    /// Through a vector, whose pointer to its end is at `end`. It must hold as much as its siblings do.
    FollowRange {
        end: i64,
        bytes: u64,
    },
}

#[derive(Clone, Debug)]
pub struct Array {
    pub declared: Declared,
    /// Of an element that was read as a scalar.
    pub address: Option<u64>,
    place: Place,
}

#[derive(Clone, Debug)]
enum Place {
    Value(f64),
    /// Nothing is followed after the last index.
    Memory {
        base: u64,
        steps: Vec<Step>,
    },
    /// Where each of the declared boxes starts.
    Boxes(Vec<u64>),
}

impl Array {
    pub fn scalar(value: f64, element: Element, notation: Notation) -> Array {
        // gdb writes just enough digits of a float to tell it from its neighbours.
        let value = if element == Element::F32 { f64::from(value as f32) } else { value };
        Array {
            declared: Declared::new(element, notation, Vec::new()),
            address: None,
            place: Place::Value(value),
        }
    }

    pub fn new(declared: Declared, base: u64, steps: Vec<Step>) -> Result<Array> {
        let mut last = steps.iter().rev().take_while(|step| !matches!(step, Step::Index(_)));
        ensure!(
            last.all(|step| matches!(step, Step::Offset(_))),
            "each of its elements lies behind a pointer of its own, which cannot be read in bulk"
        );
        let home =
            if haloscope_gpu_abi::ARENA.contains(&base) { Home::VirtualGpu } else { Home::Host };
        Ok(Array {
            declared: Declared { home, ..declared },
            address: None,
            place: Place::Memory { base, steps },
        })
    }

    pub fn in_boxes(declared: Declared, starts: Vec<u64>) -> Array {
        let is_on_gpu = starts.iter().any(|it| haloscope_gpu_abi::ARENA.contains(it));
        let home = if is_on_gpu { Home::VirtualGpu } else { Home::Host };
        Array {
            declared: Declared { home, ..declared },
            address: None,
            place: Place::Boxes(starts),
        }
    }

    /// Each box with its start.
    fn boxes(&self) -> impl Iterator<Item = (&Region, u64)> {
        let starts: &[u64] = if let Place::Boxes(starts) = &self.place { starts } else { &[] };
        self.declared.boxes.iter().flat_map(|it| &it.held).zip(starts.iter().copied())
    }

    pub fn base(&self) -> Option<u64> {
        match self.place {
            Place::Value(_) => None,
            Place::Memory { base, .. } => Some(base),
            Place::Boxes(ref starts) => starts.first().copied(),
        }
    }

    /// The addresses of its first row, as far as they are known.
    pub fn first_row(&self, process: &Process) -> Option<std::ops::Range<u64>> {
        let Place::Memory { base, steps } = &self.place else { return None };
        let Declared { axes, room, element, .. } = &self.declared;
        let start = address(process, *base, steps, [0; 3], axes.len().min(3)).ok()?;
        let length = axes[0].extent.or(room.filter(|_| axes.len() == 1)).unwrap_or(1);
        Some(start..start + (length as u64 * element.size() as u64).max(1))
    }

    /// All of it that is known to exist. `None` for a scalar, or where its size is not known.
    pub fn rows(&self, process: &Process) -> Option<Rows> {
        if self.declared.boxes.is_some() {
            return Some(Rows::of_boxes(self.boxes(), self.declared.element.size()));
        }
        let Place::Memory { base, steps } = &self.place else { return None };
        let Declared { axes, room, pointed, .. } = &self.declared;
        let dims = Some(axes.len()).filter(|dims| (1..=3).contains(dims))?;
        let first: Index = std::array::from_fn(|axis| {
            if axes.get(axis).is_some_and(|it| it.extent.is_none()) {
                -pointed.before[axis]
            } else {
                0
            }
        });
        let at = |index| address(process, *base, steps, index, dims).ok();
        let mut extents = [1; 3];
        for axis in 0..dims {
            let after =
                |axis: usize| at(std::array::from_fn(|it| first[it] + i64::from(it == axis)));
            let step = |axis| Some(after(axis)?.wrapping_sub(at(first)?) as i64);
            extents[axis] = match axes[axis].extent {
                Some(extent) => extent,
                None if axis + 1 == dims => (*room)? - first[axis],
                // Rows behind pointers of their own are most often one allocation.
                None => step(axis + 1)?.checked_div(step(axis)?).filter(|&it| it > 0)?,
            };
        }
        let stride = at([first[0] + 1, first[1], first[2]])?.wrapping_sub(at(first)?) as i64;
        Rows::new(Region::sized(first, extents), stride, at)
    }

    pub fn read(&self, process: &mut Process, fit: &Fit, region: &Region) -> Result<Patch> {
        let (base, steps) = match &self.place {
            Place::Value(value) => {
                let element = self.declared.element;
                let one = match element {
                    Element::F64 => value.to_le_bytes().to_vec(),
                    Element::F32 => (*value as f32).to_le_bytes().to_vec(),
                    _ => (*value as i128).to_le_bytes()[..element.size()].to_vec(),
                };
                let bytes = one.repeat(region.volume() as usize);
                return Ok(Patch { region: *region, element, bytes });
            }
            Place::Memory { base, steps } => (*base, &steps[..]),
            Place::Boxes(_) => {
                let (held, start) =
                    self.boxes().find(|it| *it.0 == fit.stored).context("it has no such box")?;
                let (element, size) = (self.declared.element, self.declared.element.size());
                let rows =
                    Vec::from_iter(region.rows().map(|it| start + (held.offset(it) * size) as u64));
                let mut bytes = vec![0; region.volume() as usize * size];
                Row { cells: region.size()[0], stride: size as i64, size }
                    .read_all(process, &rows, &mut bytes)?;
                return Ok(Patch { region: *region, element, bytes });
            }
        };
        let element = self.declared.element;
        let mut bytes = vec![0; region.volume() as usize * element.size()];
        let mut rows = Vec::new();
        for first in region.rows() {
            let indices = match fit.flat {
                true => [fit.stored.offset(first) as i64, 0, 0],
                false => std::array::from_fn(|axis| first[axis] - fit.stored.start[axis]),
            };
            // A pointer may have elements before it.
            let lower = |axis: usize| self.declared.axes.get(axis).map_or(0, |bounds| bounds.lower);
            let indices = std::array::from_fn(|axis| indices[axis] + fit.lower[axis] - lower(axis));
            rows.push(address(process, base, steps, indices, self.declared.axes.len())?);
        }
        let stride = steps.iter().rev().find_map(|step| match step {
            Step::Index(stride) => Some(*stride),
            _ => None,
        });
        let row =
            Row { cells: region.size()[0], stride: stride.unwrap_or(0), size: element.size() };
        process.reads_copies = self.declared.home == Home::Mapped;
        row.read_all(process, &rows, &mut bytes)?;
        Ok(Patch { region: *region, element, bytes })
    }
}

pub fn address(
    process: &Process,
    base: u64,
    steps: &[Step],
    indices: Index,
    dims: usize,
) -> Result<u64> {
    let mut indices = indices[..dims].iter().rev();
    steps.iter().try_fold(base, |at, step| match *step {
        Step::Index(stride) => {
            Ok(at.wrapping_add_signed(stride.wrapping_mul(*indices.next().unwrap_or(&0))))
        }
        Step::Offset(bytes) => Ok(at.wrapping_add_signed(bytes)),
        Step::Follow => {
            let [row] = process.words(at)?;
            ensure!(row != 0, "one of its rows is a null pointer");
            Ok(row)
        }
        Step::FollowRange { end, bytes } => {
            let ([start], [past]) =
                (process.words(at)?, process.words(at.wrapping_add_signed(end))?);
            ensure!(past.wrapping_sub(start) == bytes, "its rows differ in length");
            Ok(start)
        }
    })
}

/// Elements along x, `stride` bytes apart.
struct Row {
    cells: i64,
    stride: i64,
    size: usize,
}

impl Row {
    /// Reads the rows whose first elements are at `firsts` into `bytes`, side by side.
    fn read_all(&self, process: &mut Process, firsts: &[u64], bytes: &mut [u8]) -> Result<()> {
        let wanted = self.cells as usize * self.size;
        let dense = self.stride == self.size as i64;
        let back = (-(self.cells - 1) * self.stride).max(0) as u64;
        let span = (self.cells as u64 - 1) * self.stride.unsigned_abs() + self.size as u64;
        let starts = firsts.iter().map(|first| first.wrapping_sub(back));
        process.device.expect(starts.map(|start| start..start.saturating_add(span)))?;
        if !dense && self.stride.unsigned_abs() * self.cells as u64 > MOST_SCRATCH {
            for (&first, row) in firsts.iter().zip(bytes.chunks_mut(wanted)) {
                let each = (0..self.cells).map(|n| first.wrapping_add_signed(n * self.stride));
                process.values(&each.collect::<Vec<_>>(), row)?;
            }
            return Ok(());
        }
        let follows = |a: &u64, b: &u64| b.wrapping_sub(a.wrapping_add(span)) < SMALL_GAP;
        if dense && (span > SMALL_GAP || !firsts.windows(2).any(|pair| follows(&pair[0], &pair[1])))
        {
            return process.values(firsts, bytes);
        }
        let mut outputs = bytes.chunks_mut(wanted);
        let mut scratch = std::mem::take(&mut process.scratch);
        let most = (MOST_SCRATCH / (span + SMALL_GAP)).max(1) as usize;
        for run in firsts.chunk_by(follows).flat_map(|run| run.chunks(most)) {
            let start = run[0].wrapping_sub(back);
            scratch.resize((run[run.len() - 1] - run[0] + span) as usize, 0);
            process.values(&[start], &mut scratch)?;
            for (first, output) in run.iter().zip(&mut outputs) {
                let at = first.wrapping_sub(start) as usize;
                if dense {
                    output.copy_from_slice(&scratch[at..at + wanted]);
                    continue;
                }
                for (n, element) in (0..).zip(output.chunks_mut(self.size)) {
                    let at = at.wrapping_add_signed(n * self.stride as isize);
                    element.copy_from_slice(&scratch[at..at + self.size]);
                }
            }
        }
        process.scratch = scratch;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use haloscope_grids::Bounds;

    use super::*;

    #[test]
    fn any_strides_give_the_same_elements_as_indexing() {
        let data: Vec<i32> = (0..2_000_000).collect();
        let mut process = Process::new(std::process::id());
        let middle = 1_000_000;
        let cases = [(1, 12), (1, 900), (3, 40), (-2, 50), (2, -3000), (700, 1), (60_000, 2)];
        for (across, up) in cases {
            let axes = vec![Bounds { lower: 0, extent: None }; 2];
            let declared =
                Declared { axes, ..Array::scalar(0.0, Element::I32, Notation::C).declared };
            let steps = vec![Step::Index(4 * up), Step::Index(4 * across)];
            let array =
                Array::new(declared, &raw const data[middle as usize] as u64, steps).unwrap();
            let fit = Fit { stored: Region::sized([0; 3], [12, 9, 1]), lower: [0; 3], flat: false };
            let region = Region::sized([1, 2, 0], [10, 6, 1]);
            let read: Vec<_> = array
                .read(&mut process, &fit, &region)
                .unwrap()
                .numbers()
                .map(|n| n.to_f64())
                .collect();
            let expected: Vec<_> =
                region.cells().map(|[x, y, _]| (middle + x * across + y * up) as f64).collect();
            assert_eq!(read, expected, "{across} {up}");
        }
    }
}
