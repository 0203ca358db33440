//! For `%diagnose`: names the calls at which MPI has a choice, and has one of them choose otherwise.
//!
//! It only ever waits for a while and takes what has then arrived, so the order is a legal one.

use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use haloscope_base::{CHOICE, RACE, settings};
use haloscope_runtime::Stack;
use haloscope_runtime::marks::mixed;
use haloscope_runtime::reports::{self, Key, draft};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::Tracer;
use crate::abi::{StatusRoom, abi};
use crate::call::Call;
use crate::choices::Foretold;
use crate::library::{Word, pmpi};
use crate::spec::Role;

/// It halves each time that nothing else has come.
const FIRST_PATIENCE: Duration = Duration::from_millis(500);

pub struct Contrary {
    wanted: u64,
    /// With 0, the last of the others is preferred, and else any.
    seed: u64,
    /// By site.
    keys: FxHashMap<u32, u64>,
    patience: Duration,
    /// With a seed, the sources still to be taken in this round, the next one last.
    round: Vec<i32>,
    /// From then on, the script is only what to avoid.
    pub has_deviated: bool,
}

impl Contrary {
    pub fn new() -> Option<Contrary> {
        let setting = std::env::var(settings::OTHER_MATCH).ok()?;
        let (wanted, seed) = setting.split_once(' ').unwrap_or((&setting, "0"));
        let (wanted, seed) = (wanted.parse().ok()?, seed.parse().ok()?);
        Some(Contrary {
            wanted,
            seed,
            keys: FxHashMap::default(),
            patience: FIRST_PATIENCE,
            round: Vec::new(),
            has_deviated: false,
        })
    }

    fn is_at(&mut self, call: &Call) -> bool {
        let learn = || {
            let site = Stack::here().site();
            let own =
                site.stack.iter().filter(|it| haloscope_base::whose::is_user_module(&it.module));
            let key = FxBuildHasher.hash_one(Vec::from_iter(own.map(|it| it.offset))) >> 12 | 1;
            let name = call.spec.name.trim_end_matches('\0');
            reports::suspect(Key::new(RACE, key), || draft(name, "").at(site).with(CHOICE, key));
            key
        };
        *self.keys.entry(call.site).or_insert_with(learn) == self.wanted
    }

    /// Those to wait for, the preferred first.
    fn others(&mut self, all: impl DoubleEndedIterator<Item = i32>, earlier: i32) -> Vec<i32> {
        let mut others = Vec::from_iter(all.rev().filter(|&it| it != earlier));
        if self.seed != 0 {
            self.seed = mixed(self.seed, 1) | 1;
            let turn = (self.seed >> 40) as usize % (others.len() + 1);
            others.push(earlier);
            others.rotate_left(turn);
        }
        others
    }

    /// The next of a round's sources in a shuffled order. A round lasts until a source sends again.
    ///
    /// To take whichever has arrived would, on a busy machine, mostly repeat the script.
    fn next_of_round(&mut self, upcoming: impl Iterator<Item = i32>) -> Option<i32> {
        if self.round.is_empty() {
            for source in upcoming {
                if self.round.contains(&source) {
                    break;
                }
                self.seed = mixed(self.seed, 1) | 1;
                self.round.insert((self.seed >> 40) as usize % (self.round.len() + 1), source);
            }
        }
        self.round.pop()
    }

    fn wait_for<T>(&mut self, is_patient: bool, mut look: impl FnMut() -> Option<T>) -> Option<T> {
        let until = Instant::now() + if is_patient { self.patience } else { Duration::ZERO };
        let mut found = look();
        while found.is_none() && Instant::now() < until {
            std::thread::yield_now();
            found = look();
        }
        self.patience /= if found.is_some() { 1 } else { 2 };
        self.has_deviated |= found.is_some();
        found
    }
}

impl Tracer {
    /// For a receive or a probe that is to avoid `earlier`: another source that has sent, and its tag.
    #[inline]
    pub fn choose_other_source(
        &mut self,
        call: &Call,
        earlier: Option<[i32; 2]>,
    ) -> Option<[i32; 2]> {
        (self.contrary.is_some() && call.int(Role::Source) == abi().any_source).then_some(())?;
        self.contrary.as_mut()?.is_at(call).then_some(())?;
        let (size, [earlier, tag]) = (self.comm(call).ok()?.peers().len() as i32, earlier?);
        // Ranks that post their receives before they send cannot all wait.
        let is_patient = !call.has(Role::Request) || self.comms.world_rank % 3 == 1;
        let has_sent = |source: i32| {
            let (mut flag, mut status) = (0i32, StatusRoom::default());
            pmpi!(Iprobe(
                source,
                call.int(Role::RecvTag),
                call.word(Role::Comm),
                &raw mut flag,
                status.as_mut_ptr()
            ));
            (flag != 0).then(|| abi().source_and_tag(status.as_ptr() as Word).into())
        };
        let contrary = self.contrary.as_mut()?;
        // A probe has no place among the script's matches.
        if contrary.seed != 0 && call.has(Role::RecvBuf) {
            let later = self.choices.as_ref()?.matches_ahead().take_while(|it| it[1] == tag);
            let next =
                contrary.next_of_round([earlier].into_iter().chain(later.map(|it| it[0])))?;
            let found = contrary.wait_for(is_patient, || has_sent(next));
            if found.is_some() {
                return found;
            }
            contrary.round.clear();
        }
        let others = contrary.others(0..size, earlier);
        contrary.wait_for(is_patient, || others.iter().copied().find_map(has_sent))
    }

    /// Has a wait for any of the `active` requests complete another than the script's, in the same way.
    #[inline]
    pub fn choose_other_request(
        &mut self,
        call: &Call,
        active: impl Iterator<Item = i32>,
        foretold: Foretold,
    ) -> Foretold {
        let Some(contrary) = &mut self.contrary else { return foretold };
        let active = Vec::from_iter(active);
        if active.len() < 2 || !contrary.is_at(call) {
            return foretold;
        }
        let earlier = match &foretold {
            Foretold::Nothing => return foretold,
            Foretold::Found(found) => found[0],
            Foretold::Free => active[0],
        };
        let is_complete = |&index: &i32| {
            let (mut flag, mut status) = (0i32, StatusRoom::default());
            pmpi!(Request_get_status(
                call.handle_at(Role::Request, index as usize),
                &raw mut flag,
                status.as_mut_ptr()
            ));
            flag != 0
        };
        let others = contrary.others(active.into_iter(), earlier);
        let others = || others.iter().copied().find(is_complete);
        contrary.wait_for(true, others).map_or(foretold, |it| Foretold::Found(vec![it]))
    }

    pub fn has_deviated(&self) -> bool {
        self.contrary.as_ref().is_some_and(|it| it.has_deviated)
    }
}
