//! A bug in the user's program, as data.

use std::collections::HashMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::moment::Tick;
use crate::ranks::{Rank, RankSet};

/// The detail that says how often a fault recurred.
pub const COUNT: &str = "count";
/// The detail of a suspect that is where a value from another rank was written out.
pub const ARRIVED: &str = "arrived";
/// The code of a result that depends on which message comes first.
pub const RACE: &str = "mpi.race";
/// The detail of a suspect that is a call at which MPI has a choice. It is the call's key.
pub const CHOICE: &str = "choice";
/// The detail of a deadlock that is not proven.
pub const LIKELY: &str = "likely";
/// The detail that has the cell which goes back to a finding.
pub const BACK: &str = "back";
/// The code of the finding that stands for those beyond a limit.
pub const TRUNCATED: &str = "run.truncated";
/// The code of a compiler's message.
pub const DIAGNOSTIC: &str = "build.diagnostic";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    /// Something that a correct program may do.
    Warning,
}

/// A line of the user's code.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Location {
    /// Absolute where the debug information allows. Reports shorten it.
    pub file: String,
    pub line: u32,
}

impl fmt::Display for Location {
    /// The file's name and the line, as used inside a sentence.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.file.rsplit('/').next().unwrap_or_default();
        write!(f, "{name}:{}", self.line)
    }
}

/// Another place that has a part in a finding: the other side of a message, or an allocation.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Related<Place = Location> {
    pub label: String,
    pub location: Place,
}

/// Inside a rank, its places are not yet lines of source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding<Place = Location> {
    /// Such as `mpi.deadlock`.
    pub code: String,
    pub severity: Severity,
    /// What was seen, as whole sentences. A lab always shows it.
    pub symptom: String,
    /// Why, and what to try; may be empty. A lab keeps it folded, with the source lines.
    pub diagnosis: String,
    pub ranks: RankSet,
    pub location: Option<Place>,
    pub related: Vec<Related<Place>>,
    /// Further fields of the finding's JSON.
    pub details: Map<String, Value>,
    /// When it first happened, on one of its ranks.
    pub moment: Option<(Rank, Tick)>,
}

impl<Place> Finding<Place> {
    pub fn error(code: &str, symptom: impl Into<String>) -> Self {
        Finding {
            code: code.to_owned(),
            severity: Severity::Error,
            symptom: symptom.into(),
            diagnosis: String::new(),
            ranks: RankSet::default(),
            location: None,
            related: Vec::new(),
            details: Map::new(),
            moment: None,
        }
    }

    pub fn warning(code: &str, symptom: impl Into<String>) -> Self {
        Finding { severity: Severity::Warning, ..Self::error(code, symptom) }
    }

    /// Takes the place of those beyond a limit, each of which goes to [`Finding::stand_for`].
    pub fn too_many(limit: usize, what: &str) -> Self {
        let symptom = format!(
            "There are more than {limit} different {what}, and the rest are not shown. Mend these, and run again."
        );
        Finding::warning(TRUNCATED, symptom)
    }

    pub fn stand_for(&mut self, other: &Self) {
        self.ranks.extend(other.ranks.iter());
        self.severity = self.severity.min(other.severity);
    }

    pub fn because(self, diagnosis: impl Into<String>) -> Self {
        Finding { diagnosis: diagnosis.into(), ..self }
    }

    pub fn on(self, ranks: impl Into<RankSet>) -> Self {
        Finding { ranks: ranks.into(), ..self }
    }

    pub fn at(self, location: impl Into<Option<Place>>) -> Self {
        Finding { location: location.into(), ..self }
    }

    /// Adds a related place, if it is known.
    pub fn see(mut self, label: impl Into<String>, location: impl Into<Option<Place>>) -> Self {
        let related = location.into().map(|location| Related { label: label.into(), location });
        self.related.extend(related);
        self
    }

    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.details.insert(field.to_owned(), value.into());
        self
    }

    /// With each place as `locate` gives it. A related one that it does not know is left out.
    pub fn located(self, mut locate: impl FnMut(Place) -> Option<Location>) -> Finding {
        let Finding {
            code,
            severity,
            symptom,
            diagnosis,
            ranks,
            location,
            related,
            details,
            moment,
        } = self;
        let (location, others, related) = (location.and_then(&mut locate), related, Vec::new());
        let finding = Finding {
            code,
            severity,
            symptom,
            diagnosis,
            ranks,
            location,
            related,
            details,
            moment,
        };
        others.into_iter().fold(finding, |finding, it| finding.see(it.label, locate(it.location)))
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// How often it happened, on the rank where it did most often.
    fn count(&self) -> Option<u64> {
        self.details.get(COUNT)?.as_u64()
    }

    /// The symptom, and how often it came.
    pub fn counted_symptom(&self) -> String {
        match self.count().filter(|&count| count > 1) {
            None => self.symptom.clone(),
            Some(count) if self.ranks.len() > 1 => {
                format!("{} This happened up to {count} times on a rank.", self.symptom)
            }
            Some(count) => format!("{} This happened {count} times.", self.symptom),
        }
    }

    /// Symptom and diagnosis together.
    pub fn message(&self) -> String {
        format!("{} {}", self.counted_symptom(), self.diagnosis).trim_end().to_owned()
    }
}

/// Joins findings that differ only in their ranks and counts. Errors come first; otherwise order is kept.
pub fn merge_across_ranks(findings: impl IntoIterator<Item = Finding>) -> Vec<Finding> {
    let mut merged: Vec<Finding> = Vec::new();
    let mut places = HashMap::new();
    for finding in findings {
        let mut details = finding.details.clone();
        details.remove(COUNT);
        let key = (
            finding.code.clone(),
            [finding.symptom.clone(), finding.diagnosis.clone()],
            finding.location.clone(),
            finding.related.clone(),
            details,
        );
        let place = *places.entry(key).or_insert(merged.len());
        match merged.get_mut(place) {
            Some(twin) => {
                twin.ranks.extend(finding.ranks.iter());
                twin.details.extend(
                    twin.count().max(finding.count()).map(|most| (COUNT.into(), most.into())),
                );
            }
            None => merged.push(finding),
        }
    }
    merged.sort_by_key(|finding| finding.severity);
    merged
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_findings_that_agree_in_all_but_rank_are_merged() {
        let seen = |rank: u32, cells: u32| Finding::error("a", "b").on(rank).with("cells", cells);
        let leak = Finding::warning("leak", "c").on(0);
        let merged = merge_across_ranks([leak, seen(2, 8), seen(1, 4), seen(0, 8)]);
        let summary: Vec<_> = merged.iter().map(|f| format!("{} {}", f.code, f.ranks)).collect();
        assert_eq!(summary, ["a 0,2", "a 1", "leak 0"]);
    }

    #[test]
    fn a_fault_is_one_finding_however_often_each_rank_met_it() {
        let seen = |rank: u32, count: u32| Finding::error("a", "B.").on(rank).with(COUNT, count);
        assert_eq!(seen(0, 16).message(), "B. This happened 16 times.");
        let merged = merge_across_ranks([seen(0, 16), seen(1, 18), seen(2, 1)]);
        assert_eq!(merged.len(), 1);
        assert_eq!(merged[0].message(), "B. This happened up to 18 times on a rank.");
    }
}
