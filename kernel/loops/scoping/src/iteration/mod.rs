//! Executes one iteration of a loop with symbols for values, into the functions that it calls.

mod calls;
mod control;
mod inductions;
mod memory;
mod places;
mod symbols;
mod updates;
mod values;

use std::collections::{BTreeMap, BTreeSet};

pub use memory::{Access, Location, Part, Root, Span};
pub use symbols::{Origin, Symbols};

use crate::polynomial::{Polynomial, Symbol};
use crate::program::{
    Expression, Function, Kind, Label, Line, Loop, Operator, Place, Statement, Storage, VariableId,
};
use crate::scope::Obstacle;
use crate::solver::Constraint;
use crate::usage::Usage;
use inductions::Steps;
use values::Value;

/// All that an iteration may do.
pub struct Iteration {
    pub symbols: Symbols,
    /// Differs between any two iterations.
    pub counter: Symbol,
    /// Later iterations have a smaller counter.
    pub descends: bool,
    pub accesses: Vec<Access>,
    /// What every iteration has written by its end.
    pub written: Vec<Location>,
    /// Variables that each iteration has an instance of.
    pub locals: BTreeSet<VariableId>,
    pub obstacles: Vec<Obstacle>,
    /// Variables that a called function names itself, so that it would not see a thread's copy.
    pub named_by_callees: BTreeSet<VariableId>,
    /// Integers to which every iteration adds the same step, and whose running value is used.
    pub steps: Steps,
}

/// What is known at a point of the iteration.
#[derive(Clone, Default)]
struct State {
    values: BTreeMap<VariableId, Value>,
    facts: Vec<Constraint>,
    written: Vec<Location>,
    /// Control does not get here.
    is_dead: bool,
}

/// What belongs to one call of a function.
#[derive(Clone)]
struct Frame<'a> {
    function: &'a Function,
    /// States on their way to labels further on.
    jumps: BTreeMap<Label, (State, Line)>,
}

struct Machine<'a> {
    usage: &'a Usage<'a>,
    symbols: Symbols,
    state: State,
    frames: Vec<Frame<'a>>,
    references: BTreeMap<VariableId, Location>,
    /// Of the loops that are open, outermost first: the counter and its range.
    counters: Vec<(Symbol, Option<Span>)>,
    accesses: Vec<Access>,
    obstacles: Vec<Obstacle>,
    locals: BTreeSet<VariableId>,
    named_by_callees: BTreeSet<VariableId>,
    /// Variables whose own storage some iteration writes.
    changing: BTreeSet<VariableId>,
    /// The kinds of value that some iteration writes in each variable, or through it.
    rewritten: BTreeSet<(VariableId, Kind)>,
    /// Arrays that are assigned as a whole, which may allocate them anew.
    reshaped: BTreeSet<VariableId>,
    /// The places of the assignments that are being evaluated.
    assigning: Vec<(Location, &'a Place)>,
    /// The read and the write of the updates that have been recognised.
    updates: Vec<(&'a Expression, Operator)>,
    /// Known from an earlier pass.
    steps: Steps,
    /// What the integers that the loop changes hold as an iteration starts.
    starts: Vec<(VariableId, Polynomial)>,
    /// A first pass, which only finds what is written.
    is_rehearsal: bool,
    is_in_library: bool,
    calls_followed: usize,
    /// How many definitions are being expanded, one within another.
    defining: usize,
}

impl Iteration {
    /// `target` must have a counter.
    pub fn of<'a>(usage: &'a Usage<'a>, home: &'a Function, target: &'a Loop) -> Iteration {
        // Steps show only at the end of an iteration, and subscripts need them from its start.
        let first = Iteration::given(Steps::new(), usage, home, target);
        if first.steps.is_empty() {
            first
        } else {
            Iteration::given(first.steps, usage, home, target)
        }
    }

    fn given<'a>(
        steps: Steps,
        usage: &'a Usage<'a>,
        home: &'a Function,
        target: &'a Loop,
    ) -> Iteration {
        let mut machine = Machine {
            usage,
            symbols: Symbols::default(),
            state: State::default(),
            frames: vec![Frame { function: home, jumps: BTreeMap::new() }],
            references: BTreeMap::new(),
            counters: Vec::new(),
            accesses: Vec::new(),
            obstacles: Vec::new(),
            locals: BTreeSet::new(),
            named_by_callees: BTreeSet::new(),
            changing: BTreeSet::new(),
            rewritten: BTreeSet::new(),
            reshaped: BTreeSet::new(),
            assigning: Vec::new(),
            updates: Vec::new(),
            steps,
            starts: Vec::new(),
            is_rehearsal: false,
            is_in_library: false,
            calls_followed: 0,
            defining: 0,
        };
        let (counter, descends) = machine.study(target);
        let steps = machine.steps_taken();
        let Machine { symbols, mut accesses, state, locals, obstacles, named_by_callees, .. } =
            machine;
        accesses.retain(|access| {
            let is_own = access.location.inside().is_some_and(|inside| locals.contains(&inside));
            !is_own && access.location.root != Root::Fresh
        });
        Iteration {
            symbols,
            counter,
            descends,
            accesses,
            written: state.written,
            locals,
            obstacles,
            named_by_callees,
            steps,
        }
    }
}

impl<'a> Machine<'a> {
    fn frame(&mut self) -> &mut Frame<'a> {
        self.frames.last_mut().expect("the loop's own function is always there")
    }

    fn obstacle(&mut self, what: impl Into<String>, is_certain: bool, line: Line) {
        let obstacle = Obstacle { what: what.into(), is_certain, line };
        if !self.state.is_dead && !self.obstacles.contains(&obstacle) {
            self.obstacles.push(obstacle);
        }
    }

    /// A number that nothing is known of.
    fn unknown(&mut self) -> Polynomial {
        Polynomial::symbol(self.symbols.fresh(self.counters.len(), Origin::Data))
    }

    fn run(&mut self, statements: &'a [Statement]) {
        for statement in statements {
            match statement {
                Statement::Evaluate(expression) => {
                    self.notice_update(expression);
                    self.evaluate(expression);
                }
                Statement::Declare(variable) => {
                    if self.usage.program.variables[*variable].storage != Storage::Static {
                        self.declare(*variable);
                    }
                }
                Statement::Bind(variable, target) => {
                    let target = self.evaluate(target);
                    self.bind(*variable, target);
                }
                Statement::If(condition, yes, no) => {
                    self.notice_extremum(condition, yes, no);
                    let condition = self.evaluate(condition);
                    self.branch(condition, |it| it.arm(yes), |it| it.arm(no));
                }
                Statement::Loop(inner) => self.repeat(inner),
                Statement::Jump(label, line) => self.jump(*label, *line),
                Statement::Label(label) => self.land(*label),
                Statement::Fail => self.state.is_dead = true,
            }
        }
    }

    fn declare(&mut self, variable: VariableId) {
        self.locals.insert(variable);
        self.references.remove(&variable);
        self.state.values.insert(variable, Value::Unknown);
    }
}

/// Plainly so, with no arithmetic.
pub fn contains(all: &Location, one: &Location) -> bool {
    let holds = |(outer, inner): (&Part, &Part)| {
        outer == inner || matches!(outer, Part::Span(span) if span.is_full)
    };
    all.root == one.root
        && all.path.len() <= one.path.len()
        && all.path.iter().zip(&one.path).all(holds)
}
