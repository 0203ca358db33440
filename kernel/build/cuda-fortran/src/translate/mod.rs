//! Writes CUDA Fortran as plain Fortran, which keeps the user's file names and lines.
//!
//! Device data becomes ordinary data, so gdb knows its bounds. Every name that the translation adds
//! starts with `haloscope_` and comes from the modules in `sdk/`.

mod actions;
mod builtins;
mod declarations;
mod expressions;
mod extensions;
mod launch;
mod shared;
#[cfg(test)]
mod tests;
mod writer;

use std::collections::BTreeMap;
use std::fmt;

pub use writer::HIDDEN;

use crate::scopes::{Form, Importer, ScopeId, Scopes};
use crate::symbols::{Role, Symbol, Symbols};
use crate::syntax::{DEEPEST, Expression, Kind, Line, Place, Statement};
use writer::Writer;

/// A kernel calls this name with its own index after it, by which it is found in the assembly.
pub const KERNEL_MARK: &str = "haloscope_kernel_";
/// With the same index, it names a kernel's bytes of fixed shared memory and of constant memory.
pub const SIZES_MARK: &str = "haloscope_sizes_";

#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// Checks subscripts and shared memory, and lets a debugger step the threads.
    pub checked: bool,
    /// `-gpu=managed`: every allocatable array is managed.
    pub managed: bool,
    /// `-gpu=unified`: kernels may use any host data.
    pub unified: bool,
}

pub struct Translation {
    pub fortran: String,
    pub kernels: Vec<Kernel>,
    /// The public names of each module that it defines.
    pub modules: BTreeMap<String, Symbols>,
    pub problems: Vec<Problem>,
}

#[derive(Clone, Debug)]
pub struct Kernel {
    pub name: String,
    /// No fewer than its arguments take on the stack.
    pub stack_words: usize,
    /// Whether its threads may wait for each other.
    pub cooperates: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub place: Place,
    pub is_error: bool,
    pub text: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = if self.is_error { "error" } else { "warning" };
        write!(f, "{}: {level}: {}", self.place, self.text)
    }
}

/// A module, program or procedure that is being written.
#[derive(Default)]
struct Unit {
    scope: ScopeId,
    role: Role,
    /// Whether its declarations are over.
    in_body: bool,
    /// Whether its executable part is over.
    is_finished: bool,
    /// The latest number given to a place where threads may wait.
    position: u32,
    /// How many places there are so far at which threads do wait.
    meetings: usize,
    calls_procedures: bool,
    dynamic_shared: Vec<shared::Dynamic>,
    loops: Vec<Loop>,
    /// How deep in `where` and `forall` blocks.
    masks: usize,
}

struct Loop {
    last_label: Option<u32>,
    earlier_meetings: usize,
    /// It follows `!$cuf kernel do`.
    is_kernel: bool,
}

struct Translator {
    settings: Settings,
    scopes: Scopes,
    out: Writer,
    units: Vec<Unit>,
    kernels: Vec<Kernel>,
    problems: Vec<Problem>,
    /// Of the statement in hand.
    scope: ScopeId,
    place: Place,
    after_directive: bool,
    /// After `.and.` or `.or.`, where gfortran evaluates what nvfortran would not. A bad subscript
    /// there is made harmless, and not reported.
    is_guarded: bool,
}

pub fn translate(lines: Vec<Line>, settings: Settings, importer: Importer) -> Translation {
    let mut statements: Vec<_> = lines.into_iter().map(Statement::parse).collect();
    let mut translator = Translator {
        settings,
        scopes: Scopes::resolve(&mut statements, importer),
        out: Writer::default(),
        units: Vec::new(),
        kernels: Vec::new(),
        problems: Vec::new(),
        scope: 0,
        place: Place { file: "".into(), line: 0 },
        after_directive: false,
        is_guarded: false,
    };
    for (index, statement) in statements.iter().enumerate() {
        (translator.scope, translator.place) =
            (translator.scopes.of[index], statement.place.clone());
        translator.statement(statement, &statements[index + 1..]);
    }
    let Translator { out, kernels, scopes, mut problems, .. } = translator;
    problems.dedup();
    Translation { fortran: out.text, kernels, modules: scopes.modules, problems }
}

impl Translator {
    fn statement(&mut self, statement: &Statement, later: &[Statement]) {
        let is_heading =
            matches!(statement.kind, Kind::Module { .. } | Kind::Procedure(_) | Kind::Program);
        if self.units.is_empty() && !is_heading && !matches!(statement.kind, Kind::Verbatim) {
            self.open_unit();
        }
        self.refuse_unknown_names(statement);
        let in_unit_itself = self.units.last().is_some_and(|unit| unit.scope == self.scope);
        match &statement.kind {
            Kind::Procedure(heading) => {
                self.heading(heading);
                self.open_unit();
            }
            Kind::Module { .. } | Kind::Program => {
                self.keep(statement);
                self.open_unit();
            }
            Kind::Contains if in_unit_itself => self.finish_body(statement),
            Kind::End if in_unit_itself => {
                self.finish_body(statement);
                self.units.pop();
            }
            Kind::Use(used) => self.use_statement(statement, used),
            Kind::Declaration(declaration) => self.declaration(statement, declaration),
            Kind::Malformed if Expression::is_too_deep(&statement.text) => {
                self.refuse(format!("brackets must be nested less than {DEEPEST} deep"))
            }
            Kind::Malformed if statement.text.contains("<<<") => self.refuse(launch::FORM),
            Kind::Verbatim
            | Kind::Malformed
            | Kind::Specification
            | Kind::Contains
            | Kind::End
            | Kind::Interface(_)
            | Kind::Type(_) => self.keep(statement),
            _ if self.is_statement_function(statement) => self.keep(statement),
            Kind::Directive => {
                self.begin_body();
                self.directive(statement, later);
            }
            _ => {
                self.begin_body();
                self.executable(statement);
            }
        }
    }

    fn open_unit(&mut self) {
        let is_unit = |&id: &ScopeId| {
            matches!(self.scopes[id].form, Form::Module(_) | Form::Program | Form::Procedure(_))
        };
        let mut around = std::iter::successors(Some(self.scope), |&id| self.scopes[id].parent);
        let scope = around.find(is_unit).unwrap_or(self.scope);
        self.units.push(Unit { scope, role: self.scopes[scope].role, ..Unit::default() });
        self.imports();
    }

    fn unit(&mut self) -> &mut Unit {
        self.units.last_mut().expect("every statement is in a unit")
    }

    fn role(&self) -> Role {
        self.units.last().map_or(Role::Host, |unit| unit.role)
    }

    fn in_kernel_loop(&self) -> bool {
        self.units.last().is_some_and(|unit| unit.loops.iter().any(|it| it.is_kernel))
    }

    fn find(&self, name: &str) -> Option<&Symbol> {
        self.scopes.find(self.scope, name)
    }

    /// Writes a statement as it was typed, but for what only nvfortran accepts.
    fn keep(&mut self, statement: &Statement) {
        let label = statement.label.map(|label| format!("{label} ")).unwrap_or_default();
        let text = self.standard_form(statement).unwrap_or_else(|| statement.text.clone());
        self.write(format!("{label}{}{text}", statement.construct));
    }

    fn write(&mut self, text: impl fmt::Display) {
        self.out.line(&self.place, text);
    }

    fn refuse(&mut self, text: impl Into<String>) {
        self.problems.push(Problem {
            place: self.place.clone(),
            is_error: true,
            text: text.into(),
        });
    }

    fn warn(&mut self, text: String) {
        self.problems.push(Problem { place: self.place.clone(), is_error: false, text });
    }
}
