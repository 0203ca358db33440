//! Steps that try the product through its own magics, in a folder that goes when they are done.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use haloscope_host::process::Interrupted;
use haloscope_report::Publication;
use haloscope_session::Session;
use haloscope_toolchain::Gpu;
use serde_json::Value;

use crate::cli::terminal::{say, show};

pub const LAUNCH: &str = "--timeout 2m";

pub enum Outcome {
    Passed(String),
    /// With what this machine lacks for it.
    Skipped(String),
}

pub type Step = fn(&mut Test) -> Result<Outcome>;

pub struct Test {
    pub session: Session,
    pub gpu: Gpu,
    /// What the last cell printed.
    pub printed: Rc<RefCell<String>>,
    /// Of the device that ran the program.
    pub arch: String,
    /// A failure's own words may name people and machines, and so go to standard error.
    pub is_discreet: bool,
    /// The account and the queue, where they are not the profile's.
    pub choices: [Option<String>; 2],
    pub passed: Vec<&'static str>,
    _folder: tempfile::TempDir,
}

pub fn line(source: &str, marker: &str) -> usize {
    1 + source.lines().position(|line| line.ends_with(marker)).expect("the probe has the marker")
}

impl Test {
    pub fn new(site: Option<&str>, files: &[(&str, &str)]) -> Result<Test> {
        let printed = Rc::<RefCell<String>>::default();
        let sink = printed.clone();
        let mut session = crate::cli::session(Box::new(move |publication| {
            if let Publication::Text(_, text) = publication {
                *sink.borrow_mut() += &text;
            }
        }))?;
        session.host.environment.extend(site.map(|it| ("HALOSCOPE_SITE".into(), it.into())));
        // Here and not in /tmp, which a cluster's nodes do not share.
        let _folder = haloscope_host::sweeper::folder_in(&session.host.directory).context(
            "cannot write in this folder. Run the test in one that you and the nodes can use",
        )?;
        files
            .iter()
            .try_for_each(|(name, text)| std::fs::write(_folder.path().join(name), text))?;
        let (gpu, arch, is_discreet, choices, passed) = Default::default();
        Ok(Test { session, gpu, printed, arch, is_discreet, choices, passed, _folder })
    }

    /// Takes on the site's modules and variables, and moves into the folder.
    pub fn settle_in(&mut self) -> Result<()> {
        let outcome = self.session.cluster().settle_in();
        self.session.host.directory = self._folder.path().into();
        outcome
    }

    /// Whether it did not fail.
    pub fn take(&mut self, (name, step): (&'static str, Step)) -> Result<bool> {
        let outcome = step(self);
        let (verdict, words) = match &outcome {
            Ok(Outcome::Passed(words)) => ("ok", words.clone()),
            Ok(Outcome::Skipped(words)) => ("not tried", words.clone()),
            Err(error) if error.is::<Interrupted>() => bail!("interrupted"),
            Err(error) => ("FAILED", format!("{error:#}\n{}", self.printed.borrow())),
        };
        if self.is_discreet && outcome.is_err() {
            say(&format!("{verdict:10} {name:19} standard error says why"));
            show(Publication::Text(
                haloscope_base::Stream::Stderr,
                format!("{}\n", words.trim_end()),
            ));
        } else {
            say(&format!("{verdict:10} {name:19} {}", words.trim_end()));
        }
        self.passed.extend(matches!(outcome, Ok(Outcome::Passed(_))).then_some(name));
        Ok(outcome.is_ok())
    }

    /// Whether none failed. Each of the first `needed` is needed by all that follow it.
    pub fn take_all(&mut self, steps: &[(&'static str, Step)], needed: usize) -> Result<bool> {
        let mut is_well = true;
        for (number, &step) in steps.iter().enumerate() {
            is_well &= self.take(step)?;
            if !is_well && number < needed {
                say("The other steps need this one.");
                break;
            }
        }
        Ok(is_well)
    }

    /// The JSON of its last report.
    pub fn cell(&mut self, code: &str) -> Result<Value> {
        self.printed.take();
        self.session.output.begin_cell(&self.session.host.directory);
        let outcome = self.session.run_code(code, |_| {});
        self.session.output.settle();
        outcome.map(|()| self.session.last_report.clone())
    }

    /// Runs a cell that must give a finding with this code.
    pub fn finding(&mut self, cell: &str, code: &str) -> Result<Value> {
        let report = self.cell(cell)?;
        let mut findings = report["findings"].as_array().into_iter().flatten();
        let found = findings.find(|finding| finding["code"] == code).cloned();
        found.with_context(|| format!("there was no {code} among {}", report["findings"]))
    }
}
