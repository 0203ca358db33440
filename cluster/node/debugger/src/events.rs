//! Following what gdb reports, and deciding whether a thread's stop is the rank's.

use std::time::{Duration, Instant};

use haloscope_base::Rank;
use haloscope_inspection::{Reason, Stop, shorten_floats};
use serde_json::Value;

use crate::breakpoints::Verdict;
use crate::command::ThreadId;
use crate::goal::{Goal, Move};
use crate::inferior::{Phase, Thread};
use crate::mi::{Field, Record};
use crate::sieve::Outlook;
use crate::{Debugger, Result};

/// A busy tracepoint must not keep the owner from its other work.
const LONGEST_PUMP: Duration = Duration::from_millis(20);

impl Debugger {
    /// Deals with what gdb has reported since the last call. [`Debugger::status`] may then differ.
    pub fn pump(&mut self) -> Result<()> {
        let start = Instant::now();
        while let Some(record) = self.gdb.next_event(start)? {
            self.handle(record)?;
            if start.elapsed() > LONGEST_PUMP {
                (self.wake)();
                return Ok(());
            }
        }
        self.hear_bells()?;
        self.repeat_halts()
    }

    pub(crate) fn handle(&mut self, record: Record) -> Result<()> {
        match record {
            Record::Log(text) => self.breakpoints.note_complaint(&text),
            Record::Event { class, fields } if class == "breakpoint-modified" => {
                self.breakpoints.note_count(&fields["bkpt"]);
                self.mode.review(self, &fields["bkpt"])?;
            }
            Record::Event { class, fields } if class == "stopped" => {
                if let Some(stop) = self.mode.stop_of(self, fields)? {
                    self.on_stop(&stop)?;
                }
            }
            Record::Event { class, fields } => self.on_change(&class, &fields)?,
            _ => {}
        }
        Ok(())
    }

    fn on_change(&mut self, class: &str, fields: &Value) -> Result<()> {
        let names = ["group-id", "thread-group", "id"].map(|field| fields[field].text());
        let mut inferiors = self.inferiors.iter_mut();
        let Some((&rank, inferior)) = inferiors.find(|(_, it)| names.contains(&it.group.as_str()))
        else {
            return Ok(());
        };
        let id = &fields["id"];
        if class.starts_with("library-") {
            inferior.code = Default::default();
        }
        match (class, id.number::<ThreadId>()) {
            ("thread-exited", Some(thread)) => {
                inferior.threads.remove(&thread);
                if inferior.thread == thread {
                    inferior.goal = Goal::Run;
                }
                inferior.settle();
            }
            ("thread-group-exited", _) => inferior.phase = Phase::Exited,
            ("library-loaded", _) => _ = inferior.libraries.insert(id.text().to_owned(), false),
            ("library-unloaded", _) => _ = inferior.libraries.remove(id.text()),
            _ => {}
        }
        self.mode.note(self, rank, class, fields)
    }

    fn on_stop(&mut self, event: &Value) -> Result<()> {
        let hits = self.breakpoints.take_pending();
        let Some(thread) = event["thread-id"].number() else { return Ok(()) };
        let mut inferiors = self.inferiors.iter_mut();
        let Some((&rank, inferior)) = inferiors.find(|(_, it)| it.threads.contains_key(&thread))
        else {
            return Ok(());
        };
        // A call in an expression may report a stop of a thread that never really left.
        if inferior.threads.insert(thread, Thread::Stopped) == Some(Thread::Stopped) {
            return Ok(());
        }
        let phase = inferior.phase.clone();
        let sifted = self.hear_sieve(rank, thread, event)?;
        let is_alarm = self.hear_alarm(rank, thread, event, sifted.is_some())? && sifted.is_none();
        let (hits, event) = sifted.unwrap_or_else(|| (hits, event.clone()));
        let (numbers, event) = (hits.numbers(), &event);
        let mut verdict =
            if is_alarm { Verdict::default() } else { self.judge(rank, thread, hits, event)? };
        let inferior = self.inferior(rank)?;
        let is_free = verdict.reason.is_none() && phase == Phase::Running && inferior.runs_freely();
        let is_main = inferior.threads.keys().next() == Some(&thread);
        let outlook = match verdict.checkpoints[..] {
            [] if is_free => Outlook::RunsFreely,
            [_] if is_free && is_main && inferior.goal == Goal::Run => Outlook::IsChecked,
            _ => Outlook::Other,
        };
        for number in numbers {
            self.sift(number, (rank, thread), &event["frame"], outlook)?;
        }
        let is_leader = self.inferior(rank)?.thread == thread;

        let mut onward = "-exec-continue".to_owned();
        let was_interrupted = event["signal-name"] == "0" || event["reason"].is_null();
        if is_leader && verdict.reason.is_none() && !(was_interrupted && phase != Phase::Running) {
            match self.next_move(rank, event["reason"] == "end-stepping-range")? {
                Move::Go(command) => onward = command,
                Move::Arrived(Reason::Returned { .. }) => {
                    let value = event["return-value"].as_str().map(shorten_floats);
                    verdict.reason = Some(Reason::Returned { value });
                }
                Move::Arrived(reason) => verdict.reason = Some(reason),
            }
        }

        let checkpoints = verdict.checkpoints;
        let is_news = match &phase {
            Phase::Running => true,
            Phase::Halting(stop) | Phase::Held(stop) => {
                matches!(stop.reason, Reason::Paused | Reason::Checkpoint)
            }
            Phase::Stopped(_) | Phase::Exited => false,
        };
        match verdict.reason {
            Some(reason) if is_news && verdict.at_entry && phase == Phase::Running => {
                self.enter_function(rank, thread, Stop { reason, checkpoints })?;
            }
            Some(reason) if is_news => self.arrive(rank, thread, Stop { reason, checkpoints })?,
            None if is_news && !checkpoints.is_empty() => {
                let stop = Stop { reason: Reason::Checkpoint, checkpoints };
                let inferior = self.inferior(rank)?;
                if !is_leader {
                    inferior.select(thread);
                    inferior.goal = Goal::Run;
                }
                let halting = matches!(phase, Phase::Halting(_));
                inferior.phase = if halting { Phase::Halting(stop) } else { Phase::Held(stop) };
            }
            None if matches!(phase, Phase::Running | Phase::Held(_)) => {
                self.go(rank, thread, &onward)?;
            }
            _ => {}
        }
        self.inferior(rank)?.settle();
        Ok(())
    }

    /// A breakpoint on a Fortran procedure goes on to its first statement.
    fn enter_function(&mut self, rank: Rank, thread: ThreadId, stop: Stop) -> Result<()> {
        self.inferior(rank)?.select(thread);
        if !self.stack(rank)?.first().is_some_and(crate::fortran::is_in_head) {
            return self.arrive(rank, thread, stop);
        }
        let goal = self.line_goal(rank, false, stop.reason)?;
        self.pursue(rank, goal)
    }
}
