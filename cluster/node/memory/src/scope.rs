//! Questions to the debugger about an expression, in the frame and language where it means something.
//!
//! Answers are numbers, or fields of a variable object. What gdb prints for people is not read: it
//! changes from one release to the next, and its Python is missing on many clusters.

use anyhow::{Context, Result, anyhow, bail, ensure};
use haloscope_base::{Language, Rank};
use haloscope_debugger::mi::{Field, quote};
use haloscope_debugger::{Debugger, Error, language_option};
use haloscope_grids::Element;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scope {
    pub level: usize,
    pub language: Language,
    /// The language is not the frame's.
    is_foreign: bool,
}

/// The debugger, turned to one frame of one rank.
pub struct Gdb<'a> {
    pub debugger: &'a mut Debugger,
    pub rank: Rank,
    pub scope: Scope,
}

/// What an expression is, which can be told without reading it.
pub struct Shape {
    pub form: Form,
    /// For messages, and to hand back to gdb.
    pub type_name: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// Of this many items, or 0 where that is not known.
    Array(i64),
    Record,
    /// A number or a pointer.
    Plain,
}

/// A number or a pointer at any depth of a record.
pub struct Leaf {
    /// Such as `.m_layout.sizes[1]`.
    pub path: String,
    pub value: i64,
    pub is_pointer: bool,
}

pub struct Leaves(pub Vec<Leaf>);

impl Leaves {
    /// The first whose path ends so.
    pub fn number(&self, end: &str) -> Result<i64> {
        let found = self.0.iter().find(|it| it.path.ends_with(end));
        Ok(found.with_context(|| format!("its member {end} cannot be read"))?.value)
    }

    /// The elements of the array whose path ends so.
    pub fn list(&self, end: &str) -> Vec<i64> {
        (0..).map_while(|at| self.number(&format!("{end}[{at}]")).ok()).collect()
    }
}

/// A class may have a static member of its own kind.
const DEEPEST: usize = 8;
const LONGEST_LIST: usize = 16;

impl Shape {
    fn of(object: &Value) -> Shape {
        let form = match object["value"].text().chars().next() {
            Some('[') => Form::Array(object["numchild"].number().unwrap_or(0)),
            Some('{') => Form::Record,
            _ => Form::Plain,
        };
        Shape { form, type_name: object["type"].text().to_owned() }
    }
}

impl Gdb<'_> {
    pub fn function(&mut self) -> Result<String> {
        Ok(self.debugger.stack(self.rank)?.swap_remove(self.scope.level).function)
    }

    /// An MI command in this scope.
    fn command(&self, operation: &str, expression: &str) -> (Rank, String) {
        let (operation, arguments) = operation.split_once(' ').unwrap_or((operation, ""));
        let options =
            format!("--frame {} {}", self.scope.level, language_option(self.scope.language));
        (self.rank, format!("{operation} {options} {arguments} {}", quote(expression)))
    }

    pub fn value(&mut self, expression: &str) -> Result<String> {
        if self.scope.language == Language::Python {
            return describe(self, expression)?
                .value
                .context("it is an array, and a number is needed");
        }
        let (rank, command) = self.command("-data-evaluate-expression", expression);
        Ok(self.debugger.mi(rank, &command)?["value"].text().to_owned())
    }

    /// Whether the debugger can tell by itself, at a checkpoint, what gdb would say.
    fn may_glance(&self) -> bool {
        let Scope { level, language, is_foreign } = self.scope;
        level == 0 && !is_foreign && ![Language::Rust, Language::Python].contains(&language)
    }

    fn glance(&mut self, expression: &str) -> Option<String> {
        self.may_glance().then(|| self.debugger.glance_at_value(self.rank, expression))?
    }

    /// The address and an array's bounds, where these can be had without gdb.
    pub fn layout(&mut self, expression: &str) -> Option<Vec<u64>> {
        self.may_glance().then(|| self.debugger.glance_at_place(self.rank, expression))?
    }

    /// As [`Gdb::integer`], for what is asked at every pass.
    pub fn subscript(&mut self, expression: &str) -> Result<i64> {
        let seen = self.glance(expression).and_then(|it| it.parse().ok());
        seen.map_or_else(|| self.integer(expression), Ok)
    }

    /// Of C's: where a pointer points, or else where the thing itself is.
    pub fn base(&mut self, expression: &str, is_pointer: bool) -> Result<u64> {
        let hexadecimal = |it: String| u64::from_str_radix(it.strip_prefix("0x")?, 16).ok();
        let (seen, sign) = match is_pointer {
            true => (self.glance(expression).and_then(hexadecimal), ""),
            false => (self.layout(expression).map(|it| it[0]), "&"),
        };
        seen.map_or_else(|| Ok(self.integer(&format!("(long){sign}({expression})"))? as u64), Ok)
    }

    pub fn number(&mut self, expression: &str) -> Result<f64> {
        let text = self.glance(expression).map_or_else(|| self.value(expression), Ok)?;
        number(&text).with_context(|| format!("its value is {text}, which is not a number"))
    }

    pub fn integer(&mut self, expression: &str) -> Result<i64> {
        let text = self.value(expression)?;
        let whole =
            text.parse().ok().or(number(&text).filter(|n| n.fract() == 0.0).map(|n| n as i64));
        whole.with_context(|| format!("{expression} is {text}, which is not a whole number"))
    }

    /// Several at once, each `None` where gdb makes nothing of it. A short list gives its numbers.
    pub fn integers<const N: usize>(
        &mut self,
        expressions: [String; N],
    ) -> Result<[Option<Vec<i64>>; N]> {
        let commands = expressions.map(|it| self.command("-data-evaluate-expression", &it));
        let mut all = [const { None }; N];
        for (numbers, answer) in all.iter_mut().zip(self.debugger.mi_batch(&commands)) {
            match answer {
                Err(Error::Refused(_)) => {}
                answer => *numbers = list(answer?["value"].text()),
            }
        }
        Ok(all)
    }

    pub fn shape(&mut self, expression: &str) -> Result<Shape> {
        let shape = self.with_object(expression, |_, object| Ok(Shape::of(object)))?;
        // Such as `y0` or `index`, where the program's own is out of scope.
        let why = || format!("No symbol \"{expression}\" with debug information here.");
        ensure!(!shape.type_name.contains("no debug info>"), Error::Refused(why()));
        Ok(shape)
    }

    /// As [`Gdb::shape`], but it fails where a function would have to be called.
    pub fn shape_unevaluated(&mut self, expression: &str) -> Result<Shape> {
        self.debugger.mi(self.rank, "-gdb-set may-call-functions off")?;
        let shape = self.shape(expression);
        self.debugger.mi(self.rank, "-gdb-set may-call-functions on")?;
        shape
    }

    /// The debugger guards such a call, and so it is made only in the selected frame.
    pub fn integer_by_call(&mut self, expression: &str) -> Option<i64> {
        (self.debugger.selected_level(self.rank).ok()? == self.scope.level).then_some(())?;
        self.debugger.evaluate(self.rank, expression).ok()?.parse().ok()
    }

    /// The true name of a record's class, with its bases. Only `ptype` sees through an alias.
    pub fn heading(&mut self, record: &str) -> Result<String> {
        let (rank, command) =
            self.command("-interpreter-exec console", &format!("ptype/rmt {record}"));
        let text = self.debugger.printed(rank, &command)?;
        let line = text.lines().next().unwrap_or_default().trim_start_matches("type = ");
        let line = ["const ", "class ", "struct "]
            .iter()
            .fold(line, |line, word| line.trim_start_matches(word));
        // A base may be an alias too, and only a value shows what for.
        let shallow = format!("with print max-depth 1 -- output/r {record}");
        let (rank, command) = self.command("-interpreter-exec console", &shallow);
        let value = self.debugger.printed(rank, &command).unwrap_or_default();
        let base = value.split_once("{<").and_then(|it| it.1.split_once("> = {"));
        Ok(base.map_or_else(|| line.to_owned(), |it| format!("{line} : {}", it.0)))
    }

    /// The members of this name at any depth of a record, each with the path that leads to it.
    pub fn members(&mut self, record: &str, name: &str) -> Result<Vec<(String, Shape)>> {
        let all =
            self.with_object(record, |gdb, object| gdb.members_of(object, "", DEEPEST, &|_| true))?;
        let named = all.into_iter().filter(|(path, _)| path.rsplit('.').next() == Some(name));
        Ok(named.map(|(path, it)| (path, Shape::of(&it))).collect())
    }

    pub fn own_members(&mut self, record: &str) -> Result<Vec<(String, Shape)>> {
        let all =
            self.with_object(record, |gdb, object| gdb.members_of(object, "", 0, &|_| true))?;
        Ok(all.into_iter().map(|(path, it)| (path, Shape::of(&it))).collect())
    }

    pub fn leaves(&mut self, record: &str) -> Result<Leaves> {
        let leaf = |(path, object): (String, Value)| {
            let text = object["value"].text().split(' ').next()?;
            let address = text.strip_prefix("0x").and_then(|it| u64::from_str_radix(it, 16).ok());
            let value = address.map(i128::from).or_else(|| text.parse().ok())? as i64;
            Some(Leaf { path, value, is_pointer: address.is_some() })
        };
        // Only a printed value leaves the static members out.
        let (rank, command) =
            self.command("-interpreter-exec console", &format!("output/r {record}"));
        let printed = self.debugger.printed(rank, &command)?;
        let is_own =
            |name: &str| ["{", ", "].iter().any(|it| printed.contains(&format!("{it}{name} = ")));
        let all =
            self.with_object(record, |gdb, object| gdb.members_of(object, "", DEEPEST, &is_own))?;
        Ok(Leaves(all.into_iter().filter_map(leaf).collect()))
    }

    fn members_of(
        &mut self,
        object: &Value,
        path: &str,
        depth: usize,
        is_wanted: &dyn Fn(&str) -> bool,
    ) -> Result<Vec<(String, Value)>> {
        let command = format!("-var-list-children --all-values {}", quote(object["name"].text()));
        let (is_list, mut all) = (matches!(Shape::of(object).form, Form::Array(_)), Vec::new());
        for child in self.debugger.mi(self.rank, &command)?["children"].items() {
            let (own, shape) = (child["exp"].text(), Shape::of(child));
            // C++ has a level with no type for `public` and the like, and one for each base class.
            if shape.type_name.is_empty() || shape.type_name == own || own.starts_with("<anonymous")
            {
                all.extend(self.members_of(child, path, depth, is_wanted)?);
                continue;
            }
            if !is_list && !is_wanted(own) {
                continue;
            }
            let path = if is_list { format!("{path}[{own}]") } else { format!("{path}.{own}") };
            let is_small =
                matches!(shape.form, Form::Array(length) if length as usize <= LONGEST_LIST);
            if depth > 0 && (shape.form == Form::Record || is_small) {
                all.extend(self.members_of(child, &path, depth - 1, is_wanted)?);
            }
            all.push((path, child.clone()));
        }
        Ok(all)
    }

    fn with_object<T>(
        &mut self,
        expression: &str,
        look: impl FnOnce(&mut Self, &Value) -> Result<T>,
    ) -> Result<T> {
        let (rank, command) = self.command("-var-create - *", expression);
        // For this command the frame's language would win over the option.
        let language = language_option(self.scope.language).trim_start_matches('-');
        let is_foreign = self.scope.is_foreign;
        is_foreign.then(|| self.debugger.mi(rank, &format!("-gdb-set {language}"))).transpose()?;
        let object = self.debugger.mi(rank, &command);
        is_foreign.then(|| self.debugger.mi(rank, "-gdb-set language auto")).transpose()?;
        // Its own refusal does not say why.
        let object = object.or_else(|refusal| self.value(expression).and(Err(refusal.into())))?;
        let seen = look(self, &object);
        self.debugger.mi(rank, &format!("-var-delete {}", object["name"].text()))?;
        seen
    }

    /// The kind of number that `sample` is, which is an expression of C. It is not evaluated.
    pub fn element(&mut self, sample: &str) -> Result<Option<Element>> {
        let cast = format!("(typeof({sample}))");
        let facts =
            [format!("sizeof({sample})"), format!("{cast}0.5 * 2 > 0"), format!("{cast}-1 < 0")];
        let language = std::mem::replace(&mut self.scope.language, Language::Cpp);
        let facts = self.integers(facts);
        self.scope.language = language;
        let [Some(size), Some(is_real), Some(is_signed)] = facts?.map(|it| it?.pop()) else {
            return Ok(None);
        };
        Ok(match (size, is_real != 0, is_signed != 0) {
            (4, true, _) => Some(Element::F32),
            (8, true, _) => Some(Element::F64),
            (_, true, _) => None,
            (_, _, true) => [Element::I8, Element::I16, Element::I32, Element::I64]
                .into_iter()
                .find(|it| it.size() as i64 == size),
            _ => [Element::U8, Element::U16, Element::U32, Element::U64]
                .into_iter()
                .find(|it| it.size() as i64 == size),
        })
    }
}

/// From `3`, `(-1, 1)` or `[3, 4]`. Rust keeps a negative stride as a `usize`.
fn list(text: &str) -> Option<Vec<i64>> {
    let one = |text: &str| {
        text.parse::<i128>().ok().map(|it| it as i64).or_else(|| Some(number(text)? as i64))
    };
    text.trim_matches(['(', ')', '[', ']']).split(", ").map(one).collect()
}

/// A value as gdb writes it: `97 'a'`, `@0x7ffc: 3`, `-nan(0x8000)`, `.TRUE.`
fn number(text: &str) -> Option<f64> {
    let text = text
        .strip_prefix('@')
        .and_then(|text| text.split_once(": "))
        .map_or(text, |(_, value)| value);
    match text.split([' ', '(']).next()? {
        "true" | ".TRUE." => Some(1.0),
        "false" | ".FALSE." => Some(0.0),
        word => word.parse().ok(),
    }
}

pub fn in_selected(debugger: &mut Debugger, rank: Rank) -> Result<Gdb<'_>> {
    let (level, language) =
        (debugger.selected_level(rank)?, debugger.selected_frame(rank)?.language());
    Ok(Gdb { debugger, rank, scope: Scope { level, language, is_foreign: false } })
}

/// Tries the selected frame, then its callers, then the globals of the other languages: a Fortran
/// driver keeps its arrays in C++ as often as not.
pub fn search<T>(
    debugger: &mut Debugger,
    rank: Rank,
    mut attempt: impl FnMut(&mut Gdb) -> Result<T>,
) -> Result<(Scope, T)> {
    let selected = debugger.selected_level(rank)?;
    let stack = debugger.stack(rank)?;
    let frames = stack.iter().enumerate().skip(selected).filter(|(_, frame)| frame.is_user());
    let mut scopes: Vec<_> = frames
        .map(|(level, frame)| Scope { level, language: frame.language(), is_foreign: false })
        .collect();
    let Some(&innermost) = scopes.first() else { bail!(Error::NoDebugInfo) };
    let others = [Language::Cpp, Language::Fortran]
        .into_iter()
        .filter(|&other| ![other, Language::Python].contains(&innermost.language));
    scopes.extend(others.map(|language| Scope { language, is_foreign: true, ..innermost }));
    let mut refusals = Vec::new();
    for scope in scopes {
        let error = match attempt(&mut Gdb { debugger, rank, scope }) {
            Ok(found) => return Ok((scope, found)),
            Err(error) => error,
        };
        match error.downcast_ref() {
            Some(Error::Refused(why)) => refusals.push(why.clone()),
            _ => return Err(error),
        }
    }
    let telling = |why: &&String| !why.starts_with("No symbol") && !why.contains("syntax error");
    let why = refusals.iter().find(telling).unwrap_or(&refusals[0]);
    Err(anyhow!(
        "{}. It was looked for in {} and its callers.",
        why.trim_end_matches('.'),
        stack[innermost.level]
    ))
}

#[derive(serde::Deserialize)]
pub struct Described {
    /// Such as `<f8`.
    pub typestr: String,
    pub value: Option<String>,
    #[serde(default)]
    pub address: u64,
    #[serde(default)]
    pub shape: Vec<i64>,
    /// In bytes. `None` where the last subscript is fastest, with no gaps.
    pub strides: Option<Vec<i64>>,
}

pub fn describe(gdb: &mut Gdb, operand: &str) -> Result<Described> {
    let found = gdb.debugger.ask_in_python(gdb.rank, gdb.scope.level, "array", operand)?;
    found.context("the frame is not Python's")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_as_gdb_writes_them() {
        for (text, value) in [("97 'a'", 97.0), ("@0x7ffc: -2.5", -2.5), (".TRUE.", 1.0)] {
            assert_eq!(number(text), Some(value));
        }
        assert!(number("-nan(0x8000000000000)").unwrap().is_nan());
        assert_eq!(number("<optimized out>"), None);
    }
}
