//! What a front end asks between cells. None of it moves a rank.

use std::path::PathBuf;
use std::sync::atomic::Ordering;

use anyhow::{Result, ensure};
use haloscope_arrays::{Answer, Question};
use haloscope_report::html::markdown;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Session;
use crate::lab::{self, Progress, Work, class};

/// Paths in answers start from the notebook's folder.
#[derive(Deserialize)]
#[serde(tag = "ask", rename_all = "lowercase")]
pub enum Request {
    Scene(Question),
    /// The labs, in the order to take them.
    Labs,
    /// Copies a lab, or takes it up, as `haloscope lab start` does.
    Start {
        lab: String,
    },
    /// Those of the lab that cells run in, if they run in one.
    Stages,
    /// `folders` is split and expanded as a magic's arguments are.
    Class {
        folders: String,
    },
    /// Where a source of the last program is, by the end of its path.
    Source {
        file: PathBuf,
    },
}

impl Session {
    pub fn answer(&mut self, request: Request) -> Result<Answer> {
        // The last cell's interrupt is not meant for this.
        self.output.interrupt_flag().store(false, Ordering::Relaxed);
        let host = &self.host;
        let fields = match request {
            Request::Scene(it) => return self.scenes.answer(&it, &self.arrays, &mut self.jobs),
            Request::Labs => {
                let labs = lab::available(host).into_iter().flat_map(|it| lab::find(&it, host));
                labs.map(|it| json!({"name": it.name, "title": it.manifest.title, "summary": it.manifest.summary})).collect()
            }
            Request::Start { lab } => {
                let work = Work::start(&lab, None, host)?.work;
                json!({"folder": host.way_to(&work.folder), "notebook": work.notebook().map(|it| host.way_to(it))})
            }
            Request::Stages if Progress::folder_around(&host.directory).is_none() => Value::Null,
            Request::Stages => self.stages(Work::here(host)?),
            Request::Class { folders } => {
                let mut found = Vec::new();
                for pattern in crate::syntax::words::split(&folders, host)? {
                    let matches = glob::glob(&pattern)?.flatten().filter(|it| it.is_dir());
                    let before = found.len();
                    found.extend(matches);
                    ensure!(found.len() > before, "no folder that you may see matches {pattern}");
                }
                json!(class::read(&found)?)
            }
            Request::Source { file } => {
                let files = self.jobs.last().into_iter().flat_map(|job| &job.names().files);
                files.filter(|it| it.ends_with(&file)).map(|it| json!(host.way_to(it))).collect()
            }
        };
        Ok((fields, Vec::new()))
    }

    /// Of a stage that is still to come, only the title is told.
    fn stages(&self, mut work: Work) -> Value {
        let shown = work.effort().hints;
        let (lab, stage, passed) = (&work.lab, work.stage(), work.progress.passed);
        let stages = lab.manifest.stages.iter().enumerate().map(|(at, it)| {
            let explanation = (at < passed).then(|| markdown(&it.explanation));
            json!({"title": it.title, "extra": it.extra, "explanation": explanation})
        });
        let task =
            format!("{} {}\n\n**Done when:** {}", stage.symptom, stage.question, stage.done_when);
        let next = lab::after(&lab.name, &self.host);
        json!({
            "title": lab.manifest.title, "folder": self.host.way_to(&work.folder), "passed": passed,
            "stages": stages.collect::<Value>(), "task": markdown(&task),
            "hints": stage.hints.iter().take(shown).map(|it| markdown(it)).collect::<Value>(),
            "hints_left": stage.hints.len().saturating_sub(shown),
            "next": next.map(|it| json!({"name": it.name, "title": it.manifest.title})),
        })
    }
}
