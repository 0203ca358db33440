//! A node's agent: one thread that owns the node's ranks, fed by a thread per connection.

mod wrappers;

use std::collections::{BTreeMap, HashSet};
use std::fs::{DirBuilder, File};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use haloscope_base::files::{Deed, Stamp};
use haloscope_base::{Event, Fact, Rank, RankSet, Stream, crash, tape};
use haloscope_binary::Lines;
use haloscope_debugger::ABANDON;
use haloscope_wire::{Answer, Launch, Logs, Notice, Query, Request, frame};
use nix::unistd::geteuid;

use crate::logs::Listener;
use crate::rank::{LocalRank, Ranks};
use crate::remains::{self, end_rank};
use crate::wrapper::{Flush, Message, rank_folder};
use crate::{arrays, debug, history, mpi};

/// How often the ranks' records are looked at.
const TICK: Duration = Duration::from_millis(20);
/// Small, so that a rank which prints faster than the kernel reads is held back.
const INBOX_SIZE: usize = 64;
/// How long a question may go on after the lead has gone.
const CLOSING_TIME: Duration = Duration::from_millis(500);

pub enum Input {
    Request(Request),
    LeadGone,
    /// gdb has something to say.
    Debugger,
    Started {
        rank: Rank,
        pid: u32,
        wrapper: UnixStream,
    },
    CannotStart(String),
    Wrapper(Rank, Message),
}

struct Node {
    ranks: Ranks,
    lines: Lines,
    debug: debug::State,
    mpi: mpi::State,
    arrays: arrays::State,
    logs: Logs,
    lead: UnixStream,
    folder: PathBuf,
    /// The wrappers of ranks that have not ended.
    wrappers: BTreeMap<Rank, UnixStream>,
    /// The flush under way, and the ranks that it still waits for.
    flush: Option<(u64, RankSet)>,
    /// The files that the kernel knows to have been read.
    read: HashSet<(PathBuf, Stamp)>,
}

/// Makes the job's folder, unless a launcher has. False if another agent has claimed it.
pub fn claim(folder: &Path) -> Result<bool> {
    DirBuilder::new().mode(0o700).recursive(true).create(folder)?;
    let found = folder.symlink_metadata()?;
    ensure!(found.uid() == geteuid().as_raw(), "it belongs to another user");
    std::fs::set_permissions(folder, PermissionsExt::from_mode(0o700))?;
    match File::create_new(folder.join("claimed")) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        claimed => Ok(claimed.map(|_| true)?),
    }
}

/// Serves the lead until it goes, and then clears up.
pub fn run(lead: UnixStream, folder: &Path) -> Result<()> {
    let served = serve(lead, folder);
    clear_up(folder);
    served
}

fn clear_up(folder: &Path) {
    // Such as gdb, and what it has started.
    remains::end_descendants();
    remains::remove_folder(folder);
}

fn serve(mut lead: UnixStream, folder: &Path) -> Result<()> {
    remains::adopt_orphans()?;
    let launch: Launch = frame::receive(&mut lead)?.context("the lead has gone")?;
    let (sender, inbox) = mpsc::sync_channel(INBOX_SIZE);
    let waker = sender.clone();
    // A full inbox will wake the loop anyway.
    let debug =
        debug::State::new(&launch.program, Arc::new(move || drop(waker.try_send(Input::Debugger))));
    let logs = launch.program.logs;
    wrappers::listen(folder, launch.program, sender.clone())?;
    frame::send(&mut lead, &())?;
    let requests = frame::incoming::<Request>(lead.try_clone()?);
    let own_folder = folder.to_owned();
    std::thread::spawn(move || {
        for request in requests {
            if matches!(request.query, Query::Abandon) {
                ABANDON.store(true, Ordering::Relaxed);
            }
            let _ = sender.send(Input::Request(request));
        }
        std::thread::spawn(move || drop(sender.send(Input::LeadGone)));
        // The main thread may be waiting for gdb. The wrappers end the ranks once we have gone.
        std::thread::sleep(CLOSING_TIME);
        clear_up(&own_folder);
        std::process::exit(1)
    });
    let mut node = Node {
        ranks: Ranks::new(),
        lines: Lines::default(),
        debug,
        mpi: mpi::State::default(),
        arrays: arrays::State::default(),
        logs,
        lead,
        folder: folder.to_owned(),
        wrappers: BTreeMap::new(),
        flush: None,
        read: HashSet::new(),
    };
    node.serve(&inbox)
}

/// A lead that has gone is noticed by the thread that reads from it.
fn teller(mut lead: &UnixStream) -> impl FnMut(&Notice) {
    move |notice| drop(frame::send(&mut lead, notice))
}

impl Node {
    fn tell(&self, notice: &Notice) {
        teller(&self.lead)(notice);
    }

    fn serve(&mut self, inbox: &Receiver<Input>) -> Result<()> {
        let mut last_tick = Instant::now();
        loop {
            // A node with no rank has no records to look at.
            match inbox.recv_timeout(if self.wrappers.is_empty() { 50 * TICK } else { TICK }) {
                Ok(Input::LeadGone) => return Ok(()),
                Ok(Input::Request(request)) => self.answer(request),
                Ok(Input::CannotStart(cause)) => self.tell(&Notice::Broken { cause }),
                Ok(Input::Started { rank, pid, wrapper }) => self.welcome(rank, pid, wrapper)?,
                Ok(Input::Wrapper(rank, message)) => self.hear(rank, message),
                Ok(Input::Debugger) => {
                    debug::poll(&mut self.debug, &self.ranks, &mut teller(&self.lead))
                }
                Err(_) => {}
            }
            if let Some((id, _)) = self.flush.take_if(|(_, waiting)| waiting.is_empty()) {
                self.pass_on_records();
                self.tell(&Notice::Answer { id, answer: Ok(Answer::Done) });
            }
            if last_tick.elapsed() >= TICK {
                self.pass_on_records();
                debug::tick(&mut self.debug, &self.ranks, &mut teller(&self.lead));
                last_tick = Instant::now();
            }
        }
    }

    fn welcome(&mut self, rank: Rank, pid: u32, wrapper: UnixStream) -> Result<()> {
        let local = LocalRank::new(rank, pid, rank_folder(&self.folder, rank), self.logs);
        self.debug.welcome(&local);
        self.ranks.insert(rank, local);
        self.wrappers.insert(rank, wrapper);
        let host = nix::unistd::gethostname()?.to_string_lossy().into_owned();
        self.tell(&Notice::Started { rank, host, pid });
        Ok(())
    }

    fn hear(&mut self, rank: Rank, message: Message) {
        if matches!(message, Message::Ended(_) | Message::Flushed) {
            for stream in [Stream::Stdout, Stream::Stderr] {
                self.pass_on(rank, stream, |logs| logs.flush(stream));
            }
        }
        match message {
            Message::Output(stream, bytes) => {
                return self.pass_on(rank, stream, |logs| logs.take(stream, bytes.into_vec()));
            }
            Message::Killed(growth) => {
                return self.tell(&Notice::Event(rank, Event::Fact(Fact::Killed(growth))));
            }
            Message::Ended(ending) if self.wrappers.remove(&rank).is_some() => {
                self.pass_on_records();
                if let Some(local) = self.ranks.get_mut(&rank) {
                    local.ending = Some(ending);
                    // Its children, in case the wrapper was killed before it could end them.
                    end_rank(local.pid, &local.folder);
                }
                self.send_tape(rank);
                // For what its tracepoints logged last.
                debug::poll(&mut self.debug, &self.ranks, &mut teller(&self.lead));
                self.tell(&Notice::Ended { rank, ending });
            }
            // Its ending is about to come, and belongs to the flush.
            Message::Flushed if self.ranks.get(&rank).is_some_and(LocalRank::is_dying) => return,
            _ => {}
        }
        if let Some((_, waiting)) = &mut self.flush {
            waiting.remove(rank);
        }
    }

    fn pass_on(&mut self, rank: Rank, stream: Stream, sift: impl FnOnce(&mut Listener) -> Vec<u8>) {
        let bytes = self.ranks.get_mut(&rank).map(|local| sift(&mut local.logs));
        if let Some(bytes) = bytes.filter(|bytes| !bytes.is_empty()) {
            self.tell(&Notice::Output { rank, stream, bytes: bytes.into() });
        }
    }

    fn answer(&mut self, Request { id, query }: Request) {
        let answer = match query {
            Query::Abandon => {
                ABANDON.store(false, Ordering::Relaxed);
                Ok(Answer::Done)
            }
            Query::Flush => {
                // A wrapper that cannot be asked has died, and the news of that is on its way here.
                self.wrappers.values_mut().for_each(|wrapper| drop(frame::send(wrapper, &Flush)));
                self.flush = Some((id, self.wrappers.keys().copied().collect()));
                return;
            }
            Query::Tapes => {
                self.wrappers.keys().for_each(|&rank| self.send_tape(rank));
                Ok(Answer::Done)
            }
            Query::CutScripts => {
                let cut = self.ranks.values().try_for_each(|local| tape::cut(&local.folder));
                cut.map(|()| Answer::Done).map_err(Into::into)
            }
            Query::Leave { may } => {
                // A rank that has ended has no folder, and one that is not leaving no such file.
                self.ranks.values().for_each(|local| match may {
                    true => drop(std::fs::remove_file(local.folder.join(crash::LEAVING_FILE))),
                    false => drop(File::create(local.folder.join(crash::STAY_FILE))),
                });
                Ok(Answer::Done)
            }
            Query::Debug(query) => {
                debug::answer(&mut self.debug, &self.ranks, &mut teller(&self.lead), query)
                    .map(Answer::Debug)
            }
            Query::Mpi(query) => {
                self.mpi.answer(&self.ranks, &mut self.lines, query).map(Answer::Mpi)
            }
            Query::Arrays(query) => self
                .arrays
                .answer(&self.ranks, &mut self.debug, &mut self.mpi, query)
                .map(Answer::Arrays),
            Query::History(query) => Ok(Answer::History(history::answer(
                &self.ranks,
                &mut self.debug,
                &mut self.arrays,
                &mut self.lines,
                query,
            ))),
        };
        let notice = Notice::Answer { id, answer: answer.map_err(|error| format!("{error:#}")) };
        // An answer can be too large to send, and the kernel must not be left waiting.
        if let Err(error) = frame::send(&mut self.lead, &notice) {
            self.tell(&Notice::Answer { id, answer: Err(error.to_string()) });
        }
    }

    fn send_tape(&self, rank: Rank) {
        for (name, bytes) in tape::tracks(&rank_folder(&self.folder, rank)) {
            self.tell(&Notice::Track { rank, name, bytes: bytes.into() });
        }
    }

    fn pass_on_records(&mut self) {
        let news: Vec<_> =
            self.ranks.values_mut().flat_map(|rank| rank.news(&mut self.lines)).collect();
        news.iter().for_each(|notice| self.tell(notice));
        let mut accesses: Vec<_> = self.ranks.values_mut().flat_map(LocalRank::accesses).collect();
        // Most ranks read the same files.
        accesses
            .retain(|it| it.deed != Deed::Read || self.read.insert((it.path.clone(), it.stamp)));
        if !accesses.is_empty() {
            self.tell(&Notice::Files(accesses));
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        for local in self.ranks.values().filter(|local| local.ending.is_none()) {
            end_rank(local.pid, &local.folder);
        }
    }
}
