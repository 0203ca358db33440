//! Times and seeds, which a second run is given as the first read them.
//!
//! Each place in the code has its own sequence, so a library that looks at the clock more often in one
//! run does not shift the program's. Only the main thread's are kept: others come in no fixed order.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::path::Path;
use std::sync::Mutex;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::locate;
use crate::tape::{Script, Track};

/// Stands for all callers that are wanted, and not told apart.
pub const UNKNOWN_CALLER: usize = 0;

pub struct Readings {
    track: &'static str,
    /// Whether to keep what the code of a module reads.
    is_wanted: fn(&Path) -> bool,
    state: Mutex<State>,
}

struct State {
    /// By return address.
    callers: FxHashMap<usize, Option<usize>>,
    sources: Vec<Source>,
    tape: Option<Option<(Track, Earlier)>>,
}

/// By each source's key.
type Earlier = FxHashMap<u64, VecDeque<u64>>;

struct Source {
    last: u64,
    earlier: VecDeque<u64>,
}

fn is_main_thread() -> bool {
    thread_local!(static IS_MAIN: bool = {
        crate::thread_id() as u32 == std::process::id()
    });
    IS_MAIN.with(|it| *it)
}

impl Readings {
    pub const fn new(track: &'static str, is_wanted: fn(&Path) -> bool) -> Readings {
        let callers = FxHashMap::with_hasher(FxBuildHasher);
        Readings {
            track,
            is_wanted,
            state: Mutex::new(State { callers, sources: Vec::new(), tape: None }),
        }
    }

    /// What the call that returns to `caller` is to get in place of `live`.
    #[inline]
    pub fn pass(&self, caller: usize, live: u64) -> u64 {
        // It is locked already if a signal's handler has interrupted it.
        let Some(Ok(mut state)) = is_main_thread().then(|| self.state.try_lock()) else {
            return live;
        };
        let number = match state.callers.get(&caller) {
            Some(&known) => known,
            None => self.learn(&mut state, caller),
        };
        let State { sources, tape, .. } = &mut *state;
        let (Some(number), Some(Some((track, _)))) = (number, tape) else { return live };
        let source = &mut sources[number];
        let value = source.earlier.pop_front().filter(|_| track.is_scripted()).unwrap_or(live);
        track.write(&[
            number as u64,
            value.wrapping_sub(std::mem::replace(&mut source.last, value)),
        ]);
        value
    }

    /// A new source is written down with its key.
    #[cold]
    fn learn(&self, state: &mut State, caller: usize) -> Option<usize> {
        let errno = std::io::Error::last_os_error().raw_os_error().unwrap_or_default();
        let key = match locate(&[caller]).pop() {
            Some(it) => (self.is_wanted)(&it.module)
                .then(|| FxBuildHasher.hash_one((it.module.file_name(), it.offset))),
            None => (caller == UNKNOWN_CALLER).then_some(0),
        };
        let number = key.and_then(|key| {
            let open = || Track::open(self.track).map(|(track, script)| (track, by_source(script)));
            let (track, earlier) = state.tape.get_or_insert_with(open).as_mut()?;
            track.write(&[state.sources.len() as u64, key]);
            state
                .sources
                .push(Source { last: 0, earlier: earlier.remove(&key).unwrap_or_default() });
            Some(state.sources.len() - 1)
        });
        state.callers.insert(caller, number);
        // SAFETY: the location is this thread's.
        unsafe { *libc::__errno_location() = errno };
        number
    }
}

fn by_source(mut script: Script) -> Earlier {
    let mut all: Vec<(u64, VecDeque<u64>)> = Vec::new();
    while let (Some(number), Some(value)) = (script.next(), script.next()) {
        match all.get_mut(number as usize) {
            Some((_, values)) => values.push_back(values.back().unwrap_or(&0).wrapping_add(value)),
            None => all.push((value, VecDeque::new())),
        }
    }
    all.into_iter().collect()
}
