//! A lab as its author wrote it: `lab.toml` and the files beside it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use haloscope_host::{files, patch};
use serde::Deserialize;

pub const MANIFEST: &str = "lab.toml";
/// Files that `%check` uses, and students do not get.
pub const CHECK_FOLDER: &str = "check";
const VERSION: i64 = 1;

/// Contents by relative path.
pub type Files = BTreeMap<PathBuf, Vec<u8>>;
/// What stands for each `{{name}}` in templates and solutions.
pub type Values = BTreeMap<String, String>;

#[derive(Clone)]
pub struct Lab {
    pub name: String,
    pub manifest: Manifest,
    pub files: Files,
    pub is_built_in: bool,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    #[serde(rename = "version")]
    _version: i64,
    pub title: String,
    pub summary: String,
    /// Its place among a course's labs. Those without one come last.
    pub order: Option<u32>,
    /// Files that depend on the device at hand.
    #[serde(default)]
    pub templates: Vec<PathBuf>,
    #[serde(rename = "stage")]
    pub stages: Vec<Stage>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Stage {
    pub title: String,
    #[serde(default)]
    pub extra: bool,
    pub symptom: String,
    pub question: String,
    pub hints: Vec<String>,
    pub done_when: String,
    /// The finding, or else the words of the unmet expectation, that the stage starts with.
    pub fails_with: String,
    /// Codes of findings whose very names answer the question.
    #[serde(default)]
    pub withhold: Vec<String>,
    pub solution: PathBuf,
    pub explanation: String,
    #[serde(rename = "check")]
    pub checks: Vec<Check>,
}

/// A cell, and what must come of it. Unless it says otherwise, any error finding fails it.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub cell: String,
    /// Told to the student if this check fails.
    pub otherwise: Option<String>,
    /// Lets a later stage's bug show: only `forbid` and the patterns count.
    #[serde(default)]
    pub may_fail: bool,
    /// Too slow to run again at every later stage.
    #[serde(default)]
    pub once: bool,
    /// Codes of findings that must not appear, warnings included.
    #[serde(default)]
    pub forbid: Vec<String>,
    /// Patterns that the output must match.
    #[serde(default)]
    pub output: Vec<String>,
    /// Patterns that it must not match.
    #[serde(default)]
    pub not_output: Vec<String>,
    /// Fields of the last report.
    #[serde(default)]
    pub report: serde_json::Map<String, serde_json::Value>,
}

impl Check {
    /// Whether it runs on files that the student has not been given.
    pub fn is_hidden(&self) -> bool {
        ["$CHECK", "${CHECK}"].iter().any(|it| self.cell.contains(it))
    }
}

pub fn pattern(text: &str) -> Result<regex_lite::Regex> {
    regex_lite::RegexBuilder::new(text)
        .multi_line(true)
        .build()
        .with_context(|| format!("`{text}` is not a regular expression"))
}

impl Lab {
    pub fn new(name: &str, files: Files, is_built_in: bool) -> Result<Lab> {
        let manifest =
            files.get(Path::new(MANIFEST)).with_context(|| format!("{name} has no {MANIFEST}"))?;
        let text = files::exact_text(manifest)
            .with_context(|| format!("cannot read {name}/{MANIFEST}"))?;
        let parse = || {
            super::require_version(MANIFEST, &text, VERSION)?;
            let lab =
                Lab { name: name.to_owned(), manifest: toml::from_str(&text)?, files, is_built_in };
            lab.validate().map(|()| lab)
        };
        parse().with_context(|| format!("the lab {name} is faulty"))
    }

    fn validate(&self) -> Result<()> {
        ensure!(!self.manifest.stages.is_empty(), "it has no [[stage]]");
        for (number, stage) in (1..).zip(&self.manifest.stages) {
            ensure!(!stage.checks.is_empty(), "stage {number} has no [[stage.check]]");
            let patterns =
                stage.checks.iter().flat_map(|check| check.output.iter().chain(&check.not_output));
            patterns.map(|text| pattern(text)).try_for_each(|compiled| compiled.map(drop))?;
        }
        for path in
            self.manifest.stages.iter().map(|stage| &stage.solution).chain(&self.manifest.templates)
        {
            ensure!(
                self.files.contains_key(path),
                "it names {}, which is not one of its files",
                path.display()
            );
        }
        Ok(())
    }

    /// Stages count from 1.
    pub fn solution(&self, stage: usize, values: &Values) -> String {
        fill(&self.files[&self.manifest.stages[stage - 1].solution], values)
    }

    /// The student's files once the first `solved` stages have their solutions.
    pub fn sources(&self, solved: usize, values: &Values) -> Result<Files> {
        let is_solution =
            |path: &Path| self.manifest.stages.iter().any(|stage| stage.solution == path);
        let mut sources = self.files.clone();
        sources.retain(|path, _| {
            path != Path::new(MANIFEST) && !path.starts_with(CHECK_FOLDER) && !is_solution(path)
        });
        for path in &self.manifest.templates {
            sources.insert(path.clone(), fill(&self.files[path], values).into());
        }
        for stage in 1..=solved {
            let changes = patch::plan(&self.solution(stage, values), None, |path| {
                Ok(sources.get(path).cloned())
            });
            for change in
                changes.with_context(|| format!("the solution of stage {stage} does not apply"))?
            {
                ensure!(
                    change
                        .path
                        .components()
                        .all(|part| matches!(part, std::path::Component::Normal(_))),
                    "the solution of stage {stage} writes outside the lab: {}",
                    change.path.display()
                );
                match change.new {
                    Some(content) => sources.insert(change.path, content),
                    None => sources.remove(&change.path),
                };
            }
        }
        Ok(sources)
    }
}

fn fill(template: &[u8], values: &Values) -> String {
    values.iter().fold(files::text(template), |text, (name, value)| {
        text.replace(&format!("{{{{{name}}}}}"), value)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_manifests() {
        let samples = [include_str!("../../../haloscope/scaffold/lab.toml")];
        haloscope_fuzz::text(&samples, |text| {
            let files = [
                (MANIFEST, text),
                ("sum.c", include_str!("../../../haloscope/scaffold/sum.c")),
                (
                    "solutions/1.patch",
                    include_str!("../../../haloscope/scaffold/solutions/1.patch"),
                ),
            ];
            let files = files.map(|(path, content)| (path.into(), content.into()));
            Lab::new("a", files.into(), false)?.sources(1, &Values::new())
        });
    }
}
