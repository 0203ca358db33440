//! Brings C, C++ and Fortran to the form that `haloscope-scoping` analyses, and edits their text.
//!
//! Names and types are the compilers' own: clang's syntax tree, and gfortran's symbol tables.
//! Running the compilers is left to the caller.

pub mod c;
pub mod edit;
pub mod fortran;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use haloscope_scoping::program::{
    Expression, Kind, Label, Line, Operator, Program, RETURN, Variable, VariableId,
};

const PRINTS: &str = "does input or output, which threads would put out of order";
const USES_MPI: &str = "calls MPI, where the order of calls matters";
const KEEPS_STATE: &str = "which keeps a state from one call to the next";
const ENDS: &str = "can end the program before its last iteration";

/// A program to which sources are added, one after another.
#[derive(Default)]
pub struct Builder {
    pub program: Program,
    /// Variables that several functions or sources can name.
    shared: HashMap<String, VariableId>,
    labels: Label,
}

impl Builder {
    fn file(&mut self, path: &Path) -> usize {
        let files = &mut self.program.files;
        files.iter().position(|known| known == path).unwrap_or_else(|| {
            files.push(path.to_owned());
            files.len() - 1
        })
    }

    fn variable(&mut self, variable: Variable) -> VariableId {
        self.program.variables.push(variable);
        self.program.variables.len() - 1
    }

    fn shared_variable(&mut self, key: String, variable: Variable) -> VariableId {
        if let Some(&known) = self.shared.get(&key) {
            return known;
        }
        let new = self.variable(variable);
        self.shared.insert(key, new);
        new
    }

    fn label(&mut self) -> Label {
        self.labels += 1;
        RETURN + self.labels
    }
}

/// The one path by which a file is known, however a compiler spelt it.
pub fn resolve(folder: &Path, name: impl AsRef<Path>) -> PathBuf {
    let path = folder.join(name);
    path.canonicalize().unwrap_or(path)
}

fn forbidden(what: impl Into<String>, line: Line, operands: Vec<Expression>) -> Expression {
    Expression::Obstacle { what: what.into(), is_certain: true, line, operands }
}

fn not_followed(what: &str, line: Line, operands: Vec<Expression>) -> Expression {
    let what = format!("has {what}, which is not followed");
    Expression::Obstacle { what, is_certain: false, line, operands }
}

/// For calls that mean the same in every language. `name` is in lower case.
fn runtime_call(name: &str, line: Line, operands: &[Expression]) -> Option<Expression> {
    let operands = operands.to_vec();
    match name {
        "mpi_wtime" | "omp_get_wtime" => Some(Expression::opaque(operands)),
        "omp_get_thread_num" | "omp_get_num_threads" => Some(forbidden(
            format!("calls `{name}`, so that threads change its result"),
            line,
            operands,
        )),
        _ => name.starts_with("mpi_").then(|| forbidden(USES_MPI, line, operands)),
    }
}

/// `opcode` is spelt as in C.
fn operation(opcode: &str, kind: Kind, left: Expression, right: Expression) -> Expression {
    let operator = match opcode {
        "+" => Operator::Add,
        "-" => Operator::Subtract,
        "*" => Operator::Multiply,
        "/" => Operator::Divide,
        "&&" => Operator::And,
        "||" => Operator::Or,
        "&" => Operator::BitAnd,
        "|" => Operator::BitOr,
        "^" => Operator::BitXor,
        "<" => Operator::Less,
        "<=" => Operator::AtMost,
        "==" => Operator::Equal,
        ">" => return operation("<", kind, right, left),
        ">=" => return operation("<=", kind, right, left),
        "!=" => return operation("==", kind, left, right).negation(),
        "," => return Expression::Sequence(vec![left, right]),
        _ => return Expression::Pure(opcode.to_owned(), kind, vec![left, right]),
    };
    Expression::binary(operator, left, right)
}

/// `list` has its words between spaces.
fn is_among(list: &str, name: &str) -> bool {
    list.split(' ').any(|known| known == name)
}
