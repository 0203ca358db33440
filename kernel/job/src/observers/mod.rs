//! What checks a job. Each check is one file here, and one line in [`ALL`].

mod endings;
mod gpu;
mod heap;
mod history;
mod models;
pub mod mpi;
mod partial;
mod resources;
mod sharing;
mod world;

use std::any::Any;
use std::collections::BTreeMap;

use anyhow::Result;
use haloscope_base::{Fact, Finding, Rank};
use haloscope_inspection::BreakpointId;
use haloscope_report::{Output, Report};

use crate::Job;
use crate::plan::Plan;

/// Adds what a check needs to the plan, and gives its observer if it has a part in this launch.
type Prepare = fn(&mut Plan, &Output) -> Result<Option<Box<dyn Observer>>>;

/// In the order of their findings.
const ALL: [Prepare; 10] = [
    world::prepare,
    mpi::prepare,
    heap::prepare,
    history::prepare,
    sharing::prepare,
    gpu::prepare,
    models::prepare,
    resources::prepare,
    endings::prepare,
    partial::prepare,
];

#[expect(unused_variables, reason = "an observer ignores most of what happens")]
pub trait Observer: Any {
    fn hear(&mut self, rank: Rank, fact: &Fact) {}

    /// The debugger holds the ranks at their start.
    fn begin(&mut self, job: &mut Job) -> Result<()> {
        Ok(())
    }

    /// Called every few milliseconds while a cell waits. Gives the report of a proven deadlock.
    fn watch(&mut self, job: &mut Job) -> Result<Option<Report>> {
        Ok(None)
    }

    /// Called as often. Says whether the job is to be ended here, though it could go on.
    fn has_enough(&mut self, job: &mut Job) -> bool {
        false
    }

    /// What each running rank waits for, of those that cannot go on while the stopped ones stay so.
    /// `None` if it cannot tell.
    fn waiting(&mut self, job: &mut Job) -> Result<Option<BTreeMap<Rank, String>>> {
        Ok(None)
    }

    /// Every rank stands at these checkpoints. Says whether the job must stop here.
    fn at_checkpoints(&mut self, job: &mut Job, ids: &[BreakpointId]) -> bool {
        false
    }

    /// Called at each halt, while the nodes can still be asked.
    fn findings(&mut self, job: &mut Job) -> Result<Vec<Finding>> {
        Ok(Vec::new())
    }

    /// What it has not checked, or has checked only in part, as sentences.
    fn gaps(&self, job: &Job) -> Vec<String> {
        Vec::new()
    }

    /// Has the last word on the report of a halt.
    fn annotate(&mut self, job: &mut Job, report: Report) -> Result<Report> {
        Ok(report)
    }

    /// Its successor in a restarted job, if it has one that the launch does not bring.
    fn heir(&mut self) -> Option<Box<dyn Observer>> {
        None
    }
}

pub(crate) fn prepare(plan: &mut Plan, output: &Output) -> Result<Vec<Box<dyn Observer>>> {
    ALL.iter().filter_map(|prepare| prepare(plan, output).transpose()).collect()
}

impl Job {
    /// Works with the observer of this type, which `new` makes if the job has none.
    pub fn with<O: Observer, T>(
        &mut self,
        new: impl FnOnce() -> O,
        work: impl FnOnce(&mut O, &mut Job) -> T,
    ) -> T {
        let known = self.observers.iter().position(|it| (&**it as &dyn Any).is::<O>());
        let index = known.unwrap_or_else(|| {
            self.observers.push(Box::new(new()));
            self.observers.len() - 1
        });
        self.lend(index, |it, job| {
            work((it as &mut dyn Any).downcast_mut().expect("it is one"), job)
        })
    }

    pub fn drop_observer<O: Observer>(&mut self) {
        self.observers.retain(|it| !(&**it as &dyn Any).is::<O>());
    }

    pub fn adopt_observers(&mut self, observers: Vec<Box<dyn Observer>>) {
        self.observers.extend(observers);
    }

    pub fn heirs(&mut self) -> Vec<Box<dyn Observer>> {
        self.observers.iter_mut().filter_map(|it| it.heir()).collect()
    }

    /// Passes a value through every observer in turn.
    pub(crate) fn consult<T>(
        &mut self,
        first: T,
        mut ask: impl FnMut(&mut dyn Observer, &mut Job, T) -> Result<T>,
    ) -> Result<T> {
        (0..self.observers.len())
            .try_fold(first, |value, index| self.lend(index, |it, job| ask(it, job, value)))
    }

    /// An observer may ask the nodes, so it is taken out of the job meanwhile, and hears later.
    fn lend<T>(&mut self, index: usize, work: impl FnOnce(&mut dyn Observer, &mut Job) -> T) -> T {
        for (rank, fact) in self.facts.drain(..) {
            self.observers.iter_mut().for_each(|it| it.hear(rank, &fact));
        }
        let mut observer = self.observers.remove(index);
        let result = work(&mut *observer, self);
        self.observers.insert(index, observer);
        result
    }
}
