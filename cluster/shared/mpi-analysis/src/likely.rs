//! The verdict on a job that is at rest, where no deadlock can be proven.

use std::time::Duration;

use haloscope_base::{LIKELY, Rank, Severity};
use haloscope_mpi_record::{Mode, Others};

use crate::{Checker, Deadlock, Liveness};

impl Checker {
    /// The deadlock that there is if no loop gives up polling, no thread wakes by itself, and the library
    /// has matched all that it can.
    pub fn likely_deadlock(
        &mut self,
        liveness: &dyn Fn(Rank) -> Liveness,
        patience: Duration,
    ) -> Option<Deadlock> {
        self.all_ranks()
            .filter(|(rank, facts)| !facts.has_ended(liveness(*rank)))
            .all(|(rank, it)| {
                liveness(rank) == Liveness::Running
                    && it.standing.waited >= patience
                    && !it.standing.calls.is_empty()
            })
            .then_some(())?;
        let true_standings = Vec::from_iter(self.ranks.iter().map(|it| it.standing.clone()));
        let doubt = if true_standings.iter().any(|it| it.is_spinning) {
            "a loop that polls may give up by itself"
        } else if true_standings.iter().any(|it| it.others == Others::Asleep) {
            "it is not known what the other threads wait for"
        } else {
            "it is not known which messages the wildcards have taken"
        };
        for standing in self.ranks.iter_mut().map(|it| &mut it.standing) {
            if standing.is_spinning {
                (standing.steady, standing.settled) = (true, true);
                let polls = standing.calls.iter_mut().filter(|it| it.mode == Mode::Polling);
                polls.for_each(|it| it.mode = Mode::All);
            }
            if standing.others == Others::Asleep {
                standing.others = Others::None;
            }
        }
        self.is_guessing = true;
        let deadlock = self.deadlock(liveness);
        self.is_guessing = false;
        self.ranks.iter_mut().zip(true_standings).for_each(|(facts, it)| facts.standing = it);

        let mut deadlock = Deadlock { is_proven: false, ..deadlock? };
        for finding in &mut deadlock.findings {
            finding.severity = Severity::Warning;
            finding.symptom.insert_str(
                0,
                &format!(
                    "A likely deadlock: no rank has got further for {} s. ",
                    patience.as_secs()
                ),
            );
            finding.diagnosis +=
                &format!(" It is not proven, since {doubt}. `%continue` lets the job go on.");
            finding.details.insert(LIKELY.into(), true.into());
        }
        Some(deadlock)
    }
}
