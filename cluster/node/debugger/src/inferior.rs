//! What the debugger knows of one rank's process.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use haloscope_base::Language;
use haloscope_binary::Vendor;
use haloscope_inspection::{Change, Frame, Stop};

use crate::code_map::CodeMap;
use crate::command::ThreadId;
use crate::engine::vendor_of;
use crate::goal::{Goal, Leg};
use crate::gpu::Loan;
use crate::vendor::InKernel;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Status {
    Running,
    Stopped(Stop),
    Exited,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Running,
    /// Its threads have been asked to stop.
    Halting(Stop),
    /// One thread is at a checkpoint. MPI's helper threads are left running, which is cheaper.
    Held(Stop),
    Stopped(Stop),
    Exited,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Thread {
    Running,
    Stopped,
}

pub(crate) struct Inferior {
    pub pid: u32,
    /// gdb's name for it, such as `i3`.
    pub group: String,
    pub phase: Phase,
    /// When its threads were last asked to stop.
    pub asked: Instant,
    /// The first is the main thread.
    pub threads: BTreeMap<ThreadId, Thread>,
    /// The thread that is looked at and stepped.
    pub thread: ThreadId,
    pub goal: Goal,
    /// The thread's stack, once it has been asked for at this stop.
    pub stack: Option<Vec<Frame>>,
    /// Python's part of it.
    pub python_stack: Option<Vec<Frame>>,
    /// The step that Python has been told of at this stop, and its frame.
    pub python_step: Option<(&'static str, usize)>,
    /// The rank's own.
    pub folder: Option<std::path::PathBuf>,
    /// The user's choice of frame at this stop.
    pub level: Option<usize>,
    /// Each shared library, and whether gdb has read its symbols.
    pub libraries: BTreeMap<String, bool>,
    pub code: Arc<CodeMap>,
    /// The address of the virtual GPU's state, if it has one, once it has been looked for.
    pub gpu_state: Option<Option<u64>>,
    pub loan: Option<Loan>,
    /// The languages whose scripts have been looked for.
    pub printers: Vec<Language>,
    /// Its breakpoints in GPU kernels are off for this motion.
    pub muted: bool,
    /// The GPU thread that this motion is about.
    pub stepper: Option<u32>,
    /// Whose real GPU its kernels are for.
    pub vendor: Option<Vendor>,
    /// Where it last stopped, if that was on a real GPU.
    pub kernel: Option<InKernel>,
    /// A signal keeps it in place if gdb dies.
    pub is_anchored: bool,
    pub change: Option<Change>,
}

impl Inferior {
    pub fn new(pid: u32, group: String, stop: Stop) -> Self {
        Inferior {
            pid,
            group,
            phase: Phase::Halting(stop),
            asked: Instant::now(),
            threads: BTreeMap::new(),
            thread: 0,
            goal: Goal::Run,
            stack: None,
            python_stack: None,
            python_step: None,
            folder: haloscope_base::process::variable(pid, haloscope_base::settings::RANK_DIR)
                .map(Into::into),
            level: None,
            libraries: BTreeMap::new(),
            code: Arc::default(),
            gpu_state: None,
            loan: None,
            printers: Vec::new(),
            muted: false,
            stepper: None,
            vendor: vendor_of(pid),
            kernel: None,
            is_anchored: true,
            change: None,
        }
    }

    /// A map that holds for these addresses.
    pub fn code_at(&mut self, addresses: impl IntoIterator<Item = u64>) -> Arc<CodeMap> {
        self.code = self.code.clone().renewed(self.pid, addresses.into_iter());
        self.code.clone()
    }

    pub fn status(&self) -> Status {
        match &self.phase {
            Phase::Running | Phase::Halting(_) => Status::Running,
            Phase::Held(stop) | Phase::Stopped(stop) => Status::Stopped(stop.clone()),
            Phase::Exited => Status::Exited,
        }
    }

    /// The option that makes a command apply to this process. With `--thread-group`, gdb 13 reads
    /// the memory of another, and for one thing concludes that all libraries have gone.
    pub fn context(&self) -> String {
        let stopped = self.threads.iter().find(|(_, state)| **state == Thread::Stopped);
        format!("--thread {}", stopped.map_or(self.thread, |(&thread, _)| thread))
    }

    /// Whether nothing but a breakpoint or an alarm is to stop it.
    pub fn runs_freely(&self) -> bool {
        !self.muted && matches!(self.goal, Goal::Run | Goal::Moment(_, Leg::ToTick))
    }

    /// Turns to a thread, and forgets what was seen of the last.
    pub fn select(&mut self, thread: ThreadId) {
        (self.thread, self.stack, self.python_stack, self.level) = (thread, None, None, None);
        self.python_step = None;
    }

    /// Completes a halt once the last thread has stopped.
    pub fn settle(&mut self) {
        let all_stopped = self.threads.values().all(|&thread| thread == Thread::Stopped);
        let (Phase::Halting(stop), Some(&main)) = (&self.phase, self.threads.keys().next()) else {
            return;
        };
        if all_stopped {
            self.phase = Phase::Stopped(stop.clone());
            if !self.threads.contains_key(&self.thread) {
                self.select(main);
            }
            // An anchor: the signal stays pending and gdb later swallows it, but if gdb dies it
            // keeps the rank exactly where it is.
            if self.is_anchored {
                self.signal(libc::SIGSTOP);
            }
        }
    }

    pub fn signal(&self, signal: libc::c_int) {
        // SAFETY: `kill` takes no pointers. A process that has just died needs no signal.
        unsafe { libc::kill(self.pid as libc::pid_t, signal) };
    }
}
