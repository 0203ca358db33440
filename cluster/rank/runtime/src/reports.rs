//! Telling the agent. A finding is told at once, since the program may not live to the end, and
//! its repeats are counted.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::OpenOptions;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

use haloscope_base::{COUNT, EVENTS_FILE, Event, Fact, Severity, Site, TRUNCATED};

use crate::rank_dir;

pub type Finding = haloscope_base::Finding<Site>;

/// A program that is wrong in more places than this has enough to mend.
const MOST_FINDINGS: usize = 200;

/// Tells findings apart: those with one key are repeats.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    code: &'static str,
    hash: u64,
}

impl Key {
    pub fn new(code: &'static str, identity: impl Hash) -> Key {
        let mut hasher = DefaultHasher::new();
        identity.hash(&mut hasher);
        Key { code, hash: hasher.finish() }
    }

    fn tell(self, finding: Option<Finding>) {
        let key = format!("{} {} {:x}", std::process::id(), self.code, self.hash);
        emit(&Event::Finding { key, finding: finding.map(Box::new) });
    }
}

struct Entry {
    finding: Finding,
    count: u64,
    /// The count that the agent knows.
    told: u64,
}

fn entries() -> MutexGuard<'static, BTreeMap<Key, Entry>> {
    static ENTRIES: Mutex<BTreeMap<Key, Entry>> = Mutex::new(BTreeMap::new());
    ENTRIES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A finding's text, to which [`report`] gives its code and its severity.
pub fn draft(symptom: impl Into<String>, diagnosis: impl Into<String>) -> Finding {
    Finding::error("", symptom).because(diagnosis)
}

/// `describe` is called only if the finding is new, or graver than before.
pub fn report(key: Key, severity: Severity, describe: impl FnOnce() -> Finding) {
    let mut entries = entries();
    let is_over = entries.len() >= MOST_FINDINGS && !entries.contains_key(&key);
    let key = if is_over { Key::new(TRUNCATED, ()) } else { key };
    if let Some(entry) = entries.get_mut(&key).filter(|it| it.finding.severity <= severity) {
        entry.count += u64::from(entry.finding.severity == severity);
        return;
    }
    let finding = if is_over { Finding::too_many(MOST_FINDINGS, "faults") } else { describe() };
    let moment = finding.moment.or_else(crate::moment);
    let finding = Finding { code: key.code.into(), severity, moment, ..finding };
    key.tell(Some(finding.clone().with(COUNT, 1)));
    entries.insert(key, Entry { finding, count: 1, told: 1 });
}

/// Tells the agent, once, of what is a finding only together with another rank's news.
pub fn suspect(key: Key, describe: impl FnOnce() -> Finding) {
    static TOLD: Mutex<BTreeSet<Key>> = Mutex::new(BTreeSet::new());
    if TOLD.lock().unwrap_or_else(PoisonError::into_inner).insert(key) {
        emit(&Event::Suspect(Box::new(Finding { code: key.code.into(), ..describe() })));
    }
}

/// Takes one occurrence back, and with the last the finding.
pub fn withdraw(key: Key) {
    let mut entries = entries();
    let Some(entry) = entries.get_mut(&key) else { return };
    entry.count -= 1;
    if entry.count == 0 {
        key.tell(None);
        entries.remove(&key);
    }
}

/// Updates counts: all of them, or only those that have doubled.
pub fn flush(all: bool) {
    for (key, entry) in entries().iter_mut() {
        let is_stale = if all { entry.count != entry.told } else { entry.count >= 2 * entry.told };
        if is_stale && rank_dir().is_some() {
            entry.told = entry.count;
            key.tell(Some(entry.finding.clone().with(COUNT, entry.count)));
        }
    }
}

pub fn tell(fact: Fact) {
    emit(&Event::Fact(fact));
}

/// Says once in each process that a check is partial.
#[macro_export]
macro_rules! unchecked {
    ($($sentence:tt)+) => {{
        static ONCE: std::sync::Once = std::sync::Once::new();
        ONCE.call_once(|| $crate::reports::tell(haloscope_base::Fact::Unchecked(format!($($sentence)+))));
    }};
}

/// With no agent, a finding goes to standard error.
fn emit(event: &Event) {
    let append = || {
        let mut line = serde_json::to_vec(event).ok()?;
        line.push(b'\n');
        let file = OpenOptions::new().create(true).append(true).open(rank_dir()?.join(EVENTS_FILE));
        // One write, so that lines from several threads do not mix.
        file.ok()?.write_all(&line).ok()
    };
    if let (None, Event::Finding { finding: Some(it), .. }) = (append(), event) {
        // A closed standard error must not take the user's program down.
        let _ = writeln!(std::io::stderr(), "haloscope: {}: {}", it.code, it.message());
    }
}
