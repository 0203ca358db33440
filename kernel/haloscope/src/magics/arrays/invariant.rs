use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use haloscope_analysis::{Finding, RankSet};
use haloscope_grids::expression::Expr;
use haloscope_grids::rules::{Claim, Question, Rule, Verdict, judge};
use haloscope_grids::task::{Goal, Task};
use haloscope_grids::{Region, Summary};

use super::lines::{self, Shared};
use crate::arrays::checks::{self, Check, Flow, When};
use crate::arrays::declaration::Storage;
use crate::arrays::field::{Field, operands};
use crate::arrays::history::{self, History};
use crate::arrays::nodes::Nodes;
use crate::magics::{CellMagic, Magic};
use crate::report::{Block, Report};
use crate::session::Session;

/// Check a rule over the whole domain, or over a log
///
/// A rule is `[NAME:] A == B [within 1e-9]` (or `<`, `<=`, `>`, `>=`, `!=`), `conserved A [within 1e-9]` or
/// `finite A`. `sum`, `min`, `max`, `mean`, `norm` and `count` run over the owned cells of all ranks; a rule
/// without them must hold in each cell. `within` is relative unless `absolute` follows. A NaN breaks any rule.
/// With `--log`, each matching line is a pass, and `$3` is its third column.
#[derive(Clone, clap::Parser)]
#[command(name = "invariant", args_override_self = true)]
pub struct Invariant {
    /// Read this file and not the program's memory; `-` is what the last job printed
    #[arg(long, value_name = "FILE", conflicts_with_all = ["at", "ranks"], allow_hyphen_values = true)]
    pub log: Option<PathBuf>,
    /// The lines of the log to read, as a regular expression; its named groups can stand for columns
    #[arg(long = "match", value_name = "PATTERN", requires = "log", allow_hyphen_values = true)]
    pub pattern: Option<String>,
    /// Reduce over these ranks only
    #[arg(long)]
    ranks: Option<RankSet>,
    #[command(flatten)]
    storage: Storage,
    #[command(flatten)]
    when: When,
    /// The rule
    #[arg(required_unless_present = "clear")]
    rule: Option<String>,
}

/// Check several rules, one a line
///
/// Each line takes the options of `%invariant`, and those after `%%invariant` apply to every line.
#[derive(clap::Parser)]
#[command(name = "invariant")]
pub struct Invariants {
    #[command(flatten)]
    shared: Shared,
}

impl Magic for Invariant {
    const TAKES_EXPRESSION: bool = true;

    fn completions(session: &mut Session) -> Vec<String> {
        crate::magics::debug::variable_names(session)
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        run(session, vec![self])
    }
}

impl CellMagic for Invariants {
    fn run(self, body: &str, session: &mut Session) -> Result<Report> {
        run(session, self.shared.each_line(body, &session.host)?)
    }
}

/// A rule may be typed in quotes, as a shell would need it.
fn unquoted(text: &str) -> &str {
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('\'').or(inside('"')).unwrap_or(text)
}

fn run(session: &mut Session, lines: Vec<Invariant>) -> Result<Report> {
    let mut rules: Vec<(Rule, Invariant)> = Vec::new();
    for line in lines {
        if line.when.clear {
            return checks::clear(session, "invariant");
        }
        let rule: Rule = unquoted(line.rule.as_deref().unwrap_or_default()).parse()?;
        ensure!(
            rules.iter().all(|(other, _)| other.name != rule.name),
            "two rules are named `{}`",
            rule.name
        );
        ensure!(
            line.log.is_some() || !rule.claim.needs_log(),
            "`first` and `last` pick lines of a --log"
        );
        rules.push((rule, line));
    }
    let (mut reports, mut later) = (Vec::new(), Vec::new());
    let alike = |a: &Invariant, b: &Invariant| {
        (&a.log, &a.pattern, &a.ranks, &a.when) == (&b.log, &b.pattern, &b.ranks, &b.when)
    };
    for group in rules.chunk_by(|(_, a), (_, b)| alike(a, b)) {
        let options = &group[0].1;
        if let Some(log) = &options.log {
            let rules = group.iter().map(|(rule, _)| rule);
            reports.push(crate::arrays::log::check(
                session,
                log,
                options.pattern.as_deref(),
                rules,
            )?);
        } else if options.when.at.is_some() {
            later.push((
                options.when.clone(),
                Box::new(Rules::new(group.to_vec())) as Box<dyn Check>,
            ));
        } else {
            let report = Nodes::of(session)
                .and_then(|mut nodes| Rules::new(group.to_vec()).once(&mut nodes));
            reports.push(crate::arrays::explained(session, report)?);
        }
    }
    reports.extend(checks::arm(session, later)?);
    Ok(lines::joined(reports))
}

struct Rules {
    lines: Vec<(Rule, Invariant)>,
    histories: Vec<History>,
    /// By the operands that each is laid over.
    fields: HashMap<Vec<String>, Field>,
}

impl Rules {
    fn new(lines: Vec<(Rule, Invariant)>) -> Rules {
        let histories = lines.iter().map(|(rule, _)| History::new(rule.clone())).collect();
        Rules { lines, histories, fields: HashMap::new() }
    }

    /// A check by hand. A conserved quantity is compared with its value at the first such check.
    fn once(mut self, nodes: &mut Nodes) -> Result<Report> {
        let ranks = self.lines[0].1.ranks.clone();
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
                .find(|(rule, line)| names(rule) && line.storage != Storage::default());
            let line = &stated.unwrap_or(&self.lines[0]).1;
            let storage = stated.map(|_| line.storage.clone()).unwrap_or_default();
            let field = Field::of(nodes, over, &storage, line.ranks.as_ref())?;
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
                    finding.ranks =
                        self.lines[0].1.ranks.clone().unwrap_or_else(|| nodes.all_ranks());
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
        Some(Box::new(Rules::new(self.lines.clone())))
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
