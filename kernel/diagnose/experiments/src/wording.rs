//! A cause, as a finding. Its symptom names no line, since a lab always shows that.

use anyhow::Result;
use haloscope_base::{Finding, Location, RACE, Rank, counted};
use haloscope_flows::{Cause, Fault, Moment, Patch, Sites};
use haloscope_job::Job;
use haloscope_report::pictures::short_number;

use crate::source::Sources;
use crate::suspects;

const MOST_OPERANDS_TRIED: usize = 24;

pub struct Found {
    pub cause: Cause,
    pub patch: Option<Patch>,
    pub reference: String,
    /// What a beat is called, and the last if the run has ended.
    pub clock: (&'static str, Option<u32>),
}

/// Such as "in step 31".
pub fn when(beat: u32, (name, last): (&str, Option<u32>)) -> String {
    match beat {
        0 if last == Some(0) => "in the run".into(),
        0 => format!("before the first {name}"),
        _ if last == Some(beat) => format!("after the last {name}"),
        _ => format!("in {name} {beat}"),
    }
}

/// What the program calls the operand that is wrong, for a job that stands at its line.
pub fn element(
    cause: &Cause,
    rank: Rank,
    line: &Location,
    job: &mut Job,
    sources: &mut Sources,
) -> Result<Option<String>> {
    let Some(clash) = cause.clash.filter(|it| it.is_operand()) else { return Ok(None) };
    let mut operands = sources.file(line).operands(line.line);
    // An integer has the bits of 0.0 too.
    operands.retain(|it| it.contains(['(', '[']) || clash.bits != 0 && !cause.fault.is_in_halo());
    operands.truncate(MOST_OPERANDS_TRIED);
    let mut found = haloscope_arrays::elements_holding(job, rank, &operands, clash.bits)?;
    found.retain(|it| {
        it.1 == cause.arrival.is_some() || cause.arrival.is_none() && !cause.fault.is_in_halo()
    });
    let array = |name: &str| name.split(['(', '[']).next().map(str::to_owned);
    Ok(match &found[..] {
        [(only, _)] => Some(only.clone()),
        [(first, _), rest @ ..] => {
            array(first).filter(|name| rest.iter().all(|it| array(&it.0).as_ref() == Some(name)))
        }
        [] => None,
    })
}

/// With as many digits as tell them apart.
fn apart(one: f64, other: f64) -> [String; 2] {
    let digits =
        (6..17).find(|&it| short_number(one, it - 1) != short_number(other, it - 1)).unwrap_or(17);
    [one, other].map(|it| short_number(it, digits))
}

pub fn finding(
    found: &Found,
    (element, border): (Option<&str>, Option<&Finding>),
    sites: &Sites,
    sources: &mut Sources,
) -> Finding {
    let Found { cause, reference, clock, .. } = found;
    let mut line = |site| sources.line(sites, site).map(|it| format!("`{it}`"));
    let here = line(cause.site).unwrap_or("A line".into());
    let ghost = match element {
        Some(name) if name.contains(['(', '[']) => format!("the ghost `{name}`"),
        Some(name) => format!("a ghost of `{name}`"),
        None => "a ghost".into(),
    };
    let named = element.map_or("a value".into(), |it| format!("`{it}`"));
    let at = |it: Moment| when(it.beat, *clock);
    let owner = cause.owner.map_or(String::new(), |it| {
        let place = line(it.site).map_or(String::new(), |it| format!(" at {it}"));
        format!(" Its owner, rank {}, had computed the right value{place} {}.", it.rank, at(it))
    });
    let arrived = cause.arrival.map_or(String::new(), at);
    let [done, due] = cause.counts;
    let (code, name, diagnosis) = match cause.fault {
        Fault::Stale => (
            "halo.stale",
            "stale",
            format!(
                "{here} used {ghost}, which was last exchanged {arrived}.{owner} Exchange it between the two."
            ),
        ),
        Fault::Unfilled => (
            "halo.stale",
            "unfilled",
            format!(
                "{here} used {ghost}, which no exchange had filled.{owner} Exchange it before this line."
            ),
        ),
        Fault::Missed => (
            "halo.mismatch",
            "missed",
            format!(
                "{here} used {ghost}, which the last exchange had left out.{owner} Look at the exchange's bounds and counts, and at where it puts what arrives."
            ),
        ),
        Fault::WrongCell => (
            "halo.mismatch",
            "wrong-cell",
            format!(
                "{here} used {ghost}, which the exchange had filled from another cell.{owner} Look at the indices of the exchange, its datatype, and its neighbours."
            ),
        ),
        Fault::Overwritten => (
            "halo.mismatch",
            "overwritten",
            format!(
                "{here} used {named}, which had been right until another store replaced it. Look at which cells that store is for."
            ),
        ),
        Fault::Race => (
            "openmp.race",
            "race",
            format!(
                "{here} used {named}, which another thread had just stored. Make it private, or a reduction."
            ),
        ),
        Fault::Misread => (
            DIFFERENCE,
            "other-cell",
            format!(
                "{here} used {named}, which is another of this rank's own cells. Look for a local index where a global one is meant, or a wall's rule at a border between ranks."
            ),
        ),
        Fault::Leftover => (
            DIFFERENCE,
            "left-over",
            format!(
                "{here} used {named}, which is left over from another cell, or was never given to this rank. Set it afresh for each cell, or share it between the ranks."
            ),
        ),
        Fault::Running => (
            DIFFERENCE,
            "partial",
            format!(
                "{here} used {named}, which is built up over this rank's cells alone. Reduce it over the ranks, or else start it afresh for each cell."
            ),
        ),
        Fault::Repeated => (
            DIFFERENCE,
            "local-index",
            format!(
                "{here} worked out the value of another cell. Its floating-point operands are right, so an index is not: a local one may stand where a global one is meant."
            ),
        ),
        Fault::Hidden => (
            DIFFERENCE,
            "other-result",
            format!(
                "{here} worked out another result from the same floating-point operands. Look at its integers, such as a local size where the global one is meant."
            ),
        ),
        Fault::Skipped => (
            DIFFERENCE,
            "skipped",
            format!(
                "{here} was not run for some cells: {} over all ranks, against {due}. Look at the bounds of its loops or its launch, and at its conditions.",
                counted(done, "time")
            ),
        ),
        Fault::Surplus => (
            DIFFERENCE,
            "surplus",
            format!(
                "{here} was run for cells that it should leave alone: {} over all ranks, against {due}. Its bounds may take in ghosts, or its condition may have a local index where a global one is meant.",
                counted(done, "time")
            ),
        ),
        Fault::Reduction => (
            DIFFERENCE,
            "reduction",
            format!(
                "The ranks' own parts are right, and their result at {here} is not. Look at the operator, and at which variables go in and come out."
            ),
        ),
        Fault::Sweep => (
            DIFFERENCE,
            "sweep",
            format!("{here} takes an old ghost, where one rank has the new value already."),
        ),
        Fault::Unseen | Fault::Earlier | Fault::Harmless => {
            (DIFFERENCE, "unknown", format!("{here} is the first line to use it."))
        }
        Fault::Rounding => (
            DIFFERENCE,
            "rounding",
            format!(
                "{here} is the first line at which rounding makes more than a small difference."
            ),
        ),
    };
    let whose = cause.moment.filter(|_| cause.clash.is_some()).map(|it| it.rank);
    let mut symptom = match (cause.clash, whose) {
        (Some(clash), Some(rank)) => {
            let [wrong, right] = apart(clash.wrong, clash.right);
            format!(
                "{}, rank {rank} has {wrong} where {reference} has {right}. That is the first difference that matters.",
                when(cause.beat, *clock)
            )
        }
        _ => format!(
            "{}, the ranks do not compute the same cells as {reference}. That is the first difference that matters.",
            when(cause.beat, *clock)
        ),
    };
    symptom[..1].make_ascii_uppercase();
    let finding = Finding::error(code, symptom)
        .because(diagnosis)
        .on(haloscope_base::RankSet::from_iter(whose))
        .with("cause", name)
        .with("pass", cause.beat)
        .with("element", element);
    let finding = cause
        .clash
        .iter()
        .fold(finding, |finding, it| finding.with("value", it.wrong).with("expected", it.right));
    let places = suspects::ranked(cause, sites, sources);
    suspects::placed(
        finding,
        match border {
            Some(border) => {
                suspects::weigh_in(places, border, cause.is_pinned && cause.has_one_owner, sources)
            }
            None => places,
        },
    )
}

const DIFFERENCE: &str = "diverge.first-difference";

/// A ghost from the wrong cell is a race if a wildcard has received it.
pub fn blame_wildcard(finding: &mut Finding, choices: &[Finding]) {
    let is_named = |call: &&Finding| {
        finding.location == call.location
            || finding.related.iter().any(|it| {
                it.label.starts_with("received") && Some(&it.location) == call.location.as_ref()
            })
    };
    let call =
        choices.iter().filter(|it| it.symptom.to_lowercase().contains("recv")).find(is_named);
    if let Some(call) = call.filter(|_| finding.details["cause"] == "wrong-cell") {
        finding.related.retain(|it| Some(&it.location) != call.location.as_ref());
        let first = std::mem::replace(&mut finding.location, call.location.clone())
            .filter(|it| Some(it) != call.location.as_ref());
        finding.related.splice(
            ..0,
            first
                .map(|location| haloscope_base::Related { label: "or else here".into(), location }),
        );
        finding.code = RACE.into();
        finding.diagnosis +=
            &format!(" This `{}` takes whichever message comes first.", call.symptom);
    }
}
