//! Setting ranks going, and stopping them.

use std::time::{Duration, Instant};

use haloscope_base::{Language, Rank, RankSet};
use haloscope_inspection::{Motion, Origin, Reason, Stop};

use crate::breakpoints::THREAD_CLOSING;
use crate::command::ThreadId;
use crate::gdb::PATIENCE;
use crate::goal::{Goal, Move};
use crate::inferior::{Phase, Thread};
use crate::{Debugger, Error, Result};

pub(crate) const ASK_AGAIN_AFTER: Duration = Duration::from_millis(100);

impl Debugger {
    /// Sets a stopped rank going. One that has crashed stays where it is.
    pub fn resume(&mut self, rank: Rank, motion: Motion) -> Result<()> {
        if matches!(motion, Motion::Onward | Motion::Continue) && self.end_stay(rank)? {
            return Ok(());
        }
        let goal = self.goal_of(rank, motion)?;
        self.take_turn(rank, goal)
    }

    /// Tells whether `resume` would take this motion, so that either all ranks move or none.
    pub fn can_resume(&mut self, rank: Rank, motion: Motion) -> Result<()> {
        self.goal_of(rank, motion).map(drop)
    }

    /// Runs a rank that was held inside a library, such as in `MPI_Init`, on to the user's next line.
    pub fn leave_library(&mut self, rank: Rank) -> Result<()> {
        if self.is_python(rank) {
            return self.run_to_main(rank);
        }
        let stack = self.stack(rank)?;
        let goal = match stack.iter().position(|frame| frame.origin == Origin::Bare) {
            Some(level) => Goal::Out { depth: self.depth(rank)? - level, arrival: Reason::Start },
            None => self.line_goal(rank, false, Reason::Start)?,
        };
        self.pursue(rank, goal)
    }

    /// Returns once all threads of these ranks have stopped. A rank that was stopped keeps its reason.
    pub fn pause(&mut self, ranks: &RankSet) -> Result<()> {
        self.pump()?;
        for rank in ranks.iter() {
            match self.inferiors.get(&rank).map(|inferior| inferior.phase.clone()) {
                Some(Phase::Running) => self.halt(rank, Reason::Paused.into())?,
                Some(Phase::Held(stop)) => self.halt(rank, stop)?,
                _ => {}
            }
        }
        self.await_halts()
    }

    pub(crate) fn halt(&mut self, rank: Rank, stop: Stop) -> Result<()> {
        match self.summon(rank) {
            // gdb's news of that is next to be heard.
            Err(Error::Exited(_)) => {}
            summoned => summoned?,
        }
        if self.inferior(rank)?.muted {
            // A pause may catch any GPU thread, so a step of one cannot be taken up again.
            let inferior = self.inferior(rank)?;
            (inferior.goal, inferior.stepper) = (Goal::Run, None);
            self.mute(rank, false)?;
            self.arm(THREAD_CLOSING, rank, false)?;
        }
        let inferior = self.inferior(rank)?;
        (inferior.phase, inferior.asked) = (Phase::Halting(stop), Instant::now());
        inferior.settle();
        self.mode.interrupt(self, rank)
    }

    pub(crate) fn await_halts(&mut self) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        while self.inferiors.values().any(|inferior| matches!(inferior.phase, Phase::Halting(_))) {
            match self.gdb.next_event(Instant::now() + ASK_AGAIN_AFTER)? {
                Some(record) => self.handle(record)?,
                None if Instant::now() > deadline => return Err(self.gdb.give_up()),
                None => self.repeat_halts()?,
            }
        }
        Ok(())
    }

    /// A request that gdb has lost, or has carried out without a word, would hang the cell.
    pub(crate) fn repeat_halts(&mut self) -> Result<()> {
        for rank in self.live_ranks().iter() {
            let inferior = self.inferior(rank)?;
            if let (Phase::Halting(stop), waited) =
                (inferior.phase.clone(), inferior.asked.elapsed())
            {
                self.mode.insist(self, rank, stop, waited)?;
            }
        }
        Ok(())
    }

    fn goal_of(&mut self, rank: Rank, motion: Motion) -> Result<Goal> {
        let unfinished = self.stopped(rank)?.goal.clone();
        if let Some(goal) = self.python_goal(rank, motion)? {
            return Ok(goal);
        }
        match motion {
            Motion::Continue => Ok(Goal::Run),
            Motion::Onward => Ok(unfinished),
            Motion::Next => self.line_goal(rank, false, Reason::Stepped),
            Motion::Step => self.line_goal(rank, true, Reason::Stepped),
            Motion::Finish => {
                let (level, stack) = (self.selected_level(rank)?, self.stack(rank)?);
                // From inside a library, the user's own frame is the one to come back to.
                let inside =
                    level > 0 && stack[..level].iter().all(|f| f.origin == Origin::Library);
                let target = if inside { level } else { level + 1 };
                if stack.iter().skip(target).all(|frame| frame.origin == Origin::Library) {
                    let function = stack.get(level).map_or("this", |frame| &frame.function);
                    return Err(Error::Refused(format!(
                        "`{function}` has no caller in your code to return to; use %continue"
                    )));
                }
                let arrival = Reason::Returned { value: None };
                Ok(Goal::Out { depth: self.depth(rank)? - target, arrival })
            }
        }
    }

    pub(crate) fn line_goal(&mut self, rank: Rank, into: bool, arrival: Reason) -> Result<Goal> {
        let stack = self.native_stack(rank)?;
        match stack.iter().position(|frame| frame.origin != Origin::Library) {
            Some(level) if stack[level].is_user() => {
                let (depth, from) = (self.depth(rank)? - level, stack[level].location.clone());
                Ok(Goal::Line { depth, from, into, arrival })
            }
            Some(_) => Err(Error::NoDebugInfo),
            None => Ok(Goal::Run),
        }
    }

    pub(crate) fn pursue(&mut self, rank: Rank, goal: Goal) -> Result<()> {
        let inferior = self.stopped(rank)?;
        if matches!(&inferior.phase, Phase::Stopped(stop) if stop.reason == Reason::Crashed) {
            return Ok(());
        }
        let goal = self.leave_focus(rank, goal)?;
        self.inferior(rank)?.goal = goal;
        if !self.inferior(rank)?.runs_freely() {
            self.rest_sieves(rank)?;
        }
        self.mode.prepare(self, rank)?;
        let leader = self.inferior(rank)?.thread;
        let command = match self.next_move(rank, false)? {
            Move::Arrived(reason) => return self.arrive(rank, leader, reason.into()),
            Move::Go(command) => command,
        };
        let others = self.mode.moved_singly(self, rank)?;
        self.inferior(rank)?.phase = Phase::Running;
        // The others run freely during a step: the stepped line may wait for them.
        for thread in others.into_iter().filter(|&thread| thread != leader) {
            self.go(rank, thread, "-exec-continue")?;
        }
        self.go(rank, leader, &command)
    }

    /// `stepped` says that gdb has just completed a step of its own.
    pub(crate) fn next_move(&mut self, rank: Rank, stepped: bool) -> Result<Move> {
        let go = |command: &str| Ok(Move::Go(command.to_owned()));
        let goal = self.inferior(rank)?.goal.clone();
        let (deepest, arrival) = match &goal {
            Goal::Run | Goal::Block(_) | Goal::Sought => return go("-exec-continue"),
            Goal::Here(reason) => return Ok(Move::Arrived(reason.clone())),
            Goal::Python { untold, arrival } => {
                if let Some(step) = *untold {
                    self.tell_python_of_step(rank, step)?;
                }
                self.inferior(rank)?.goal = Goal::Python { untold: None, arrival: arrival.clone() };
                return go("-exec-continue");
            }
            Goal::Lane(seek) => return self.seek(rank, seek.clone()),
            Goal::Moment(aim, leg) => return self.next_leg(rank, aim.clone(), *leg),
            Goal::Line { into: true, arrival, .. } => (usize::MAX, arrival),
            Goal::Line { depth, arrival, .. } | Goal::Out { depth, arrival } => (*depth, arrival),
        };
        let (stack, here) = (self.native_stack(rank)?, self.depth(rank)?);
        let mut candidates = here.saturating_sub(deepest)..stack.len();
        match (candidates.find(|&level| stack[level].origin != Origin::Library), &goal) {
            (None, _) if self.is_python(rank) => {
                let (untold, arrival) = (Some(("next", 0)), arrival.clone());
                self.inferior(rank)?.goal = Goal::Python { untold, arrival };
                self.next_move(rank, false)
            }
            // The thread has left the user's code for good.
            (None, _) => go("-exec-continue"),
            (Some(0), Goal::Line { depth, from, into, .. })
                if !stepped && here == *depth && stack[0].location == *from =>
            {
                go(if *into { "-exec-step" } else { "-exec-next" })
            }
            (Some(0), Goal::Line { .. }) if crate::fortran::is_in_head(&stack[0]) => {
                go("-exec-next")
            }
            (Some(0), _) => self.back_to_stepper(rank, arrival.clone()),
            (Some(level), _) if stack[level - 1].language() == Language::Rust => {
                go(&self.way_out_of_rust(rank, level - 1)?)
            }
            (Some(level), _) => go(&format!("-exec-finish --frame {}", level - 1)),
        }
    }

    /// gdb 13 aborts when `finish` fetches a returned enum, such as an `Option`. `until` also stops when
    /// its frame returns, and fetches nothing. An inlined frame has no return of its own, and no value.
    fn way_out_of_rust(&mut self, rank: Rank, level: usize) -> Result<String> {
        let mut register = |level: usize, name: &str| -> Result<String> {
            let expression = format!("--frame {level} --language c \"(long)${name}\"");
            let answer = self.mi(rank, &format!("-data-evaluate-expression {expression}"))?;
            Ok(answer["value"].as_str().unwrap_or_default().to_owned())
        };
        Ok(match register(level, "sp")? == register(level + 1, "sp")? {
            true => format!("-exec-finish --frame {level}"),
            false => format!("-exec-until --frame {level} *{}", register(level + 1, "pc")?),
        })
    }

    pub(crate) fn go(&mut self, rank: Rank, thread: ThreadId, command: &str) -> Result<()> {
        self.forget_stay(rank);
        self.put_back_aside(rank, thread);
        let (command, moved) = self.mode.aim(self, rank, thread, command)?;
        let inferior = self.inferior(rank)?;
        inferior.threads.extend(moved.iter().map(|&it| (it, Thread::Running)));
        if inferior.thread == thread {
            inferior.select(thread);
        }
        match self.gdb.run(&command) {
            Err(Error::Refused(cause)) => {
                self.inferior(rank)?.threads.extend(moved.iter().map(|&it| (it, Thread::Stopped)));
                self.arrive(rank, thread, Reason::Other(cause).into())
            }
            other => other.map(drop),
        }
    }

    /// Ends a rank's motion with a stop that the user will see.
    pub(crate) fn arrive(&mut self, rank: Rank, thread: ThreadId, stop: Stop) -> Result<()> {
        let inferior = self.inferior(rank)?;
        if inferior.thread != thread {
            inferior.select(thread);
        }
        inferior.goal = Goal::Run;
        self.quieten(rank)?;
        self.halt(rank, stop)
    }
}
