//! The way out of a running cell, whoever is watching: Jupyter, a terminal or a notebook file.

use std::cell::RefCell;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use haloscope_base::Stream;
use haloscope_host::process::Interrupted;

use crate::Bundle;

/// A browser slows to a crawl well before a program runs out of things to print.
const LINES_SHOWN: usize = 5000;
const BYTES_SHOWN: usize = 512 << 10;
const BYTES_SPILLED: usize = 16 << 20;
const SPILL_FILE: &str = "haloscope-output.log";
/// Jupyter's server drops output that comes in too many messages.
const BATCH: Duration = Duration::from_millis(40);
/// A quick cell shows no progress at all.
const PROGRESS_AFTER: Duration = Duration::from_millis(400);
const PROGRESS_EVERY: Duration = Duration::from_millis(200);
const SILENCE: Duration = Duration::from_secs(2);
/// From less of the work, the time that is left cannot be told.
const LEAST_SHARE: f64 = 0.05;

#[derive(Clone, Debug)]
pub enum Publication {
    Text(Stream, String),
    Display(Bundle),
    /// The cell's last report.
    Result(Bundle),
    /// Replaces the last progress line; `None` takes it away.
    Progress(Option<String>),
}

pub type Frontend = Box<dyn FnMut(Publication)>;

/// A handle: all clones lead to the same place.
#[derive(Clone)]
pub struct Output {
    state: Rc<RefCell<State>>,
    interrupt: Arc<AtomicBool>,
}

struct State {
    frontend: Frontend,
    /// What the running cell has published.
    record: Vec<Publication>,
    /// Whether publications go to the record alone.
    muted: bool,
    pending: Option<(Stream, String)>,
    last_flush: Instant,
    progress: Option<String>,
    next_progress: Instant,
    cell_start: Instant,
    allowance: Allowance,
}

/// What is left of the running cell's limits.
#[derive(Default)]
struct Allowance {
    lines: usize,
    bytes: usize,
    spill_path: PathBuf,
    spill: Option<Spill>,
}

struct Spill {
    file: Option<File>,
    room: usize,
}

impl Output {
    pub fn new(frontend: Frontend, interrupt: Arc<AtomicBool>) -> Output {
        let now = Instant::now();
        let allowance = Allowance::default();
        let state = State {
            frontend,
            record: Vec::new(),
            muted: false,
            pending: None,
            last_flush: now,
            progress: None,
            next_progress: now,
            cell_start: now,
            allowance,
        };
        Output { state: Rc::new(RefCell::new(state)), interrupt }
    }

    pub fn begin_cell(&self, directory: &Path) {
        self.interrupt.store(false, Ordering::Relaxed);
        let state = &mut *self.state.borrow_mut();
        state.record.clear();
        state.muted = false;
        state.cell_start = Instant::now();
        state.next_progress = state.cell_start + PROGRESS_AFTER;
        state.allowance = Allowance {
            lines: LINES_SHOWN,
            bytes: BYTES_SHOWN,
            spill_path: directory.join(SPILL_FILE),
            spill: None,
        };
    }

    /// For a run whose text nobody is to see. It is interrupted with this one.
    pub fn silent(&self) -> Output {
        let silent = Output::new(Box::new(drop), self.interrupt.clone());
        silent.state.borrow_mut().allowance.spill = Some(Spill { file: None, room: 0 });
        silent
    }

    pub fn interrupt_flag(&self) -> &Arc<AtomicBool> {
        &self.interrupt
    }

    /// Fails once the user has interrupted the cell.
    pub fn check_interrupt(&self) -> Result<(), Interrupted> {
        if self.interrupt.load(Ordering::Relaxed) { Err(Interrupted) } else { Ok(()) }
    }

    /// Text from a program. Past the cell's limits it goes to a file.
    pub fn write(&self, stream: Stream, text: &str) {
        let state = &mut *self.state.borrow_mut();
        let (shown, rest) = state.allowance.split(text);
        state.queue(stream, shown);
        if let Some(notice) = state.allowance.spill(rest) {
            state.queue(Stream::Stderr, &notice);
        }
    }

    /// Whether text still reaches the notebook.
    pub fn has_room(&self) -> bool {
        self.state.borrow().allowance.spill.is_none()
    }

    /// Sends text that has waited long enough. Anything that waits calls this often.
    pub fn tick(&self) {
        let state = &mut *self.state.borrow_mut();
        if state.last_flush.elapsed() >= BATCH {
            state.flush();
        }
    }

    /// Says what is going on and how long the cell has taken, in one line that goes away with the
    /// next report.
    pub fn progress(&self, line: &str) {
        self.state.borrow_mut().show_progress(line, None);
    }

    /// For work that began at `since`, and of which `share` is done.
    pub fn progress_towards(&self, line: &str, share: f64, since: Instant) {
        let spent = since.elapsed().as_secs_f64();
        let left = (share >= LEAST_SHARE).then(|| spent * (1.0 - share).max(0.0) / share);
        let line = format!("{line}: {:.0}%", (100.0 * share).min(99.0));
        self.state.borrow_mut().show_progress(&line, left.map(|it| it.ceil() as u64));
    }

    /// Keeps the time going during a long wait, in which nothing more particular is said.
    pub fn progress_by_default(&self, line: &str) {
        let state = &mut *self.state.borrow_mut();
        if state.next_progress.elapsed() >= SILENCE {
            // Its own line does not count as having been said.
            let said = state.next_progress;
            state.show_progress(line, None);
            state.next_progress = said;
        }
    }

    /// Sends all waiting text, and takes the progress line away.
    pub fn settle(&self) {
        let state = &mut *self.state.borrow_mut();
        state.flush();
        if state.progress.take().is_some() {
            (state.frontend)(Publication::Progress(None));
        }
    }

    pub fn publish(&self, publication: Publication) {
        self.settle();
        self.state.borrow_mut().emit(publication);
    }

    /// What the running or last cell has published.
    pub fn recorded(&self) -> Vec<Publication> {
        self.settle();
        self.state.borrow().record.clone()
    }

    /// Runs `action` with all but its progress kept from the user, and returns what it published.
    pub fn capture<T>(&self, action: impl FnOnce() -> T) -> (T, Vec<Publication>) {
        let swap = |record, muted| {
            let state = &mut *self.state.borrow_mut();
            state.flush();
            (
                std::mem::replace(&mut state.record, record),
                std::mem::replace(&mut state.muted, muted),
            )
        };
        let (record, muted) = swap(Vec::new(), true);
        let result = action();
        (result, swap(record, muted).0)
    }
}

fn spoken(seconds: u64) -> String {
    match seconds {
        ..60 => format!("{seconds} s"),
        _ => format!("{} min {} s", seconds / 60, seconds % 60),
    }
}

impl State {
    fn emit(&mut self, publication: Publication) {
        match (self.record.last_mut(), &publication) {
            (Some(Publication::Text(last, text)), Publication::Text(stream, more))
                if last == stream =>
            {
                *text += more
            }
            _ => self.record.push(publication.clone()),
        }
        if !self.muted {
            (self.frontend)(publication);
        }
    }

    fn show_progress(&mut self, line: &str, seconds_left: Option<u64>) {
        if Instant::now() < self.next_progress {
            return;
        }
        let left = seconds_left.map(|it| format!(", about {} left", spoken(it)));
        let spent = spoken(self.cell_start.elapsed().as_secs());
        let line = Some(format!("{line} ({spent}{})", left.unwrap_or_default()));
        self.next_progress = Instant::now() + PROGRESS_EVERY;
        if self.progress != line {
            self.flush();
            self.progress.clone_from(&line);
            (self.frontend)(Publication::Progress(line));
        }
    }

    fn queue(&mut self, stream: Stream, text: &str) {
        match &mut self.pending {
            _ if text.is_empty() => {}
            Some((same, pending)) if *same == stream => pending.push_str(text),
            _ => {
                self.flush();
                self.pending = Some((stream, text.to_owned()));
            }
        }
    }

    fn flush(&mut self) {
        if let Some((stream, text)) = self.pending.take() {
            self.emit(Publication::Text(stream, text));
            self.last_flush = Instant::now();
        }
    }
}

impl Allowance {
    /// The whole lines that may still be shown, and the rest.
    fn split<'a>(&mut self, text: &'a str) -> (&'a str, &'a str) {
        let mut shown = 0;
        for line in text.split_inclusive('\n') {
            if self.spill.is_some() || self.lines == 0 || line.len() > self.bytes {
                break;
            }
            self.lines -= usize::from(line.ends_with('\n'));
            self.bytes -= line.len();
            shown += line.len();
        }
        text.split_at(shown)
    }

    /// The first time, returns what to tell the user.
    fn spill(&mut self, text: &str) -> Option<String> {
        let mut notice = None;
        if !text.is_empty() {
            let spill = self.spill.get_or_insert_with(|| {
                let file = File::create(&self.spill_path);
                let rest = match &file {
                    Ok(_) => format!(
                        "The next {} MiB go to {}.",
                        BYTES_SPILLED >> 20,
                        self.spill_path.display()
                    ),
                    Err(error) => format!(
                        "The rest is lost: cannot write {}: {error}.",
                        self.spill_path.display()
                    ),
                };
                notice = Some(format!(
                    "Output cut off at the limit of {LINES_SHOWN} lines or {} KiB a cell. {rest}\n",
                    BYTES_SHOWN >> 10
                ));
                Spill { file: file.ok(), room: BYTES_SPILLED }
            });
            let kept = &text.as_bytes()[..text.len().min(spill.room)];
            spill.room -= kept.len();
            // A full disk ends the file, not the run.
            spill.file.take_if(|file| file.write_all(kept).is_err());
        }
        notice
    }
}
