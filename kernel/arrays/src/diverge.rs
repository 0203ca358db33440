//! Runs a program two ways, and compares its arrays pass by pass.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;
use haloscope_allocation::Cluster;
use haloscope_base::Finding;
use haloscope_inspection::{Motion, Site};
use haloscope_job::{Jobs, Launch, LaunchOptions, Start, rehearse};
use haloscope_report::{Block, Report, Tone, counted};

use crate::checks::Check;
use crate::declaration::{Declaration, List, Storage};
use crate::field::{cellwise, operands};
use crate::halo::tolerance;
use crate::nodes::Arrays;
use crate::record::{CODE, Half, Record};
use crate::scout::Scout;

#[derive(clap::Args)]
#[group(id = "comparison")]
pub struct Diverge {
    /// The line at whose passes the arrays are compared
    #[arg(long, value_name = "FILE:LINE")]
    at: Site,
    /// The arrays to compare, with commas between them
    #[arg(long, visible_alias = "array", value_name = "ARRAYS", required = true)]
    arrays: Vec<List>,
    /// Another build, to be the reference; in quotes, with arguments of its own
    #[arg(long, value_name = "PROGRAM", value_hint = clap::ValueHint::AnyPath)]
    against: Option<String>,
    /// How many ranks the reference has [default: 1, or as many as the program with --against]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    against_np: Option<u32>,
    /// The reference's line, if it is another
    #[arg(long, value_name = "FILE:LINE")]
    against_at: Option<Site>,
    /// Allow this relative difference
    #[arg(long, value_name = "TOLERANCE", default_value_t = 0.0, value_parser = tolerance)]
    within: f64,
    /// Compare no more than this many passes
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    passes: Option<u64>,
    #[command(flatten)]
    storage: Storage,
    #[command(flatten)]
    launch: LaunchOptions,
}

impl Diverge {
    pub fn run(self, known: &Arrays, jobs: &mut Jobs, cluster: &mut Cluster) -> Result<Report> {
        let names = self.arrays.iter().flat_map(|list| &list.0);
        let mut reference = self.launch.clone();
        reference.ranks =
            self.against_np.unwrap_or(if self.against.is_some() { self.launch.ranks } else { 1 });
        if let Some(against) = &self.against {
            let is_path = cluster.host.directory.join(against).is_file();
            match if is_path { vec![against.clone()] } else { shell_words::split(against)? } {
                words if words.len() > 1 => reference.command = words,
                _ => reference.command[0].clone_from(against),
            }
        }
        let arrays: Vec<_> = names.map(|name| cellwise(name)).collect::<Result<_>>()?;
        let scout = Scout { arrays: arrays.iter().map(operands).collect(), found: Rc::default() };
        let mut record =
            Record::new(arrays, &self.storage, self.within, self.passes, &cluster.host.directory)?;
        let is_undeclared = known.0.borrow().declaration == Declaration::default();
        let launch = stopped(&self.launch, cluster)?;
        if is_undeclared && self.launch.ranks > 1 && launch.has_history() {
            let found = scout.found.clone();
            let is_over = || found.borrow().is_some();
            rehearse(jobs, launch, |jobs, launch| {
                run_to(known, jobs, cluster, launch, &self.at, Box::new(scout), is_over)
            })?;
            record.grids = found.take().unwrap_or_default();
        }
        let record = Rc::new(RefCell::new(record));
        let ways = [&reference, &self.launch].map(|way| {
            format!("`{}` on {}", way.command.join(" "), counted(way.ranks as usize, "rank"))
        });
        let line = self.against_at.as_ref().unwrap_or(&self.at);
        let first = rehearse(jobs, stopped(&reference, cluster)?, |jobs, launch| {
            run_half(known, jobs, cluster, launch, line, Half::new(record.clone(), true)?)
        })?;
        if record.borrow().recorded == 0 {
            return Err(first.fail(format!("the reference, {}, never reached {line}", ways[0])));
        }
        let launch = stopped(&self.launch, cluster)?;
        let mut report =
            run_half(known, jobs, cluster, launch, &self.at, Half::new(record.clone(), false)?)?;
        let Record { recorded, compared, cut_short, finished, .. } = *record.borrow();
        let [reference, other] = ways;
        if !finished && compared < recorded {
            let symptom = format!(
                "The run ended after {compared} passes of {}, and the reference made more.",
                self.at
            );
            report.findings.push(Finding::error(CODE, symptom).with("pass", compared + 1));
        }
        let differs = report.findings.iter().find(|finding| finding.code == CODE);
        report.headline = Some(match differs.map(|finding| &finding.details["pass"]) {
            Some(pass) => {
                (Tone::Bad, format!("{other} first differs from {reference} at pass {pass}."))
            }
            None => (
                Tone::Good,
                format!("{other} agrees with {reference} at all {compared} passes compared."),
            ),
        });
        if cut_short && differs.is_none() {
            report.blocks.push(Block::Note("Later passes were not compared.".into()));
        }
        if !first.findings.is_empty() {
            let codes: Vec<_> =
                first.findings.iter().map(|finding| finding.code.as_str()).collect();
            report.blocks.push(Block::Note(format!(
                "The reference had findings of its own: {}.",
                codes.join(", ")
            )));
        }
        Ok(report.field("passes", compared))
    }
}

/// Launches a run and lets it go until its half of the comparison is done, or it cannot go on.
fn run_half(
    arrays: &Arrays,
    jobs: &mut Jobs,
    cluster: &mut Cluster,
    launch: Launch,
    line: &Site,
    half: Half,
) -> Result<Report> {
    let record = half.record.clone();
    run_to(arrays, jobs, cluster, launch, line, Box::new(half), || record.borrow().finished)
}

fn stopped(options: &LaunchOptions, cluster: &mut Cluster) -> Result<Launch> {
    let mut launch = Launch::new(options, &cluster.host.directory.clone(), cluster)?;
    launch.start = Some(Start::Stopped);
    Ok(launch)
}

fn run_to(
    arrays: &Arrays,
    jobs: &mut Jobs,
    cluster: &mut Cluster,
    launch: Launch,
    line: &Site,
    check: Box<dyn Check>,
    is_over: impl Fn() -> bool,
) -> Result<Report> {
    let mut report = jobs.launch(launch, cluster.output)?;
    // An interrupted launch has paused the ranks wherever they were.
    cluster.output.check_interrupt()?;
    if report.is_stopped() && arrays.add(jobs, line.clone(), 1, check)? {
        report = arrays.annotate(jobs.job()?, report)?;
    }
    // The user's breakpoints are passed by.
    while let Some(job) = jobs.open().filter(|_| report.is_stopped() && !is_over()) {
        cluster.output.check_interrupt()?;
        report = job.resume(None, Motion::Continue)?;
    }
    arrays.clear(jobs, "diverge")?;
    Ok(report)
}
