//! Variables as people want to see them: with their types, true bounds and parts, at any size.

use haloscope_base::{Language, Rank};
use haloscope_inspection::{Change, Origin, Reading, Variable, shorten_floats};
use serde_json::Value;

use crate::command::plain_type;
use crate::error::unless_refused;
use crate::look::is_bare_reference;
use crate::mi::{Field, quote};
use crate::{Debugger, Error, Result, fortran};

/// In gdb's complaint about a value that is too large to read at once.
const TOO_LARGE: &str = "max-value-size";
const PREVIEWED_ELEMENTS: usize = 6;
const MOST_PARTS: usize = 100;
/// How far a summary follows parts of parts.
const DEEPEST_SUMMARY: usize = 4;

const OPTIMISED_OUT: &str = "optimised out; build without --release, or with -O0, to see it";
/// A real GPU reuses registers even in a debuggable build.
const NOT_LIVE: &str = "not held at this line: not yet set, no longer needed, or optimised out";

/// An expression's type and parts, which gdb can tell without reading the value.
struct Shape {
    type_name: String,
    elements: usize,
    members: Vec<String>,
}

impl Debugger {
    /// Evaluates an expression in the selected frame. An expression that gdb cannot make sense of
    /// is an error; a value that cannot be read is a [`Reading::Unreadable`].
    pub fn variable(&mut self, rank: Rank, expression: &str) -> Result<Variable> {
        if let Some(found) = self.ask_if_python(rank, "value", expression)? {
            return Ok(found);
        }
        match self.describe(rank, expression, 0) {
            Err(Error::Refused(cause)) if cause.starts_with("No symbol") => {
                let name = cause.split('"').nth(1).unwrap_or_default();
                let scope = format!("{}::", self.selected_frame(rank)?.function);
                let name = name.strip_prefix(&scope).unwrap_or(name);
                self.describe_unknown(rank, expression, name, &cause)
            }
            other => other,
        }
    }

    /// The arguments and local variables of the selected frame.
    pub fn locals(&mut self, rank: Rank) -> Result<Vec<Variable>> {
        self.local_names(rank)?.iter().map(|name| self.listed_variable(rank, name)).collect()
    }

    pub fn local_names(&mut self, rank: Rank) -> Result<Vec<String>> {
        if let Some(names) = self.ask_if_python(rank, "names", "")? {
            return Ok(names);
        }
        if self.selected_frame(rank)?.location.is_none() {
            return Err(Error::NoDebugInfo);
        }
        let found = self.mi_in_frame(rank, "-stack-list-variables --no-values")?;
        let mut all = Vec::from_iter(
            found["variables"].items().iter().map(|it| it["name"].text().to_owned()),
        );
        // What a lambda has captured is written like any other variable.
        if self.selected_frame(rank)?.function.starts_with("lambda in ")
            && let Some(closure) = unless_refused(self.shape(rank, "*this"))?
        {
            all.retain(|it| it != "this");
            all.extend(closure.members);
        }
        let mut names: Vec<String> = Vec::new();
        for name in &all {
            let is_compilers = name.starts_with("__") || name.contains('.');
            // An inner block's variable comes first, and hides an outer one of its name.
            if !is_compilers && !names.iter().any(|known| known == name) {
                names.push(name.to_owned());
            }
        }
        Ok(names)
    }

    /// It reads no value, and calls no function.
    pub fn member_names(&mut self, rank: Rank, expression: &str) -> Result<Vec<String>> {
        let head = &expression[..expression.find(['%', '(']).unwrap_or(expression.len())];
        match self.shape(rank, expression) {
            Err(Error::Refused(_))
                if self.selected_frame(rank)?.language() == Language::Fortran =>
            {
                let full = self.qualify(rank, &fortran::lower_case(head))?.unwrap_or_default();
                Ok(self.shape(rank, &expression.replacen(head, &full, 1))?.members)
            }
            shape => Ok(shape?.members),
        }
    }

    /// The members or the first elements of a value.
    pub fn parts(&mut self, rank: Rank, expression: &str) -> Result<Vec<Variable>> {
        if let Some(parts) = self.ask_if_python(rank, "parts", expression)? {
            return Ok(parts);
        }
        let shape = self.shape(rank, expression)?;
        let paths = self.paths(rank, expression, &shape, MOST_PARTS)?;
        let part = |(name, path): (String, String)| {
            Ok(Variable { name, ..self.listed_variable(rank, &path)? })
        };
        paths.into_iter().map(part).collect()
    }

    /// A variable in a list, where one that cannot be read must not hide the others.
    pub fn listed_variable(&mut self, rank: Rank, expression: &str) -> Result<Variable> {
        let in_python = self.ask_if_python(rank, "value", expression).transpose();
        match in_python.unwrap_or_else(|| self.describe(rank, expression, 1)) {
            Err(Error::Refused(cause)) => Ok(Variable {
                name: expression.to_owned(),
                expression: expression.to_owned(),
                type_name: String::new(),
                reading: Reading::Unreadable(cause),
                has_parts: false,
            }),
            other => other,
        }
    }

    fn describe_unknown(
        &mut self,
        rank: Rank,
        expression: &str,
        name: &str,
        cause: &str,
    ) -> Result<Variable> {
        let frame = self.selected_frame(rank)?;
        if frame.origin == Origin::Bare || name == "file" {
            return Err(Error::NoDebugInfo);
        }
        if frame.language() == Language::Fortran
            && let Some(full) = self.qualify(rank, name)?
        {
            let is_word = |letter: char| letter.is_alphanumeric() || "_:%".contains(letter);
            let expression = fortran::lower_case(expression);
            let words = expression.split_inclusive(|letter| !is_word(letter) || letter == '%');
            let qualified: String = words
                .map(|word| match word.strip_prefix(name) {
                    Some(rest) if rest == "%" || !rest.starts_with(is_word) => {
                        format!("{full}{rest}")
                    }
                    _ => word.to_owned(),
                })
                .collect();
            if qualified != expression {
                return self.variable(rank, &qualified);
            }
        }
        Err(Error::Refused(match name {
            "" => cause.to_owned(),
            _ => format!(
                "there is no `{name}` in {frame}; %locals lists what is in scope, and %frame moves \
                 to a caller"
            ),
        }))
    }

    fn describe(&mut self, rank: Rank, expression: &str, depth: usize) -> Result<Variable> {
        let text = match self.evaluate(rank, expression) {
            Err(Error::Refused(cause)) if cause.contains(TOO_LARGE) => cause,
            Err(Error::Refused(cause)) if cause.contains("optimized out") => {
                "<optimized out>".into()
            }
            Err(Error::Refused(cause)) if cause.starts_with("Cannot access memory") => {
                format!("<error: {cause}>")
            }
            // A call has returned a reference, as `v[i]` does where gdb has no script for vectors.
            Ok(text) if is_bare_reference(&text) && !self.has_effects(rank, expression)? => {
                unless_refused(self.evaluate(rank, &format!("*&({expression})")))?.unwrap_or(text)
            }
            other => other?,
        };
        // Asking for the type evaluates again, which an assignment or a call must not be.
        let shape = if self.has_effects(rank, expression)? {
            self.inferior(rank)?.change = Some(Change::Assigned);
            None
        } else {
            unless_refused(self.shape(rank, expression))?
        };
        // gdb shows the components of a derived type without their bounds.
        let is_derived = |shape: &Shape| shape.type_name.starts_with("Type ");
        let reading = match &shape {
            _ if text == "<optimized out>" && self.kernel_focus(rank)?.is_some() => {
                Reading::Unreadable(NOT_LIVE.into())
            }
            _ if text == "<optimized out>" => Reading::Unreadable(OPTIMISED_OUT.into()),
            _ if text.starts_with("<error: ") => {
                Reading::Unreadable(text["<error: ".len()..].trim_end_matches('>').into())
            }
            Some(shape)
                if (text.contains(TOO_LARGE) || is_derived(shape) && !text.starts_with('<'))
                    && depth < DEEPEST_SUMMARY =>
            {
                Reading::Value(self.summarise(rank, expression, shape, depth)?)
            }
            None if text.contains(TOO_LARGE) => self.start_of_run(rank, expression)?,
            _ if text.contains(TOO_LARGE) => Reading::Value("…".into()),
            _ => Reading::Value(shorten_floats(&text)),
        };
        Ok(Variable {
            name: expression.to_owned(),
            expression: expression.to_owned(),
            has_parts: shape.as_ref().is_some_and(|it| it.elements + it.members.len() > 0),
            type_name: shape.map(|shape| shape.type_name).unwrap_or_default(),
            reading,
        })
    }

    /// gdb cannot tell even the type of a large `first@count`, so a shorter run stands for it.
    fn start_of_run(&mut self, rank: Rank, expression: &str) -> Result<Reading> {
        if let Some((first, _)) = expression.rsplit_once('@')
            && !self.has_effects(rank, expression)?
            && let Some(start) =
                unless_refused(self.evaluate(rank, &format!("{first}@{PREVIEWED_ELEMENTS}")))?
        {
            let (list, end) = start.strip_suffix('}').map_or((&*start, ""), |list| (list, "}"));
            return Ok(Reading::Value(format!("{}, …{end}", shorten_floats(list))));
        }
        Ok(Reading::Unreadable("too large to read at once; print a part, or use %view".into()))
    }

    pub(crate) fn has_effects(&mut self, rank: Rank, expression: &str) -> Result<bool> {
        let comparisons = ["==", "!=", "<=", ">=", "/="];
        let assigns = comparisons
            .iter()
            .fold(expression.to_owned(), |text, it| text.replace(it, ""))
            .contains('=');
        let is_fortran = self.selected_frame(rank)?.language() == Language::Fortran;
        Ok(assigns || (!is_fortran && ["++", "--", "/="].iter().any(|it| expression.contains(it))))
    }

    /// Writes a value from its parts, each of which is small enough to read.
    fn summarise(
        &mut self,
        rank: Rank,
        expression: &str,
        shape: &Shape,
        depth: usize,
    ) -> Result<String> {
        let is_fortran = self.selected_frame(rank)?.language() == Language::Fortran;
        let mut paths = self.paths(rank, expression, shape, MOST_PARTS)?;
        let is_cut = shape.members.is_empty() && paths.len() > PREVIEWED_ELEMENTS;
        paths.truncate(if is_cut { PREVIEWED_ELEMENTS } else { MOST_PARTS });
        let mut texts = Vec::new();
        for (name, path) in paths {
            let part = unless_refused(self.describe(rank, &path, depth + 1))?;
            let Some(part) = part else {
                texts.push(format!("{name} = <unreadable>"));
                continue;
            };
            let bounds = part.type_name.rsplit_once(" (").filter(|_| is_fortran);
            let bounds = bounds.map(|(_, bounds)| format!("({bounds}")).unwrap_or_default();
            let label =
                if shape.members.is_empty() { String::new() } else { format!("{name}{bounds} = ") };
            texts.push(format!("{label}{}", part.reading));
        }
        texts.extend(is_cut.then(|| "…".to_owned()));
        let list = texts.join(", ");
        Ok(if is_fortran { format!("({list})") } else { format!("{{{list}}}") })
    }

    /// The name and the expression of each part.
    fn paths(
        &mut self,
        rank: Rank,
        whole: &str,
        shape: &Shape,
        most: usize,
    ) -> Result<Vec<(String, String)>> {
        let is_fortran = self.selected_frame(rank)?.language() == Language::Fortran;
        let bounds = fortran::bounds(&shape.type_name);
        let element = |offset: usize| match is_fortran {
            true => fortran::subscripts(&bounds, offset as i64)
                .map(|at| (format!("({at})"), format!("{whole}({at})"))),
            false => (offset < shape.elements)
                .then(|| (format!("[{offset}]"), format!("({whole})[{offset}]"))),
        };
        if shape.elements > 0 {
            return Ok((0..most).map_while(element).collect());
        }
        let member = |name: &String| {
            let path = match is_fortran {
                true => format!("{whole}%{name}"),
                // The one part of a pointer to a scalar is named `*pointer`.
                false if name.starts_with('*') => format!("*({whole})"),
                false => format!("({whole}).{name}"),
            };
            (name.clone(), path)
        };
        Ok(shape.members.iter().take(most).map(member).collect())
    }

    fn shape(&mut self, rank: Rank, expression: &str) -> Result<Shape> {
        let command = format!("-var-create - * {}", self.argument(rank, expression)?);
        let object = self.mi_without_calls(rank, &command)?;
        let is_array = object["value"].text().starts_with('[');
        let members = if is_array { Ok(Vec::new()) } else { self.members(rank, &object) };
        self.gdb.run(&format!("-var-delete {}", object["name"].text()))?;
        Ok(Shape {
            type_name: plain_type(object["type"].text()),
            elements: object["numchild"].number().filter(|_| is_array).unwrap_or(0),
            members: members?,
        })
    }

    fn members(&mut self, rank: Rank, object: &Value) -> Result<Vec<String>> {
        let mut names = Vec::new();
        if object["numchild"] == "0" {
            return Ok(names);
        }
        let command = format!("-var-list-children {} 0 {MOST_PARTS}", quote(object["name"].text()));
        for child in self.mi_in_frame(rank, &command)?["children"].items() {
            // C++ has a level with no type for `public` and the like, and one for each base class.
            if child["type"].is_null() || child["type"] == child["exp"] {
                names.extend(self.members(rank, child)?);
            } else {
                names.push(child["exp"].text().to_owned());
            }
        }
        Ok(names)
    }
}
