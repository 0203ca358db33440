//! Fortran, in free or fixed form.

mod actions;
mod calls;
mod constructs;
mod expressions;
mod loops;
mod names;
mod symbols;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use haloscope_fortran::tokens::{self, Sentence};
use haloscope_scoping::program::{Function, Label, Language, Line, Statement, Storage};

pub use haloscope_fortran::FixedForm;

use crate::{Builder, not_followed, resolve};
use names::Named;
use symbols::Tables;

/// What makes gfortran print the symbol tables.
pub const DUMP_FLAGS: [&str; 2] = ["-fsyntax-only", "-fdump-fortran-original"];

pub struct Source {
    pub path: PathBuf,
    /// Where its compiler ran.
    pub folder: PathBuf,
    /// After the preprocessor, if it needs one.
    pub text: String,
    pub fixed_form: FixedForm,
    pub dump: String,
}

/// Adds all of a program's Fortran at once, as calls need the tables of what they call.
pub fn add(builder: &mut Builder, sources: &[Source]) {
    let mut tables = Tables::new();
    sources.iter().for_each(|source| symbols::read(&source.dump, &mut tables));
    let texts: Vec<_> =
        sources.iter().map(|source| tokens::sentences(&source.text, source.fixed_form)).collect();
    let defines_operators = texts.iter().flatten().any(|sentence| {
        sentence.tokens.windows(2).any(|pair| {
            ["operator", "assignment"].contains(&pair[0].as_str()) && pair[1].starts_with('(')
        })
    });
    for (source, sentences) in sources.iter().zip(&texts) {
        let mut lowering = Lowering {
            builder,
            tables: &tables,
            source,
            rest: sentences,
            path: String::new(),
            line: Line::default(),
            last_line: 0,
            last_label: None,
            labels: HashMap::new(),
            constructs: Vec::new(),
            locals: Vec::new(),
            defines_operators,
        };
        while !lowering.rest.is_empty() {
            lowering.unit();
        }
    }
}

/// Something that `exit` or `cycle` can name.
struct Construct {
    name: Option<String>,
    exit: Label,
    /// Only a loop has one.
    next: Option<Label>,
}

struct Lowering<'a> {
    builder: &'a mut Builder,
    tables: &'a Tables,
    source: &'a Source,
    rest: &'a [Sentence],
    /// Of the procedure that is being read, among the tables.
    path: String,
    /// These three are of the statement that was taken last.
    line: Line,
    last_line: u32,
    last_label: Option<u32>,
    labels: HashMap<u32, Label>,
    constructs: Vec<Construct>,
    /// Names that a `block`, an `associate` or an implied loop gives, innermost last.
    locals: Vec<(String, Named)>,
    /// Some operator or assignment of a derived type is a procedure of the program.
    defines_operators: bool,
}

impl<'a> Lowering<'a> {
    fn take(&mut self) -> Option<&'a Sentence> {
        let (sentence, rest) = self.rest.split_first()?;
        self.rest = rest;
        let name = if sentence.file.is_empty() {
            self.source.path.as_path()
        } else {
            Path::new(&sentence.file)
        };
        self.line = Line {
            file: self.builder.file(&resolve(&self.source.folder, name)),
            number: sentence.line,
        };
        (self.last_line, self.last_label) = (sentence.last_line, sentence.label);
        Some(sentence)
    }

    /// Whether the next statement starts with these words, and is no assignment.
    fn is_at(&self, words: &[&str]) -> bool {
        self.rest.first().is_some_and(|next| starts(&next.tokens, words))
    }

    /// A program, module or procedure, with those that it contains.
    fn unit(&mut self) {
        let header = &self.rest[0].tokens;
        let name = unit_name(header);
        if name.is_some() {
            self.take();
        }
        let name = name.unwrap_or("MAIN__");
        let host = self.path.clone();
        self.path = if host.is_empty() { name.to_owned() } else { format!("{host}/{name}") };
        self.labels.clear();
        let mut function = self.signature(name);
        while !self.rest.is_empty() && !self.is_at(&["contains"]) && !self.is_at_unit_end() {
            self.statement(&mut function.body);
        }
        if !self.is_at(&["contains"]) {
            self.statement_label(&mut function.body);
        }
        if !starts(header, &["module"]) || header.len() > 2 {
            function.name = name.to_owned();
            self.builder.program.functions.push(function);
        }
        if self.is_at(&["contains"]) {
            self.take();
            while !self.rest.is_empty() && !self.is_at_unit_end() {
                self.unit();
            }
        }
        self.take();
        self.path = host;
    }

    fn is_at_unit_end(&self) -> bool {
        let units = ["program", "module", "submodule", "subroutine", "function", "procedure"];
        self.rest[0].tokens == ["end"]
            || self.is_at(&["end", "block", "data"])
            || units.iter().any(|unit| self.is_at(&["end", unit]))
    }

    /// With a body that so far only declares the local variables.
    fn signature(&mut self, name: &str) -> Function {
        let mut function =
            Function { key: self.path.clone(), language: Language::Fortran, ..Function::default() };
        let Some(table) = self.tables.get(&self.path) else {
            let unknown = not_followed(
                &format!("a call of `{name}`, with its several entries"),
                self.line,
                Vec::new(),
            );
            function.body.push(Statement::Evaluate(unknown));
            return function;
        };
        if let Some(own) = self.procedure(&self.path.clone()) {
            function.parameters =
                own.formals.iter().map(|formal| self.variable_or_stand_in(formal)).collect();
            function.result = own.has("FUNCTION").then(|| self.variable_or_stand_in(&own.result));
        }
        for name in
            table.symbols.iter().filter(|(_, symbol)| symbol.has("VARIABLE")).map(|(name, _)| name)
        {
            let variable = self.variable_or_stand_in(name);
            let is_local = self.builder.program.variables[variable].storage == Storage::Local;
            function.body.extend(
                (is_local && function.result != Some(variable))
                    .then_some(Statement::Declare(variable)),
            );
        }
        function
    }
}

fn is_assignment(tokens: &[String]) -> bool {
    let Some(sign) = tokens::find(tokens, "=").or(tokens::find(tokens, "=>")) else { return false };
    // Outside brackets, the left side has only names with `%` between them.
    let left: Vec<_> = tokens::outer(&tokens[..sign]).map(|at| tokens[at].as_str()).collect();
    left.len() % 2 == 1 && left.iter().skip(1).step_by(2).all(|token| *token == "%")
}

fn starts(tokens: &[String], words: &[&str]) -> bool {
    tokens.len() >= words.len()
        && tokens.iter().zip(words).all(|(a, b)| a == b)
        && !is_assignment(tokens)
}

fn unit_name(header: &[String]) -> Option<&str> {
    let keywords = ["subroutine", "function", "procedure", "program", "module", "submodule"];
    let mut outer = tokens::outer(header).map(|at| header[at].as_str()).collect::<Vec<_>>();
    if is_assignment(header) || outer.contains(&"::") {
        return None;
    } else if starts(header, &["block", "data"]) {
        return Some("block data");
    }
    let at = keywords.iter().find_map(|keyword| outer.iter().position(|word| word == keyword))?;
    (at + 1 < outer.len()).then(|| outer.swap_remove(at + 1))
}
