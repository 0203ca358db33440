use std::path::PathBuf;

use anyhow::{Result, ensure};
use haloscope_arrays::checks::{Check, When};
use haloscope_arrays::declaration::Storage;
use haloscope_arrays::log;
use haloscope_arrays::rules::Rules;
use haloscope_base::RankSet;
use haloscope_grids::rules::Rule;
use haloscope_report::Report;

use super::lines::{self, Shared};
use crate::magics::{CellMagic, Magic};
use crate::session::Session;
use crate::syntax::Role;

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

    fn role(&self) -> Role {
        lines::role(&self.when)
    }

    fn completions(session: &mut Session) -> Vec<String> {
        crate::magics::debug::variable_names(session)
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        run(session, vec![self])
    }
}

impl CellMagic for Invariants {
    fn role(self, body: &str, host: &haloscope_host::Host) -> Role {
        self.shared.role::<Invariant>(body, host)
    }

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
            return session.arrays.clear(&mut session.jobs, "invariant");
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
        let lines = group.iter().map(|(rule, line)| (rule.clone(), line.storage.clone()));
        let check = Rules::new(lines.collect(), options.ranks.clone());
        if let Some(path) = &options.log {
            let file = (path != "-").then(|| session.host.path(path));
            let (name, text) = match &file {
                Some(file) => (path.display().to_string(), session.read_text(file)?),
                None => ("the job's output".to_owned(), session.job()?.printed()?),
            };
            let (pattern, rules) = (options.pattern.as_deref(), group.iter().map(|(rule, _)| rule));
            reports.push(log::check(&text, &name, file.as_deref(), pattern, rules)?);
        } else if options.when.at.is_some() {
            later.push((options.when.clone(), Box::new(check) as Box<dyn Check>));
        } else {
            reports.push(session.arrays.read(&mut session.jobs, |nodes| check.once(nodes))?);
        }
    }
    reports.extend(session.arrays.arm(&mut session.jobs, later, &session.host)?);
    Ok(lines::joined(reports))
}
