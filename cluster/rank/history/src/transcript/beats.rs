//! Counts the beats, and turns the transcript and the sample on and off at them.

use std::sync::atomic::Ordering::Relaxed;

use haloscope_base::Fact;
use haloscope_trail::transcript::{Event, Kind};
use rustc_hash::FxHashMap;

use super::writer::{Writer, cycles};
use super::{IS_SAMPLING, is_whole, sample};
use crate::{lines, modules};

#[derive(Clone, Copy, Default)]
struct Account {
    beats: u32,
    cycles: u64,
    communicates: bool,
}

#[derive(Default)]
pub struct Beats {
    pub chosen: Option<u64>,
    accounts: FxHashMap<u64, Account>,
    /// The outermost loop, and the cycle up to which its account goes.
    running: Option<(u64, u64)>,
    /// Its last beat, until that is in the transcript.
    untold: Option<Event>,
    /// The beat that is being sampled.
    sampled: Option<(u64, u32)>,
}

impl Writer {
    pub fn pass(&mut self, pc: u64, is_left: bool) {
        self.beats.running.get_or_insert_with(|| (pc, cycles()));
        self.beat(pc, !is_left);
        if is_left {
            self.catch_up();
            self.tell_of_loop();
            self.beats.running = None;
        }
        self.flush_if_due();
    }

    /// With no `is_pass`, it is a loop's end or a reduction.
    pub fn beat(&mut self, pc: u64, is_pass: bool) {
        let account = self.beats.accounts.entry(pc).or_default();
        account.beats = account.beats.saturating_add(1);
        let (beat, is_chosen) = (account.beats, self.beats.chosen == Some(pc));
        let was_sampled = self.beats.sampled.take_if(|it| it.0 == pc);
        was_sampled
            .into_iter()
            .flat_map(|(pc, beat)| sample::take(pc, beat))
            .for_each(|it| self.push(it));

        if !is_pass && self.has_room_for_results() {
            self.catch_up();
        }
        self.beats.untold =
            Some(Event::new(Kind::Beat, 0, pc, [0, lines::tick().lines, beat.into()]));
        if is_whole() {
            self.catch_up();
        }
        if is_chosen && [self.orders.whole.start, self.orders.whole.end].contains(&beat) {
            self.set_whole(self.orders.whole.contains(&beat));
        }
        let is_sampled =
            (is_chosen || is_pass && self.orders.beat.is_none()) && self.orders.samples(beat);
        if is_sampled || was_sampled.is_some() {
            self.beats.sampled = is_sampled.then_some((pc, beat));
            IS_SAMPLING.store(is_sampled, Relaxed);
            modules::divert_stores(is_sampled || is_whole());
        }
        if is_chosen && self.orders.last == Some(beat - 1) {
            self.catch_up();
            self.tell_of_loop();
            self.flush();
            haloscope_runtime::reports::tell(Fact::Transcribed);
        }
    }

    pub fn catch_up(&mut self) {
        self.beats.untold.take().into_iter().for_each(|it| self.push(it));
    }

    pub fn note_communication(&mut self) {
        let running = self.beats.running.and_then(|it| self.beats.accounts.get_mut(&it.0));
        running.into_iter().for_each(|it| it.communicates = true);
        self.flush_if_due();
    }

    pub fn tell_of_loop(&mut self) {
        if let Some((pc, since)) = &mut self.beats.running {
            let (pc, account, now) = (*pc, self.beats.accounts.entry(*pc).or_default(), cycles());
            account.cycles += now.saturating_sub(std::mem::replace(since, now));
            let Account { beats, cycles, communicates } = *account;
            self.push(Event::new(Kind::Loop, 0, pc, [communicates.into(), cycles, beats.into()]));
        }
    }
}
