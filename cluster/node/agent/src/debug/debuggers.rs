//! The node's debuggers: one gdb for all, and a vendor's for each rank on a real GPU.

use std::collections::BTreeMap;

use haloscope_base::Rank;
use haloscope_debugger::{Debugger, Engine, Result, Status, Wake};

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
    shared: Option<Debugger>,
    own: BTreeMap<Rank, Debugger>,
}

impl Debuggers {
    pub fn new(wake: Wake) -> Debuggers {
        Debuggers { wake, shared: None, own: BTreeMap::new() }
    }

    pub fn shared(&mut self) -> Result<&mut Debugger> {
        let debugger = match self.shared.take() {
            Some(debugger) => debugger,
            None => Debugger::start(Engine::for_host(), self.wake.clone())?,
        };
        Ok(self.shared.insert(debugger))
    }

    pub fn of(&mut self, rank: Rank) -> Result<&mut Debugger> {
        match self.own.contains_key(&rank) {
            true => Ok(self.own.get_mut(&rank).expect("it is there")),
            false => self.shared(),
        }
    }

    pub fn all(&mut self) -> impl Iterator<Item = &mut Debugger> {
        self.shared.iter_mut().chain(self.own.values_mut())
    }

    pub fn status(&self, rank: Rank) -> Option<Status> {
        self.own.get(&rank).or(self.shared.as_ref())?.status(rank)
    }

    pub fn pid(&self, rank: Rank) -> Option<u32> {
        self.own.get(&rank).or(self.shared.as_ref())?.pid(rank)
    }

    /// A vendor's debugger takes a second to attach, so they all start at once.
    pub fn attach(&mut self, processes: &[Process]) -> Result<()> {
        let wake = &self.wake;
        let attach_own = |process: &Process| -> Result<Option<Debugger>> {
            let engine = Engine::of_its_own(process.pid, process.crashed_thread.is_some())?;
            let Some(engine) = engine else { return Ok(None) };
            let mut debugger = Debugger::start(engine, wake.clone())?;
            process.join(&mut debugger).map(|()| Some(debugger))
        };
        let own: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> =
                processes.iter().map(|it| scope.spawn(|| attach_own(it))).collect();
            threads.into_iter().map(|it| it.join().expect("attaching does not panic")).collect()
        });
        let mut outcome = Ok(());
        for (process, own) in processes.iter().zip(own) {
            outcome = outcome.and(own.and_then(|own| match own {
                Some(debugger) => {
                    self.own.insert(process.rank, debugger);
                    Ok(())
                }
                None => process.join(self.shared()?),
            }));
        }
        outcome
    }

    /// Replaces those that have died.
    pub fn revive(&mut self) -> Result<()> {
        self.all().filter(|debugger| debugger.has_died()).try_for_each(Debugger::revive)
    }

    pub fn end(&mut self) {
        (self.shared, self.own) = (None, BTreeMap::new());
    }
}
