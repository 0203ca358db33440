//! What the experiments have come to, and the report of it.

use haloscope_base::Finding;
use haloscope_report::{Block, Entry, Report, Table, Tone};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Fault,
    Clean,
    Undecided,
}

#[derive(Serialize)]
struct Tried {
    experiment: String,
    outcome: String,
}

/// Why there is no verdict.
#[derive(Clone)]
pub struct Doubt {
    /// These two complete "Undecided: …" and "It would need …".
    pub why: String,
    pub needs: String,
    /// A warning at the line where the runs part.
    pub lead: Option<Finding>,
}

impl Doubt {
    pub fn new(why: impl Into<String>, needs: impl Into<String>) -> Doubt {
        Doubt { why: why.into(), needs: needs.into(), lead: None }
    }
}

#[derive(Default)]
pub struct Account {
    tried: Vec<Tried>,
    pub doubt: Option<Doubt>,
}

impl Account {
    /// It replaces what the same experiment gave at a nearer horizon.
    pub fn note(&mut self, experiment: impl Into<String>, outcome: impl Into<String>) {
        let (experiment, outcome) = (experiment.into(), outcome.into());
        match self.tried.iter_mut().find(|it| it.experiment == experiment) {
            Some(known) => known.outcome = outcome,
            None => self.tried.push(Tried { experiment, outcome }),
        }
    }

    /// `report` has the cause as its first finding, if there is one.
    pub fn close(self, mut report: Report, has_cause: bool) -> (Verdict, Report) {
        let doubt = self.doubt.filter(|_| !has_cause);
        let (verdict, tone, headline) = match &doubt {
            _ if has_cause => (Verdict::Fault, Tone::Bad, "Found a fault.".to_owned()),
            Some(doubt) => {
                (Verdict::Undecided, Tone::Warning, format!("Undecided: {}.", doubt.why))
            }
            None => (Verdict::Clean, Tone::Good, "No experiment found a fault.".to_owned()),
        };
        let needs = doubt.as_ref().map(|it| it.needs.clone());
        report.findings.splice(..0, doubt.and_then(|it| it.lead));
        report
            .blocks
            .splice(..0, needs.iter().map(|it| Block::Text(format!("It would need {it}."))));
        let mut table = Table::new(["experiment", "outcome"]);
        self.tried
            .iter()
            .for_each(|it| table.row([&it.experiment, &it.outcome].map(Entry::sentence)));
        report = report.headed(tone, headline).block(table);
        if verdict == Verdict::Clean {
            report = report.note("A mistake that is the same on any number of ranks shows only against a rule (`%invariant`) or a build that is right (`--against`).");
        }
        (verdict, report.field("verdict", verdict).field("needs", needs).field("tried", self.tried))
    }
}
