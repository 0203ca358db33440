use anyhow::Result;
use haloscope_diagnose::Verdict;
use haloscope_report::Publication;

/// Find where a program's answer goes wrong, as %diagnose does; exits with 1 if it names a fault
#[derive(clap::Args)]
#[group(id = "command-line")]
pub struct Diagnose {
    /// Print the report as JSON, and the program's output on standard error
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: haloscope_diagnose::Diagnose,
}

impl Diagnose {
    pub fn run(self) -> Result<bool> {
        let mut session = super::check::session(self.json)?;
        let (verdict, report) =
            session.diagnose(self.options).inspect_err(|_| session.output.settle())?;
        session.output.publish(Publication::Result(report.bundle("diagnose", &session.view())));
        Ok(verdict != Verdict::Fault)
    }
}
