//! Trying a directive out, and putting it into the source once it has passed.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use haloscope_base::Finding;
use haloscope_host::files;
use haloscope_host::patch::Change;
use haloscope_loop_probes::commands::Compilation;
use haloscope_loop_probes::compare::{Comparison, compare};
use haloscope_loop_probes::variant::Purpose;
use haloscope_report::{Block, Entry, Report, Table, Tone, counted};
use haloscope_scoping::Scope;

use crate::target::{Means, Target};
use crate::trace::{self, Evidence};
use crate::workbench::Workbench;
use crate::{scaling, verdict};

/// An odd number, so that the shares are uneven.
const THREADS_COMPARED: u32 = 3;
const USUAL_TOLERANCE: f64 = 1e-6;

#[derive(clap::Args)]
#[group(id = "trial")]
pub struct Options {
    /// The relative difference that results may have; by default 1e-6 with a floating-point reduction in
    /// the file, and none without
    #[arg(long, value_name = "X", value_parser = tolerance)]
    within: Option<f64>,
    #[command(flatten)]
    scaling: scaling::Options,
}

fn tolerance(text: &str) -> Result<f64> {
    text.parse()
        .ok()
        .filter(|value| (0.0..1.0).contains(value))
        .context("give a number from 0 to below 1, such as 1e-4")
}

pub fn unchanged(report: Report) -> Report {
    report.block(Block::Text("The source is unchanged.".into())).field("inserted", false)
}

/// `--check`: the verdict is that of the runs, as the directive may rest on what the source does not say.
pub fn check(
    bench: &mut Workbench,
    target: &Target,
    scope: &Scope,
    means: &Means,
    options: &Options,
) -> Result<Report> {
    let place = verdict::place(target, bench.cluster.host);
    let report = Trial { target, scope, means, options, edited: None }.run(
        bench,
        false,
        Report::default(),
    )?;
    let passed = report.findings.is_empty();
    let headline = match passed {
        true => {
            (Tone::Good, format!("The directive that the loop at {place} has passes the checks."))
        }
        false => (Tone::Bad, format!("The directive that the loop at {place} has is wrong.")),
    };
    Ok(verdict::fields(report.headed(headline.0, headline.1), scope)
        .field("checked", passed)
        .field("inserted", false))
}

pub fn insert(
    bench: &mut Workbench,
    target: &Target,
    scope: &Scope,
    evidence: &Evidence,
    means: &Means,
    options: &Options,
    report: Report,
) -> Result<Report> {
    ensure!(
        target.code.anchors.is_some(),
        "no directive can be put on this loop. It must be a plain `for` or `do` at the start of a line, and not inside a macro with its body."
    );
    let mut text = target.text();
    text.add_directive(target.code, &scope.clauses());
    let edited = text.finish();
    let shown = bench.cluster.host.shorten(&target.path).to_owned();
    let change =
        Change { path: shown.clone(), old: Some(target.bytes.clone()), new: Some(edited.clone()) };
    let report = report.block(Block::Diff(change.diff()));
    let trial = Trial { target, scope, means, options, edited: Some(&edited) };
    let mut report = trial.run(bench, evidence.holds_for.is_some(), report)?;
    if report.findings.iter().any(Finding::is_error) {
        report.headline = Some((
            Tone::Bad,
            format!(
                "The directive for {} failed its checks.",
                verdict::place(target, bench.cluster.host)
            ),
        ));
        return Ok(unchanged(report).field("checked", false).field("parallel", false));
    }

    ensure!(
        std::fs::read(&target.path)? == target.bytes,
        "{} was changed during the checks, and is left as it is",
        shown.display()
    );
    let original = bench.cluster.host.writable(&spare_name(target))?;
    let mut batch = files::Batch::default();
    batch.write(&original, &target.bytes)?;
    batch.write(&bench.cluster.host.writable(&target.path)?, &edited)?;
    batch.commit()?;
    let kept = bench.cluster.host.shorten(&original).display().to_string();
    let recipe = &means.build.recipe;
    let host = bench.cluster.host.in_folder(&recipe.folder);
    let built = bench.builds.build(&recipe.subject, &recipe.options, &host, bench.cluster.output);
    built.with_context(|| format!("the directive is inserted, and the original is {kept}"))?;
    let survey = means.build.survey(bench)?;
    let is_its = |each: &&Compilation| {
        each.source == target.path || survey.iter().all(|any| any.source != target.path)
    };
    if !survey.iter().filter(is_its).any(|each| each.has_openmp()) {
        let symptom =
            "The program's own build does not use `-fopenmp`, so it ignores the directive.";
        report.findings.push(
            Finding::warning("loop.no-openmp", symptom)
                .because("Add `-fopenmp` to the flags for compiling and linking."),
        );
    }
    let done = format!(
        "The directive is in `{}`, and the program is built again. The original is `{kept}`. `OMP_NUM_THREADS` sets the number of threads.",
        shown.display()
    );
    Ok(report
        .block(Block::Text(done))
        .field("checked", true)
        .field("inserted", true)
        .field("original", kept))
}

/// `FILE.orig`, unless that holds an earlier version.
fn spare_name(target: &Target) -> PathBuf {
    let name = |number: u32| {
        let mut name = target.path.clone().into_os_string();
        name.push(if number == 1 { ".orig".to_owned() } else { format!(".orig.{number}") });
        PathBuf::from(name)
    };
    (1..)
        .map(name)
        .find(|path| !path.exists() || std::fs::read(path).is_ok_and(|old| old == target.bytes))
        .expect("some name is free")
}

struct Trial<'a> {
    target: &'a Target<'a>,
    scope: &'a Scope,
    means: &'a Means,
    options: &'a Options,
    /// The source with the new directive. Without it, the loop's own is tried.
    edited: Option<&'a [u8]>,
}

impl Trial<'_> {
    /// Adds the outcome to the report. A check that cannot be made is an error.
    fn run(&self, bench: &mut Workbench, is_traced: bool, report: Report) -> Result<Report> {
        let Trial { target, means, .. } = self;
        let (run, what) = (&means.run, means.run.describe());
        if !is_traced {
            let clauses = self.edited.map(|_| self.scope.clauses());
            let races = trace::races(&trace::run(bench, target, clauses.as_deref(), means)?);
            if !races.is_empty() {
                return Ok(report.findings(races));
            }
        }
        let mut checks = Table::new(["Check", "Outcome"]);
        checks.row([
            "Races".into(),
            Entry::sentence(format!("None between any two iterations, in a traced run of {what}.")),
        ]);

        let plain = means.build.variant(bench, Purpose::Unthreaded, &[])?;
        let mut unthreaded = || {
            let finished =
                run.quietly(bench, &plain.program(&run.program)?, 1, "Running without threads")?;
            ensure!(
                finished.failure.is_none(),
                "{what} fails without threads: {}",
                finished.failure.unwrap_or_default()
            );
            Ok((finished.results()?, finished.seconds))
        };
        // Twice, to learn what differs from run to run anyway.
        let (first, second) = (unthreaded()?, unthreaded()?);
        let edits: Vec<_> =
            self.edited.map(|text| (target.path.clone(), text.to_vec())).into_iter().collect();
        let threaded = means.build.variant(bench, Purpose::Threaded, &edits)?;
        let program = threaded.program(&run.program)?;
        let finished = run.quietly(bench, &program, THREADS_COMPARED, "Running with threads")?;
        if let Some(why) = finished.failure {
            let finding = Finding::error(
                "loop.failed-run",
                format!("With {THREADS_COMPARED} threads the program fails: {why}"),
            );
            let why = "OpenMP puts private and local arrays on the stack. If they are large, raise `OMP_STACKSIZE` and `ulimit -s`.";
            return Ok(report.findings([finding.because(why)]));
        }
        let comparison = compare([&first.0, &second.0], &finished.results()?, self.tolerance());
        if let Some(difference) = comparison.difference {
            let (name, old, new) = (difference.name, difference.unthreaded, difference.threaded);
            let symptom =
                format!("With {THREADS_COMPARED} threads, {name} has `{new}` in place of `{old}`.");
            let why = "If that is only the rounding of a reduction, `--within` allows for it.";
            return Ok(
                report.findings([Finding::error("loop.different-result", symptom).because(why)])
            );
        }
        checks.row(["Results".into(), Entry::sentence(agreement(&comparison))]);
        let report = report.block(checks).field("lines_compared", comparison.compared);
        scaling::measure(bench, run, &program, first.1.min(second.1), &self.options.scaling, report)
    }

    fn tolerance(&self) -> f64 {
        let has_reduction =
            self.target.text().directives().iter().any(|directive| directive.has("reduction"));
        let is_rounded =
            has_reduction || self.scope.variables.iter().any(|variable| variable.is_rounded);
        self.options.within.unwrap_or(if is_rounded { USUAL_TOLERANCE } else { 0.0 })
    }
}

fn agreement(comparison: &Comparison) -> String {
    let lines = counted(comparison.compared, "line");
    let mut text = match comparison.largest {
        _ if comparison.compared == 0 => {
            "Not compared: the program prints nothing, and writes no file in its folder.".to_owned()
        }
        0.0 => format!("The same on {THREADS_COMPARED} threads as without, in {lines} of output."),
        largest => format!(
            "The same on {THREADS_COMPARED} threads as without to {largest:.0e}, in {lines} of output."
        ),
    };
    if let Some(example) = comparison.set_aside.first() {
        text += &format!(
            " Left out as timings or the like: {}, such as `{}`.",
            counted(comparison.set_aside.len(), "line"),
            example.trim()
        );
    }
    text
}
