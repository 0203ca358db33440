//! A rank as its node's agent sees it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

use haloscope_base::files::{self, Access};
use haloscope_base::{EVENTS_FILE, Event, Rank, Site};
use haloscope_binary::Lines;
use haloscope_wire::{Ending, Logs, Notice};

use crate::logs::Listener;
use crate::process::is_killed;
use crate::sanitizer;

pub type Ranks = BTreeMap<Rank, LocalRank>;

pub struct LocalRank {
    pub rank: Rank,
    /// The process that the wrapper has started, which may be a script's.
    pub pid: u32,
    /// Where the libraries inside the rank leave their records.
    pub folder: PathBuf,
    pub ending: Option<Ending>,
    events: Tail,
    files: Tail,
    sanitizer_log: Tail,
    sanitizer: sanitizer::Findings,
    pub logs: Listener,
}

/// A file that grows, and that may not exist yet.
struct Tail {
    path: PathBuf,
    bytes_read: u64,
}

impl LocalRank {
    pub fn new(rank: Rank, pid: u32, folder: PathBuf, logs: Logs) -> Self {
        let [events, files, sanitizer_log] = [EVENTS_FILE, files::LOG_FILE, sanitizer::LOG_FILE]
            .map(|name| Tail { path: folder.join(name), bytes_read: 0 });
        LocalRank {
            rank,
            pid,
            folder,
            ending: None,
            events,
            files,
            sanitizer_log,
            sanitizer: Default::default(),
            logs: Listener::new(logs),
        }
    }

    /// The process to look at: the user's program, or the script while none runs.
    pub fn process(&self) -> u32 {
        haloscope_base::process::program(&self.folder).unwrap_or(self.pid)
    }

    /// Whether it has been killed, and its wrapper has yet to say so.
    pub fn is_dying(&self) -> bool {
        self.ending.is_none() && is_killed(self.pid)
    }

    /// What it has done with files since the last call.
    pub fn accesses(&mut self) -> Vec<Access> {
        files::parse(&self.files.unread(0).unwrap_or_default()).collect()
    }

    /// What the rank has recorded since the last call.
    pub fn news(&mut self, lines: &mut Lines) -> Vec<Notice> {
        let text = self.events.unread(b'\n').unwrap_or_default();
        let events = text.split(|&byte| byte == b'\n').flat_map(serde_json::from_slice);
        let log = self.sanitizer_log.unread(b'\n').unwrap_or_default();
        let reported = self.sanitizer.take(&String::from_utf8_lossy(&log)).into_iter();
        let reported =
            reported.map(|(key, it)| Event::Finding { key, finding: Some(Box::new(it)) });
        let mut locate = |site: Site| lines.user_line(&site.stack).or(site.otherwise);
        let events = events.map(|event| match event {
            Event::Finding { key, finding } => {
                Event::Finding { key, finding: finding.map(|it| Box::new(it.located(&mut locate))) }
            }
            Event::Suspect(it) => Event::Suspect(Box::new(it.located(&mut locate))),
            Event::Fact(fact) => Event::Fact(fact),
        });
        let all = events.chain(reported).chain(self.logs.events());
        all.map(|event| Notice::Event(self.rank, event)).collect()
    }
}

impl Tail {
    /// Whole lines only, each with its `end`.
    fn unread(&mut self, end: u8) -> std::io::Result<Vec<u8>> {
        // It is asked at every tick, on a core that a rank may need.
        if self.path.metadata()?.len() <= self.bytes_read {
            return Ok(Vec::new());
        }
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(self.bytes_read))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        bytes.truncate(bytes.iter().rposition(|&byte| byte == end).map_or(0, |last| last + 1));
        self.bytes_read += bytes.len() as u64;
        Ok(bytes)
    }
}
