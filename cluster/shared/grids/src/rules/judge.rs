//! Decides rules from summaries, asking for as many at once as it can.

use haloscope_base::{Finding, RankSet};

use super::{Claim, Rule, Tolerance};
use crate::expression::{Expr, Function, Operator, Reduction};
use crate::{Index, Number, Spot, Summary};

/// A request for the summary of an expression that has no reductions left in it.
#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    pub expr: Expr,
    /// The operands whose cells it ranges over. If none is an array, it ranges over the ranks.
    pub over: Vec<String>,
    /// The only cell of interest, if not all are.
    pub cell: Option<Index>,
}

impl Question {
    fn about(expr: Expr, context: &Expr) -> Question {
        Question {
            over: context.operands().into_iter().map(str::to_owned).collect(),
            expr,
            cell: None,
        }
    }
}

/// The cell that is most to blame.
#[derive(Clone, Debug, PartialEq)]
pub struct Witness {
    /// What has `spot`'s value there.
    pub expr: Expr,
    pub over: Vec<String>,
    pub spot: Spot,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub holds: bool,
    /// The quantity that the rule is about; for `finite`, how many values are not.
    pub value: f64,
    /// What it was compared with.
    pub expected: f64,
    /// For a rule about each cell: how many break it, and of how many.
    pub cells: Option<(u64, u64)>,
    pub witness: Option<Witness>,
}

/// 1 where `left` and `right` compare as they should, else 0 or NaN.
fn condition(left: &Expr, operator: Operator, right: &Expr, within: Option<Tolerance>) -> Expr {
    let exact = Expr::binary(operator, left.clone(), right.clone());
    let Some(Tolerance { amount, absolute }) = within else { return exact };
    let size = Expr::unary(Function::Abs, right.clone());
    let zero = Expr::unary(Function::Not, right.clone());
    let scale = if absolute { Expr::Number(1.0) } else { Expr::binary(Operator::Add, size, zero) };
    let gap =
        Expr::unary(Function::Abs, Expr::binary(Operator::Subtract, left.clone(), right.clone()));
    let relative = Expr::binary(Operator::Divide, gap, scale);
    Expr::binary(
        Operator::Or,
        exact,
        Expr::binary(Operator::AtMost, relative, Expr::Number(amount)),
    )
}

/// One rule on its way to a verdict.
struct Trial<'r> {
    claim: &'r Claim,
    /// The claim's expressions, in which reductions give way to their values.
    left: Expr,
    right: Expr,
    first: Option<f64>,
    witness: Option<Witness>,
}

fn innermost(expr: &Expr) -> Option<(Reduction, &Expr)> {
    match expr {
        Expr::Reduce(reduction, of) if !of.reduces() => Some((*reduction, of)),
        _ => None,
    }
}

fn question(reduction: Reduction, of: &Expr) -> Question {
    let summed = match reduction {
        Reduction::Norm => Expr::binary(Operator::Power, of.clone(), Expr::Number(2.0)),
        Reduction::Count => Expr::binary(Operator::Unequal, of.clone(), Expr::Number(0.0)),
        _ => of.clone(),
    };
    Question::about(summed, of)
}

type Answers = Vec<(Question, Summary)>;

fn answer<'a>(answers: &'a Answers, wanted: &Question) -> &'a Summary {
    &answers.iter().find(|(asked, _)| asked == wanted).expect("every question is asked").1
}

impl Trial<'_> {
    fn reductions(&self) -> Vec<Question> {
        let parts = [self.left.parts(), self.right.parts()].concat();
        parts.into_iter().filter_map(innermost).map(|(kind, of)| question(kind, of)).collect()
    }

    fn reduce(&mut self, answers: &Answers) {
        let mut value = |part: &Expr| {
            let (reduction, of) = innermost(part)?;
            let asked = question(reduction, of);
            let summary = answer(answers, &asked);
            let (value, spot) = match reduction {
                Reduction::Min => (summary.least().map(|at| at.value), summary.least()),
                Reduction::Max => (summary.greatest().map(|at| at.value), summary.greatest()),
                Reduction::Sum | Reduction::Count => (Some(summary.sum()), None),
                Reduction::Mean => (Some(summary.sum() / summary.cells as f64), None),
                Reduction::Norm => (Some(summary.sum().sqrt()), None),
                Reduction::First | Reduction::Last => (None, None),
            };
            let spot = spot.or(summary.not_finite().first);
            if self.witness.as_ref().is_none_or(|witness| witness.spot.value.is_finite()) {
                let witness = spot.map(|spot| Witness { expr: of.clone(), over: asked.over, spot });
                self.witness = witness.or(self.witness.take());
            }
            Some(Expr::Number(value.unwrap_or(f64::NAN)))
        };
        self.left.replace(&mut value);
        self.right.replace(&mut value);
    }

    fn test(&self, left: &Expr, right: &Expr) -> Expr {
        match *self.claim {
            Claim::Compare { operator, within, .. } => condition(left, operator, right, within),
            Claim::Conserved { within, .. } => {
                condition(left, Operator::Equal, right, Some(within))
            }
            Claim::Finite(_) => left.clone(),
        }
    }

    /// What is left to ask when the reductions are done: the left side, and the test of each cell.
    fn remainder(&self) -> Vec<Question> {
        let test = self.test(&self.left, &self.right);
        let exprs = match self.claim {
            _ if test.constant().is_some() => vec![],
            Claim::Compare { .. } => vec![self.left.clone(), test.clone()],
            _ => vec![self.left.clone()],
        };
        exprs.into_iter().map(|expr| Question::about(expr, &test)).collect()
    }

    fn verdict<E>(
        self,
        answers: &Answers,
        ask: &mut impl FnMut(&[Question]) -> Result<Vec<Summary>, E>,
    ) -> Result<Verdict, E> {
        let asked = self.remainder();
        let left = asked.first().map(|question| answer(answers, question));
        let typical = |all: &Summary| match self.claim {
            Claim::Compare { operator: Operator::Less | Operator::AtMost, .. } => all.greatest(),
            _ => all.least(),
        };
        let value = left.and_then(typical).map(|at| at.value).or(self.left.constant());
        let mut verdict = Verdict {
            holds: true,
            value: value.unwrap_or(f64::NAN),
            expected: self.right.constant().unwrap_or(f64::NAN),
            cells: None,
            witness: self.witness.clone(),
        };
        let witness = |spot| Witness { expr: self.left.clone(), over: asked[0].over.clone(), spot };
        match (self.claim, left) {
            (Claim::Finite(_), Some(all)) => {
                let bad = all.not_finite();
                (verdict.holds, verdict.value) = (bad.count == 0, bad.count as f64);
                verdict.cells = Some((bad.count, all.cells));
                verdict.witness = verdict
                    .witness
                    .filter(|w| !w.spot.value.is_finite())
                    .or(bad.first.map(witness));
            }
            (Claim::Finite(_), None) => {
                verdict.holds = verdict.value.is_finite();
                verdict.value = f64::from(!verdict.holds);
            }
            (Claim::Compare { .. }, Some(_)) => {
                let tests = answer(answers, &asked[1]);
                let passed = (tests.finite_mean() * (tests.cells - tests.nan.count) as f64).round();
                let failed = tests.cells - passed as u64;
                (verdict.holds, verdict.cells) = (failed == 0, Some((failed, tests.cells)));
                if let Some(spot) = tests.least().filter(|_| failed > 0) {
                    let at = |expr: &Expr| Question {
                        expr: expr.clone(),
                        cell: Some(spot.cell),
                        ..asked[0].clone()
                    };
                    let there = ask(&[at(&self.left), at(&self.right)])?;
                    (verdict.value, verdict.expected) = (there[0].sum(), there[1].sum());
                    let own = witness(Spot { value: verdict.value, ..spot });
                    let reduced = self.claim.expressions()[0].reduces();
                    verdict.witness = if reduced { verdict.witness } else { Some(own) };
                }
            }
            _ => {
                if matches!(self.claim, Claim::Conserved { .. }) {
                    verdict.expected = self.first.unwrap_or(verdict.value);
                }
                let test = self.test(&Expr::Number(verdict.value), &Expr::Number(verdict.expected));
                let overflowed =
                    !verdict.value.is_finite() && matches!(self.claim, Claim::Conserved { .. });
                verdict.holds = test.constant() == Some(1.0) && !overflowed;
            }
        }
        Ok(verdict)
    }
}

/// Judges rules, each with the value that it had at the first pass, unless this is that pass.
///
/// `ask` gives a summary for each question. Most sets of rules need one call of it. A conserved
/// quantity that still differs from cell to cell after its reductions is the caller's to refuse.
pub fn judge<E>(
    rules: &[(&Rule, Option<f64>)],
    mut ask: impl FnMut(&[Question]) -> Result<Vec<Summary>, E>,
) -> Result<Vec<Verdict>, E> {
    let mut trials = Vec::new();
    for &(rule, first) in rules {
        let sides = rule.claim.expressions();
        let right = sides.get(1).map_or(Expr::Number(0.0), |&right| right.clone());
        trials.push(Trial {
            claim: &rule.claim,
            left: sides[0].clone(),
            right,
            first,
            witness: None,
        });
    }
    let mut answers = Answers::new();
    loop {
        let wanted = |trial: &Trial| {
            Some(trial.reductions())
                .filter(|all| !all.is_empty())
                .unwrap_or_else(|| trial.remainder())
        };
        let mut questions: Vec<Question> = Vec::new();
        for question in trials.iter().flat_map(wanted) {
            if !questions.contains(&question) && answers.iter().all(|(asked, _)| *asked != question)
            {
                questions.push(question);
            }
        }
        if !questions.is_empty() {
            let summaries = ask(&questions)?;
            answers.extend(questions.into_iter().zip(summaries));
        }
        if trials.iter().all(|trial| !trial.left.reduces() && !trial.right.reduces()) {
            return trials.into_iter().map(|trial| trial.verdict(&answers, &mut ask)).collect();
        }
        trials.iter_mut().for_each(|trial| trial.reduce(&answers));
    }
}

impl Verdict {
    /// The finding for a broken rule. `when` is such as "at pass 3"; `place` says where a witness is.
    pub fn finding(&self, rule: &Rule, when: &str, place: impl Fn(&Witness) -> String) -> Finding {
        let [value, expected] = [self.value, self.expected].map(Number::Double);
        let subject = rule.claim.expressions()[0];
        let off = match (self.value - self.expected) / self.expected {
            off if off.is_normal() => format!(" (off by {off:.2e}, relatively)"),
            _ => String::new(),
        };
        let mut symptom = format!("Rule `{}` is broken {when}: ", rule.name);
        symptom += &match rule.claim {
            Claim::Finite(_) => format!("{subject} is not finite"),
            Claim::Conserved { .. } if !self.expected.is_finite() => {
                format!("{subject} is {value}")
            }
            Claim::Conserved { .. } => {
                format!("{subject} is {value}, but was {expected} at first{off}")
            }
            Claim::Compare { operator: Operator::Equal, .. } => {
                format!("{subject} is {value}, not {expected}{off}")
            }
            Claim::Compare { operator, .. } => {
                format!("{subject} is {value}, which is not {} {expected}", operator.text())
            }
        };
        if let Some((failed, all)) = self.cells.filter(|_| !subject.reduces()) {
            symptom += &format!(". It fails in {failed} of {all} places");
        }
        if let Some(witness) = &self.witness {
            let there = Number::Double(witness.spot.value);
            symptom += &format!(". {} is {there} {}", witness.expr, place(witness));
        }
        Finding::error("invariant.broken", symptom + ".")
            .on(self.witness.iter().map(|witness| witness.spot.rank).collect::<RankSet>())
            .with("name", rule.name.as_str())
            .with("rule", rule.claim.to_string())
            .with("value", value)
            .with("expected", expected)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::task::{Goal, Task};
    use crate::testing::Field;
    use crate::{Block, Region};

    /// The verdict on `rule`, where every operand is `values`, and how often it had to ask.
    fn decide(rule: &str, first: Option<f64>, values: &[f64]) -> (Verdict, usize) {
        let block = Block::new(2, [0; 3], [values.len() as i64, 1, 1], [0; 3]);
        let mut field = Field { region: block.owned(), values: values.to_vec() };
        let mut rounds = 0;
        let verdicts = judge(&[(&rule.parse().unwrap(), first)], |questions| {
            rounds += 1;
            let summary = |question: &Question| {
                let region = question.cell.map_or(block.owned(), Region::cell);
                let task = Task::new(question.expr.clone(), region, Goal::Summary);
                task.run(&block, &mut field).map(|outcome| outcome.summary)
            };
            questions.iter().map(summary).collect()
        });
        (verdicts.unwrap().remove(0), rounds)
    }

    #[test]
    fn rules_hold_or_break_as_they_read() {
        let cases = [
            ("sum(u) == 7", "sum(u) == 7.001"),
            ("sum(u) == 7.001 within 1e-3", "sum(u) == 7.01 within 1e-3"),
            ("sum(u) == 7.5 within 0.6 absolute", "sum(u) == 8 within 0.6 absolute"),
            ("sum(u) - 7.01 == 0 within 0.1", "sum(u) == 0 within 0.1"),
            ("max(abs(u - mean(u))) < 2.4", "max(abs(u - mean(u))) < 2.3"),
            ("norm(u) == 5 && count(u) == 2", "count(u > 3) == 2"),
            ("u <= max(u)", "u < max(u)"),
            ("u >= 0 && u < 5", "u != 3"),
            ("finite u", "finite 1 / u"),
            ("conserved sum(u) within 2%", "conserved sum(u)"),
        ];
        for (holds, breaks) in cases {
            assert!(decide(holds, Some(7.1), &[3.0, 0.0, 4.0]).0.holds, "{holds}");
            assert!(!decide(breaks, Some(7.1), &[3.0, 0.0, 4.0]).0.holds, "{breaks}");
        }
    }

    #[test]
    fn a_nan_breaks_any_rule_and_is_the_witness() {
        let rules = ["min(u) > 0", "max(u) != 0", "u != 9", "!(u < 0) || 1", "count(u < 0) == 0"];
        for rule in rules.into_iter().chain(["conserved sum(u)", "finite u", "max(u, 0) >= 0"]) {
            let (verdict, _) = decide(rule, None, &[1.0, f64::NAN, 2.0]);
            assert!(!verdict.holds, "{rule}");
            assert_eq!(verdict.witness.unwrap().spot.cell, [1, 0, 0], "{rule}");
        }
    }

    #[test]
    fn a_finding_names_value_and_place() {
        let text = |rule: &str| {
            let (verdict, _) = decide(rule, None, &[1.0, -2.0, -5.0]);
            let place = |witness: &Witness| format!("at {}", witness.spot.cell[0]);
            verdict.finding(&rule.parse().unwrap(), "now", place).symptom
        };
        assert_eq!(
            text("p: min(u) > 0"),
            "Rule `p` is broken now: min(u) is -5, which is not > 0. u is -5 at 2."
        );
        assert!(text("u > 0").ends_with("It fails in 2 of 3 places. u is -2 at 1."));
    }

    #[test]
    fn a_rule_that_holds_takes_one_round() {
        for rule in ["sum(u) / max(u) > min(u)", "finite u", "u > 0"] {
            assert_eq!(decide(rule, None, &[1.0, 2.0]).1, 1, "{rule}");
        }
    }
}
