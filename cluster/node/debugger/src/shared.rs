//! One gdb for all ranks of a node, in non-stop mode.

use std::time::Duration;

use haloscope_base::{Rank, RankSet, process};
use haloscope_inspection::{Breakpoint, Placement, Reason, Stop};
use serde_json::Value;

use crate::breakpoints::{Entry, LIBRARY_LOADED};
use crate::command::{ThreadId, with_options};
use crate::control::ASK_AGAIN_AFTER;
use crate::inferior::{Inferior, Phase, Thread};
use crate::mi::Field;
use crate::mode::Mode;
use crate::{Debugger, Error, Result};

pub(crate) struct Shared;

impl Mode for Shared {
    fn attach(&self, debugger: &mut Debugger, rank: Rank, pid: u32) -> Result<()> {
        let was_stopped =
            process::of(pid).and_then(|it| it.stat().ok()).is_some_and(|it| it.state == 'T');
        let group = debugger.gdb.run("-add-inferior")?["inferior"].text().to_owned();
        let command = format!("-target-attach --thread-group {group} {pid}");
        debugger.inferiors.insert(rank, Inferior::new(pid, group, Reason::Paused.into()));
        if let Err(error) = debugger.gdb.run(&command) {
            debugger.inferiors.remove(&rank);
            let Error::Refused(cause) = error else { return Err(error) };
            return Err(Error::CannotAttach { rank, cause });
        }
        debugger.await_halts()?;
        // Their kernels are loaded at the first launch, and breakpoints must follow them there.
        let loads_kernels = |it: &String| it.contains("/libsycl") || it.contains("/libomptarget");
        if debugger.inferior(rank)?.libraries.keys().any(loads_kernels) {
            debugger.gdb.run("-gdb-set auto-solib-add on")?;
        }
        if was_stopped {
            // Ends the stop by signal, which takes the new anchor with it.
            let inferior = debugger.inferior(rank)?;
            inferior.signal(libc::SIGCONT);
            inferior.signal(libc::SIGSTOP);
        }
        let context = debugger.inferior(rank)?.context();
        if let Some(number) =
            debugger.gdb.run(&format!("-catch-load {context} ."))?["bkpt"]["number"].number()
        {
            debugger.breakpoints.entries.insert(number, Entry::new(LIBRARY_LOADED, rank.into()));
        }
        debugger.read_own_libraries(rank)
    }

    fn can_revive(&self) -> bool {
        true
    }

    fn insert(
        &self,
        debugger: &mut Debugger,
        breakpoint: &Breakpoint,
        ranks: RankSet,
        place: &str,
    ) -> Result<Vec<Placement>> {
        debugger.insert_shared(breakpoint, ranks, place)
    }

    fn prepare(&self, _: &mut Debugger, _: Rank) -> Result<()> {
        Ok(())
    }

    fn moved_singly(&self, debugger: &mut Debugger, rank: Rank) -> Result<Vec<ThreadId>> {
        let threads = debugger.inferior(rank)?.threads.iter();
        Ok(threads
            .filter(|(_, state)| **state == Thread::Stopped)
            .map(|(&thread, _)| thread)
            .collect())
    }

    fn aim(
        &self,
        _: &mut Debugger,
        _: Rank,
        thread: ThreadId,
        command: &str,
    ) -> Result<(String, Vec<ThreadId>)> {
        Ok((with_options(command, &format!("--thread {thread}")), vec![thread]))
    }

    fn interrupt(&self, debugger: &mut Debugger, rank: Rank) -> Result<()> {
        // Asked by `--thread-group`, gdb misses a thread that it has paused for its own ends.
        for (thread, state) in debugger.inferior(rank)?.threads.clone() {
            if state == Thread::Running {
                // The stop is the answer that matters; waiting for gdb's would hold up the rest.
                debugger.gdb.send(&format!("-exec-interrupt --thread {thread}"))?;
            }
        }
        Ok(())
    }

    fn insist(
        &self,
        debugger: &mut Debugger,
        rank: Rank,
        stop: Stop,
        waited: Duration,
    ) -> Result<()> {
        if waited < ASK_AGAIN_AFTER {
            return Ok(());
        }
        let mut threads = debugger.inferior(rank)?.threads.clone();
        for (thread, state) in threads.iter_mut().filter(|(_, it)| **it == Thread::Running) {
            let info = debugger.gdb.run(&format!("-thread-info {thread}"))?;
            if info["threads"][0]["state"] == "stopped" {
                *state = Thread::Stopped;
            }
        }
        // A stop that gdb has reported in the meantime must be seen as one.
        if !debugger.gdb.has_backlog() {
            debugger.inferior(rank)?.threads = threads;
            debugger.halt(rank, stop)?;
        }
        Ok(())
    }

    fn stop_of(&self, _: &mut Debugger, report: Value) -> Result<Option<Value>> {
        Ok(Some(report))
    }

    fn note(&self, debugger: &mut Debugger, rank: Rank, class: &str, fields: &Value) -> Result<()> {
        let ("thread-created", Some(thread)) = (class, fields["id"].number()) else {
            return Ok(());
        };
        let Ok(inferior) = debugger.inferior(rank) else { return Ok(()) };
        // One that is born during a halt has missed the request. An attach stops its own.
        let attached = inferior.threads.contains_key(&inferior.thread);
        inferior.threads.insert(thread, Thread::Running);
        match inferior.phase.clone() {
            Phase::Halting(stop) if attached => debugger.halt(rank, stop),
            _ => Ok(()),
        }
    }

    fn review(&self, _: &mut Debugger, _: &Value) -> Result<()> {
        Ok(())
    }

    fn is_astray(&self, _: &mut Debugger, _: Rank) -> Result<bool> {
        Ok(false)
    }

    fn host_threads(&self, debugger: &mut Debugger, rank: Rank) -> Result<Vec<ThreadId>> {
        Ok(debugger.stopped(rank)?.threads.keys().copied().collect())
    }

    fn run_batch(
        &self,
        debugger: &mut Debugger,
        commands: &[(Rank, String)],
    ) -> Vec<Result<Value>> {
        // All are sent before the first answer is awaited.
        let send = |(rank, command): &(Rank, String)| {
            let command = debugger.on_thread(*rank, command)?;
            debugger.gdb.send(&command)
        };
        let tokens: Vec<Result<u64>> = commands.iter().map(send).collect();
        tokens.into_iter().map(|token| debugger.gdb.answer(token?)).collect()
    }
}
