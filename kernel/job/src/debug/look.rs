//! Questions to stopped ranks.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use haloscope_base::{Rank, RankSet};
use haloscope_inspection::{Focusing, Index, Place, Threads, Variable};
use haloscope_wire::debug::{Answer, Look, Query, Seen, Subject};

use crate::Job;

/// Each rank's answer, or why it has none. At least one rank has one.
pub type Answers<T> = BTreeMap<Rank, Result<T, String>>;

/// Picks the one kind of answer that a question has.
macro_rules! kind {
    ($variant:ident) => {
        |seen| match seen {
            Seen::$variant(answer) => Some(answer),
            _ => None,
        }
    };
}

impl Job {
    /// The living ones of these ranks, or of all.
    pub fn choose(&mut self, wanted: Option<&RankSet>) -> Result<RankSet> {
        if let Some(cause) = &self.breakage {
            bail!("{cause}");
        }
        let (living, size) = (self.living(), self.ranks.len());
        ensure!(
            !living.is_empty(),
            "the job has ended. %restart runs it again, and %debug stops it at its start."
        );
        let Some(wanted) = wanted else { return Ok(living) };
        if let Some(rank) = wanted.iter().find(|&rank| rank as usize >= size) {
            bail!("there is no rank {rank}: the job has {}", RankSet::all(size as u32).named());
        }
        let chosen: RankSet = wanted.iter().filter(|&rank| living.contains(rank)).collect();
        ensure!(!chosen.is_empty(), "{} ended; what is left is {}", wanted.named(), living.named());
        Ok(chosen)
    }

    /// As [`Job::choose`], but by default the ranks in focus.
    pub fn choose_to_look(&mut self, wanted: Option<&RankSet>) -> Result<RankSet> {
        let focus = self.debug.focus.clone();
        self.choose(wanted.or(focus.as_ref()))
    }

    pub fn places(&mut self, ranks: &RankSet) -> Result<BTreeMap<Rank, Place>> {
        Ok(answered(self.look(ranks, Look::Place, kind!(Place))?))
    }

    /// Makes expressions see the frame at this level of each rank's stack, until the rank moves.
    pub fn select_frames(&mut self, levels: BTreeMap<Rank, usize>) -> Result<()> {
        self.debug.levels.extend(&levels);
        self.ask_debugger(Query::Select(levels)).map(drop)
    }

    pub fn variables(
        &mut self,
        ranks: &RankSet,
        subject: Subject,
    ) -> Result<Answers<Vec<Variable>>> {
        self.look(ranks, Look::Variables(subject), kind!(Variables))
    }

    /// The names of one rank's local variables, without the cost of their values.
    pub fn local_names(&mut self) -> Result<Vec<String>> {
        let first = self.choose_to_look(None)?.iter().take(1).collect();
        Ok(answered(self.look(&first, Look::Names, kind!(Names))?)
            .into_values()
            .flatten()
            .collect())
    }

    /// The names of the members of a value on one rank.
    pub fn member_names(&mut self, expression: &str) -> Result<Vec<String>> {
        let first = self.choose_to_look(None)?.iter().take(1).collect();
        let parts = self.look(&first, Look::Members(expression.to_owned()), kind!(Names))?;
        Ok(answered(parts).into_values().flatten().collect())
    }

    pub fn threads(&mut self, ranks: &RankSet) -> Result<BTreeMap<Rank, Threads>> {
        Ok(answered(self.look(ranks, Look::Threads, kind!(Threads))?))
    }

    pub fn focus(
        &mut self,
        ranks: &RankSet,
        block: Option<Index>,
        thread: Option<Index>,
    ) -> Result<Answers<Focusing>> {
        self.debug.note_move();
        self.look(ranks, Look::Focus { block, thread }, kind!(Focusing))
    }

    pub fn console(&mut self, ranks: &RankSet, command: &str) -> Result<Answers<String>> {
        self.look(ranks, Look::Console(command.to_owned()), kind!(Text))
    }

    /// Fails if no rank can answer.
    pub(crate) fn look<T>(
        &mut self,
        ranks: &RankSet,
        question: Look,
        pick: fn(Seen) -> Option<T>,
    ) -> Result<Answers<T>> {
        let mut answers = Answers::new();
        for answer in self.ask_debugger(Query::Look(ranks.clone(), question.clone()))? {
            let Answer::Seen(seen) = answer else { continue };
            answers.extend(
                seen.into_iter()
                    .filter_map(|(rank, seen)| Some((rank, seen.map(pick).transpose()?))),
            );
        }
        self.note_changes(question)?;
        match answers.values().find(|answer| answer.is_ok()).or(answers.values().next()) {
            Some(Ok(_)) => Ok(answers),
            Some(Err(cause)) => bail!("{cause}"),
            None => bail!("nothing of {} is there to look at", ranks.named()),
        }
    }
}

fn answered<T>(answers: Answers<T>) -> BTreeMap<Rank, T> {
    answers.into_iter().filter_map(|(rank, answer)| Some((rank, answer.ok()?))).collect()
}
