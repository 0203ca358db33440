//! Commands and expressions in a stopped rank.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use haloscope_base::{Language, Rank, process};
use haloscope_inspection::{Change, Reading, shorten_floats};
use serde_json::Value;

use crate::command::{ThreadId, language_option, split_level, with_options};
use crate::fortran::{self, spelled};
use crate::gdb::PATIENCE;
use crate::mi::{Field, quote};
use crate::{Debugger, Error, Result};

/// A function called by an expression may wait for a rank that is stopped.
const LONGEST_CALL: Duration = Duration::from_secs(5);
/// Long enough that an ordinary command ends by itself, and is not broken into.
const LOOK_UP_EVERY: Duration = Duration::from_secs(1);

/// Set from another thread, it cuts short the user's own commands and calls until it is cleared.
pub static ABANDON: AtomicBool = AtomicBool::new(false);

impl Debugger {
    /// Runs an MI command on the rank's selected thread, and gives the fields of its answer.
    /// The command may carry `--frame` and `--language`. It must not set the rank going.
    pub fn mi(&mut self, rank: Rank, command: &str) -> Result<Value> {
        let run = |this: &mut Debugger| {
            let command = this.on_thread(rank, command)?;
            this.gdb.run(&command)
        };
        match command.starts_with("-data-evaluate-expression") {
            true => self.truthfully(rank, split_level(command).1, run),
            false => run(self),
        }
    }

    /// As [`Debugger::mi`], for what the command prints.
    pub fn printed(&mut self, rank: Rank, command: &str) -> Result<String> {
        self.mi(rank, command)?;
        Ok(std::mem::take(&mut self.gdb.console))
    }

    /// Sends all the commands before it waits for the first answer.
    pub fn mi_batch(&mut self, commands: &[(Rank, String)]) -> Vec<Result<Value>> {
        self.mode.run_batch(self, commands)
    }

    /// As [`Debugger::mi`], in the selected frame and its language.
    pub fn mi_in_frame(&mut self, rank: Rank, command: &str) -> Result<Value> {
        let command = self.in_frame(rank, command)?;
        self.gdb.run(&command)
    }

    /// An expression's value in the selected frame, as gdb writes it.
    pub fn evaluate(&mut self, rank: Rank, expression: &str) -> Result<String> {
        let is_fortran = self.selected_frame(rank)?.language() == Language::Fortran;
        let command = match fortran::component_in_cpp(expression).filter(|_| is_fortran) {
            Some(component) => {
                format!("-data-evaluate-expression --language c++ {}", quote(&component))
            }
            None => format!("-data-evaluate-expression {}", self.argument(rank, expression)?),
        };
        let level = self.selected_level(rank)?;
        let answer = self.truthfully(rank, level, |this| this.mi_calling(rank, &command))?;
        Ok(answer["value"].text().to_owned())
    }

    /// An expression for the selected frame, as an argument of a command.
    pub(crate) fn argument(&mut self, rank: Rank, expression: &str) -> Result<String> {
        let frame = self.selected_frame(rank)?;
        Ok(quote(&spelled(expression, frame.language(), &frame.function)))
    }

    /// Runs a command of gdb's own language in the selected frame, and gives what it printed.
    pub fn console(&mut self, rank: Rank, command: &str) -> Result<String> {
        let assigns = self.has_effects(rank, command)?;
        let command = format!("-interpreter-exec console {}", quote(command));
        let level = self.selected_level(rank)?;
        self.truthfully(rank, level, |this| {
            let command = this.in_frame(rank, &command)?;
            this.run_patiently(rank, &command)
        })?;
        // It may have changed a register or a return address.
        self.inferior(rank)?.stack = None;
        if assigns {
            self.inferior(rank)?.change = Some(Change::Assigned);
        }
        Ok(std::mem::take(&mut self.gdb.console))
    }

    /// Runs a command whose expression may call the program's functions.
    pub(crate) fn mi_calling(&mut self, rank: Rank, command: &str) -> Result<Value> {
        let answer = self.mi_without_calls(rank, command);
        if !matches!(&answer, Err(Error::Refused(cause)) if cause.contains("may-call-functions")) {
            return answer;
        }
        let command = self.in_frame(rank, command)?;
        self.run_unbroken(rank, &command)
    }

    /// With all breakpoints off, since one inside a call would strand the rank there.
    pub(crate) fn run_unbroken(&mut self, rank: Rank, command: &str) -> Result<Value> {
        // A rank that runs meanwhile must not miss those that it shares.
        let is_alone = self
            .inferiors
            .iter()
            .all(|(&other, it)| other == rank || it.status() != crate::Status::Running);
        let off =
            self.breakpoints.entries.iter().filter(|(_, it)| is_alone || it.ranks == rank.into());
        let numbers: Vec<String> = off.map(|(number, _)| number.to_string()).collect();
        let switch = |verb: &str| format!("-break-{verb} {}", numbers.join(" "));
        if numbers.is_empty() {
            return self.run_patiently(rank, command);
        }
        self.gdb.run(&switch("disable"))?;
        let answer = self.run_patiently(rank, command);
        self.gdb.run(&switch("enable"))?;
        answer
    }

    pub(crate) fn mi_without_calls(&mut self, rank: Rank, command: &str) -> Result<Value> {
        let command = self.in_frame(rank, command)?;
        self.gdb.send("-gdb-set may-call-functions off")?;
        let token = self.gdb.send(&command)?;
        self.gdb.send("-gdb-set may-call-functions on")?;
        self.gdb.answer(token)
    }

    /// Evaluates at the place where a thread has just stopped, with no need for its stack.
    pub(crate) fn read_in(
        &mut self,
        rank: Rank,
        thread: ThreadId,
        frame: &Value,
        typed: &str,
    ) -> Result<Reading> {
        let language = Language::of_file(frame["file"].text());
        let (option, text) =
            (language_option(language), quote(&spelled(typed, language, frame["func"].text())));
        let command = format!("-data-evaluate-expression --frame 0 {option} {text}");
        let answer = self.truthfully(rank, 0, |this| {
            let command = match this.inferior(rank)?.kernel {
                Some(kernel) => this.in_kernel(rank, kernel, &command)?,
                None => with_options(&command, &format!("--thread {thread}")),
            };
            this.gdb.run(&command)
        });
        match answer {
            Err(Error::Refused(cause)) => Ok(Reading::Unreadable(cause)),
            Ok(answer) if is_bare_reference(answer["value"].text()) => {
                self.read_in(rank, thread, frame, &format!("*&({typed})"))
            }
            other => Ok(Reading::Value(shorten_floats(other?["value"].text()))),
        }
    }

    fn run_patiently(&mut self, rank: Rank, command: &str) -> Result<Value> {
        self.off_the_clock(rank, |this| this.run_within_limits(rank, command))
    }

    /// Interrupts a call that does not come back; gdb then unwinds it.
    fn run_within_limits(&mut self, rank: Rank, command: &str) -> Result<Value> {
        let is_abandoned = || ABANDON.load(Ordering::Relaxed);
        if is_abandoned() {
            return Err(Error::Refused("interrupted".into()));
        }
        let (pid, started) = (self.inferior(rank)?.pid, Instant::now());
        let token = self.gdb.send(command)?;
        loop {
            if let Some(answer) = self.gdb.answer_within(token, LOOK_UP_EVERY) {
                return answer;
            }
            if started.elapsed() > PATIENCE {
                return Err(self.gdb.give_up());
            }
            if (is_abandoned() || started.elapsed() > LONGEST_CALL) && has_running_thread(pid) {
                break;
            }
            if is_abandoned() {
                self.gdb.interrupt();
            }
        }
        self.inferior(rank)?.signal(libc::SIGINT);
        let answer = self.gdb.answer(token);
        self.gdb.forget_interrupt();
        answer.map_err(|error| match error {
            Error::Refused(_) => Error::Refused(format!(
                "a function that it calls had not returned after {} s, and was abandoned",
                LONGEST_CALL.as_secs()
            )),
            other => other,
        })
    }

    pub(crate) fn on_thread(&mut self, rank: Rank, command: &str) -> Result<String> {
        let inferior = self.stopped(rank)?;
        match inferior.kernel {
            Some(kernel) => self.in_kernel(rank, kernel, command),
            None => Ok(with_options(command, &format!("--thread {}", inferior.thread))),
        }
    }

    fn in_frame(&mut self, rank: Rank, command: &str) -> Result<String> {
        let (level, language) = (self.selected_level(rank)?, self.selected_frame(rank)?.language());
        self.load_printers(rank, language)?;
        let language =
            if command.contains(" --language ") { "" } else { language_option(language) };
        self.on_thread(rank, &with_options(command, &format!("--frame {level} {language}")))
    }
}

pub(crate) fn is_bare_reference(value: &str) -> bool {
    value.strip_prefix("@0x").is_some_and(|rest| rest.chars().all(|it| it.is_ascii_hexdigit()))
}

/// Tells a call that is under way from a gdb that is merely slow.
fn has_running_thread(pid: u32) -> bool {
    let threads = process::of(pid).and_then(|it| it.tasks().ok()).into_iter().flatten().flatten();
    threads.flat_map(|thread| thread.stat()).any(|status| status.state != 't')
}
