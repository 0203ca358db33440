//! What a job's program was built from, and whether that has changed before any line is shown.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use haloscope_base::{Finding, Stream};
use haloscope_binary::Names;
use haloscope_host::Host;
use haloscope_report::{Output, Report};
use haloscope_toolchain::Provenance;

use crate::plan::Plan;

pub struct State {
    /// Of the program and of the user's libraries, as they were at the launch.
    parts: Vec<Provenance>,
    files: Vec<PathBuf>,
    names: OnceCell<Names>,
    host: Host,
    told: BTreeSet<PathBuf>,
    unreported: Vec<Finding>,
}

pub fn prepare(plan: &Plan) -> State {
    let host = &plan.launch.host;
    let files = plan.launch.executable.iter().map(|it| &it.path).chain(&plan.linkage.libraries);
    let files = Vec::from_iter(files.filter(|file| host.is_work(file)).cloned());
    State {
        parts: files.iter().map(|file| Provenance::of(file, host)).collect(),
        files,
        names: OnceCell::new(),
        host: host.clone(),
        told: BTreeSet::new(),
        unreported: Vec::new(),
    }
}

impl State {
    /// Warns of each source once: at the launch, or when it is edited under a job that is open.
    pub fn look(&mut self, output: &Output) {
        for part in &self.parts {
            let mut changed = part.changed();
            changed.retain(|&source| self.told.insert(source.to_owned()));
            if let Some(finding) = part.finding(&changed, &self.host) {
                output.write(Stream::Stderr, &format!("Warning: {}\n", finding.symptom));
                let remedy = "Lines shown from them may not be the program's. Build it, and launch it again.";
                self.unreported.push(finding.because(remedy));
            }
        }
    }

    pub fn names(&self) -> &Names {
        self.names.get_or_init(|| Names::of(&self.files))
    }

    pub fn is_stale(&self, source: &Path) -> bool {
        self.told.contains(source)
    }

    pub fn annotate(&mut self, mut report: Report, output: &Output) -> Report {
        self.look(output);
        report.findings.splice(..0, self.unreported.drain(..));
        report
    }
}
