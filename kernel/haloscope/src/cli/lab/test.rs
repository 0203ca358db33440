use anyhow::{Result, bail, ensure};
use haloscope_host::sweeper;
use haloscope_session::Failure;
use haloscope_session::lab::{self, Work};

use crate::cli::terminal::say;

/// Prove that each stage fails as intended, and passes with its solution
#[derive(clap::Args)]
pub struct Test {
    /// Names or folders of labs; by default all
    #[arg(value_name = "LAB")]
    labs: Vec<String>,
}

impl Test {
    pub fn run(self) -> Result<bool> {
        let mut session = crate::cli::session(Box::new(drop))?;
        let labs = if self.labs.is_empty() { lab::available(&session.host) } else { self.labs };
        let mut all_passed = true;
        for name in labs {
            // Here and not in /tmp, which a cluster's nodes do not share.
            let folder =
                sweeper::folder_in(&session.host.directory).or_else(|_| sweeper::folder())?;
            let work = Work::start(&name, Some(folder.path()), &session.host)?.work;
            if let Err(error) = prove(work, |work| session.grade_so_far(work)) {
                session.output.check_interrupt()?;
                say(&format!("FAILED {name}: {error:#}"));
                all_passed = false;
            }
        }
        Ok(all_passed)
    }
}

fn prove(mut work: Work, mut grade: impl FnMut(&Work) -> Result<Option<Failure>>) -> Result<()> {
    while !work.is_complete() {
        let (number, intended) = (work.number(), &work.stage().fails_with);
        let Some(failure) = grade(&work)? else {
            bail!("stage {number} passes without its solution")
        };
        let said = format!("{} {}", failure.reason, failure.advice.as_deref().unwrap_or_default());
        let as_intended = failure.findings.iter().any(|finding| finding.code == *intended)
            || said.contains(intended);
        ensure!(
            as_intended,
            "stage {number} should fail with `{intended}`, but:\n{}",
            describe(&failure)
        );
        work.apply_solution()?;
        if let Some(failure) = grade(&work)? {
            bail!("stage {number} fails with its solution:\n{}", describe(&failure));
        }
        say(&format!(
            "ok     {} stage {number}: fails with `{intended}`, passes with its solution",
            work.lab.name
        ));
        work.progress.passed = number;
    }
    Ok(())
}

fn describe(failure: &Failure) -> String {
    let findings: String = failure
        .findings
        .iter()
        .map(|finding| format!("{}: {}\n", finding.code, finding.message()))
        .collect();
    format!("{}\n{findings}{}", failure.reason, failure.printed)
}
