//! Real processes under a real gdb.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use haloscope_base::Rank;
use haloscope_debugger::{Debugger, Engine, Status};
use haloscope_inspection::{Action, Breakpoint, BreakpointId, Motion, Reason, Site};

pub struct Job {
    pub debugger: Debugger,
    woken: mpsc::Receiver<()>,
    ranks: Vec<Child>,
    source: PathBuf,
    _folder: tempfile::TempDir,
}

impl Job {
    pub fn start(source: &str, size: u8) -> Job {
        Job::built_with("-g", source, size)
    }

    /// The ranks stand at the line after their call of `hold`.
    pub fn built_with(flags: &str, source: &str, size: u8) -> Job {
        let folder = tempfile::Builder::new().prefix("with space").tempdir().unwrap();
        let programs = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs");
        let compiler = match source.rsplit('.').next() {
            Some("f90") => "gfortran",
            Some("cpp") => "c++",
            _ => "cc",
        };
        let source = programs.join(source);
        let build = |command: &mut Command| {
            assert!(command.current_dir(&folder).status().unwrap().success())
        };
        build(Command::new("cc").arg("-c").arg(programs.join("hold.c")));
        build(Command::new(compiler).args(flags.split(' ')).arg(&source).arg("hold.o"));

        let (wake, woken) = mpsc::channel();
        let debugger =
            Debugger::start(Engine::for_host(), Arc::new(move || wake.send(()).unwrap_or(())))
                .unwrap();
        let program = folder.path().join("a.out");
        let mut job = Job { debugger, woken, ranks: Vec::new(), source, _folder: folder };
        for rank in 0..size {
            let child = Command::new(&program).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
            job.ranks.push(child.unwrap());
            let child = &mut job.ranks[rank as usize];
            child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
            job.debugger.attach(rank.into(), child.id()).unwrap();
            job.send(rank.into(), rank);
            job.debugger.leave_library(rank.into()).unwrap();
            assert_eq!(job.wait(rank.into()), Some(Reason::Start));
        }
        job
    }

    pub fn send(&mut self, rank: Rank, byte: u8) {
        self.ranks[rank as usize].stdin.as_mut().unwrap().write_all(&[byte]).unwrap();
    }

    /// Why the rank stops next, or `None` if it exits.
    pub fn wait(&mut self, rank: Rank) -> Option<Reason> {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let _ = self.woken.recv_timeout(Duration::from_millis(20));
            self.debugger.pump().unwrap();
            match self.debugger.status(rank).unwrap() {
                Status::Stopped(stop) => return Some(stop.reason),
                Status::Exited => return None,
                Status::Running => assert!(Instant::now() < deadline, "rank {rank} runs on"),
            }
        }
    }

    pub fn go(&mut self, rank: Rank, motion: Motion) -> Option<Reason> {
        self.debugger.resume(rank, motion).unwrap();
        self.wait(rank)
    }

    pub fn exit_code(&mut self, rank: Rank) -> Option<i32> {
        self.ranks[rank as usize].wait().unwrap().code()
    }

    /// The line that ends in `@marker`.
    pub fn line(&self, marker: &str) -> u32 {
        let source = std::fs::read_to_string(&self.source).unwrap();
        source.lines().position(|line| line.ends_with(&format!("@{marker}"))).unwrap() as u32 + 1
    }

    pub fn breakpoint(&self, id: BreakpointId, marker: &str) -> Breakpoint {
        let site = Site::Line { file: self.source.display().to_string(), line: self.line(marker) };
        Breakpoint::new(id, site, Action::Stop)
    }

    pub fn run_to(&mut self, rank: Rank, marker: &str) {
        self.debugger.plant(&self.breakpoint(99, marker)).unwrap();
        self.go(rank, Motion::Continue);
        self.debugger.remove(99).unwrap();
        self.assert_at(rank, marker);
    }

    #[track_caller]
    pub fn assert_at(&mut self, rank: Rank, marker: &str) {
        let frame = self.debugger.selected_frame(rank).unwrap();
        assert_eq!(frame.location.unwrap().line, self.line(marker), "not at @{marker}");
    }

    pub fn print(&mut self, rank: Rank, expression: &str) -> String {
        match self.debugger.variable(rank, expression) {
            Ok(variable) => variable.reading.to_string(),
            Err(error) => format!("error: {error}"),
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        for rank in &mut self.ranks {
            rank.kill().unwrap();
        }
    }
}
