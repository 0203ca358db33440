//! What MPI is free to choose: the match of a wildcard, and what a poll or a wait for any finds.
//!
//! Each choice is recorded. Where there is a script, the call is turned into one that has no choice.

use std::collections::BTreeMap;

use haloscope_base::tape::CHOICES;
use haloscope_runtime::tape::{Script, Track};
use rustc_hash::FxHashMap;

use crate::Tracer;
use crate::abi::{StatusRoom, abi};
use crate::call::Call;
use crate::library::{Word, pmpi};
use crate::pending::Place;
use crate::spec::Role;

/// How many overtaken receives are looked at when one completes.
const MOST_OVERTAKEN: usize = 8;
/// A poll that is not really made still lets messages move, once in so many.
const POLLS_FOR_PROGRESS: u64 = 8;

pub struct Choices {
    /// For each outcome: the polls that found nothing before it, its length, and its numbers.
    outcomes: Track,
    script: Script,
    /// The script's next outcome, if it has been read.
    next: Option<(u64, Option<Vec<i32>>)>,
    /// The turn of a receive among those with a wildcard, its source and its tag.
    matches: Track,
    earlier_matches: FxHashMap<u64, [i32; 2]>,
    turn: u64,
    /// By order: those that have no script, with their places, turns, and the requests to ask after.
    open: BTreeMap<u64, (Place, u64, Option<Word>)>,
    /// The order of the last receive that has completed.
    overtaker: u64,
}

/// What the script says of a call.
pub enum Foretold {
    Free,
    Nothing,
    /// The indices of requests, or a source and a tag.
    Found(Vec<i32>),
}

impl Foretold {
    /// Makes a call that has only one thing to find.
    pub fn make_poll(&self, call: &Call) -> i32 {
        match self {
            Foretold::Free => call.forward(),
            Foretold::Nothing => find_nothing(call),
            Foretold::Found(_) => loop {
                let result = call.forward();
                if result != 0 || call.flag() {
                    break result;
                }
            },
        }
    }
}

fn numbers(values: &[i32]) -> impl Iterator<Item = u64> {
    values.iter().map(|&it| u64::from(it as u32))
}

impl Choices {
    pub fn new() -> Option<Choices> {
        let ((outcomes, script), (matches, earlier)) =
            (Track::open(CHOICES[0])?, Track::open(CHOICES[1])?);
        let earlier = Vec::from_iter(earlier);
        let earlier = earlier
            .as_chunks()
            .0
            .iter()
            .map(|&[turn, source, tag]| (turn, [source as i32, tag as i32]));
        let (next, turn, open, overtaker) = Default::default();
        Some(Choices {
            outcomes,
            script,
            next,
            matches,
            earlier_matches: earlier.collect(),
            turn,
            open,
            overtaker,
        })
    }

    /// After the script's last outcome come the polls that were still finding nothing.
    #[inline]
    fn foretell(&mut self) -> Foretold {
        let script = &mut self.script;
        let (idle, outcome) =
            self.next.get_or_insert_with(|| match (script.next(), script.next()) {
                (Some(idle), Some(length)) => {
                    (idle, Some(script.take(length as usize).map(|it| it as i32).collect()))
                }
                _ => (script.idle, None),
            });
        if *idle == 0 && outcome.is_none() || !self.outcomes.is_scripted() {
            return Foretold::Free;
        }
        if *idle > 0 {
            *idle -= 1;
            return Foretold::Nothing;
        }
        self.next.take().and_then(|it| it.1).map_or(Foretold::Free, Foretold::Found)
    }

    /// The script's matches after the present one, each a source and a tag.
    pub fn matches_ahead(&self) -> impl Iterator<Item = [i32; 2]> {
        (self.turn + 1..).map_while(|turn| self.earlier_matches.get(&turn).copied())
    }

    fn note_match(&mut self, turn: u64, (source, tag): (i32, i32)) {
        self.matches.write(&[turn, source as u32 as u64, tag as u32 as u64]);
    }

    pub fn forget_script(&mut self) {
        (self.next, self.earlier_matches) = (Some((0, None)), FxHashMap::default());
    }
}

pub fn has_wildcard(call: &Call) -> bool {
    call.has(Role::Source)
        && (call.int(Role::Source) == abi().any_source || call.int(Role::RecvTag) == abi().any_tag)
}

pub fn aim(call: &mut Call, source: i32, tag: i32) {
    for (role, value) in [(Role::Source, source), (Role::RecvTag, tag)] {
        call.args[call.spec.place(role).expect("it receives")] = value as Word;
    }
}

/// Lets the library move messages on, as any poll does. A debugger calls it too.
#[unsafe(export_name = "haloscope_mpi_progress")]
pub extern "C" fn progress() {
    if crate::lifecycle::following() {
        let was_inside = crate::THREAD.with(|it| it.inside.replace(true));
        let (mut flag, mut status) = (0i32, StatusRoom::default());
        let (source, tag, own) = (abi().any_source, abi().any_tag, abi().named("MPI_COMM_SELF"));
        pmpi!(Iprobe(source, tag, own, &raw mut flag, status.as_mut_ptr()));
        crate::THREAD.with(|it| it.inside.set(was_inside));
    }
}

/// Stands for a poll that is to find nothing.
pub fn find_nothing(call: &Call) -> i32 {
    thread_local!(static POLLS: std::cell::Cell<u64> = const { std::cell::Cell::new(0) });
    if POLLS.replace(POLLS.get() + 1).is_multiple_of(POLLS_FOR_PROGRESS) {
        progress();
    }
    call.answer(Role::Flag, 0, 0);
    call.answer(Role::Index, 0, if call.has(Role::Indices) { 0 } else { abi().undefined });
    0
}

impl Tracer {
    /// `fits` says whether the call could have such an outcome.
    #[inline]
    pub fn foretell(&mut self, may_miss: bool, fits: impl FnOnce(&[i32]) -> bool) -> Foretold {
        match self.choices.as_mut().map_or(Foretold::Free, Choices::foretell) {
            _ if self.has_deviated() => Foretold::Free,
            Foretold::Nothing if may_miss => Foretold::Nothing,
            Foretold::Found(found) if fits(&found) => Foretold::Found(found),
            Foretold::Free => Foretold::Free,
            _ => {
                self.leave_course();
                Foretold::Free
            }
        }
    }

    #[inline]
    pub fn note_outcome(&mut self, found: Option<&[i32]>) {
        let Some(Choices { outcomes, .. }) = &mut self.choices else { return };
        let Some(found) = found else { return *outcomes.idle() += 1 };
        let idle = std::mem::take(outcomes.idle());
        outcomes
            .write(&Vec::from_iter([idle, found.len() as u64].into_iter().chain(numbers(found))));
    }

    /// For a receive that is about to begin. Returns its turn if its match is still open.
    #[inline]
    pub fn choose_match(&mut self, call: &mut Call) -> Option<u64> {
        let choices = self.choices.as_mut().filter(|_| has_wildcard(call))?;
        choices.turn += 1;
        let earlier =
            choices.earlier_matches.remove(&choices.turn).filter(|_| choices.matches.is_scripted());
        let turn = choices.turn;
        self.straggle(call);
        let other = self.choose_other_source(call, earlier);
        let Some([source, tag]) = other.or(earlier.filter(|_| !self.has_deviated())) else {
            return Some(turn);
        };
        aim(call, source, tag);
        self.choices.as_mut()?.note_match(turn, (source, tag));
        None
    }

    pub fn await_match(&mut self, place: Place, turn: u64) {
        let order = self.pending[place].op.order;
        self.choices.iter_mut().for_each(|it| _ = it.open.insert(order, (place, turn, None)));
    }

    #[inline]
    pub fn note_request(&mut self, place: Place, request: Word) {
        let order = self.pending[place].op.order;
        self.choices
            .iter_mut()
            .flat_map(|it| it.open.get_mut(&order))
            .for_each(|it| it.2 = Some(request));
    }

    /// With no status it has matched nothing that is known. Returns whether it had a turn.
    #[inline]
    pub fn close_match(&mut self, place: Place, status: Option<Word>) -> bool {
        let order = self.pending[place].op.order;
        let Some(choices) = self.choices.as_mut().filter(|it| !it.open.is_empty()) else {
            return false;
        };
        choices.overtaker = choices.overtaker.max(status.map_or(0, |_| order));
        let Some((_, turn, _)) = choices.open.remove(&order) else { return false };
        status.into_iter().for_each(|it| choices.note_match(turn, abi().source_and_tag(it)));
        true
    }

    /// A receive has completed, and earlier ones may have matched first. If the run ended before the
    /// program asked, a second run would let them take its message.
    #[inline]
    pub fn ask_after_overtaken(&mut self) {
        let Some(choices) = self.choices.as_mut().filter(|it| it.overtaker != 0) else { return };
        let earlier = choices.open.range(..std::mem::take(&mut choices.overtaker));
        let earlier = earlier.filter(|it| it.1.2.is_some()).take(MOST_OVERTAKEN);
        for (order, (place, turn, request)) in
            Vec::from_iter(earlier.map(|(&order, &it)| (order, it)))
        {
            let (mut flag, mut status) = (0i32, StatusRoom::default());
            if let Some(request) =
                request.filter(|_| self.keeps_order() && self.pending[place].op.abandoned == 0)
            {
                pmpi!(Request_get_status(request, &raw mut flag, status.as_mut_ptr()));
            }
            if let Some(choices) = self.choices.as_mut().filter(|_| flag != 0) {
                // It is written down again when it completes, which does no harm.
                choices.note_match(turn, abi().source_and_tag(status.as_ptr() as Word));
                choices.open.insert(order, (place, turn, None));
            }
        }
    }
}
