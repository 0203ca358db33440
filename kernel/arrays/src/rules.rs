//! Judges rules over the arrays of a stopped job.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use haloscope_base::{Finding, RankSet};
use haloscope_grids::expression::Expr;
use haloscope_grids::rules::{Claim, Question, Rule, Verdict, judge};
use haloscope_grids::task::{Goal, Task};
use haloscope_grids::{Region, Summary};
use haloscope_report::{Block, Report};

use crate::checks::{Check, Flow};
use crate::declaration::Storage;
use crate::field::{Field, operands};
use crate::history::{self, History};
use crate::nodes::Nodes;

pub struct Rules {
    lines: Vec<(Rule, Storage)>,
    /// Those to reduce over, if not all.
    ranks: Option<RankSet>,
    histories: Vec<History>,
    /// By the operands that each is laid over.
    fields: HashMap<Vec<String>, Field>,
}

impl Rules {
    pub fn new(lines: Vec<(Rule, Storage)>, ranks: Option<RankSet>) -> Rules {
        let histories = lines.iter().map(|(rule, _)| History::new(rule.clone())).collect();
        Rules { lines, ranks, histories, fields: HashMap::new() }
    }

    /// A check by hand. A conserved quantity is compared with its value at the first such check.
    pub fn once(mut self, nodes: &mut Nodes) -> Result<Report> {
        let ranks = self.ranks.clone();
        let key = |history: &History| format!("{} {ranks:?}", history.rule.claim.expressions()[0]);
        for history in &mut self.histories {
            history.first = nodes.known.of_job.firsts.get(&key(history)).copied();
        }
        let findings = self.judge(nodes, 1, "now")?;
        for history in self
            .histories
            .iter()
            .filter(|history| matches!(history.rule.claim, Claim::Conserved { .. }))
        {
            nodes.known.of_job.firsts.extend(
                history.first.filter(|first| first.is_finite()).map(|first| (key(history), first)),
            );
        }
        Ok(self.report()?.findings(findings.into_iter().map(|finding| finding.with("pass", 1))))
    }

    fn lay(&mut self, nodes: &mut Nodes, over: &[String]) -> Result<&Field> {
        if !self.fields.contains_key(over) {
            let names = |rule: &Rule| {
                rule.claim
                    .expressions()
                    .into_iter()
                    .flat_map(operands)
                    .any(|name| over.first() == Some(&name))
            };
            let stated = self
                .lines
                .iter()
                .find(|(rule, storage)| names(rule) && *storage != Storage::default());
            let storage = stated.map(|(_, storage)| storage.clone()).unwrap_or_default();
            let field = Field::of(nodes, over, &storage, self.ranks.as_ref())?;
            self.fields.insert(over.to_vec(), field);
        }
        Ok(&self.fields[over])
    }

    fn answer(&mut self, nodes: &mut Nodes, questions: &[Question]) -> Result<Vec<Summary>> {
        for question in questions {
            self.lay(nodes, &question.over)?;
        }
        let tasks = questions.iter().map(|Question { expr, over, cell }| {
            let grid = &self.fields[over].grid;
            (grid, Task::new(expr.clone(), cell.map_or(grid.domain, Region::cell), Goal::Summary))
        });
        let outcomes = nodes.work_all(&tasks.collect::<Vec<_>>())?;
        Ok(outcomes.into_iter().map(|outcome| outcome.summary).collect())
    }

    /// Fails if `quantity` differs from cell to cell, or from rank to rank.
    fn require_one_number(&mut self, nodes: &mut Nodes, quantity: &Expr) -> Result<()> {
        for name in quantity.unreduced_operands() {
            let question = Question {
                expr: Expr::Operand(name.clone()),
                over: vec![name.clone()],
                cell: None,
            };
            let is_array = self.lay(nodes, &question.over)?.array.is_some();
            let Summary { min, max, .. } = self.answer(nodes, &[question])?.remove(0);
            ensure!(
                !is_array && min.map(|spot| spot.value) == max.map(|spot| spot.value),
                "`conserved` takes one number, and `{name}` has several; did you mean sum({name})?"
            );
        }
        Ok(())
    }

    /// Judges the rules that are not broken yet.
    fn judge(&mut self, nodes: &mut Nodes, pass: u64, when: &str) -> Result<Vec<Finding>> {
        let intact = self.histories.iter().filter(|history| history.broken.is_none());
        let rules: Vec<(Rule, Option<f64>)> =
            intact.map(|history| (history.rule.clone(), history.first)).collect();
        for (rule, first) in &rules {
            if let (Claim::Conserved { quantity, .. }, None) = (&rule.claim, first) {
                self.require_one_number(nodes, quantity)?;
            }
        }
        let rules: Vec<_> = rules.iter().map(|(rule, first)| (rule, *first)).collect();
        let verdicts: Vec<Verdict> = judge(&rules, |questions| self.answer(nodes, questions))?;
        let mut findings = Vec::new();
        let intact = self.histories.iter_mut().filter(|history| history.broken.is_none());
        for (history, verdict) in intact.zip(verdicts) {
            if !verdict.holds {
                let mut finding =
                    verdict.finding(&history.rule, when, |at| self.fields[&at.over].place(at.spot));
                if let Some(at) = &verdict.witness
                    && self.fields[&at.over].array.is_some()
                {
                    finding =
                        finding.with("cell", &at.spot.cell[..self.fields[&at.over].grid.dims]);
                }
                if finding.ranks.is_empty() {
                    finding.ranks = self.ranks.clone().unwrap_or_else(|| nodes.all_ranks());
                }
                findings.push(finding);
            }
            history.record(pass, &verdict);
        }
        Ok(findings)
    }
}

impl Check for Rules {
    fn magic(&self) -> &'static str {
        "invariant"
    }

    fn subject(&self) -> String {
        let names: Vec<_> = self.lines.iter().map(|(rule, _)| format!("`{}`", rule.name)).collect();
        format!("the rule{} {}", if names.len() == 1 { "" } else { "s" }, names.join(", "))
    }

    fn fresh(&self) -> Option<Box<dyn Check>> {
        Some(Box::new(Rules::new(self.lines.clone(), self.ranks.clone())))
    }

    fn pass(&mut self, nodes: &mut Nodes, pass: u64) -> Result<Flow> {
        Ok(match self.judge(nodes, pass, &format!("at pass {pass}"))? {
            findings if findings.is_empty() => Flow::Go,
            findings if self.histories.iter().all(|history| history.broken.is_some()) => {
                Flow::Done(findings)
            }
            findings => Flow::Stop(findings),
        })
    }

    fn report(&mut self) -> Result<Report> {
        let mut report = history::report(&self.histories)?;
        let notes = self.fields.values().flat_map(Field::note_blocks);
        let notes =
            notes.filter_map(|block| if let Block::Note(text) = block { Some(text) } else { None });
        report
            .blocks
            .extend(notes.collect::<std::collections::BTreeSet<_>>().into_iter().map(Block::Note));
        Ok(report)
    }
}
