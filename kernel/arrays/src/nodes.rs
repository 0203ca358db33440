//! Asking the nodes about arrays.

use std::cell::{RefCell, RefMut};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context, Error, Result, anyhow, bail};
use haloscope_base::{Finding, Rank, RankSet};
use haloscope_grids::expression::misspelled_function;
use haloscope_grids::halo::Edges;
use haloscope_grids::task::{Outcome, Task};
use haloscope_grids::{BAD_GRID, Decomposition, Stated};
use haloscope_job::{Job, Jobs};
use haloscope_report::{Report, Tone};
use haloscope_wire::arrays::{Batch, Description, Query, Reply, Visit};

use crate::declaration::{Declaration, items};
use crate::habit::{Habit, Outcomes};
use crate::inferred::{BORDER, Inferred};

/// The `problem` of an array that is larger than its grid explains.
pub const SURPLUS: &str = "surplus";

/// What a notebook knows of its arrays. Clones share it.
#[derive(Clone, Default)]
pub struct Arrays(pub(crate) Rc<RefCell<Known>>);

/// The grid does not describe the program, so nothing can be read by it.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0[0].symptom)]
pub struct BadGrid(pub Vec<Finding>);

/// The declared grid, and what has been learned of the present job.
#[derive(Default)]
pub struct Known {
    pub declaration: Declaration,
    /// When the job that `of_job` is about started.
    job: Option<Instant>,
    pub of_job: OfJob,
}

#[derive(Default)]
pub struct OfJob {
    /// The declaration's values, kept because its names may be out of scope at a later stop.
    pub stated: Option<Vec<Stated>>,
    /// The grids that exchanges have shown, the latest last.
    pub inferred: Vec<Inferred>,
    /// Each array's edges at the last one-off checks of its halos, the latest first.
    pub edges: HashMap<String, Vec<Edges>>,
    /// The first value of each conserved quantity that is checked by hand.
    pub firsts: HashMap<String, f64>,
    /// By [`Visit::site`].
    habits: HashMap<u32, Habit>,
}

pub struct Nodes<'a> {
    pub job: &'a mut Job,
    pub known: RefMut<'a, Known>,
    /// The checkpoint that the ranks are at, if they are at one.
    pub visit: Option<Visit>,
}

impl Arrays {
    /// Looks at the stopped job.
    pub fn read<T>(
        &self,
        jobs: &mut Jobs,
        look: impl FnOnce(&mut Nodes) -> Result<T>,
    ) -> Result<T> {
        look(&mut self.nodes(open_job(jobs)?)).map_err(|error| explained(Report::default(), error))
    }

    pub(crate) fn nodes<'a>(&'a self, job: &'a mut Job) -> Nodes<'a> {
        let mut known = self.0.borrow_mut();
        if known.job.replace(job.started) != Some(job.started) {
            known.of_job = OfJob::default();
        }
        Nodes { job, known, visit: None }
    }
}

pub fn open_job(jobs: &mut Jobs) -> Result<&mut Job> {
    jobs.current().context("there is no job. Start one with %debug.")?;
    jobs.open().context(
        "the job has ended, and its arrays with it. Start it with %debug, and stop it with %break.",
    )
}

/// Has `report` shown before the cell fails, and with it the findings of a bad grid.
pub fn explained(mut report: Report, error: Error) -> Error {
    let Some(bad) = error.downcast_ref::<BadGrid>() else {
        return if report.is_empty() { error } else { report.fail(format!("{error:#}")) };
    };
    if bad.0[0].code == BORDER {
        return report
            .findings(bad.0.clone())
            .fail("the exchanges show no one grid. Mend them, or declare one with %grid.");
    }
    report = report.headed(Tone::Bad, "The grid does not fit.").findings(bad.0.clone());
    match bad.0[0].details["problem"] == SURPLUS {
        true => report.fail(bad.to_string()),
        false => {
            report.fail(format!("{bad} Correct the grid with %grid, or this array's --shape."))
        }
    }
}

impl Nodes<'_> {
    pub fn all_ranks(&self) -> RankSet {
        RankSet::all(self.job.ranks.len() as u32)
    }

    /// Fails unless all of `ranks` are in the job.
    pub fn check_ranks(&self, ranks: &RankSet) -> Result<()> {
        match ranks.iter().find(|&rank| rank as usize >= self.job.ranks.len()) {
            Some(rank) => {
                bail!("there is no rank {rank}; the job has {}", self.all_ranks().named())
            }
            None => Ok(()),
        }
    }

    /// Every reply, or else what went wrong and where.
    fn ask(&mut self, query: Query, ranks: &RankSet) -> Result<BTreeMap<Rank, Reply>> {
        let mut replies = BTreeMap::new();
        for answer in self.job.ask(haloscope_wire::Query::Arrays(query))? {
            if let haloscope_wire::Answer::Arrays(answer) = answer {
                replies.extend(answer);
            }
        }
        let mut failures: Vec<(&String, RankSet)> = Vec::new();
        let mut misfits = Vec::new();
        for rank in ranks.iter() {
            match replies.get(&rank) {
                None => bail!("rank {rank} is not running, so its part cannot be read"),
                Some(Reply::Misfit(why)) => misfits.push(misfit(rank, why)),
                Some(Reply::Failed(why)) => {
                    match failures.iter_mut().find(|(same, _)| *same == why) {
                        Some((_, ranks)) => drop(ranks.insert(rank)),
                        None => failures.push((why, rank.into())),
                    }
                }
                Some(_) => {}
            }
        }
        match failures.first() {
            Some((why, ranks)) => Err(anyhow!("on {}, {why}", ranks.named())),
            None if misfits.is_empty() => Ok(replies),
            None => Err(BadGrid(misfits).into()),
        }
    }

    pub fn describe(
        &mut self,
        ranks: &RankSet,
        integers: Vec<String>,
        operands: &[String],
    ) -> Result<Vec<(Rank, Description)>> {
        let query = Query::Describe { ranks: ranks.clone(), integers, operands: operands.to_vec() };
        let replies = self.ask(query, ranks).map_err(|error| {
            let failed =
                operands.iter().find(|name| error.to_string().contains(&format!("`{name}`")));
            match failed.and_then(|name| misspelled_function(name)) {
                Some(meant) => anyhow!("{error} Did you mean `{meant}`?"),
                None => error,
            }
        })?;
        let described = replies.into_iter().filter_map(|(rank, reply)| match reply {
            Reply::Described(description) => Some((rank, description)),
            _ => None,
        });
        Ok(described.collect())
    }

    /// The declaration's values on each rank.
    pub fn evaluate(&mut self, grid: &Declaration, ranks: &RankSet) -> Result<Vec<Stated>> {
        let lists = [&grid.cells, &grid.origin, &grid.ghost, &grid.storage.shape].map(items);
        let each = self.describe(ranks, lists.concat(), &[])?.into_iter().map(|(rank, found)| {
            let mut values = found.integers.into_iter();
            let [cells, origin, ghost, shape] =
                lists.map(|list| values.by_ref().take(list.len()).collect());
            Stated { rank, cells, origin, ghost, shape, array: None, cartesian: found.cartesian }
        });
        Ok(each.collect())
    }

    /// For each task, the outcome on each block that has cells of its region.
    pub fn work_by_block(&mut self, tasks: &[(&Decomposition, Task)]) -> Result<Outcomes> {
        let mut batches: Vec<Batch> = Vec::new();
        for run in tasks.chunk_by(|(a, first), (b, second)| a == b && first.region == second.region)
        {
            let (grid, Task { region, .. }) = &run[0];
            let blocks =
                grid.blocks.iter().filter(|block| !block.held().intersect(region).is_empty());
            let tasks = run.iter().map(|(_, task)| task.clone()).collect();
            batches.push(Batch { dims: grid.dims, blocks: blocks.copied().collect(), tasks });
        }
        let Some(Visit { site, number }) = self.visit else { return self.work_on(batches) };
        let mut habit = self.known.of_job.habits.remove(&site).unwrap_or_default();
        let outcomes = habit.work(number, batches, |batches| self.work_on(batches));
        self.known.of_job.habits.insert(site, habit);
        outcomes
    }

    fn work_on(&mut self, batches: Vec<Batch>) -> Result<Outcomes> {
        let ranks =
            batches.iter().flat_map(|batch| &batch.blocks).map(|block| block.rank).collect();
        let mut outcomes = vec![Vec::new(); batches.iter().map(|it| it.tasks.len()).sum()];
        for reply in self.ask(Query::Work { batches, visit: self.visit }, &ranks)?.into_values() {
            if let Reply::Done(done) = reply {
                done.into_iter()
                    .for_each(|(task, block, outcome)| outcomes[task].push((block, outcome)));
            }
        }
        Ok(outcomes)
    }

    /// For each task, the outcome over all ranks.
    pub fn work_all(&mut self, tasks: &[(&Decomposition, Task)]) -> Result<Vec<Outcome>> {
        let each = tasks.iter().zip(self.work_by_block(tasks)?);
        Ok(each
            .map(|((_, task), parts)| task.merge(parts.into_iter().map(|(_, part)| part)))
            .collect())
    }

    pub fn work(&mut self, grid: &Decomposition, task: Task) -> Result<Outcome> {
        Ok(self.work_all(&[(grid, task)])?.remove(0))
    }
}

/// `why` starts with the array's name.
pub fn misfit(rank: Rank, why: &str) -> Finding {
    Finding::error(BAD_GRID, format!("On rank {rank}, {why}.")).on(rank).with("problem", "shape")
}
