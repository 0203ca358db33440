//! Rules that must hold of a program's state, such as `mass: conserved sum(rho) within 1e-9`.

mod judge;
mod log;

use std::fmt;
use std::str::FromStr;

pub use judge::{Question, Verdict, Witness, judge};
pub use log::{Log, LogError};

use crate::Number;
use crate::expression::{Expr, Operator, Parser, Reduction, SyntaxError, closest};

/// What `conserved` allows when no tolerance is given: a few thousand roundings.
const CONSERVED_WITHIN: Tolerance = Tolerance { amount: 1e-12, absolute: false };

#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    /// The rule's own text, if it was given no name.
    pub name: String,
    pub claim: Claim,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Claim {
    /// Where operands stand outside any reduction, this must hold of each cell.
    Compare {
        left: Expr,
        operator: Operator,
        right: Expr,
        within: Option<Tolerance>,
    },
    Conserved {
        quantity: Expr,
        within: Tolerance,
    },
    Finite(Expr),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance {
    pub amount: f64,
    /// Otherwise it is relative to the expected value, unless that is zero.
    pub absolute: bool,
}

impl Claim {
    pub fn expressions(&self) -> Vec<&Expr> {
        match self {
            Claim::Compare { left, right, .. } => vec![left, right],
            Claim::Conserved { quantity, .. } | Claim::Finite(quantity) => vec![quantity],
        }
    }

    /// Whether it picks the first or the last line of a log.
    pub fn needs_log(&self) -> bool {
        let picks =
            |part: &Expr| matches!(part, Expr::Reduce(Reduction::First | Reduction::Last, _));
        self.expressions().into_iter().flat_map(Expr::parts).any(picks)
    }

    fn expressions_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Claim::Compare { left, right, .. } => vec![left, right],
            Claim::Conserved { quantity, .. } | Claim::Finite(quantity) => vec![quantity],
        }
    }
}

fn tolerance(parser: &mut Parser) -> Result<Option<Tolerance>, SyntaxError> {
    if !parser.take_word("within") {
        return Ok(None);
    }
    let amount = parser.number()? / if parser.take("%") { 100.0 } else { 1.0 };
    if amount < 0.0 {
        return Err(parser.error("a tolerance cannot be negative"));
    }
    Ok(Some(Tolerance { amount, absolute: parser.take_word("absolute") }))
}

fn claim(parser: &mut Parser) -> Result<Claim, SyntaxError> {
    if parser.take_word("finite") {
        return parser.expression().map(Claim::Finite);
    }
    if parser.take_word("conserved") {
        let quantity = parser.expression()?;
        let within = tolerance(parser)?.unwrap_or(CONSERVED_WITHIN);
        return Ok(Claim::Conserved { quantity, within });
    }
    let meant = closest(parser.word(), ["conserved", "finite"].into_iter());
    let misspelled = meant.map(|meant| parser.error(format!("did you mean `{meant}`?")));
    match parser.expression()? {
        Expr::Binary(operator, left, right) if operator.compares() => {
            let within = tolerance(parser)?;
            if operator == Operator::Unequal && within.is_some() {
                return Err(parser.error("`within` cannot follow `!=`"));
            }
            Ok(Claim::Compare { left: *left, operator, right: *right, within })
        }
        left @ Expr::Binary(Operator::And | Operator::Or, ..) => {
            let right = Expr::Number(1.0);
            Ok(Claim::Compare { left, operator: Operator::Equal, right, within: None })
        }
        _ => Err(misspelled.unwrap_or_else(|| parser.expected("a comparison such as == or >"))),
    }
}

impl Rule {
    pub fn is_named(&self) -> bool {
        !self.name.parse::<Rule>().is_ok_and(|unnamed| unnamed.claim == self.claim)
    }
}

impl FromStr for Rule {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Rule, SyntaxError> {
        let mut parser = Parser::new(text);
        let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || " _-.".contains(c));
        let name = match parser.rest.split_once(':') {
            Some((name, rest)) if !name.is_empty() && is_name(name) && !rest.starts_with(':') => {
                parser.advance(name.len() + 1);
                name.trim_end()
            }
            _ => parser.rest,
        };
        let claim = claim(&mut parser)?;
        parser.end("`within` or the end of the rule")?;
        Ok(Rule { name: name.to_owned(), claim })
    }
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let within = match self {
            Claim::Finite(quantity) => return write!(f, "finite {quantity}"),
            Claim::Conserved { quantity, within } => {
                write!(f, "conserved {quantity}")?;
                Some(*within)
            }
            Claim::Compare { left, operator, right, within } => {
                write!(f, "{}", Expr::binary(*operator, left.clone(), right.clone()))?;
                *within
            }
        };
        within.map_or(Ok(()), |Tolerance { amount, absolute }| {
            let kind = if absolute { " absolute" } else { "" };
            write!(f, " within {}{kind}", Number::Double(amount))
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::testing::{expressions, seeded};

    #[test]
    fn a_name_is_optional() {
        let read = |text: &str| text.parse().map(|Rule { name, claim }| (name, claim.to_string()));
        let named = read("total mass:\tCONSERVED sum(m::rho) within 2%\r").unwrap();
        assert_eq!(named, ("total mass".into(), "conserved sum(m::rho) within 0.02".into()));
        assert_eq!(read("m::q(:,1)>0").unwrap(), ("m::q(:,1)>0".into(), "m::q(:,1) > 0".into()));
    }

    #[test]
    fn typos_are_named() {
        let cases = [
            ("m: conservd sum(u)", "did you mean `conserved`?"),
            ("sum(u) = 3", "expected a comparison such as == or >, but found `=`"),
            (
                "sum(u) == 3 witin 1e-9",
                "expected `within` or the end of the rule, but found `witin`",
            ),
            ("sum(u == 3", "expected `)`, but the line ends"),
            ("sum(u) == 3 within", "expected a number, but the line ends"),
            ("0 < u < 1", "comparisons do not chain; join them with &&"),
        ];
        for (text, problem) in cases {
            assert_eq!(text.parse::<Rule>().unwrap_err().problem, problem);
        }
    }

    fn claims() -> impl Strategy<Value = Claim> {
        let within =
            (0.0..1.0, any::<bool>()).prop_map(|(amount, absolute)| Tolerance { amount, absolute });
        let operators = select(vec![Operator::Equal, Operator::Less, Operator::AtLeast]);
        let compare = (expressions(), operators, expressions(), prop::option::of(within.clone()));
        prop_oneof![
            compare.prop_map(|(left, operator, right, within)| Claim::Compare {
                left,
                operator,
                right,
                within
            }),
            (expressions(), within)
                .prop_map(|(quantity, within)| Claim::Conserved { quantity, within }),
            expressions().prop_map(Claim::Finite),
        ]
    }

    proptest! {
        #![proptest_config(seeded(512))]

        #[test]
        fn what_is_written_reads_back(claim in claims(), name in "[a-z][a-z0-9_]{0,6}") {
            prop_assert_eq!(format!("{name}: {claim}").parse(), Ok(Rule { name, claim }));
        }

        #[test]
        fn a_damaged_rule_is_read_or_refused(claim in claims(), place: usize, damage in "[-+*(){}@$%:.,<=é\u{a0} d1]{0,3}") {
            let mut text = claim.to_string();
            let place = place % text.len();
            text.replace_range(place..=place, &damage);
            match text.parse::<Rule>() {
                Ok(rule) => prop_assert!(rule.claim.to_string().parse::<Rule>().is_ok(), "{}", text),
                Err(error) => prop_assert!(error.to_string().ends_with('^')),
            }
        }
    }

    #[test]
    fn fuzz_rules() {
        let samples = [
            "m: conserved sum(rho * s->u[k-1]) within 2% absolute",
            "finite {q + 4}**2 - (float *) p / @x",
            "max(1.5d0, c(n)%e) /= -abs((*g).v) && !a::b <= 3",
        ];
        haloscope_fuzz::text(&samples, |text| {
            text.parse::<Rule>()
                .map(|rule| (rule.is_named(), rule.claim.to_string()))
                .map_err(|error| error.to_string())
        });
    }
}
