//! What rules have come to, pass by pass.

use anyhow::Result;
use haloscope_grids::Number;
use haloscope_grids::rules::{Claim, Rule, Verdict};
use haloscope_report::pictures::{LinePlot, Mark, MarkKind, Series, short_number, stack};
use haloscope_report::{Entry, Report, Table, Tone, counted};
use serde_json::{Value, json};

use crate::sketch::image;

/// At this many, every other point is dropped.
const MOST_POINTS: usize = 2048;
const MOST_PLOTS: usize = 8;

pub struct History {
    pub rule: Rule,
    /// The value at the first pass.
    pub first: Option<f64>,
    /// The first pass at which it broke, and its value there.
    pub broken: Option<(u64, f64)>,
    passes: u64,
    /// Whether a conserved quantity has yet been compared with anything.
    compared: bool,
    /// Some of the passes, and always the last.
    points: Vec<(f64, f64)>,
    stride: u64,
}

impl History {
    pub fn new(rule: Rule) -> History {
        History {
            rule,
            first: None,
            broken: None,
            passes: 0,
            compared: false,
            points: Vec::new(),
            stride: 1,
        }
    }

    pub fn record(&mut self, pass: u64, verdict: &Verdict) {
        self.compared = self.first.is_some() || !matches!(self.rule.claim, Claim::Conserved { .. });
        self.first.get_or_insert(verdict.value);
        if !verdict.holds {
            self.broken.get_or_insert((pass, verdict.value));
        }
        if !self.passes.saturating_sub(1).is_multiple_of(self.stride) {
            self.points.pop();
        }
        if self.points.len() == MOST_POINTS {
            self.points = self.points.iter().copied().step_by(2).collect();
            self.stride *= 2;
        }
        self.passes += 1;
        self.points.push((pass as f64, verdict.value));
    }

    fn value(&self) -> f64 {
        self.broken
            .map(|(_, value)| value)
            .or(self.points.last().map(|point| point.1))
            .unwrap_or(f64::NAN)
    }

    fn plot(&self) -> LinePlot {
        let (name, origin, unit) = match (&self.rule.claim, self.first) {
            (Claim::Conserved { .. }, Some(first)) if first.is_normal() => {
                ("relative drift", first, first.abs())
            }
            (Claim::Finite(_), _) => ("not finite", 0.0, 1.0),
            _ => ("value", 0.0, 1.0),
        };
        let scaled = |(pass, value): (f64, f64)| (pass, (value - origin) / unit);
        let broken = self.broken.map(|(pass, value)| scaled((pass as f64, value)));
        let (rule, claim) = (&self.rule.name, self.rule.claim.to_string());
        LinePlot {
            title: if self.rule.is_named() { format!("{rule}: {claim}") } else { claim },
            names: ["pass".into(), name.into()],
            series: vec![Series {
                name: String::new(),
                points: self.points.iter().copied().map(scaled).collect(),
            }],
            range: matches!(self.rule.claim, Claim::Finite(_))
                .then(|| (0.0, self.value().max(1.0))),
            marks: broken
                .map(|at| Mark { kind: MarkKind::Alarm("first broken"), at })
                .into_iter()
                .collect(),
            ..LinePlot::default()
        }
    }

    fn state(&self) -> Entry {
        match self.broken {
            Some((pass, _)) if self.passes > 1 => {
                Entry::from(format!("broken at pass {pass}")).toned(Tone::Bad)
            }
            Some(_) => Entry::from("broken").toned(Tone::Bad),
            None if !self.compared => {
                Entry::from("first value; nothing to compare yet").toned(Tone::Warning)
            }
            None => Entry::from("holds").toned(Tone::Good),
        }
    }

    fn json(&self) -> Value {
        json!({
            "name": self.rule.name,
            "rule": self.rule.claim.to_string(),
            "holds": (self.compared || self.broken.is_some()).then_some(self.broken.is_none()),
            "value": Value::from(Number::Double(self.value())),
            "passes": self.passes,
        })
    }
}

pub fn report(histories: &[History]) -> Result<Report> {
    let broken = histories.iter().filter(|history| history.broken.is_some()).count();
    let held =
        histories.iter().filter(|history| history.broken.is_none() && history.compared).count();
    let rules = counted(histories.len(), "rule");
    let mut report = match broken {
        0 if held == histories.len() => {
            Report::titled(Tone::Good, format!("{held} of {rules} held."))
        }
        0 => Report::titled(Tone::Warning, format!("{held} of {rules} held, and none broke.")),
        _ => Report::titled(Tone::Bad, format!("{broken} of {rules} broke.")),
    };
    let mut table = Table::new(["name", "rule", "value", "state"]);
    for history in histories {
        let Rule { name, claim } = &history.rule;
        let name = if history.rule.is_named() { name } else { "" };
        let value = short_number(history.value(), 15);
        table.row([name.into(), Entry::code(claim.to_string()), value.into(), history.state()]);
    }
    report.blocks.push(table.into());
    let mut plotted: Vec<&History> =
        histories.iter().filter(|history| history.passes > 1).collect();
    plotted.sort_by_key(|history| history.broken.is_none());
    let plots: Vec<LinePlot> =
        plotted.iter().take(MOST_PLOTS).map(|history| history.plot()).collect();
    if !plots.is_empty() {
        report.blocks.push(image(&stack(&plots, 110)?, "picture: the rules, pass by pass")?);
    }
    Ok(report.field("rules", histories.iter().map(History::json).collect::<Vec<_>>()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_history_is_thinned_but_keeps_both_ends() {
        let mut history = History::new("u > 0".parse().unwrap());
        let verdict =
            Verdict { holds: true, value: 1.0, expected: 0.0, cells: None, witness: None };
        (1..=100_003).for_each(|pass| history.record(pass, &verdict));
        assert!((MOST_POINTS / 2..=MOST_POINTS).contains(&history.points.len()));
        assert_eq!((history.points[0].0, history.points.last().unwrap().0), (1.0, 100_003.0));
    }
}
