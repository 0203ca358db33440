//! Attaching, stopping and going, where all of a rank's threads do so together.

use std::time::{Duration, Instant};

use haloscope_base::{Rank, RankSet};
use haloscope_binary::Vendor;
use haloscope_inspection::{Breakpoint, Frame, Placement, Reason, Stop};
use serde_json::Value;

use crate::breakpoints::{Entry, THREAD_SOUGHT};
use crate::command::{ThreadId, split_level, with_options};
use crate::error::unless_refused;
use crate::goal::Goal;
use crate::inferior::{Inferior, Phase, Thread};
use crate::mi::{Field, quote};
use crate::mode::Mode;
use crate::vendor::{Focus, InKernel, cuda, rocm};
use crate::{Debugger, Error, Result, Status};

const STEP_TURN: Duration = Duration::from_secs(5);
/// Enough to leave the kernel. After that the rank may wait for the others.
const RUN_TURN: Duration = Duration::from_millis(400);

/// Halting a GPU that is full of threads takes seconds.
const DEVICE_HALT: Duration = Duration::from_secs(10);

pub(crate) struct Alone;

impl Mode for Alone {
    fn attach(&self, debugger: &mut Debugger, rank: Rank, pid: u32) -> Result<()> {
        let inferior = Inferior::new(pid, "i1".into(), Reason::Paused.into());
        debugger.inferiors.insert(rank, Inferior { is_anchored: false, ..inferior });
        // cuda-gdb 13.0 crashes if its command has returned before it has joined a driver that is
        // already running. `with` makes the command wait.
        let command = format!("-interpreter-exec console \"with confirm off -- attach {pid}\"");
        match debugger.gdb.run(&command) {
            Err(Error::Refused(cause)) => return Err(Error::CannotAttach { rank, cause }),
            other => other?,
        };
        let threads = self.host_threads(debugger, rank)?;
        debugger.await_halts()?;
        let focus = match debugger.engine.vendor {
            Some(Vendor::Nvidia) => {
                unless_refused(debugger.gdb.run("-cuda-focus-query device kernel block thread"))?
            }
            _ => None,
        };
        let inferior = debugger.inferior(rank)?;
        inferior.select(threads.first().copied().unwrap_or(inferior.thread));
        inferior.kernel = focus.as_ref().and_then(Focus::of).map(InKernel::new);
        // The agent may have paused it with a signal.
        inferior.signal(libc::SIGCONT);
        Ok(())
    }

    fn can_revive(&self) -> bool {
        // A driver does not take a second debugger in the place of one that never let go.
        false
    }

    fn insert(
        &self,
        debugger: &mut Debugger,
        breakpoint: &Breakpoint,
        ranks: RankSet,
        place: &str,
    ) -> Result<Vec<Placement>> {
        ranks.first().map_or(Ok(Vec::new()), |rank| debugger.insert_alone(breakpoint, rank, place))
    }

    fn prepare(&self, debugger: &mut Debugger, rank: Rank) -> Result<()> {
        // A motion from inside a kernel belongs to one thread, so the others pass breakpoints unnoticed.
        let goal = debugger.inferior(rank)?.goal.clone();
        if goal != Goal::Sought {
            debugger.remove(THREAD_SOUGHT)?;
        }
        let is_muted = goal != Goal::Run && debugger.inferior(rank)?.kernel.is_some();
        let entries =
            debugger.breakpoints.entries.iter().filter(|(_, it)| !it.on_device.is_empty());
        let numbers: Vec<String> = entries.map(|(number, _)| number.to_string()).collect();
        if !numbers.is_empty() {
            let verb = if is_muted { "disable" } else { "enable" };
            debugger.gdb.run(&format!("-break-{verb} {}", numbers.join(" ")))?;
        }
        Ok(())
    }

    fn moved_singly(&self, _: &mut Debugger, _: Rank) -> Result<Vec<ThreadId>> {
        Ok(Vec::new())
    }

    fn aim(
        &self,
        debugger: &mut Debugger,
        rank: Rank,
        thread: ThreadId,
        command: &str,
    ) -> Result<(String, Vec<ThreadId>)> {
        let (bare, level) = split_level(command);
        let command = match (debugger.inferior(rank)?.kernel, debugger.host_level(rank, level)?) {
            (None, _) => with_options(command, &format!("--thread {thread}")),
            (Some(kernel), None) => kernel.focus.aim(&mut debugger.gdb, &bare, level)?,
            // The focus stays on the device, whose warps must first get off their breakpoints.
            (Some(kernel), Some(_)) => {
                debugger.await_at(rank, level + 1, "1")?;
                kernel.focus.aim(&mut debugger.gdb, "-exec-continue", 0)?
            }
        };
        Ok((command, debugger.inferior(rank)?.threads.keys().copied().collect()))
    }

    fn interrupt(&self, debugger: &mut Debugger, rank: Rank) -> Result<()> {
        if matches!(debugger.inferior(rank)?.phase, Phase::Halting(_)) {
            debugger.gdb.send("-exec-interrupt")?;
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
        if waited < DEVICE_HALT { Ok(()) } else { debugger.halt(rank, stop) }
    }

    fn stop_of(&self, debugger: &mut Debugger, report: Value) -> Result<Option<Value>> {
        // The thread that is named is then the only one that still counts as running. A signal is left
        // only if it is a fault of the GPU's.
        let Some(rank) = debugger.live_ranks().first() else { return Ok(None) };
        let inferior = debugger.inferior(rank)?;
        let was_running = inferior.threads.values().any(|&thread| thread == Thread::Running);
        if !was_running || report["reason"].text().starts_with("exited") {
            return Ok(None);
        }
        let (focus, mut event) = (Focus::of(&report), report);
        let is_fault =
            focus.is_some() && !["", "0", "SIGINT"].contains(&event["signal-name"].text());
        let is_signal = event["reason"] == "signal-received";
        if is_fault {
            event["signal-name"] = fault(&event).into();
        } else if is_signal {
            event["signal-name"] = "0".into();
        }
        // Any thread may get a signal, or the driver's news of a kernel.
        let named = event["thread-id"].number().filter(|_| focus.is_none() && !is_signal);
        let known = [named, Some(inferior.thread), inferior.threads.keys().next().copied()];
        let thread = known.into_iter().flatten().find(|it| inferior.threads.contains_key(it));
        let Some(thread) = thread else { return Ok(None) };
        inferior.threads.values_mut().for_each(|state| *state = Thread::Stopped);
        let stepped = std::mem::replace(&mut inferior.kernel, focus.map(InKernel::new));
        inferior.select(inferior.thread);

        if let (Some(InKernel { focus: Focus::Cuda(stepped), .. }), Some(now)) = (stepped, focus)
            && now != Focus::Cuda(stepped)
            && event["reason"] == "end-stepping-range"
        {
            debugger.follow_step(rank, stepped)?;
            event["reason"] = "turned-away".into();
        }
        debugger.inferior(rank)?.threads.insert(thread, Thread::Running);
        event["thread-id"] = thread.to_string().into();
        Ok(Some(event))
    }

    fn note(&self, debugger: &mut Debugger, rank: Rank, class: &str, fields: &Value) -> Result<()> {
        let Ok(inferior) = debugger.inferior(rank) else { return Ok(()) };
        match (class, fields["id"].number()) {
            ("thread-created", Some(thread)) => {
                let state = inferior.threads.values().next().copied().unwrap_or(Thread::Running);
                inferior.threads.insert(thread, state);
            }
            // cuda-gdb may fail in the driver at a rank's exit, and then not report that.
            ("thread-exited", _) if inferior.threads.is_empty() => inferior.phase = Phase::Exited,
            // It reads all symbols, to find its driver's among them.
            ("library-loaded", _) => {
                _ = inferior.libraries.insert(fields["id"].text().to_owned(), true)
            }
            _ => {}
        }
        Ok(())
    }

    fn review(&self, debugger: &mut Debugger, breakpoint: &Value) -> Result<()> {
        debugger.check_condition(breakpoint)
    }

    fn is_astray(&self, debugger: &mut Debugger, rank: Rank) -> Result<bool> {
        // Until the device has the kernel, its breakpoint sits on some line of the host's.
        Ok(debugger.inferior(rank)?.kernel.is_none())
    }

    fn host_threads(&self, debugger: &mut Debugger, _: Rank) -> Result<Vec<ThreadId>> {
        let all = debugger.gdb.run("-thread-info")?;
        let host = all["threads"].items().iter().filter(|thread| !rocm::is_wave(thread));
        let mut threads: Vec<ThreadId> = host.filter_map(|thread| thread["id"].number()).collect();
        threads.sort_unstable();
        Ok(threads)
    }

    fn run_batch(
        &self,
        debugger: &mut Debugger,
        commands: &[(Rank, String)],
    ) -> Vec<Result<Value>> {
        // In a kernel, each command takes another to select its frame.
        commands.iter().map(|(rank, command)| debugger.mi(*rank, command)).collect()
    }
}

impl Debugger {
    /// cuda-gdb has turned to another thread and called that the step. It does so when the stepped
    /// one ends.
    fn follow_step(&mut self, rank: Rank, stepped: cuda::Focus) -> Result<()> {
        if stepped.select(&mut self.gdb)? {
            self.inferior(rank)?.kernel = Some(InKernel::new(Focus::Cuda(stepped)));
            return Ok(());
        }
        let (stack, kernel) = (self.stack(rank)?, self.inferior(rank)?.kernel);
        let host = &stack[kernel.map_or(0, |kernel| kernel.frames)..];
        let depth = host.iter().position(Frame::is_user).map(|level| host.len() - level);
        let out = depth.map(|depth| Goal::Out { depth, arrival: Reason::Stepped });
        self.inferior(rank)?.goal = out.unwrap_or(Goal::Run);
        Ok(())
    }

    /// Runs on to this place in the thread for which `condition` holds, or else to the launch's end.
    pub(super) fn run_on_to(&mut self, rank: Rank, condition: &str) -> Result<()> {
        let (stack, kernel) = (self.stack(rank)?, self.inferior(rank)?.kernel);
        let frames = kernel.map_or(0, |kernel| kernel.frames);
        let own =
            |levels: std::ops::Range<usize>| levels.into_iter().find(|&it| stack[it].is_user());
        let places = [(own(0..frames).or(Some(0)), condition), (own(frames..stack.len()), "1")];
        self.remove(THREAD_SOUGHT)?;
        for (level, condition) in places.into_iter().filter_map(|(at, it)| Some((at?, it))) {
            self.await_at(rank, level, condition)?;
        }
        self.take_turn(rank, Goal::Sought)
    }

    /// Plants a breakpoint for this motion alone, at the place where a frame goes on.
    fn await_at(&mut self, rank: Rank, level: usize, condition: &str) -> Result<()> {
        let frame = self.mi(rank, &format!("-stack-info-frame --frame {level}"))?;
        let (condition, address) = (quote(condition), frame["frame"]["addr"].text());
        let made = self.gdb.run(&format!("-break-insert -c {condition} *{address}"))?;
        let number = made["bkpt"]["number"].number().unwrap_or_default();
        self.breakpoints.entries.insert(number, Entry::new(THREAD_SOUGHT, rank.into()));
        Ok(())
    }

    /// Pursues a goal, and waits a while if that is from inside a kernel. NVIDIA's driver loses
    /// warps, and then hangs, when several cuda-gdbs move theirs on one GPU at once.
    pub(crate) fn take_turn(&mut self, rank: Rank, goal: Goal) -> Result<()> {
        let turn = if goal == Goal::Run { RUN_TURN } else { STEP_TURN };
        let is_in_cuda = matches!(self.kernel_focus(rank)?, Some(Focus::Cuda(_)));
        self.pursue(rank, goal)?;
        let deadline = Instant::now() + turn;
        while is_in_cuda
            && self.status(rank) == Some(Status::Running)
            && let Some(record) = self.gdb.next_event(deadline)?
        {
            self.handle(record)?;
        }
        Ok(())
    }
}

/// The device runs on a little after a fault, and cuda-gdb tells where it really was.
fn fault(stop: &Value) -> String {
    let place = match (stop["filename"].text(), stop["line"].text()) {
        ("", _) | (_, "") => String::new(),
        (file, line) => format!(" at {}:{line}", file.rsplit('/').next().unwrap_or(file)),
    };
    format!("the kernel faulted{place} ({})", stop["signal-meaning"].text())
}
