//! The values of expressions.

use super::{Location, Machine, Origin, Part, Root};
use crate::polynomial::Polynomial;
use crate::program::{Expression, Kind, LIBRARY, Operator};
use crate::solver::Constraint;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Number(Polynomial),
    Pointer(Location),
    /// What follows if it is true, and if it is false.
    Truth([Vec<Constraint>; 2]),
    Unknown,
}

impl Value {
    pub fn truth(self) -> [Vec<Constraint>; 2] {
        match self {
            Value::Truth(cases) => cases,
            Value::Number(number) => Value::test(Constraint::NotZero(number)).truth(),
            _ => Default::default(),
        }
    }

    fn test(claim: Constraint) -> Value {
        Value::Truth([vec![claim.clone()], vec![claim.negation()]])
    }
}

impl<'a> Machine<'a> {
    pub(super) fn number(&mut self, expression: &'a Expression) -> Polynomial {
        match self.evaluate(expression) {
            Value::Number(number) => number,
            _ => self.unknown(),
        }
    }

    pub(super) fn evaluate(&mut self, expression: &'a Expression) -> Value {
        match self.evaluate_exactly(expression) {
            Value::Number(number) if !number.is_modest() => Value::Unknown,
            value => value,
        }
    }

    fn evaluate_all(&mut self, expressions: &'a [Expression]) -> Vec<Value> {
        expressions.iter().map(|expression| self.evaluate(expression)).collect()
    }

    fn evaluate_exactly(&mut self, expression: &'a Expression) -> Value {
        match expression {
            Expression::Integer(value) => Value::Number((*value).into()),
            Expression::Constant(_) => Value::Unknown,
            Expression::Load(place) => {
                let location = self.locate(place);
                self.read(location, place, self.update_of(expression))
            }
            Expression::Current => {
                let (location, place) =
                    self.assigning.last().expect("inside an assignment").clone();
                self.read(location, place, self.update_of(expression))
            }
            Expression::Address(place) => Value::Pointer(self.locate(place)),
            Expression::Assign(place, value) => {
                let location = self.locate(place);
                self.assigning.push((location.clone(), place));
                let value = self.evaluate(value);
                self.assigning.pop();
                let update = self.update_of(expression);
                self.write(location, place.kind, place.line, value, update)
            }
            Expression::Not(operand) => {
                let [if_true, if_false] = self.evaluate(operand).truth();
                Value::Truth([if_false, if_true])
            }
            Expression::Binary(operator @ (Operator::And | Operator::Or), sides) => {
                self.connective(*operator == Operator::Or, sides)
            }
            Expression::Binary(operator, sides) => {
                let (left, right) = (self.evaluate(&sides[0]), self.evaluate(&sides[1]));
                self.combine(*operator, left, right)
            }
            Expression::Select(parts) => self.choose(parts),
            Expression::Pure(name, kind, operands) => self.apply(name, *kind, operands),
            Expression::Sequence(parts) => self.evaluate_all(parts).pop().unwrap_or(Value::Unknown),
            Expression::Allocate(operands) => {
                self.evaluate_all(operands);
                Value::Pointer(Location { root: Root::Fresh, path: vec![Part::Follow] })
            }
            Expression::Bound { array, dimension, side } => match array.whole() {
                Some(variable) if self.references.contains_key(&variable) => {
                    self.bound_of_dummy(variable, *dimension, *side)
                }
                _ => {
                    let location = self.locate(array);
                    Value::Number(self.bound(&location, *dimension, *side))
                }
            },
            Expression::Call(call) => self.call(call),
            Expression::Obstacle { what, is_certain, line, operands } => {
                self.evaluate_all(operands);
                self.obstacle(what, *is_certain, *line);
                Value::Unknown
            }
        }
    }

    /// The right side is evaluated only where the left does not decide.
    fn connective(&mut self, is_or: bool, [left, right]: &'a [Expression; 2]) -> Value {
        let goes_on = usize::from(is_or);
        let mut both = std::mem::take(&mut self.evaluate(left).truth()[goes_on]);
        let undecided = Value::Truth([both.clone(), Vec::new()]);
        let rest = |it: &mut Self| both.append(&mut it.evaluate(right).truth()[goes_on]);
        self.branch(undecided, rest, |_| {});
        let mut cases = [Vec::new(), Vec::new()];
        cases[goes_on] = both;
        Value::Truth(cases)
    }

    fn choose(&mut self, [condition, yes, no]: &'a [Expression; 3]) -> Value {
        let condition = self.evaluate(condition);
        let tested = condition.clone().truth().concat();
        let (mut first, mut second) = (Value::Unknown, Value::Unknown);
        self.branch(condition, |it| first = it.evaluate(yes), |it| second = it.evaluate(no));
        let is_fixed = |value: &Polynomial| self.symbols.depth(value) == 0;
        match (first, second, &tested[..]) {
            (first, second, _) if first == second => first,
            (Value::Number(a), Value::Number(b), [test, opposite])
                if *opposite == test.negation() && is_fixed(test.polynomial()) =>
            {
                self.arithmetic(format!("{test:?}"), vec![a, b], |_| Vec::new())
            }
            _ => Value::Unknown,
        }
    }

    fn apply(&mut self, name: &str, kind: Kind, operands: &'a [Expression]) -> Value {
        let was_in_library = self.is_in_library;
        self.is_in_library |= name == LIBRARY;
        let values = self.evaluate_all(operands);
        self.is_in_library = was_in_library;
        let numbers = values.into_iter().map(|value| match value {
            Value::Number(number) => Some(number),
            _ => None,
        });
        match numbers.collect::<Option<Vec<_>>>() {
            Some(numbers) if kind == Kind::Integer && !numbers.is_empty() => {
                self.arithmetic(name.to_owned(), numbers, |_| Vec::new())
            }
            _ => Value::Unknown,
        }
    }

    fn arithmetic(
        &mut self,
        name: String,
        operands: Vec<Polynomial>,
        facts: impl FnOnce(&Polynomial) -> Vec<Constraint>,
    ) -> Value {
        Value::Number(self.symbols.derived(name, operands, Origin::Arithmetic, facts))
    }

    fn combine(&mut self, operator: Operator, left: Value, right: Value) -> Value {
        let (a, b) = match (operator, left, right) {
            (_, Value::Number(a), Value::Number(b)) => (a, b),
            (Operator::Add, Value::Pointer(start), amount)
            | (Operator::Add, amount, Value::Pointer(start)) => {
                let amount = if let Value::Number(known) = amount { known } else { self.unknown() };
                return Value::Pointer(start.offset(&amount));
            }
            (Operator::Subtract, Value::Pointer(start), Value::Number(amount)) => {
                return Value::Pointer(start.offset(&-&amount));
            }
            _ => return Value::Unknown,
        };
        let (name, operands) = (format!("{operator:?}"), vec![a.clone(), b.clone()]);
        match (operator, a.constant(), b.constant()) {
            (Operator::Add, ..) => Value::Number(&a + &b),
            (Operator::Subtract, ..) => Value::Number(&a - &b),
            (Operator::Multiply, ..) => Value::Number(a.times(&b)),
            (Operator::Less, ..) => Value::test(Constraint::less(&a, &b)),
            (Operator::AtMost, ..) => Value::test(Constraint::at_most(&a, &b)),
            (Operator::Equal, ..) => Value::test(Constraint::Zero(&a - &b)),
            (Operator::Divide, Some(a), Some(b)) if b != 0 => Value::Number((a / b).into()),
            (Operator::Divide, _, Some(1..)) => self.arithmetic(name, operands, |quotient| {
                let rest = &a - &quotient.times(&b);
                vec![Constraint::less(&rest, &b), Constraint::less(&-&b, &rest)]
            }),
            (Operator::Min, ..) => self.arithmetic(name, operands, |least| {
                vec![Constraint::at_most(least, &a), Constraint::at_most(least, &b)]
            }),
            (Operator::Max, ..) => self.arithmetic(name, operands, |most| {
                vec![Constraint::at_most(&a, most), Constraint::at_most(&b, most)]
            }),
            _ => self.arithmetic(name, operands, |_| Vec::new()),
        }
    }
}
