//! The form that C, C++ and Fortran are all brought to.

use std::collections::BTreeMap;
use std::path::PathBuf;

pub type VariableId = usize;
pub type Label = u32;
/// Names an [`Expression::Pure`] whose operands are read by code that a traced run cannot see.
pub const LIBRARY: &str = "library";
/// Starts the name of an [`Expression::Pure`] that converts a value to another type.
pub const CONVERSION: &str = "as ";
/// Stands at the end of every function.
pub const RETURN: Label = 0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Line {
    /// Among [`Program::files`].
    pub file: usize,
    pub number: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Language {
    #[default]
    C,
    Fortran,
}

#[derive(Debug, Default)]
pub struct Program {
    pub files: Vec<PathBuf>,
    pub variables: Vec<Variable>,
    pub functions: Vec<Function>,
    /// Every source is here, so nothing unseen uses a global.
    pub is_whole: bool,
    /// How often each C function's name is used, in calls or otherwise.
    pub mentions: BTreeMap<String, usize>,
}

#[derive(Debug, Default)]
pub struct Function {
    /// What calls know it by.
    pub key: String,
    pub name: String,
    pub language: Language,
    pub parameters: Vec<VariableId>,
    pub result: Option<VariableId>,
    pub body: Vec<Statement>,
}

/// The type of a value; of an array, that of its elements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Wide enough that subscripts do not wrap around.
    Integer,
    /// A character, a short integer or a truth value.
    Narrow,
    Real,
    Pointer,
    #[default]
    Other,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Storage {
    #[default]
    Local,
    /// A parameter passed by value.
    Parameter,
    /// Another name for something: a Fortran dummy or associate name, or a C++ reference.
    Reference,
    /// One for the whole run: global, `static`, `save`, or in a module or common block.
    Static,
}

#[derive(Clone, Debug, Default)]
pub struct Variable {
    pub name: String,
    /// The name that it has in a function, by the function's key, as `use` can rename it.
    pub aliases: BTreeMap<String, String>,
    pub kind: Kind,
    pub storage: Storage,
    /// Lower and upper bounds where they are known, in the order that subscripts are written.
    pub dimensions: Vec<[Option<Expression>; 2]>,
    /// The bounds that an `allocate` gives it. Another may give others.
    pub allocated: Vec<[Expression; 2]>,
    /// An array argument that takes its shape from the caller.
    pub takes_shape: bool,
    /// The language promises that nothing else names its target: `restrict`, or a Fortran dummy.
    pub is_exclusive: bool,
    /// `const` or `intent(in)`.
    pub is_constant: bool,
    /// A Fortran pointer may point to it.
    pub is_target: bool,
    pub is_per_thread: bool,
    /// OpenMP cannot give each thread a copy of it.
    pub is_uncopyable: bool,
    /// No clause may name it: `this`, an associate name, or something that the compiler made.
    pub is_unlisted: bool,
    /// Variables of the same area but of different layouts may overlap: `common`, `equivalence`.
    pub overlay: Option<Overlay>,
}

#[derive(Clone, Debug)]
pub struct Overlay {
    pub area: String,
    pub layout: String,
}

#[derive(Clone, Debug)]
pub enum Statement {
    Evaluate(Expression),
    /// The variable's name is known from here on. Unless it is static, a new instance begins.
    Declare(VariableId),
    /// A reference is given what it stands for.
    Bind(VariableId, Expression),
    If(Expression, Vec<Statement>, Vec<Statement>),
    Loop(Box<Loop>),
    Jump(Label, Line),
    Label(Label),
    /// The program ends with an error.
    Fail,
}

/// With no counter, the body repeats until it jumps out.
#[derive(Clone, Debug)]
pub struct Loop {
    pub line: Line,
    pub last_line: u32,
    pub counter: Option<Counter>,
    pub body: Vec<Statement>,
    /// Stands just after the loop.
    pub exit: Label,
    /// Absent where text cannot be added, as for a loop that a macro makes.
    pub anchors: Option<Anchors>,
}

#[derive(Clone, Debug)]
pub struct Counter {
    pub variable: VariableId,
    /// The loop's own header declares the variable.
    pub is_declared: bool,
    pub first: Expression,
    pub last: Expression,
    pub step: Expression,
}

/// Where text can be added to a loop.
#[derive(Clone, Debug)]
pub enum Anchors {
    /// Byte offsets of the loop's keyword and of the end of its header.
    C { start: usize, body: usize },
    Fortran {
        /// The last line of the `do` statement.
        header_end: u32,
        is_fixed_form: bool,
        /// An expression for the number of iterations, where that is settled on entry.
        trips: Option<String>,
    },
}

#[derive(Clone, Debug)]
pub struct Place {
    pub base: Base,
    pub steps: Vec<Step>,
    pub kind: Kind,
    pub line: Line,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Base {
    Variable(VariableId),
    Pointee(Box<Expression>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// A subscript of an array.
    Index(Expression),
    /// A subscript of a C pointer.
    Offset(Expression),
    /// A Fortran section: first, last and stride.
    Section(Box<[Option<Expression>; 3]>),
    Field(String),
    /// Some part of the object that cannot be told.
    Anywhere,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Min,
    Max,
    And,
    Or,
    BitAnd,
    BitOr,
    BitXor,
    Less,
    AtMost,
    Equal,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Expression {
    Integer(i64),
    /// Any other literal, as text.
    Constant(String),
    Load(Place),
    /// Also an argument passed by reference.
    Address(Place),
    Assign(Place, Box<Expression>),
    /// What the place of the enclosing assignment held before.
    Current,
    Not(Box<Expression>),
    Binary(Operator, Box<[Expression; 2]>),
    Select(Box<[Expression; 3]>),
    /// A function of its operands alone, with a result of this kind.
    Pure(String, Kind, Vec<Expression>),
    /// Each in turn; the value is the last one's.
    Sequence(Vec<Expression>),
    /// New memory.
    Allocate(Vec<Expression>),
    /// A bound of an array's dimension: 0 for the lower, 1 for the upper.
    Bound {
        array: Place,
        dimension: usize,
        side: usize,
    },
    Call(Call),
    /// Something that keeps iterations from running at once, or that cannot be followed.
    Obstacle {
        what: String,
        is_certain: bool,
        line: Line,
        operands: Vec<Expression>,
    },
}

#[derive(Clone, Debug)]
pub struct Call {
    pub key: String,
    pub name: String,
    pub arguments: Vec<Expression>,
    pub kind: Kind,
    pub line: Line,
}

/// The same text means the same, on whatever line.
impl PartialEq for Place {
    fn eq(&self, other: &Place) -> bool {
        self.base == other.base && self.steps == other.steps
    }
}

impl PartialEq for Call {
    fn eq(&self, other: &Call) -> bool {
        self.key == other.key && self.arguments == other.arguments
    }
}

impl Program {
    pub fn function(&self, key: &str) -> Option<&Function> {
        self.functions.iter().find(|function| function.key == key)
    }
}

impl Place {
    pub fn of(variable: VariableId, kind: Kind, line: Line) -> Place {
        Place { base: Base::Variable(variable), steps: Vec::new(), kind, line }
    }

    pub fn behind(pointer: Expression, kind: Kind, line: Line) -> Place {
        Place { base: Base::Pointee(Box::new(pointer)), steps: Vec::new(), kind, line }
    }

    pub fn then(mut self, step: Step, kind: Kind) -> Place {
        self.steps.push(step);
        Place { kind, ..self }
    }

    /// The variable, if this is all of one.
    pub fn whole(&self) -> Option<VariableId> {
        match self.base {
            Base::Variable(variable) if self.steps.is_empty() => Some(variable),
            _ => None,
        }
    }

    /// The variable that the place is reached from.
    pub fn origin(&self) -> Option<VariableId> {
        match &self.base {
            Base::Variable(variable) => Some(*variable),
            Base::Pointee(pointer) => pointer.origin(),
        }
    }
}

impl Expression {
    pub fn binary(operator: Operator, left: Expression, right: Expression) -> Expression {
        Expression::Binary(operator, Box::new([left, right]))
    }

    pub fn assign(place: Place, value: Expression) -> Expression {
        Expression::Assign(place, Box::new(value))
    }

    pub fn negation(self) -> Expression {
        Expression::Not(Box::new(self))
    }

    /// A value that nothing is known of, made from these operands.
    pub fn opaque(operands: Vec<Expression>) -> Expression {
        Expression::Pure(String::new(), Kind::Other, operands)
    }

    /// `a < b ? a : b` and its like become a minimum or a maximum.
    pub fn select(condition: Expression, yes: Expression, no: Expression) -> Expression {
        if let Expression::Binary(Operator::Less | Operator::AtMost, sides) = &condition {
            let [small, large] = &**sides;
            if (small, large) == (&yes, &no) {
                return Expression::binary(Operator::Min, yes, no);
            } else if (small, large) == (&no, &yes) {
                return Expression::binary(Operator::Max, yes, no);
            }
        }
        Expression::Select(Box::new([condition, yes, no]))
    }

    pub fn origin(&self) -> Option<VariableId> {
        match self {
            Expression::Load(place) | Expression::Address(place) => place.origin(),
            Expression::Binary(_, sides) => sides.iter().find_map(Expression::origin),
            Expression::Pure(_, _, operands) => operands.iter().find_map(Expression::origin),
            _ => None,
        }
    }
}
