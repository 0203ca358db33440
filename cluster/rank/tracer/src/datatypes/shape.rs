//! Takes a datatype apart, by asking the library how it was made.

use std::ffi::CStr;
use std::rc::Rc;
use std::sync::LazyLock;

use haloscope_mpi_record::{Basic, Class};

use super::basic::{basic, pair};
use crate::abi::abi;
use crate::library::{Word, pmpi, symbol};

/// Beyond these a type's layout, or its signature, is left unknown.
const MOST_PARTS: usize = 1 << 16;
const MOST_RUNS: u64 = 256;

/// Elements of one basic type, side by side.
#[derive(Clone)]
pub struct Stretch {
    pub offset: i64,
    pub basic: Rc<Basic>,
    pub count: u64,
}

impl Stretch {
    pub fn end(&self) -> i64 {
        self.offset.wrapping_add(self.count as i64 * i64::from(self.basic.size))
    }
}

pub struct Shape {
    pub size: u64,
    pub extent: i64,
    /// The signature is so many repeats of this. Empty for a type with no data.
    pub unit: Vec<(Rc<Basic>, u64)>,
    pub stretches: Option<Vec<Stretch>>,
    pub predefined: Option<Basic>,
    /// Some displacement in it was given in bytes.
    pub addressed: bool,
}

/// How a type was constructed.
struct Recipe {
    combiner: &'static str,
    ints: Vec<i32>,
    addresses: Vec<isize>,
    parts: Vec<Shape>,
}

/// Some copies of one of a recipe's parts: which, where and how many.
type Placement = (usize, i64, i64);

const COMBINERS: [&str; 13] = [
    "NAMED",
    "DUP",
    "RESIZED",
    "CONTIGUOUS",
    "VECTOR",
    "HVECTOR",
    "INDEXED",
    "HINDEXED",
    "INDEXED_BLOCK",
    "HINDEXED_BLOCK",
    "STRUCT",
    "SUBARRAY",
    "DARRAY",
];

impl Shape {
    pub fn of(handle: Word) -> Option<Shape> {
        let (mut size, mut lower, mut extent) = (0i64, 0i64, 0i64);
        (pmpi!(Type_size_x(handle, &raw mut size)) == 0).then_some(())?;
        pmpi!(Type_get_extent_x(handle, &raw mut lower, &raw mut extent));
        let size = u64::try_from(size).ok()?;
        let mut shape = Shape {
            size,
            extent,
            unit: opaque(),
            stretches: None,
            predefined: None,
            addressed: false,
        };
        match Recipe::of(handle) {
            _ if size == 0 => (shape.unit, shape.stretches) = (Vec::new(), Some(Vec::new())),
            Some(recipe) if recipe.combiner == "NAMED" => shape.name(handle),
            Some(recipe) => {
                shape.unit = recipe.unit().unwrap_or_else(opaque);
                shape.stretches = recipe.stretches();
                shape.addressed = (!recipe.addresses.is_empty() && recipe.combiner != "RESIZED")
                    || recipe.parts.iter().any(|part| part.addressed);
            }
            None => {}
        }
        Some(shape)
    }

    fn name(&mut self, handle: Word) {
        let (mut name, mut length) = ([0u8; 1024], 0);
        pmpi!(Type_get_name(handle, name.as_mut_ptr(), &raw mut length));
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();
        let whole = basic(&name, self.size as u32);
        let members = pair(&name, whole.size).map_or_else(|| vec![whole.clone()], Vec::from);
        let (mut stretches, mut end) = (Vec::new(), 0u64);
        self.unit.clear();
        for basic in members.into_iter().map(Rc::new) {
            let offset = end.next_multiple_of(basic.size.max(1).into());
            end = offset + u64::from(basic.size);
            append(&mut self.unit, &basic, 1);
            stretches.push(Stretch { offset: offset as i64, basic, count: 1 });
        }
        (self.stretches, self.predefined) = (Some(stretches), Some(whole));
    }

    pub fn repeats(&self) -> u64 {
        let unit: u64 = self.unit.iter().map(|(basic, count)| u64::from(basic.size) * count).sum();
        self.size.checked_div(unit).unwrap_or(0)
    }
}

fn opaque() -> Vec<(Rc<Basic>, u64)> {
    vec![(Rc::new(Basic { name: "bytes".to_owned(), class: Class::Opaque, size: 1 }), 1)]
}

fn append(unit: &mut Vec<(Rc<Basic>, u64)>, basic: &Rc<Basic>, count: u64) {
    match unit.last_mut() {
        Some((last, total)) if last == basic => *total += count,
        _ => unit.push((basic.clone(), count)),
    }
}

/// The combiner, and how many ints, addresses and types it took. Not for large-count types.
fn envelope(handle: Word) -> (Option<&'static str>, Option<[usize; 3]>) {
    // Where large-count types exist, the old query fails on them.
    static WIDE: LazyLock<bool> = LazyLock::new(|| symbol("PMPI_Type_get_envelope_c").is_some());
    let (mut sizes, mut combiner) = ([0usize; 4], 0i32);
    let [ints, addresses, types, large] = sizes.each_mut().map(std::ptr::from_mut);
    if *WIDE {
        pmpi!(Type_get_envelope_c(handle, ints, addresses, large, types, &raw mut combiner));
    } else {
        pmpi!(Type_get_envelope(handle, ints, addresses, types, &raw mut combiner));
    }
    let name = COMBINERS.into_iter().find(|c| abi().int(&format!("MPI_COMBINER_{c}")) == combiner);
    (name, (sizes[3] == 0).then_some([sizes[0], sizes[1], sizes[2]]))
}

impl Recipe {
    fn of(handle: Word) -> Option<Recipe> {
        let (Some(combiner), Some([ints, addresses, types])) = envelope(handle) else {
            return None;
        };
        let (mut ints, mut addresses) = (vec![0; ints], vec![0; addresses]);
        let mut handles: Vec<Word> = vec![0; types];
        if combiner != "NAMED" {
            let arrays = (ints.as_mut_ptr(), addresses.as_mut_ptr(), handles.as_mut_ptr());
            let (i, a, t) = (ints.len(), addresses.len(), types);
            pmpi!(Type_get_contents(handle, i, a, t, arrays.0, arrays.1, arrays.2));
        }
        let part = |index| {
            let mut part = abi().handle_at(handles.as_ptr() as Word, index);
            let shape = Shape::of(part);
            if envelope(part).0.is_some_and(|combiner| combiner != "NAMED") {
                pmpi!(Type_free(&raw mut part));
            }
            shape
        };
        let parts: Vec<_> = (0..types).map(part).collect();
        Some(Recipe { combiner, ints, addresses, parts: parts.into_iter().collect::<Option<_>>()? })
    }

    fn unit(&self) -> Option<Vec<(Rc<Basic>, u64)>> {
        if self.combiner != "STRUCT" {
            return Some(self.parts.first()?.unit.clone());
        }
        let mut unit = Vec::new();
        for (part, &length) in self.parts.iter().zip(&self.ints[1..]) {
            match (&part.unit[..], part.repeats() * length as u64) {
                ([], _) | (_, 0) => {}
                ([(basic, count)], repeats) => append(&mut unit, basic, count * repeats),
                (_, repeats) if repeats > MOST_RUNS => return None,
                (runs, repeats) => (0..repeats)
                    .flat_map(|_| runs)
                    .for_each(|(basic, count)| append(&mut unit, basic, *count)),
            }
            (unit.len() as u64 <= MOST_RUNS).then_some(())?;
        }
        Some(unit)
    }

    fn placements(&self) -> Option<Box<dyn Iterator<Item = Placement> + '_>> {
        let int = move |place: usize| i64::from(self.ints[place]);
        let address = move |place: usize| self.addresses[place] as i64;
        let extent = self.parts.first()?.extent;
        let n = self.ints.first().map_or(0, |&count| count as usize);
        let blocks = 0..n;
        Some(match self.combiner {
            "DUP" | "RESIZED" => Box::new([(0, 0, 1)].into_iter()),
            "CONTIGUOUS" => Box::new([(0, 0, int(0))].into_iter()),
            "VECTOR" => Box::new(blocks.map(move |i| (0, i as i64 * int(2) * extent, int(1)))),
            "HVECTOR" => Box::new(blocks.map(move |i| (0, i as i64 * address(0), int(1)))),
            "INDEXED" => Box::new(blocks.map(move |i| (0, int(1 + n + i) * extent, int(1 + i)))),
            "HINDEXED" => Box::new(blocks.map(move |i| (0, address(i), int(1 + i)))),
            "INDEXED_BLOCK" => Box::new(blocks.map(move |i| (0, int(2 + i) * extent, int(1)))),
            "HINDEXED_BLOCK" => Box::new(blocks.map(move |i| (0, address(i), int(1)))),
            "STRUCT" => Box::new(blocks.map(move |i| (i, address(i), int(1 + i)))),
            "SUBARRAY" => {
                // Each axis as (size, length, start), fastest first.
                let mut axes: Vec<_> =
                    blocks.map(|d| (int(1 + d), int(1 + n + d), int(1 + 2 * n + d))).collect();
                if self.ints[1 + 3 * n] == abi().int("MPI_ORDER_C") {
                    axes.reverse();
                }
                let rows: i64 = axes.iter().skip(1).map(|axis| axis.1).product();
                Box::new((0..rows).map(move |mut row| {
                    let (mut stride, length, mut first) = axes[0];
                    for &(size, length, start) in &axes[1..] {
                        first += (start + row % length) * stride;
                        (row, stride) = (row / length, stride * size);
                    }
                    (0, first * extent, length)
                }))
            }
            _ => return None,
        })
    }

    fn stretches(&self) -> Option<Vec<Stretch>> {
        let mut all: Vec<Stretch> = Vec::new();
        let mut budget = 0..MOST_PARTS;
        let mut add = |next: Stretch| {
            match all.last_mut() {
                Some(last) if last.end() == next.offset && last.basic == next.basic => {
                    last.count += next.count;
                }
                _ => all.push(next),
            }
            budget.next()
        };
        for (part, at, copies) in self.placements()? {
            let part = &self.parts[part];
            let moved = |stretch: &Stretch, copy: i64| Stretch {
                offset: stretch.offset.wrapping_add(at).wrapping_add(copy * part.extent),
                ..stretch.clone()
            };
            match &part.stretches.as_ref()?[..] {
                _ if copies == 0 || part.size == 0 => {}
                [only] if part.extent == part.size as i64 => {
                    add(Stretch { count: only.count * copies as u64, ..moved(only, 0) })?;
                }
                stretches => {
                    for copy in 0..copies {
                        for stretch in stretches {
                            add(moved(stretch, copy))?;
                        }
                    }
                }
            }
        }
        Some(all)
    }
}
