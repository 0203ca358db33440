//! What `%print` needs and gdb lacks: elements of views, and Fortran's reductions.

use anyhow::{Result, ensure};
use haloscope_base::Language;
use haloscope_grids::expression::Expr;
use haloscope_grids::task::{Goal, Memory, Task};
use haloscope_grids::{Block, Declared, Element, Fit, Index, Notation, Patch, Region, written};
use haloscope_inspection::start_of_operand;

use crate::{Reader, scope, views};

const REDUCTIONS: [&str; 4] = ["sum", "maxval", "minval", "norm2"];
const PREVIEWED: i64 = 6;

fn in_c(element: Element) -> &'static str {
    match element {
        Element::F32 => "float",
        Element::F64 => "double",
        Element::I8 => "signed char",
        Element::U8 => "unsigned char",
        Element::I16 => "short",
        Element::U16 => "unsigned short",
        Element::I32 => "int",
        Element::U32 => "unsigned",
        Element::I64 => "long",
        Element::U64 => "unsigned long",
    }
}

/// Reads arrays whole, each from its own first element.
struct Whole<'r, 'a>(&'r mut Reader<'a>, Region);

impl Memory for Whole<'_, '_> {
    type Error = anyhow::Error;

    fn stored(&mut self, _: &str) -> Result<Region> {
        Ok(self.1)
    }

    fn read(&mut self, operand: &str, region: &Region) -> Result<Patch> {
        let Declared { axes, .. } = self.0.declared(operand)?;
        let lower = std::array::from_fn(|axis| axes.get(axis).map_or(0, |it| it.lower));
        let fit = Fit { stored: self.1, lower, flat: false };
        self.0.fetching(|it| it.recipes.found[operand].read(&mut it.process, &fit, region))
    }
}

impl Reader<'_> {
    fn language(&mut self) -> Option<Language> {
        Some(self.debugger.selected_frame(self.rank).ok()?.language())
    }

    fn is_view(&mut self, operand: &str) -> bool {
        let found = scope::in_selected(self.debugger, self.rank)
            .and_then(|mut gdb| views::Recipe::new(&mut gdb, operand, false));
        matches!(found, Ok(Some(_)))
    }

    /// The expression, with each such part in a form that gdb can evaluate.
    pub fn for_gdb(&mut self, expression: &str) -> Result<String> {
        let (language, mut done) = (self.language(), String::new());
        for letter in expression.chars() {
            done.push(letter);
            let start = if ")]".contains(letter) { start_of_operand(&done) } else { continue };
            let operand = done[start..].to_owned();
            let Some((head, _)) = views::split(&operand) else { continue };
            let meaning = match language {
                Some(Language::Fortran)
                    if REDUCTIONS.contains(&&*head.to_lowercase()) && !self.is_variable(head) =>
                {
                    self.reduced(&head.to_lowercase(), &operand[head.len()..])?
                }
                Some(Language::Cpp) if self.is_view(head) => {
                    let (address, element, _) = self.place(&operand)?;
                    format!("(*({} *){address:#x})", in_c(element))
                }
                // gdb cannot step from one row of variable length to the next.
                Some(Language::C | Language::Cpp)
                    if head.ends_with(']') && self.has_variable_rows(head) =>
                {
                    let Ok((address, element, _)) = self.place(&operand) else { continue };
                    format!("(*({} *){address:#x})", in_c(element))
                }
                // gdb calls an object only by the operator's name.
                Some(Language::Cpp) if letter == ')' && self.is_record(head) => {
                    format!("{head}.operator(){}", &operand[head.len()..])
                }
                _ => continue,
            };
            done.replace_range(start.., &meaning);
        }
        Ok(done)
    }

    fn has_variable_rows(&mut self, row: &str) -> bool {
        let name = row.split('[').next().unwrap_or_default();
        let shape = scope::in_selected(self.debugger, self.rank)
            .and_then(|mut gdb| gdb.shape_unevaluated(name));
        shape.is_ok_and(|it| it.type_name.contains("(*)[variable length]"))
    }

    fn is_record(&mut self, name: &str) -> bool {
        let shape = scope::in_selected(self.debugger, self.rank)
            .and_then(|mut gdb| gdb.shape_unevaluated(name));
        shape.is_ok_and(|it| it.form == scope::Form::Record)
    }

    fn is_variable(&mut self, name: &str) -> bool {
        scope::in_selected(self.debugger, self.rank).is_ok_and(|mut gdb| gdb.shape(name).is_ok())
    }

    fn reduced(&mut self, name: &str, argument: &str) -> Result<String> {
        let mut expr: Expr = argument.trim().parse()?;
        let all =
            expr.operands().into_iter().map(|it| self.declared(it)).collect::<Result<Vec<_>>>()?;
        let shapes = Vec::from_iter(
            all.iter().filter(|it| !it.is_scalar()).map(|it| it.extents(it.axes.len())),
        );
        ensure!(!shapes.is_empty(), "{name} takes an array");
        ensure!(
            shapes.iter().all(|it| it.is_some() && *it == shapes[0]),
            "{name} takes arrays of one known shape, with up to three dimensions"
        );
        if name == "norm2" {
            expr = format!("{argument} ** 2").parse()?;
        }
        let block = Block::new(self.rank, [0; 3], shapes[0].unwrap_or_default(), [0; 3]);
        let summary = Task::new(expr, block.owned(), Goal::Summary)
            .run(&block, &mut Whole(self, block.owned()))?
            .summary;
        let extreme = |finite: Option<haloscope_grids::Spot>, beyond: u64, infinity: f64| {
            if beyond > 0 { infinity } else { finite.map_or(f64::NAN, |it| it.value) }
        };
        let value = match name {
            "sum" => summary.sum(),
            "norm2" => summary.sum().sqrt(),
            "maxval" => extreme(summary.max, summary.plus_infinity.count, f64::INFINITY),
            _ => extreme(summary.min, summary.minus_infinity.count, f64::NEG_INFINITY),
        };
        let is_whole = name != "norm2"
            && value.fract() == 0.0
            && all.iter().all(|it| ![Element::F32, Element::F64].contains(&it.element));
        Ok(match value {
            _ if is_whole => format!("({value})"),
            _ if value.is_nan() => "(0d0 / 0d0)".into(),
            _ if value.is_infinite() => format!("({}d0 / 0d0)", value.signum()),
            _ => format!("({value:e})").replace('e', "d"),
        })
    }

    /// The shape and the first elements of a view, in the place of its members.
    pub fn summary(&mut self, operand: &str) -> Option<String> {
        (self.language() == Some(Language::Cpp) && self.is_view(operand)).then_some(())?;
        let declared = match self.declared(operand) {
            Ok(declared) => declared,
            Err(error) => return Some(format!("{{{}}}", error.root_cause())),
        };
        let (dims, element) = (declared.axes.len(), in_c(declared.element));
        if let Some(boxes) = declared.boxes {
            return Some(format!("{} boxes of {element}", boxes.held.len()));
        }
        let extents = declared.extents(dims).filter(|_| dims > 0)?;
        let as_written: Index = if let Notation::Call(places) = declared.notation {
            places.map(|it| extents[usize::from(it)])
        } else {
            extents
        };
        let start = Region::sized([0; 3], [extents[0].min(PREVIEWED), 1, 1]);
        let patch = Whole(self, Region::sized([0; 3], extents)).read(operand, &start).ok()?;
        let more = if start.size() == extents { "" } else { ", …" };
        Some(format!(
            "{} of {element}: {{{}{more}}}",
            written(as_written, dims, " × "),
            Vec::from_iter(patch.numbers().map(|it| it.to_string())).join(", ")
        ))
    }
}
