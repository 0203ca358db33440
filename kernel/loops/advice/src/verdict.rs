//! The report of `%scope`.

use std::collections::BTreeMap;

use haloscope_base::{Finding, Location};
use haloscope_host::Host;
use haloscope_loop_syntax::edit;
use haloscope_report::{Block, Entry, Report, Table, Tone};
use haloscope_scoping::program::Line;
use haloscope_scoping::{Class, Scope};
use serde_json::json;

use crate::target::Target;
use crate::trace::Evidence;

pub fn place(target: &Target, host: &Host) -> String {
    format!("`{}:{}`", host.shorten(&target.path).display(), target.code.line.number)
}

pub fn report(target: &Target, scope: &Scope, evidence: &Evidence, host: &Host) -> Report {
    let place = place(target, host);
    let findings = [findings(target, scope), evidence.findings.clone()].concat();
    let is_ruled_out = findings.iter().any(|finding| finding.code != "loop.unresolved");
    let mut report = match (scope.is_parallel(), &evidence.holds_for) {
        (true, None) => Report::titled(Tone::Good, format!("The loop at {place} is parallel.")),
        (true, Some(_)) => Report::titled(
            Tone::Good,
            format!("The loop at {place} is parallel for the traced input."),
        ),
        _ if is_ruled_out => {
            Report::titled(Tone::Bad, format!("The loop at {place} is not parallel."))
        }
        _ => Report::titled(
            Tone::Warning,
            format!("The loop at {place} is unresolved: it is not known to be parallel."),
        ),
    };
    let mut table = Table::new(["Variable", "Scope", "Why"]);
    for variable in &scope.variables {
        let tone = match variable.class {
            Class::Dependent => Tone::Bad,
            class if class.is_settled() => Tone::Plain,
            _ => Tone::Warning,
        };
        table.row([
            Entry::code(&variable.name),
            Entry::from(name_of(variable.class, scope)).toned(tone),
            Entry::sentence(&variable.reason),
        ]);
    }
    report.blocks.extend((!table.rows.is_empty()).then(|| table.into()));
    let directive = scope.is_parallel().then(|| {
        edit::directive(&scope.clauses(), scope.language, edit::is_fixed_form(target.code), "")
            .join("\n")
    });
    report.blocks.extend(directive.clone().map(Block::Code));
    let rounding =
        scope.is_parallel() && scope.variables.iter().any(|variable| variable.is_rounded);
    let notes = evidence.note.clone().into_iter().chain(rounding.then(|| {
        "Threads change the order of a floating-point reduction, and so its last digits.".into()
    }));
    report.blocks.extend(notes.map(Block::Note));
    fields(report, scope)
        .findings(findings)
        .field("directive", directive)
        .field("traced", &evidence.settled)
        .field("traced_input", &evidence.holds_for)
}

fn name_of(class: Class, scope: &Scope) -> String {
    match class {
        Class::Shared => "shared",
        Class::Private => "private",
        Class::FirstPrivate => "firstprivate",
        Class::LastPrivate => "lastprivate",
        Class::FirstAndLastPrivate => "firstprivate, lastprivate",
        Class::Reduction(operator) => {
            return format!("reduction ({})", operator.spelling(scope.language));
        }
        Class::Linear(step) => return format!("linear (step {step})"),
        Class::Doubtful | Class::Unresolved => "unresolved",
        Class::Dependent => "dependence",
    }
    .into()
}

pub fn fields(report: Report, scope: &Scope) -> Report {
    let names = |holds: fn(Class) -> bool| -> Vec<_> {
        scope
            .variables
            .iter()
            .filter(|variable| holds(variable.class))
            .map(|variable| &variable.name)
            .collect()
    };
    let reductions = scope.variables.iter().filter_map(|variable| match variable.class {
        Class::Reduction(operator) => Some((&variable.name, operator.spelling(scope.language))),
        _ => None,
    });
    let described = scope.variables.iter().map(|each| json!({"name": each.name, "scope": name_of(each.class, scope), "reason": each.reason}));
    report
        .field("parallel", scope.is_parallel())
        .field("shared", names(|class| class == Class::Shared))
        .field("private", names(Class::is_private))
        .field(
            "firstprivate",
            names(|class| matches!(class, Class::FirstPrivate | Class::FirstAndLastPrivate)),
        )
        .field(
            "lastprivate",
            names(|class| matches!(class, Class::LastPrivate | Class::FirstAndLastPrivate)),
        )
        .field("linear", names(|class| matches!(class, Class::Linear(_))))
        .field("reductions", reductions.collect::<BTreeMap<_, _>>())
        .field("unresolved", names(|class| !class.is_settled()))
        .field("variables", described.collect::<Vec<_>>())
}

/// Warnings all: a loop that must run in order is no bug.
fn findings(target: &Target, scope: &Scope) -> Vec<Finding> {
    let locate = |line: Line| Location {
        file: target.program.files[line.file].display().to_string(),
        line: line.number,
    };
    let dependent = scope.variables.iter().filter(|variable| variable.class == Class::Dependent);
    let dependences = dependent.filter_map(|variable| {
        let (name, conflict) = (&variable.name, variable.conflict.as_ref()?);
        let [(earlier, before), (later, after)] = [conflict.earlier, conflict.later].map(|touch| (locate(touch.line), touch.verb()));
        let symptom = format!("`{name}` is {before} at {earlier} by one iteration, and {after} at {later} by a later one.");
        let finding = Finding::warning("loop.dependence", symptom).because(&conflict.advice).with("variable", name.as_str());
        Some(finding.at(later).see(format!("{before} here by the earlier iteration"), earlier))
    });
    let obstacles = scope.obstacles.iter().map(|obstacle| {
        let code = if obstacle.is_certain { "loop.obstacle" } else { "loop.unresolved" };
        Finding::warning(code, format!("The loop {}.", obstacle.what)).at(locate(obstacle.line))
    });
    dependences.chain(obstacles).collect()
}
