use anyhow::{Result, anyhow};
use haloscope_inspection::{Action, Breakpoint, Placement, Site, group_ranks, split_condition};
use haloscope_job::debug;
use haloscope_report::{Block, Entry, Excerpt, Report, Table, Tone};
use serde_json::json;

use super::Ranks;
use crate::magics::Magic;
use crate::session::Session;
use crate::syntax::Role;

/// Stop at a line or a function, or list the breakpoints
///
/// `%break solver.c:42`, `%break exchange`, `%break saxpy.hip:17 if i == 1023`. A number alone is a
/// line of the file where the job stands. In a GPU kernel it stops once for each wavefront.
#[derive(clap::Parser)]
#[command(name = "break")]
pub struct Break {
    #[command(flatten)]
    when: When,
    /// FILE:LINE or FUNCTION, and then perhaps `if CONDITION`
    #[arg(value_name = "PLACE", value_hint = clap::ValueHint::FilePath)]
    place: Option<String>,
}

/// The options that breakpoints, watchpoints and tracepoints share.
#[derive(clap::Args)]
pub(super) struct When {
    #[command(flatten)]
    ranks: Ranks,
    /// Begin at this hit, counted from 1 on each rank
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    hit: Option<u64>,
    /// Act only at every Kth hit
    #[arg(long, value_name = "K", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    every: u64,
}

impl Magic for Break {
    const TAKES_EXPRESSION: bool = true;

    fn role(&self) -> Role {
        Role::Prepares
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        let Some(text) = &self.place else { return list(session) };
        let (place, condition) = split_condition(text).map_err(|cause| anyhow!(cause))?;
        let site = session.jobs.site(place, &session.host)?;
        self.when.set(session, site, Action::Stop, condition)
    }

    fn completions(session: &mut Session) -> Vec<String> {
        super::variable_names(session)
    }
}

impl When {
    pub(super) fn set(
        self,
        session: &mut Session,
        site: Site,
        action: Action,
        condition: Option<&str>,
    ) -> Result<Report> {
        let wanted = Breakpoint {
            condition: condition.map(str::to_owned),
            ranks: self.ranks.ranks,
            first_hit: self.hit.unwrap_or(self.every),
            every: self.every,
            ..Breakpoint::new(0, site, action)
        };
        let (id, placements) = session.jobs.add_breakpoint(wanted.clone())?;
        let first = placements.iter().flatten().next();
        let place = match (first, &wanted.site) {
            (Some(Placement { function, location: Some(line) }), _) if !function.is_empty() => {
                format!("in `{function}` at {line}")
            }
            (_, Site::Change(expression)) => format!("on `{expression}`"),
            (_, site) => format!("at {site}"),
        };
        let terms: String = terms(&wanted).iter().map(|term| format!(", {term}")).collect();
        let mut report =
            Report::titled(Tone::Plain, format!("{} {id} {place}{terms}.", kind(&wanted)));
        let location = first.and_then(|placement| placement.location.as_ref());
        let placed = placements.as_deref().unwrap_or_default();
        session.jobs.anchor(id, &wanted.site, placed, &session.host);
        report.blocks.extend(debug::displacement(&wanted.site, placed).map(Block::Text));
        report.blocks.extend(location.map(|line| Excerpt::around(line, 1, &session.host).into()));
        let is_unplaced = first.is_none_or(|it| it.function.is_empty())
            && !matches!(wanted.site, Site::Change(_));
        report.blocks.extend(match placements.as_ref().map(Vec::len) {
            None => Some(Block::Note(
                "No job is open. It waits for the next %debug or %restart.".into(),
            )),
            _ if is_unplaced => Some(Block::Note(
                "The host has no code there. It waits for a GPU kernel that has.".into(),
            )),
            Some(places @ 2..) => Some(Block::Note(format!("It has {places} places in all."))),
            Some(_) => None,
        });
        Ok(report
            .field("number", id)
            .field("file", location.map(|line| session.host.shorten(line.file.as_ref())))
            .field("line", location.map(|line| line.line)))
    }
}

fn kind(breakpoint: &Breakpoint) -> &'static str {
    match (&breakpoint.action, &breakpoint.site) {
        (Action::Trace(_), _) => "Tracepoint",
        (_, Site::Change(_)) => "Watchpoint",
        _ => "Breakpoint",
    }
}

fn terms(breakpoint: &Breakpoint) -> Vec<String> {
    let logging = match &breakpoint.action {
        Action::Trace(expressions) => Some(format!("logging `{}`", expressions.join(", "))),
        _ => None,
    };
    let terms = [
        logging,
        breakpoint.condition.as_ref().map(|condition| format!("if `{condition}`")),
        breakpoint.ranks.as_ref().map(|ranks| format!("on {}", ranks.named())),
        (breakpoint.first_hit > 1).then(|| format!("from hit {}", breakpoint.first_hit)),
        (breakpoint.every > 1).then(|| format!("every {} hits", breakpoint.every)),
    ];
    terms.into_iter().flatten().collect()
}

pub(super) fn list(session: &mut Session) -> Result<Report> {
    let breakpoints = session.jobs.breakpoints();
    let mut hits = session.jobs.current().map(|job| job.hits()).transpose()?.unwrap_or_default();
    let mut table = Table::new(["number", "kind", "where", "when", "hits"]);
    let mut fields = Vec::new();
    for breakpoint in &breakpoints {
        let hits = hits.remove(&breakpoint.id).unwrap_or_default();
        let counts = group_ranks(hits.clone())
            .into_iter()
            .map(|(count, ranks)| format!("{count} on {}", ranks.named()));
        let kind = kind(breakpoint).to_lowercase();
        table.row([
            breakpoint.id.to_string().into(),
            kind.as_str().into(),
            Entry::code(breakpoint.site.to_string()),
            terms(breakpoint).join(", ").replace('`', "").into(),
            counts.collect::<Vec<_>>().join("; ").into(),
        ]);
        fields.push(json!({"number": breakpoint.id, "kind": kind, "where": breakpoint.site.to_string(), "condition": breakpoint.condition, "hits": hits}));
    }
    let report = match breakpoints.is_empty() {
        true => Report::titled(Tone::Plain, "There are no breakpoints."),
        false => Report::default().block(table),
    };
    Ok(report.field("breakpoints", fields))
}
