//! The gdb process: commands go in, and answers and events come out.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::mi::{self, Field, Record};
use crate::{Engine, Error, Result, preload};

/// A gdb that is silent for this long has hung. Reading the symbols of a large program is slow.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);
const LONGEST_CONSOLE: usize = 64 * 1024;

const HOST_SETTINGS: &[&str] = &[
    // In all-stop mode the first rank to reach a breakpoint would halt the others.
    "non-stop on",
    // Most of gdb's time and memory would go on libraries that nobody looks into.
    "auto-solib-add off",
];
const SETTINGS: &[&str] = &[
    "mi-async on",
    "debug-file-directory",
    "print thread-events off",
    "print inferior-events off",
    "print frame-arguments none",
    "print symbol-loading off",
    "print static-members off",
    "confirm off",
    "pagination off",
    "width 0",
    "unwindonsignal on",
    "host-charset UTF-8",
];

/// Called from another thread when gdb has something to say.
pub type Wake = Arc<dyn Fn() + Send + Sync>;

pub(crate) struct Gdb {
    child: Child,
    input: ChildStdin,
    output: Receiver<Record>,
    /// It has a language `hip`, which is C++ with `threadIdx` and its like.
    has_hip: bool,
    /// Events that came while a command was awaited.
    backlog: VecDeque<Record>,
    /// What the last command printed.
    pub console: String,
    pub has_died: bool,
    last_token: u64,
}

impl Gdb {
    pub fn start(engine: &Engine, wake: Wake) -> Result<Gdb> {
        let no_gdb = |cause: String| Error::NoGdb { program: engine.program.clone(), cause };
        let mut command = Command::new(&engine.program);
        command.args(["--nx", "--quiet", "--interpreter=mi3"]).env_remove("DEBUGINFOD_URLS");
        // Containers often set it, and gdb's Python then has gdb write its answers a byte at a time.
        command.env_remove("PYTHONUNBUFFERED");
        // Its messages are parsed, and end up in reports.
        command.env("LC_ALL", "C.UTF-8").env_remove("LANGUAGE");
        if engine.vendor.is_none() {
            preload::add_to(&mut command);
        }
        // Its own group keeps a terminal's Ctrl-C away from it.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0);
        let mut child = command.spawn().map_err(|error| no_gdb(error.to_string()))?;
        let input = child.stdin.take().expect("it is piped");
        let lines = BufReader::new(child.stdout.take().expect("it is piped")).split(b'\n');
        let (sender, output) = mpsc::channel();
        std::thread::spawn(move || {
            for mut line in lines.map_while(std::io::Result::ok) {
                line.push(b'\n');
                let record = mi::parse(&line);
                let is_urgent = matches!(&record, Record::Event { class, .. }
                    if class == "stopped" || class.starts_with("thread-"));
                if sender.send(record).is_ok() && is_urgent {
                    wake();
                }
            }
            drop(sender);
            wake();
        });
        let mut gdb = Gdb {
            child,
            input,
            output,
            backlog: VecDeque::new(),
            console: String::new(),
            has_died: false,
            has_hip: false,
            last_token: 0,
        };
        gdb.configure(engine).map_err(|error| no_gdb(error.to_string()))?;
        Ok(gdb)
    }

    fn configure(&mut self, engine: &Engine) -> Result<()> {
        let own = if engine.vendor.is_some() { &[] } else { HOST_SETTINGS };
        for setting in SETTINGS.iter().chain(own) {
            self.run(&format!("-gdb-set {setting}"))?;
        }
        if engine.vendor == Some(haloscope_binary::Vendor::Amd) {
            self.has_hip =
                crate::error::unless_refused(self.run("-gdb-set language hip"))?.is_some();
            self.run("-gdb-set language auto")?;
        }
        // Signals are the program's business: a fatal one ends up in the freezer's handler. The
        // debugger sends SIGSTOP itself, to anchor a stopped rank. A GPU's faults come as signals.
        let others = engine.vendor.is_none().then_some("all nostop noprint pass");
        for rule in others.into_iter().chain(["SIGSTOP SIGCONT nostop noprint", "SIGSTOP nopass"]) {
            self.run(&format!("-interpreter-exec console \"handle {rule}\""))?;
        }
        Ok(())
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn run(&mut self, command: &str) -> Result<Value> {
        let token = self.send(command)?;
        self.answer(token)
    }

    pub fn send(&mut self, command: &str) -> Result<u64> {
        if command.contains(['\n', '\r']) {
            return Err(Error::Refused("a command for gdb must be one line".into()));
        }
        self.console.clear();
        self.last_token += 1;
        let language = if self.has_hip { " --language hip " } else { " --language c++ " };
        let line =
            format!("{}{}\n", self.last_token, command.replacen(" --language c++ ", language, 1));
        self.input.write_all(line.as_bytes()).map_err(|_| self.give_up())?;
        Ok(self.last_token)
    }

    /// Answers must be taken in the order of their commands.
    pub fn answer(&mut self, token: u64) -> Result<Value> {
        self.answer_within(token, PATIENCE).unwrap_or_else(|| Err(self.give_up()))
    }

    pub fn answer_within(&mut self, wanted: u64, limit: Duration) -> Option<Result<Value>> {
        let deadline = Instant::now() + limit;
        loop {
            match self.receive(deadline).transpose()? {
                Err(error) => return Some(Err(error)),
                Ok(Record::Result { token, class, fields }) if token == Some(wanted) => {
                    let refusal = || Error::Refused(fields["msg"].text().to_owned());
                    return Some(if class == "error" { Err(refusal()) } else { Ok(fields) });
                }
                Ok(Record::Console(text)) if self.console.len() < LONGEST_CONSOLE => {
                    self.console.push_str(&text);
                }
                Ok(record @ (Record::Event { .. } | Record::Log(_))) => {
                    self.backlog.push_back(record);
                }
                Ok(_) => {}
            }
        }
    }

    /// The next record that answers no command, if one comes before the deadline.
    pub fn next_event(&mut self, deadline: Instant) -> Result<Option<Record>> {
        self.backlog.pop_front().map_or_else(|| self.receive(deadline), |record| Ok(Some(record)))
    }

    /// A thread's next stop, or `None` if it ends. All other events keep their order.
    pub fn await_stop(&mut self, thread: u32) -> Result<Option<Value>> {
        let (deadline, mut seen) = (Instant::now() + PATIENCE, 0);
        let is_its = |field: &Value| field.number() == Some(thread);
        loop {
            match self.backlog.get_mut(seen) {
                Some(Record::Event { class, fields })
                    if class == "stopped" && is_its(&fields["thread-id"]) =>
                {
                    let stop = fields.take();
                    self.backlog.remove(seen);
                    return Ok(Some(stop));
                }
                Some(Record::Event { class, fields })
                    if class == "thread-exited" && is_its(&fields["id"]) =>
                {
                    return Ok(None);
                }
                Some(_) => seen += 1,
                None => {
                    let record = self.receive(deadline)?.ok_or_else(|| self.give_up())?;
                    self.backlog.push_back(record);
                }
            }
        }
    }

    /// Drops the stop that has ended a call. Read after the rank is set going, it would halt that.
    pub fn forget_interrupt(&mut self) {
        self.backlog.retain(
            |it| !matches!(it, Record::Event { fields, .. } if fields["signal-name"] == "SIGINT"),
        );
    }

    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// As Ctrl-C does: it reaches the command that gdb is at, and any program that this has started.
    pub fn interrupt(&self) {
        // SAFETY: `killpg` takes no pointers, and the group is that of our own child.
        unsafe { libc::killpg(self.child.id() as libc::pid_t, libc::SIGINT) };
    }

    /// Ends a gdb that has hung, so that a new one can take its place.
    pub fn give_up(&mut self) -> Error {
        // It may be dead already.
        let _ = self.child.kill();
        let _ = self.child.wait();
        self.has_died = true;
        Error::GdbDied
    }

    fn receive(&mut self, deadline: Instant) -> Result<Option<Record>> {
        match self.output.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(record) => Ok(Some(record)),
            Err(RecvTimeoutError::Timeout) => Ok(None),
            Err(RecvTimeoutError::Disconnected) => Err(self.give_up()),
        }
    }
}

impl Drop for Gdb {
    fn drop(&mut self) {
        self.give_up();
    }
}
