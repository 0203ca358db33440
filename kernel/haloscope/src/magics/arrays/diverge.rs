use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;
use haloscope_analysis::Finding;
use haloscope_inspection::{Motion, Site};

use super::halo::tolerance;
use crate::arrays::checks;
use crate::arrays::declaration::{List, Storage};
use crate::arrays::field::cellwise;
use crate::arrays::record::{CODE, Half, Record};
use crate::job::{LaunchOptions, debug};
use crate::magics::Magic;
use crate::report::{Block, Report, Tone, counted};
use crate::session::Session;

/// Run a program two ways, and find where its arrays first differ
///
/// The reference runs first, by default on one rank: `%diverge --at heat.c:80 --arrays u -n 4 ./heat`. Then
/// the program runs as given, until a pass of the line at which an array differs, and stays stopped there.
/// Both runs use the grid that `%grid` has declared.
#[derive(clap::Parser)]
#[command(name = "diverge")]
pub struct Diverge {
    /// The line at whose passes the arrays are compared
    #[arg(long, value_name = "FILE:LINE")]
    at: Site,
    /// The arrays to compare, with commas between them
    #[arg(long, visible_alias = "array", value_name = "ARRAYS", required = true)]
    arrays: Vec<List>,
    /// Another build, to be the reference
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

impl Magic for Diverge {
    fn run(self, session: &mut Session) -> Result<Report> {
        let names = self.arrays.iter().flat_map(|list| &list.0);
        let mut reference = self.launch.clone();
        reference.ranks =
            self.against_np.unwrap_or(if self.against.is_some() { self.launch.ranks } else { 1 });
        reference.command.splice(..usize::from(self.against.is_some()), self.against.clone());
        let arrays = names.map(|name| cellwise(name)).collect::<Result<_>>()?;
        let record =
            Record::new(arrays, &self.storage, self.within, self.passes, &session.host.directory)?;
        let record = Rc::new(RefCell::new(record));
        let ways = [&reference, &self.launch]
            .map(|way| format!("`{}` on {}", way.command[0], counted(way.ranks as usize, "rank")));
        let line = self.against_at.as_ref().unwrap_or(&self.at);
        let first = run_half(session, &reference, line, &record, true)?;
        if record.borrow().recorded == 0 {
            session.show(first);
            anyhow::bail!("the reference, {}, never reached {line}", ways[0]);
        }
        let mut report = run_half(session, &self.launch, &self.at, &record, false)?;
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
    session: &mut Session,
    launch: &LaunchOptions,
    line: &Site,
    record: &Rc<RefCell<Record>>,
    is_reference: bool,
) -> Result<Report> {
    let mut report = debug::launch(session, launch, debug::Start::Stopped)?;
    // An interrupted launch has paused the ranks wherever they were.
    session.output.check_interrupt()?;
    let half = Half::new(record.clone(), is_reference)?;
    let is_stopped = |report: &Report| report.fields["state"] == "stopped";
    if is_stopped(&report) && checks::add(session, line, 1, Box::new(half))? {
        report = checks::annotate(session, report)?;
    }
    // The user's breakpoints are passed by.
    while is_stopped(&report) && !record.borrow().finished && !session.job()?.living().is_empty() {
        session.output.check_interrupt()?;
        report = debug::resume(session, None, Motion::Continue)?;
    }
    checks::clear(session, "diverge")?;
    Ok(report)
}
