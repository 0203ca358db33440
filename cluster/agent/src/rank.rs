//! A rank as its node's agent sees it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

use haloscope_analysis::{Finding, Rank};
use haloscope_record::files::{self, Access};
use haloscope_record::{EVENTS_FILE, Event, Observation};
use haloscope_wire::{Ending, Notice};

use crate::process::is_killed;
use crate::sanitizer;
use crate::symbols::Symbols;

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
    compiled_sanitizers: sanitizer::Reports,
}

/// A file that grows, and that may not exist yet.
struct Tail {
    path: PathBuf,
    bytes_read: u64,
}

impl LocalRank {
    pub fn new(rank: Rank, pid: u32, folder: PathBuf) -> Self {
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
            compiled_sanitizers: Default::default(),
        }
    }

    /// The process to look at: the user's program, or the script while none runs.
    pub fn process(&self) -> u32 {
        haloscope_record::process::program(&self.folder).unwrap_or(self.pid)
    }

    /// The findings that some of its standard error completes.
    pub fn overhear(&mut self, bytes: &[u8]) -> Vec<Notice> {
        let found = self.compiled_sanitizers.take(bytes).into_iter();
        found.map(|(key, finding)| self.notice(key, finding)).collect()
    }

    fn notice(&self, key: String, finding: Finding) -> Notice {
        Notice::Finding { rank: self.rank, key, finding: Some(Box::new(finding.on(self.rank))) }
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
    pub fn news(&mut self, symbols: &mut Symbols) -> Vec<Notice> {
        let rank = self.rank;
        let lines = self.events.unread(b'\n').unwrap_or_default();
        let events = lines.split(|&byte| byte == b'\n').flat_map(serde_json::from_slice);
        let log = self.sanitizer_log.unread(b'\n').unwrap_or_default();
        let reported = self.sanitizer.take(&String::from_utf8_lossy(&log)).into_iter();
        let reported = reported.map(|(key, finding)| self.notice(key, finding));
        let notices = events.map(|event| match event {
            Event::Device(device) => Notice::Device { rank, device },
            Event::Offload(fact) => Notice::Offload { rank, fact },
            Event::World { size, .. } => Notice::World { rank, size },
            Event::Unchecked(what) => Notice::Unchecked { rank, what },
            Event::HeapWatched => Notice::HeapWatched(rank),
            Event::Observation(seen) => self.notice(seen.key.clone(), locate(seen, symbols)),
            Event::Withdraw { key } => Notice::Finding { rank, key, finding: None },
        });
        notices.chain(reported).collect()
    }
}

impl Tail {
    /// Whole lines only, each with its `end`.
    fn unread(&mut self, end: u8) -> std::io::Result<Vec<u8>> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(self.bytes_read))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        bytes.truncate(bytes.iter().rposition(|&byte| byte == end).map_or(0, |last| last + 1));
        self.bytes_read += bytes.len() as u64;
        Ok(bytes)
    }
}

fn locate(seen: Observation, symbols: &mut Symbols) -> Finding {
    let mut sites = seen.sites.into_iter().map(|site| (site.label, symbols.user_line(&site.stack)));
    let finding = Finding::error(&seen.code, seen.symptom)
        .because(seen.diagnosis)
        .at(sites.next().and_then(|(_, place)| place));
    let finding = sites.fold(finding, |finding, (label, place)| finding.see(label, place));
    Finding { severity: seen.severity, details: seen.details, ..finding }
}
