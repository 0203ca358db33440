//! Arrays in C, C++ and HIP: pointers, arrays, standard containers, and any nesting of them.

use anyhow::{Context, Result, bail, ensure};
use haloscope_grids::{Bounds, Declared, Element, Notation, Pointed};

use crate::array::{Array, Step, address};
use crate::containers::Container;
use crate::heap;
use crate::process::Process;
use crate::scope::{Form, Gdb};

/// No array has more, and a class may hold pointers to its own kind.
const DEEPEST: usize = 8;

/// One of the pointers, arrays and containers that lie around the elements.
struct Layer {
    /// Of the pointer or the array, if that is a member of a container.
    offset: Option<i64>,
    holder: Holder,
    /// The size of what it holds; 0 where that is not known.
    stride: i64,
}

#[derive(Clone, Copy, PartialEq)]
enum Holder {
    Array(Option<i64>),
    Pointer,
    /// A pointer, with another this many bytes on that points past the last item.
    Range(i64),
}

pub struct Recipe {
    /// What the debugger evaluates.
    head: String,
    layers: Vec<Layer>,
    /// For each layer, the index that picks from it; `None` if it is an axis.
    picks: Vec<Option<String>>,
    element: Element,
    /// Where the element is, in what the layers hold.
    offset: i64,
    /// The head is itself a pointer, which may be in a register or be worked out.
    is_pointer: bool,
    /// For `&a[j][i]`, an expression for the distance to the same place in the next row.
    next_row: Option<String>,
}

/// Splits `q[k][:][:].rho` into `q`, its subscripts and `.rho`.
///
/// Subscripts at the end are applied here too: the debugger would have to call `operator[]`.
fn split(operand: &str) -> (&str, Vec<Option<String>>, &str) {
    let end = operand.rfind("[:]").map_or(operand.len(), |at| at + 3);
    let end = operand.len() - skip_subscripts(&operand[end..]).len();
    let (mut head, member) = operand.split_at(end);
    let mut picks = Vec::new();
    // A prefix such as `&` or a cast applies after the subscripts.
    while head.ends_with(']') && !head.starts_with(['&', '*', '(']) {
        let mut depth = 0;
        let opens = |c| {
            depth += i32::from(c == ']') - i32::from(c == '[');
            depth == 0
        };
        let Some(open) = head.rfind(opens) else { break };
        let index = head[open + 1..head.len() - 1].trim();
        picks.insert(0, (index != ":").then(|| index.to_owned()));
        head = &head[..open];
    }
    (head, picks, member)
}

fn is_on_gpu(address: u64) -> bool {
    haloscope_gpu_abi::ARENA.contains(&address)
}

fn skip_subscripts(mut text: &str) -> &str {
    while let Some((_, rest)) = text.strip_prefix('[').and_then(|inside| inside.split_once(']')) {
        text = rest;
    }
    text
}

/// For a pointer that `steps` lead to: how many elements of `size` lie before it in its row, and
/// the bytes from it on. `before` has those counts for the slower axes, and may be corrected.
fn elements_before(
    process: &Process,
    base: u64,
    steps: &[Step],
    before: &mut [i64],
    size: i64,
) -> (i64, Option<u64>) {
    const MOST_GHOSTS: i64 = 16;
    let row = |before: &[i64], further: i64| {
        let mut first = [0; 3];
        first.iter_mut().zip(before.iter().rev()).for_each(|(index, count)| *index = -count);
        first[0] += further;
        address(process, base, steps, first, before.len().min(3)).ok().map(|it| it as i64)
    };
    let pitch = row(before, 1).zip(row(before, 0)).map(|(next, first)| next.wrapping_sub(first));
    let pitch = pitch.filter(|&pitch| pitch > 0);
    let mut earlier = 0;
    if let (Some(pitch), [0]) = (pitch, &*before) {
        // Pointers to rows that are on the stack have no header to tell where they start.
        let is_row = |back: &i64| row(before, -back) == row(before, 0).map(|it| it - back * pitch);
        earlier = (1..=MOST_GHOSTS).take_while(is_row).count() as i64;
        before[0] = earlier;
    }
    match row(before, 0).and_then(|start| heap::around(process, start as u64)) {
        Some((offset, rest)) => (offset as i64 / size.max(1), Some(rest)),
        None => (earlier, None),
    }
}

/// The layers of an expression from the outside in, with an expression for the first thing inside.
fn peel(gdb: &mut Gdb, expression: &str) -> Result<(Vec<Layer>, String)> {
    let (mut layers, mut inside) = (Vec::new(), format!("({expression})"));
    while layers.len() < DEEPEST {
        let mut container = Container { items: inside.clone(), offset: 0, end: None };
        let mut form = gdb.shape(if layers.is_empty() { expression } else { &inside })?.form;
        let is_contained = form == Form::Record;
        if is_contained {
            let Some(found) = Container::of(gdb, &inside)? else { break };
            (form, container) = (gdb.shape(&found.items)?.form, found);
        }
        // Only through `*` does gdb work out the length of a row that has a variable one.
        let first = match form {
            Form::Array(_) => format!("({})[0]", container.items),
            _ => format!("(*({}))", container.items),
        };
        let [Some(stride)] = gdb.integers([format!("sizeof({first})")])? else { break };
        let holder = match form {
            Form::Array(length) => Holder::Array((length > 0).then_some(length)),
            _ => container.end.map_or(Holder::Pointer, Holder::Range),
        };
        layers.push(Layer {
            offset: is_contained.then_some(container.offset),
            holder,
            stride: stride[0],
        });
        inside = first;
    }
    Ok((layers, inside))
}

impl Recipe {
    pub fn new(gdb: &mut Gdb, operand: &str) -> Result<Recipe> {
        let (head, mut picks, member) = split(operand);
        let (mut layers, first) = peel(gdb, head)?;
        let is_pointer =
            layers.first().is_some_and(|it| it.holder == Holder::Pointer && it.offset.is_none());
        // gdb does not know the row length behind such a pointer, but the grid does.
        while picks.is_empty()
            && matches!(&layers[..], [outer, inner, ..] if [outer.holder, inner.holder] == [Holder::Pointer, Holder::Array(None)])
        {
            layers[0].stride = layers.remove(1).stride;
        }
        ensure!(picks.len() <= layers.len(), "it has more subscripts than dimensions");
        picks.resize(layers.len(), None);
        let (inner, mut offset) = (format!("{first}{member}"), 0);
        if !member.is_empty() {
            offset = gdb.integer(&format!("(long)&{inner} - (long)&{first}"))?;
            ensure!(peel(gdb, &inner)?.0.is_empty(), "its member {member} is not a number");
        }
        // The sign takes a reference away.
        let sample = if layers.is_empty() { format!("+{inner}") } else { inner.clone() };
        let Some(element) = gdb.element(&sample)? else {
            match gdb.shape(&inner)?.type_name.trim_start_matches("const ") {
                "void" => bail!("it points to void; give it a type, as in (double *){head}"),
                core => bail!(
                    "it holds `{core}`, not integers, floats or doubles; name a member, as in \
                     grid.u or cells[:].rho"
                ),
            }
        };
        let next_row = head.strip_prefix('&').map(split).and_then(|(rows, picks, _)| {
            let [Some(row), Some(column)] = &picks[..] else { return None };
            Some(format!("&{rows}[({row}) + 1][{column}] - {head}"))
        });
        Ok(Recipe { head: head.to_owned(), layers, picks, element, offset, is_pointer, next_row })
    }

    pub fn follow(&mut self, gdb: &mut Gdb, process: &Process) -> Result<Array> {
        let head = &self.head;
        let mut base = match self.layers.first() {
            None => return Ok(Array::scalar(gdb.number(head)?, self.element, Notation::C)),
            Some(_) => gdb.base(head, self.is_pointer)?,
        };
        let (mut steps, mut axes, mut room) = (Vec::new(), Vec::new(), None);
        let mut before: Vec<i64> = Vec::new();
        for (depth, (layer, pick)) in self.layers.iter().zip(&self.picks).enumerate() {
            let stride = layer.stride;
            ensure!(stride > 0, "the length of its rows is unknown");
            steps.extend(layer.offset.map(Step::Offset));
            let extent = match layer.holder {
                Holder::Array(length) => length,
                Holder::Pointer => {
                    steps.extend((depth > 0 || !self.is_pointer).then_some(Step::Follow));
                    None
                }
                Holder::Range(end) => {
                    let at = address(process, base, &steps, [0; 3], 0)?;
                    let ([start], [past]) =
                        (process.words(at)?, process.words(at.wrapping_add_signed(end))?);
                    ensure!(start != past, "the vector is empty");
                    let bytes =
                        past.checked_sub(start).context("the vector is not constructed yet")?;
                    steps.push(Step::FollowRange { end, bytes });
                    Some(bytes as i64 / stride)
                }
            };
            if axes.is_empty() {
                if steps.last() == Some(&Step::Follow) {
                    steps.pop();
                    [base] = process.words(address(process, base, &steps, [0; 3], 0)?)?;
                } else {
                    base = address(process, base, &steps, [0; 3], 0)?;
                }
                steps.clear();
                room = if extent.is_none() { heap::room(process, base)? } else { None };
            }
            let mut skipped = 0;
            if extent.is_none() && (room.is_none() || !axes.is_empty() || is_on_gpu(base)) {
                let (count, rest) = elements_before(process, base, &steps, &mut before, stride);
                skipped = count;
                room = if axes.is_empty() { rest } else { room };
            }
            if axes.is_empty() {
                room = room.map(|bytes| bytes / stride.max(1) as u64);
            }
            match pick {
                Some(index) => {
                    let index = gdb.subscript(index)?;
                    let inside = extent.is_none_or(|extent| (0..extent).contains(&index));
                    ensure!(inside, "the subscript {index} is out of bounds");
                    steps.push(Step::Offset(index.wrapping_mul(stride)));
                }
                None => {
                    steps.push(Step::Index(stride));
                    axes.insert(0, Bounds { lower: 0, extent });
                    before.push(skipped);
                }
            }
        }
        steps.push(Step::Offset(self.offset));
        if axes.is_empty() {
            let mut bytes = vec![0; self.element.size()];
            let at = address(process, base, &steps, [0; 3], 0)?;
            process.gather(&[at], &mut bytes)?;
            let mut scalar =
                Array::scalar(self.element.decode(&bytes)[0], self.element, Notation::C);
            scalar.address = Some(at);
            return Ok(scalar);
        }
        let room = room.map(|room| room as i64);
        // The axes were met slowest first.
        let before =
            std::array::from_fn(|axis| before.iter().rev().nth(axis).copied().unwrap_or(0));
        let pitch = self.next_row.as_ref().and_then(|it| gdb.integer(it).ok()).filter(|&it| it > 0);
        let pointed = Pointed { before, pitch };
        let declared = Declared { room, pointed, ..Declared::new(self.element, Notation::C, axes) };
        Array::new(declared, base, steps)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_subscripts_are_split_off() {
        let pick = |index: &str| Some(index.to_owned());
        assert_eq!(
            split("b[1].q[k[0]][:][2].v[1]"),
            ("b[1].q", vec![pick("k[0]"), None, pick("2")], ".v[1]")
        );
        assert_eq!(split("u[now]"), ("u", vec![pick("now")], ""));
        assert_eq!(split("&u[-1]"), ("&u[-1]", vec![], ""));
        assert_eq!(split("b[1].u"), ("b[1].u", vec![], ""));
    }

    #[test]
    fn fuzz_operands() {
        let samples = ["q[k[1]][:][:].rho", "&a[2]"];
        haloscope_fuzz::text(&samples, |text| split(text).1);
    }
}
