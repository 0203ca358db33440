//! Recognises statements that fold a value into a variable, as reductions do.

use super::Machine;
use crate::program::{Expression, Kind, Operator, Place, Statement};

impl<'a> Machine<'a> {
    pub(super) fn update_of(&self, part: &Expression) -> Option<Operator> {
        self.updates
            .iter()
            .find(|(known, _)| std::ptr::eq(*known, part))
            .map(|(_, operator)| *operator)
    }

    fn mark(&mut self, parts: [&'a Expression; 2], operator: Operator) {
        if self.update_of(parts[0]).is_none() {
            self.updates.extend(parts.map(|part| (part, operator)));
        }
    }

    /// `s = s + x`, with `s` anywhere in a chain of one operator. Its value must not be used.
    pub(super) fn notice_update(&mut self, statement: &'a Expression) {
        use Operator::{Add, And, BitAnd, BitOr, BitXor, Max, Min, Multiply, Or};
        let Expression::Assign(place, value) = statement else { return };
        // An integer that takes in fractions is rounded at each step, so the order matters.
        if place.kind == Kind::Pointer || (place.kind != Kind::Real && has_fraction(value)) {
            return;
        }
        for operator in [Add, Multiply, Min, Max, And, Or, BitAnd, BitOr, BitXor] {
            let is_skipped = matches!(operator, And | Or) && value.may_have_effects();
            let old =
                self.old_value(value, place, operator).filter(|old| !std::ptr::eq(*old, &**value));
            if let Some(old) = old.filter(|_| !is_skipped) {
                return self.mark([statement, old], operator);
            }
        }
    }

    fn old_value(
        &self,
        value: &'a Expression,
        place: &Place,
        operator: Operator,
    ) -> Option<&'a Expression> {
        let among = |sides: &'a [Expression]| {
            sides.iter().find_map(|side| self.old_value(side, place, operator))
        };
        match value {
            Expression::Current => Some(value),
            Expression::Load(loaded) => (loaded == place).then_some(value),
            Expression::Binary(used, sides) if *used == operator => among(&**sides),
            Expression::Binary(Operator::Subtract, sides) if operator == Operator::Add => {
                among(&sides[..1])
            }
            Expression::Binary(Operator::Divide, sides)
                if operator == Operator::Multiply && place.kind == Kind::Real =>
            {
                among(&sides[..1])
            }
            Expression::Call(call) if self.stands_for(&call.key) == Some(operator) => {
                among(&call.arguments)
            }
            _ => None,
        }
    }

    /// The operator, for a function that only applies one to its two parameters.
    fn stands_for(&self, key: &str) -> Option<Operator> {
        let function = self.usage.program.function(key)?;
        let [Statement::Evaluate(Expression::Assign(result, value)), Statement::Jump(..)] =
            &function.body[..]
        else {
            return None;
        };
        let Expression::Binary(operator, sides) = &**value else { return None };
        let mut operands = sides.each_ref().map(|side| match side {
            Expression::Load(place) => place.whole(),
            _ => None,
        });
        operands.sort_unstable();
        let parameters = function.parameters.iter().copied().map(Some);
        (result.whole() == function.result && parameters.eq(operands)).then_some(*operator)
    }

    /// `if (x > most) most = x`, perhaps under further conditions.
    pub(super) fn notice_extremum(
        &mut self,
        condition: &'a Expression,
        yes: &'a [Statement],
        no: &[Statement],
    ) {
        let ([Statement::Evaluate(assignment @ Expression::Assign(place, value))], []) = (yes, no)
        else {
            return;
        };
        if place.kind != Kind::Real && has_fraction(value) {
            return;
        }
        let is_old =
            |side: &Expression| matches!(side, Expression::Load(loaded) if loaded == place);
        let mut tests = vec![condition];
        while let Some(test) = tests.pop() {
            match test {
                Expression::Binary(Operator::And, sides) if !test.may_have_effects() => {
                    tests.extend(&**sides)
                }
                Expression::Binary(Operator::Less | Operator::AtMost, sides) => {
                    for (old, operator) in [(0, Operator::Max), (1, Operator::Min)] {
                        if is_old(&sides[old]) && sides[1 - old] == **value {
                            return self.mark([assignment, &sides[old]], operator);
                        }
                    }
                }
                _ => {}
            }
        }
    }
}

fn has_fraction(value: &Expression) -> bool {
    use Operator::{And, AtMost, Equal, Less, Or};
    match value {
        Expression::Constant(text) => text.parse::<f64>().is_ok(),
        Expression::Load(place) | Expression::Assign(place, _) => place.kind == Kind::Real,
        Expression::Pure(_, kind, _) => *kind == Kind::Real,
        Expression::Call(call) => call.kind == Kind::Real,
        Expression::Not(_) | Expression::Binary(And | Or | Less | AtMost | Equal, _) => false,
        Expression::Select(parts) => parts[1..].iter().any(has_fraction),
        other => other.operands().iter().any(has_fraction),
    }
}
