//! The checks at a line ask for the same work at each pass, so one question can serve them all.

use haloscope_grids::BlockId;
use haloscope_grids::task::{Goal, Outcome};
use haloscope_wire::arrays::Batch;

/// For each task, the outcome on each block.
pub type Outcomes = Vec<Vec<(BlockId, Outcome)>>;

/// What has been asked at one line.
#[derive(Default)]
pub struct Habit {
    visit: u64,
    asked: Vec<Vec<Batch>>,
    /// The questions of the visit before, until the first of this one has been put.
    expected: Vec<Vec<Batch>>,
    answered: Vec<(Vec<Batch>, Outcomes)>,
}

impl Habit {
    /// The outcomes of `batches`. `ask` may be given more, and is asked again if that fails.
    pub fn work<E>(
        &mut self,
        visit: u64,
        batches: Vec<Batch>,
        mut ask: impl FnMut(Vec<Batch>) -> Result<Outcomes, E>,
    ) -> Result<Outcomes, E> {
        if self.visit != visit {
            *self = Habit { visit, expected: std::mem::take(&mut self.asked), ..Habit::default() };
        }
        // Whole fields and pictures may be too large for one message.
        let mut goals = batches.iter().flat_map(|it| &it.tasks).map(|it| it.goal);
        if !goals.all(|it| matches!(it, Goal::Summary | Goal::Edges)) {
            return ask(batches);
        }
        self.asked.push(batches.clone());
        let expected = std::mem::take(&mut self.expected);
        if expected.len() > 1
            && expected[0] == batches
            && let Ok(all) = ask(expected.concat())
        {
            let mut all = all.into_iter();
            for question in expected {
                let tasks = question.iter().map(|it| it.tasks.len()).sum();
                self.answered.push((question, all.by_ref().take(tasks).collect()));
            }
        }
        match self.answered.iter().position(|it| it.0 == batches) {
            Some(at) => Ok(self.answered.remove(at).1),
            None => ask(batches),
        }
    }
}

#[cfg(test)]
mod tests {
    use haloscope_grids::Region;
    use haloscope_grids::task::Task;

    use super::*;

    /// Asks for each name in turn. Gives the answers, and how many names each message had.
    fn visit(habit: &mut Habit, number: u64, names: &[&str]) -> (Vec<Option<u64>>, Vec<usize>) {
        let mut messages = Vec::new();
        let mut ask = |batches: Vec<Batch>| {
            messages.push(batches.len());
            let answer = |batch: &Batch| {
                let (name, mut outcome) = (batch.tasks[0].expr.to_string(), Outcome::default());
                outcome.summary.cells = 10 * number + name.len() as u64;
                (name != "freed" || number == 1)
                    .then(|| vec![(BlockId { rank: 0, number: 0 }, outcome)])
            };
            batches.iter().map(answer).collect::<Option<_>>().ok_or(())
        };
        let answers = Vec::from_iter(names.iter().map(|name| {
            let task = Task::new(name.parse().unwrap(), Region::cell([0; 3]), Goal::Summary);
            let batch = Batch { dims: 1, blocks: Vec::new(), tasks: vec![task] };
            habit.work(number, vec![batch], &mut ask).ok().map(|it| it[0][0].1.summary.cells)
        }));
        (answers, messages)
    }

    #[test]
    fn answers_come_together_and_are_never_those_of_an_earlier_visit() {
        let habit = &mut Habit::default();
        assert_eq!(visit(habit, 1, &["u", "rho"]), (vec![Some(11), Some(13)], vec![1, 1]));
        assert_eq!(visit(habit, 2, &["u", "rho"]), (vec![Some(21), Some(23)], vec![2]));
        assert_eq!(visit(habit, 3, &["u"]), (vec![Some(31)], vec![2]));
        assert_eq!(visit(habit, 4, &["rho"]), (vec![Some(43)], vec![1]));
    }

    #[test]
    fn a_failure_belongs_to_the_check_that_has_it() {
        let habit = &mut Habit::default();
        visit(habit, 1, &["u", "freed"]);
        assert_eq!(visit(habit, 2, &["u", "freed"]).0, [Some(21), None]);
    }
}
