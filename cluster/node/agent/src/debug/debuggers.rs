//! The node's debuggers: a gdb for every few ranks, and a vendor's for each rank on a real GPU.

use std::collections::BTreeMap;
use std::panic::resume_unwind;

use haloscope_base::{Rank, RankSet};
use haloscope_debugger::{Debugger, Engine, Result, Status, Wake};

/// gdb looks at all its processes after each event of any, and uses only one core.
const RANKS_EACH: usize = 16;

pub struct Process {
    pub rank: Rank,
    pub pid: u32,
    pub crashed_thread: Option<u32>,
}

impl Process {
    fn join(&self, debugger: &mut Debugger) -> Result<()> {
        debugger.attach(self.rank, self.pid)?;
        self.crashed_thread.map_or(Ok(()), |thread| debugger.freeze(self.rank, thread))
    }
}

pub struct Debuggers {
    wake: Wake,
    shared: Vec<Debugger>,
    /// Which of those has each rank.
    seats: BTreeMap<Rank, usize>,
    own: BTreeMap<Rank, Debugger>,
}

/// The outcomes in order. One piece of work needs no thread.
fn at_once<W: Send, T: Send>(pieces: Vec<W>, work: impl Fn(W) -> T + Sync) -> Vec<T> {
    if pieces.len() < 2 {
        return pieces.into_iter().map(work).collect();
    }
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(pieces.into_iter().map(|it| scope.spawn(|| work(it))));
        threads.into_iter().map(|it| it.join().unwrap_or_else(|it| resume_unwind(it))).collect()
    })
}

impl Debuggers {
    pub fn new(wake: Wake) -> Debuggers {
        Debuggers { wake, shared: Vec::new(), seats: BTreeMap::new(), own: BTreeMap::new() }
    }

    /// Starts enough for so many ranks, and at least one.
    pub fn provide(&mut self, ranks: usize) -> Result<()> {
        while self.shared.len() * RANKS_EACH < ranks.max(1) {
            self.shared.push(Debugger::start(Engine::for_host(), self.wake.clone())?);
        }
        Ok(())
    }

    pub fn of(&mut self, rank: Rank) -> Result<&mut Debugger> {
        if self.own.contains_key(&rank) {
            return Ok(self.own.get_mut(&rank).expect("it is there"));
        }
        self.seat(rank).map(|seat| &mut self.shared[seat])
    }

    fn seat(&mut self, rank: Rank) -> Result<usize> {
        if !self.seats.contains_key(&rank) {
            self.provide(self.seats.len() + 1)?;
            self.seats.insert(rank, self.seats.len() / RANKS_EACH);
        }
        Ok(self.seats[&rank])
    }

    pub fn all(&mut self) -> impl Iterator<Item = &mut Debugger> {
        self.shared.iter_mut().chain(self.own.values_mut())
    }

    /// Has each debugger work on those of `ranks` that are its own, if any. The gdbs work side by side.
    /// The vendors' take turns, since a GPU that several step at once can lose a warp.
    pub fn each<T: Send>(
        &mut self,
        ranks: &RankSet,
        work: impl Fn(&mut Debugger, RankSet) -> T + Sync,
    ) -> Vec<T> {
        let mut parts = vec![RankSet::default(); self.shared.len()];
        for (&rank, &seat) in &self.seats {
            if ranks.contains(rank) && !self.own.contains_key(&rank) {
                parts[seat].insert(rank);
            }
        }
        let shared = self.shared.iter_mut().zip(parts).filter(|it| !it.1.is_empty());
        let mut outcomes = at_once(shared.collect(), |(debugger, part)| work(debugger, part));
        let own = self.own.iter_mut().filter(|(rank, _)| ranks.contains(**rank));
        outcomes.extend(own.map(|(&rank, debugger)| work(debugger, rank.into())));
        outcomes
    }

    /// The same for work on one rank at a time. A debugger stops at its first failure.
    pub fn each_rank(
        &mut self,
        ranks: &RankSet,
        work: impl Fn(&mut Debugger, Rank) -> Result<()> + Sync,
    ) -> Result<()> {
        let outcomes = self.each(ranks, |it, own| own.iter().try_for_each(|rank| work(it, rank)));
        outcomes.into_iter().collect()
    }

    fn holding(&self, rank: Rank) -> Option<&Debugger> {
        self.own.get(&rank).or_else(|| self.seats.get(&rank).map(|&seat| &self.shared[seat]))
    }

    pub fn status(&self, rank: Rank) -> Option<Status> {
        self.holding(rank)?.status(rank)
    }

    pub fn pid(&self, rank: Rank) -> Option<u32> {
        self.holding(rank)?.pid(rank)
    }

    /// A vendor's debugger takes a second to attach, so they all start at once.
    pub fn attach(&mut self, processes: &[Process]) -> Result<()> {
        let attach_own = |process: &Process| -> Result<Option<Debugger>> {
            let engine = Engine::of_its_own(process.pid, process.crashed_thread.is_some())?;
            let Some(engine) = engine else { return Ok(None) };
            let mut debugger = Debugger::start(engine, self.wake.clone())?;
            process.join(&mut debugger).map(|()| Some(debugger))
        };
        let (mut outcome, mut rest) = (Ok(()), BTreeMap::new());
        for (process, own) in processes.iter().zip(at_once(processes.iter().collect(), attach_own))
        {
            match own {
                Ok(Some(debugger)) => drop(self.own.insert(process.rank, debugger)),
                Ok(None) => {
                    self.own.remove(&process.rank);
                    self.seat(process.rank)?;
                    rest.insert(process.rank, process);
                }
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        let join_all = |debugger: &mut Debugger, own: RankSet| {
            own.iter().map(|rank| rest[&rank].join(debugger)).fold(Ok(()), Result::and)
        };
        self.each(&rest.keys().copied().collect(), join_all).into_iter().fold(outcome, Result::and)
    }

    /// Replaces those that have died.
    pub fn revive(&mut self) -> Result<()> {
        self.all().filter(|debugger| debugger.has_died()).try_for_each(Debugger::revive)
    }

    pub fn end(&mut self) {
        *self = Debuggers::new(self.wake.clone());
    }
}
