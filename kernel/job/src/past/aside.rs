//! Other runs beside one that has ended, each of which finds the files as that did.

use std::path::PathBuf;

use anyhow::{Context, Result};
use haloscope_base::tape;

use crate::{Jobs, Launch};

/// What another run can be given of a job's record.
pub struct Scripts {
    /// Its times and seeds; those and the order of its messages.
    readings: PathBuf,
    choices: PathBuf,
}

impl Scripts {
    pub fn give(&self, launch: &mut Launch, with_choices: bool) {
        let folder = if with_choices { &self.choices } else { &self.readings };
        launch.variables.insert(tape::VARIABLE.into(), folder.display().to_string());
    }
}

impl Jobs {
    /// Calls `work` with the job's changes to files taken back, and then makes them again.
    pub fn aside<T>(&mut self, work: impl FnOnce(&Scripts) -> T) -> Result<T> {
        let job = self.job()?;
        if job.link.is_some() {
            job.ask(haloscope_wire::Query::Tapes)?;
            job.end();
        }
        let (mut launch, input) = (job.plan.launch.clone(), job.plan.launch.typed_input());
        let past = job.past.as_mut().context("the run could not be recorded")?;
        past.files.prepare(&mut launch, input.as_deref())?;
        let [readings, choices] = ["readings", "choices"].map(|it| past.folder.path().join(it));
        let is_one = |name: &str, kinds: &[&str]| {
            kinds.iter().any(|it| name.starts_with(&format!("{}{it}-", tape::PREFIX)))
        };
        past.tapes.write_some(&choices, |name| !is_one(name, &tape::MARKS))?;
        past.tapes.write_some(&readings, |name| {
            !is_one(name, &tape::MARKS) && !is_one(name, &tape::CHOICES)
        })?;
        past.files.stash(None)?;
        let outcome = past.files.rewind().map(|()| work(&Scripts { readings, choices }));
        past.files.settle();
        outcome
    }

    /// Ends the job, and takes its changes to files back for good.
    pub fn retract(&mut self) -> Result<()> {
        self.kill();
        self.last().and_then(|it| it.past.as_mut()).map_or(Ok(()), |it| it.files.rewind())
    }
}
