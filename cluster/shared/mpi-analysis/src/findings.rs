//! Collects findings: one for each fault at each pair of lines, however many ranks commit it.

use haloscope_base::{Finding, Location};
use rustc_hash::FxHashMap;

pub const MISMATCH: &str = "mpi.mismatch";
pub const INVALID: &str = "mpi.invalid-argument";
pub const LEAK: &str = "mpi.leak";
const MOST_FINDINGS: usize = 200;

#[derive(Default)]
pub struct Findings {
    found: Vec<Found>,
    places: FxHashMap<(String, Option<Location>, Option<Location>), usize>,
}

struct Found {
    finding: Finding,
    seen_by_rank: bool,
    shown: bool,
}

impl Findings {
    /// A later finding of the same `kind` at the same lines only adds its ranks.
    pub fn add(&mut self, kind: &str, finding: Finding) {
        self.insert(format!("{} {kind}", finding.code), finding, false);
    }

    pub fn add_seen_by_rank(&mut self, finding: Finding) {
        // Ranks pass different wrong numbers to the same call.
        let kind = finding.symptom.replace(|c: char| c.is_ascii_digit() || c == '-', "");
        self.insert(kind, finding, true);
    }

    fn insert(&mut self, kind: String, finding: Finding, seen_by_rank: bool) {
        let other = finding.related.first().map(|related| related.location.clone());
        let key = (kind, finding.location.clone(), other);
        if let Some(&place) = self.places.get(&key) {
            self.found[place].finding.ranks.extend(finding.ranks.iter());
        } else if self.found.len() < MOST_FINDINGS {
            self.places.insert(key, self.found.len());
            self.found.push(Found { finding, seen_by_rank, shown: false });
        } else {
            if self.found.len() == MOST_FINDINGS {
                let finding = Finding::too_many(MOST_FINDINGS, "faults in MPI calls");
                self.found.push(Found { finding, seen_by_rank: false, shown: false });
            }
            self.found[MOST_FINDINGS].finding.stand_for(&finding);
        }
    }

    /// Those not taken before, or all.
    pub fn take(&mut self, all: bool) -> Vec<Finding> {
        // A rank that is refused a message knows only that; the ledger also knows the other side.
        let is_mismatch = |found: &Found| found.finding.code == MISMATCH;
        let explained = self.found.iter().any(|found| is_mismatch(found) && !found.seen_by_rank);
        let wanted =
            self.found.iter_mut().filter(|f| !(explained && f.seen_by_rank && is_mismatch(f)));
        wanted
            .filter_map(|found| {
                (!std::mem::replace(&mut found.shown, true) || all).then(|| found.finding.clone())
            })
            .collect()
    }
}
