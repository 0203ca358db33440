use anyhow::Result;
use haloscope_base::{Finding, Stream};
use haloscope_job::LaunchOptions;
use haloscope_report::{JSON_TYPE, Publication};
use haloscope_session::Session;

use super::terminal;

/// Run a program as %run does; exits with 1 on a new error finding or a failed run
#[derive(clap::Args)]
pub struct Check {
    /// Print the report as JSON, and the program's output on standard error
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    launch: LaunchOptions,
}

impl Check {
    pub fn run(self) -> Result<bool> {
        let mut session = session(self.json)?;
        let report = session.launch(&self.launch, None).inspect_err(|_| session.output.settle())?;
        let report = report.without_known(&session.view());
        session.output.publish(Publication::Result(report.bundle("run", &session.view())));
        Ok(session.job()?.succeeded() && !report.findings.iter().any(Finding::is_error))
    }
}

/// With `json`, standard output has only the report.
pub fn session(json: bool) -> Result<Session> {
    super::session(Box::new(move |publication| match publication {
        Publication::Text(_, text) if json => {
            terminal::show(Publication::Text(Stream::Stderr, text))
        }
        Publication::Result(bundle) if json => terminal::say(&format!("{:#}", bundle[JSON_TYPE])),
        publication => terminal::show(publication),
    }))
}
