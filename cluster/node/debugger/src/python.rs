//! Python ranks. gdb stops and starts them, and a module inside answers for frames, values and lines.

use std::path::PathBuf;
use std::time::Instant;

use haloscope_base::python::{self, BUSY, SERVED};
use haloscope_base::{Language, Rank, RankSet, crash};
use haloscope_inspection::{
    Action, Breakpoint, BreakpointId, Frame, Motion, Origin, Placement, Reading, Reason, Site,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::breakpoints::PYTHON_STOP;
use crate::error::unless_refused;
use crate::goal::Goal;
use crate::inferior::{Phase, Thread};
use crate::mi::Field;
use crate::{Debugger, Error, Result};

/// How often a paused rank is let run for a tenth of a second, to get out of a long call.
const MOST_NUDGES: usize = 20;
pub(crate) const TO_START: (&str, usize) = ("start", 0);

/// What the module has to say at a line.
#[derive(Default, Deserialize)]
pub(crate) struct News {
    pub hits: Vec<Hit>,
    pub has_arrived: bool,
}

#[derive(Deserialize)]
pub(crate) struct Hit {
    pub id: BreakpointId,
    #[serde(default)]
    pub values: Vec<Reading>,
    pub complaint: Option<String>,
}

fn refusal(cause: impl ToString) -> Error {
    Error::Refused(cause.to_string())
}

impl Debugger {
    fn mailbox(&self, rank: Rank) -> Option<PathBuf> {
        let inferior = self.inferiors.get(&rank)?;
        Some(python::mailbox(inferior.folder.as_ref()?, inferior.pid)).filter(|it| it.exists())
    }

    pub fn is_python(&self, rank: Rank) -> bool {
        self.mailbox(rank).is_some()
    }

    /// Each stop is told once. A rank that has only come to rest has nothing to say.
    pub(crate) fn python_news(&self, rank: Rank) -> News {
        let take = |path: PathBuf| {
            let text = std::fs::read(&path).ok()?;
            std::fs::write(path, "").ok()?;
            serde_json::from_slice(&text).ok()
        };
        self.mailbox(rank).and_then(take).unwrap_or_default()
    }

    fn ask_python<T: DeserializeOwned>(&mut self, rank: Rank, request: &Value) -> Result<T> {
        let mailbox = self.mailbox(rank).ok_or_else(|| refusal("this rank runs no Python"))?;
        self.read_symbols(rank, |library| library.contains(crash::LIBRARY))?;
        // Only a pause can catch the interpreter with its own data half changed.
        let is_paused = matches!(&self.inferior(rank)?.phase, Phase::Stopped(stop) if stop.reason == Reason::Paused);
        let is_safe = !is_paused || self.native_stack(rank)?.first().is_some_and(Frame::is_user);
        let call = format!("((int (*)(int)){})({})", python::SERVE, u8::from(is_safe));
        for _ in 0..MOST_NUDGES {
            std::fs::write(&mailbox, request.to_string()).map_err(refusal)?;
            let command = self.on_thread(
                rank,
                &format!("-data-evaluate-expression --frame 0 --language c \"{call}\""),
            )?;
            match self.run_unbroken(rank, &command)?["value"].number() {
                Some(SERVED) => {
                    let reply = std::fs::read(&mailbox).map_err(refusal)?;
                    let reply: std::result::Result<T, String> =
                        serde_json::from_slice(&reply).map_err(refusal)?;
                    return reply.map_err(Error::Refused);
                }
                Some(BUSY) => self.let_rest(rank)?,
                _ => return Err(refusal("Python is not running on this thread")),
            }
        }
        Err(refusal("Python is inside a long call, and cannot be asked until that returns"))
    }

    /// Lets a rank run until the interpreter is between two steps, or a moment has passed.
    fn let_rest(&mut self, rank: Rank) -> Result<()> {
        self.plant_python_stop()?;
        let (level, threads) = (self.inferior(rank)?.level, self.mode.moved_singly(self, rank)?);
        let inferior = self.inferior(rank)?;
        let leader = inferior.thread;
        (inferior.phase, inferior.asked) = (Phase::Halting(Reason::Paused.into()), Instant::now());
        for thread in threads.into_iter().filter(|&it| it != leader).chain([leader]) {
            if self.inferior(rank)?.threads.get(&thread) == Some(&Thread::Stopped) {
                self.go(rank, thread, "-exec-continue")?;
            }
        }
        self.await_halts()?;
        self.inferior(rank)?.level = level;
        Ok(())
    }

    fn plant_python_stop(&mut self) -> Result<()> {
        for rank in self.live_ranks().iter() {
            self.read_symbols(rank, |library| library.contains(crash::LIBRARY))?;
        }
        self.plant_internal(PYTHON_STOP, python::STOP, None)
    }

    /// The frames inside the interpreter's last call, and then Python's own.
    pub(crate) fn with_python(&mut self, rank: Rank, native: Vec<Frame>) -> Result<Vec<Frame>> {
        let is_still = matches!(self.inferior(rank)?.phase, Phase::Stopped(_) | Phase::Held(_));
        if !is_still || !self.is_python(rank) {
            return Ok(native);
        }
        if self.inferior(rank)?.python_stack.is_none() {
            let frames = unless_refused(self.ask_python(rank, &json!({"ask": "stack"})))?;
            self.inferior(rank)?.python_stack = Some(frames.unwrap_or_default());
        }
        // It may have moved.
        let mut stack = self.native_stack(rank)?;
        let frames = self.inferior(rank)?.python_stack.clone().unwrap_or_default();
        if !frames.is_empty() {
            let is_own = |it: &Frame| {
                it.function.starts_with("haloscope_") || it.function.contains("haloscope_freezer")
            };
            let end =
                stack.iter().position(|it| it.function.trim_start_matches('_').starts_with("Py"));
            stack.truncate(end.unwrap_or(0));
            // An extension's own functions have no names that its user knows.
            let named = stack.iter().rposition(|it| {
                it.is_user() || it.function.trim_start_matches('P').starts_with("MPI_")
            });
            stack.truncate(
                named.map_or(if stack.iter().any(is_own) { 0 } else { stack.len().min(1) }, |it| {
                    it + 1
                }),
            );
        }
        Ok([stack, frames].concat())
    }

    /// Asks about the frame at this level, if it is Python's.
    pub fn ask_in_python<T: DeserializeOwned>(
        &mut self,
        rank: Rank,
        level: usize,
        ask: &str,
        expression: &str,
    ) -> Result<Option<T>> {
        let Some(level) = self.python_level(rank, level)? else { return Ok(None) };
        self.ask_python(rank, &json!({"ask": ask, "level": level, "expression": expression}))
            .map(Some)
    }

    pub(crate) fn ask_if_python<T: DeserializeOwned>(
        &mut self,
        rank: Rank,
        ask: &str,
        expression: &str,
    ) -> Result<Option<T>> {
        let level =
            if self.is_python(rank) { self.selected_level(rank)? } else { return Ok(None) };
        self.ask_in_python(rank, level, ask, expression)
    }

    fn python_level(&mut self, rank: Rank, level: usize) -> Result<Option<usize>> {
        let all = self.stack(rank)?.len();
        let own = self.inferior(rank)?.python_stack.as_ref().map_or(0, Vec::len);
        Ok((level + own).checked_sub(all).filter(|_| own > 0))
    }

    /// `None` for a place that is gdb's to find.
    pub(crate) fn plant_in_python(
        &mut self,
        breakpoint: &Breakpoint,
        ranks: &RankSet,
    ) -> Result<Option<Vec<Placement>>> {
        let is_for_python = match &breakpoint.site {
            Site::Line { file, .. } => Language::of_file(file) == Language::Python,
            Site::Function(_) => breakpoint.id < PYTHON_STOP,
            _ => false,
        };
        let ranks =
            Vec::from_iter(ranks.iter().filter(|&rank| is_for_python && self.is_python(rank)));
        let traced = if let Action::Trace(all) = &breakpoint.action { &all[..] } else { &[] };
        let Breakpoint { id, site, condition, .. } = breakpoint;
        let request = json!({"ask": "plant", "id": id, "site": site, "condition": condition, "traced": traced});
        let mut placements = Vec::new();
        for rank in ranks {
            placements.extend(self.ask_python::<Option<Placement>>(rank, &request)?);
        }
        placements.dedup();
        if !placements.is_empty() {
            self.plant_python_stop()?;
        }
        Ok(Some(placements).filter(|it| !it.is_empty()))
    }

    /// A rank that cannot be told goes on reporting hits, which are then passed over.
    pub(crate) fn remove_from_python(&mut self, id: BreakpointId) -> Result<()> {
        for rank in self.live_ranks().iter() {
            if self.is_python(rank) && self.stopped(rank).is_ok() {
                unless_refused(self.ask_python::<()>(rank, &json!({"ask": "remove", "id": id})))?;
            }
        }
        Ok(())
    }

    /// `None` where the motion is gdb's to make.
    pub(crate) fn python_goal(&mut self, rank: Rank, motion: Motion) -> Result<Option<Goal>> {
        let (kind, arrival) = match motion {
            Motion::Next => ("next", Reason::Stepped),
            Motion::Step => ("step", Reason::Stepped),
            Motion::Finish => ("finish", Reason::Returned { value: None }),
            Motion::Continue | Motion::Onward => return Ok(None),
        };
        let stack = if self.is_python(rank) { self.stack(rank)? } else { return Ok(None) };
        let own = stack.iter().position(|it| it.origin != Origin::Library).unwrap_or(0);
        let level = if motion == Motion::Finish { self.selected_level(rank)? } else { own };
        if motion == Motion::Finish && !stack.iter().skip(level + 1).any(Frame::is_user) {
            return Ok(None);
        }
        Ok(self
            .python_level(rank, level)?
            .map(|level| Goal::Python { untold: Some((kind, level)), arrival }))
    }

    /// Does beforehand what a motion, or with none the start, would need a call for. gdb loses a call
    /// in one rank if another stops meanwhile, so all are made before any rank moves.
    pub fn get_ready(&mut self, rank: Rank, motion: Option<Motion>) -> Result<()> {
        let step = match motion.map(|it| self.python_goal(rank, it)).transpose()? {
            Some(Some(Goal::Python { untold, .. })) => untold,
            None if self.is_python(rank) => Some(TO_START),
            _ => None,
        };
        step.map_or(Ok(()), |it| self.tell_python_of_step(rank, it))
    }

    pub(crate) fn tell_python_of_step(
        &mut self,
        rank: Rank,
        step: (&'static str, usize),
    ) -> Result<()> {
        if self.inferior(rank)?.python_step != Some(step) {
            self.plant_python_stop()?;
            self.ask_python::<()>(rank, &json!({"ask": "step", "kind": step.0, "level": step.1}))?;
            self.inferior(rank)?.python_step = Some(step);
        }
        Ok(())
    }
}
