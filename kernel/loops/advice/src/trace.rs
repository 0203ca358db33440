//! Traced runs, which settle what the source cannot and find races.

use anyhow::{Context, Result, bail, ensure};
use haloscope_base::{Finding, Location, RankSet};
use haloscope_loop_probes::Spot;
use haloscope_loop_probes::records::{self, Lines, Race, Trace};
use haloscope_loop_probes::variant::Purpose;
use haloscope_report::counted;
use haloscope_scoping::{Class, Scope};

use crate::sources::optional;
use crate::target::{Means, Target};
use crate::workbench::Workbench;

const RACES_SHOWN: usize = 3;

/// What a traced run has shown, or why there was none.
#[derive(Default)]
pub struct Evidence {
    pub note: Option<String>,
    /// The command, if it ran through and no iterations met.
    pub holds_for: Option<String>,
    /// The variables that it settled.
    pub settled: Vec<String>,
    pub findings: Vec<Finding>,
}

impl Evidence {
    pub fn lacking(note: String) -> Evidence {
        Evidence { note: Some(note), ..Evidence::default() }
    }
}

/// Runs the loop under these clauses, or with none under its own directive. A trace that would
/// prove nothing is an error.
pub fn run(
    bench: &mut Workbench,
    target: &Target,
    clauses: Option<&[String]>,
    means: &Means,
) -> Result<Trace> {
    ensure!(
        target.code.anchors.is_some(),
        "no directive can be put on this loop, as it is written"
    );
    let mut text = target.text();
    match clauses {
        Some(clauses) => text.add_trace(target.code, clauses),
        None => {
            let bound = text.directive_of(target.code).map_or(1, |directive| directive.collapse());
            let inner =
                haloscope_scoping::loops(&target.code.body).into_iter().take(bound - 1).next_back();
            let added = text.add_trace_as_written(target.code, inner.unwrap_or(target.code));
            added.context(
                "the loop's directive is not a `parallel` one, nor inside one of the same file",
            )?;
        }
    }
    let edits = [(target.path.clone(), text.finish())];
    let variant = means
        .build
        .variant(bench, Purpose::Trace, &edits)
        .context("the program does not build with the directive")?;
    let program = variant.program(&means.run.program)?;
    let finished =
        means.run.limited(means.trace_limit).quietly(bench, &program, 1, "Tracing the loop")?;
    let mut lines = Lines::of(&program, variant.copies.clone())?;
    let trace = records::trace(finished.records.path(), &mut lines, &target.program.files)?;
    let what = means.run.describe();
    match (&trace.failure, finished.failure) {
        _ if !trace.races.is_empty() => {}
        _ if finished.timed_out => bail!(
            "a traced run of {what} did not end within {}. Give a smaller input after the place, or a longer `--timeout`",
            humantime::format_duration(means.trace_limit)
        ),
        (Some(why), _) => bail!(
            "the trace of {what} was given up, as {why}. Give a smaller input after the place"
        ),
        (_, Some(why)) => bail!("a traced run of {what} failed: {}", why.trim_end_matches('.')),
        _ if trace.ranks_finished < means.run.options.ranks => {
            bail!("some ranks of {what} ended without closing their trace")
        }
        _ => ensure!(trace.compared > 0, "{what} never gets to a second iteration of the loop"),
    }
    Ok(trace)
}

/// Decides the variables that are in doubt.
pub fn settle(
    bench: &mut Workbench,
    target: &Target,
    scope: &mut Scope,
    means: &Means,
) -> Result<Evidence> {
    let trace = match optional(run(bench, target, Some(&scope.clauses()), means))? {
        Ok(trace) => trace,
        Err(why) => {
            return Ok(Evidence::lacking(format!("A traced run could settle it, but {why}.")));
        }
    };
    let what = means.run.describe();
    let doubtful = scope.variables.iter_mut().filter(|variable| variable.class == Class::Doubtful);
    if !trace.races.is_empty() {
        let names: Vec<_> = doubtful.map(|variable| format!("`{}`", variable.name)).collect();
        let why = format!(
            "This was seen in a traced run of {what}. The source left {} in doubt.",
            names.join(", ")
        );
        let finding = |seen| race_finding(Finding::warning, "loop.dependence", seen).because(&why);
        return Ok(Evidence {
            findings: trace.races.iter().take(RACES_SHOWN).map(finding).collect(),
            ..Evidence::default()
        });
    }
    let settled = doubtful.map(|variable| {
        variable.class = Class::Shared;
        variable.reason += " In the traced run no two iterations met, which holds for that input.";
        variable.name.clone()
    });
    let note = format!(
        "The traced run was of {what}, and saw {} of the loop. Other input may give other answers.",
        counted(trace.calls as usize, "call")
    );
    Ok(Evidence {
        note: Some(note),
        holds_for: Some(what),
        settled: settled.collect(),
        findings: Vec::new(),
    })
}

pub fn races(trace: &Trace) -> Vec<Finding> {
    let why = "Iterations may run at once, so the result depends on the threads' timing. `%scope` without `--check` tells which clauses the loop needs.";
    let finding = |seen| race_finding(Finding::error, "loop.race", seen).because(why);
    trace.races.iter().take(RACES_SHOWN).map(finding).collect()
}

fn race_finding(
    new: fn(&str, String) -> Finding,
    code: &str,
    (race, ranks): (&Race, &Vec<u32>),
) -> Finding {
    let locate = |spot: &Spot| Location { file: spot.file.display().to_string(), line: spot.line };
    let [(earlier, before), (later, after)] = race.sides.each_ref().map(|(spot, writes)| {
        (spot.as_ref().map(locate), if *writes { "written" } else { "read" })
    });
    let at = |place: &Option<Location>| {
        place.as_ref().map_or("in library code".to_owned(), |place| format!("at {place}"))
    };
    let symptom = format!(
        "Memory that one iteration has {before} {} is {after} {} by a later one.",
        at(&earlier),
        at(&later)
    );
    new(code, symptom)
        .on(ranks.iter().copied().collect::<RankSet>())
        .at(later)
        .see(format!("{before} here by the earlier iteration"), earlier)
}
