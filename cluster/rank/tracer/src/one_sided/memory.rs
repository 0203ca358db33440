//! A window's own memory: that it exists, what the rank's code does to it, and when.

use std::collections::BTreeMap;
use std::ops::Range;

use haloscope_base::Severity;
use haloscope_mpi_record::{
    Access, Amount, Cover, Effect, FREED_HERE, Fault, IN_USE, Record, SiteId,
};
use haloscope_runtime::unchecked;

use crate::abi::abi;
use crate::buffers::Region;
use crate::call::{Call, Checked};
use crate::datatypes::merge;
use crate::library::{Word, peek};
use crate::spec::{Direction, Epoch, Model, Pattern, Role};
use crate::{Tracer, fault, frees};

/// How much of windows is gone through for loads and stores, in all.
const MOST_GUARDED: u64 = 1 << 30;
const USUAL_STACK: Word = 8 << 20;

pub struct Memory {
    region: Region,
    site: SiteId,
    /// The thread on whose stack it is.
    thread: Option<usize>,
    guard: Option<u64>,
    /// Where the program has freed it. The tracer puts that off until the window goes.
    freed: Option<SiteId>,
}

/// What a call tells a rank of the others.
#[derive(Clone, Copy, PartialEq)]
enum Hearing {
    Nothing,
    Something,
    /// All have come this far.
    Everyone,
}

impl Tracer {
    /// That which the program gives, or once the call has returned that which it has got.
    pub(super) fn memory_of(&mut self, call: &Call) -> Checked<Memory> {
        let count = self.count(call, "size", call.word(Role::Size) as i64)?;
        if call.count(Role::Unit) <= 0 {
            let remedy = "It is the size of an element, in bytes.";
            return Err(self.refuse(
                call,
                format!("a displacement unit of {}", call.count(Role::Unit)),
                remedy,
            ));
        }
        let base =
            if call.has(Role::Buf) { call.word(Role::Buf) } else { peek(call.word(Role::Base), 0) };
        let region = Region {
            base,
            count,
            datatype: self.datatype(call, abi().named("MPI_BYTE"))?,
            direction: Direction::Receive,
        };
        let thread =
            (base.wrapping_sub(call.stack) < USUAL_STACK && count > 0).then_some(call.thread);
        Ok(Memory { region, site: call.site, thread, guard: None, freed: None })
    }

    pub(super) fn check_memory(&mut self, call: &Call) -> Checked<()> {
        let memory = self.memory_of(call)?;
        self.use_buffer(call, &memory.region);
        Ok(())
    }

    pub(super) fn adopt_memory(&mut self, call: &Call, handle: Word) -> Checked<()> {
        let memory = call.has(Role::Size).then(|| self.memory_of(call)).transpose()?;
        let (bytes, unit) =
            memory.as_ref().map_or((None, 1), |it| (Some(it.region.count), call.count(Role::Unit)));
        let window = self.window(handle)?.comm.id;
        self.record.record(&Record::Window { window, bytes, unit });
        if memory.is_none() || self.history.is_none() {
            unchecked!(
                "the program's own loads and stores were not compared with one-sided accesses. That takes a build with history, and a window that is not dynamic."
            );
        } else if call.spec.name.contains("shared") {
            unchecked!(
                "loads and stores in another rank's part of a shared window were not checked."
            );
        }
        memory
            .iter()
            .filter(|it| call.has(Role::Buf) && it.region.count > 0)
            .for_each(|it| frees::watch(it.region.base));
        self.window(handle)?.memory = memory;
        self.guard_memory(handle)
    }

    pub(super) fn check_memory_lives(&mut self, call: &Call, handle: Word) {
        if let Some(&Memory { site, freed: Some(freed), .. }) =
            self.windows[&handle].memory.as_ref()
        {
            let symptom = "A window's memory was freed before the window.".to_owned();
            let remedy = "Other ranks may use it until MPI_Win_free has returned. Call that first.";
            // Working programs free the two in this order, once the last epoch is over.
            let is_over = call.spec.model == Model::Window(Epoch::Free);
            let severity = if is_over { Severity::Warning } else { Severity::Error };
            let early = fault(IN_USE, site, symptom, remedy).see(FREED_HERE, freed);
            self.report("freed", Fault { severity, ..early });
        }
        let is_gone = |it: &&Memory| it.thread == Some(call.thread) && it.region.base < call.stack;
        if let Some(&Memory { site, .. }) = self.windows[&handle].memory.as_ref().filter(is_gone) {
            let symptom =
                "A window's memory is a local variable of a function that has returned.".to_owned();
            let gone = fault(
                IN_USE,
                site,
                symptom,
                "It must last until MPI_Win_free. Use MPI_Win_allocate.",
            );
            self.report("gone", gone.see("the window is still used here", call.site));
        }
    }

    /// Notes a `free` of a window's memory. False if the block is none.
    pub fn keep_window(&mut self, block: Word) -> bool {
        let mut all = self.windows.values_mut().filter_map(|it| it.memory.as_mut());
        let memory = all.find(|it| it.region.base == block && it.region.count > 0);
        memory.map(|it| it.freed = Some(self.sites.of_free(&mut self.record))).is_some()
    }

    pub(super) fn guard_memory(&mut self, handle: Word) -> Checked<()> {
        let Some(region) = self.window(handle)?.memory.as_ref().map(|it| it.region.clone()) else {
            return Ok(());
        };
        self.guarded += region.count;
        if self.guarded > MOST_GUARDED && self.history.is_some() {
            unchecked!(
                "loads and stores were compared with one-sided accesses only in the first epochs."
            );
        }
        let guard = (self.guarded <= MOST_GUARDED && self.has_room_for_access())
            .then(|| self.guard(&region))
            .flatten();
        self.window(handle)?.memory.iter_mut().for_each(|it| it.guard = guard);
        Ok(())
    }

    /// Records the loads and stores since the memory was guarded.
    pub(super) fn record_touches(&mut self, handle: Word) -> Checked<()> {
        let memory = self.window(handle)?.memory.as_mut();
        let Some((guard, base)) =
            memory.and_then(|it| Some((it.guard.take()?, it.region.base as i64)))
        else {
            return Ok(());
        };
        let (window, target) = (&self.windows[&handle], self.comms.world_rank);
        let cover = match self.cover(window, target as i32) {
            _ if window.is_posted => Cover::Exposure(window.posts - 1),
            lock @ (Cover::SharedLock | Cover::ExclusiveLock) => lock,
            _ => Cover::None,
        };
        let (window, begin) = (window.comm.id, window.clock);
        let mut touches = BTreeMap::<_, Vec<Range<i64>>>::new();
        for touch in self.lift_guard(guard) {
            touches
                .entry((touch.pc, touch.is_store))
                .or_default()
                .push(touch.start as i64 - base..touch.end as i64 - base);
        }
        for ((pc, is_store), blocks) in touches {
            let (site, effect) = (
                self.sites.of_access(pc, is_store, &mut self.record),
                if is_store { Effect::Store } else { Effect::Load },
            );
            self.turns += 1;
            let (blocks, amounts) = (merge(blocks).0, [Amount::default(); 2]);
            // Each must fit in the record's ring.
            for blocks in blocks.chunks(4096).map(<[_]>::to_vec) {
                let access = Access {
                    window,
                    site,
                    target,
                    effect,
                    cover,
                    displacement: 0,
                    blocks,
                    turn: self.turns,
                    begin,
                    amounts,
                    digest: None,
                };
                self.record.record(&Record::Access(Box::new(access)));
            }
        }
        Ok(())
    }

    fn hearing(&self, call: &Call, handle: Word) -> Hearing {
        let members = &self.windows[&handle].comm.local;
        let has_all = || {
            let comm = self.comms.get(call.handle(Role::Comm)).filter(|it| !it.is_inter());
            comm.is_some_and(|it| it.local == *members || it.local.len() == self.comms.world_size)
        };
        let moves_data = || call.count(Role::RecvCount) > 0;
        match call.spec.model {
            Model::Collective(_) if call.has(Role::Request) => Hearing::Something,
            Model::Collective(Pattern::Barrier) if has_all() => Hearing::Everyone,
            Model::Collective(Pattern::Allreduce | Pattern::Allgather | Pattern::Alltoall)
                if moves_data() && has_all() =>
            {
                Hearing::Everyone
            }
            Model::Window(Epoch::Fence) if call.handle(Role::Win) == handle => Hearing::Everyone,
            // Only a lock on the rank's own window is sure to have been got when the call returns.
            Model::Window(Epoch::Lock)
                if members.get(call.int(Role::Dest) as usize) == Some(&self.comms.world_rank)
                    && call.has(Role::Dest) =>
            {
                Hearing::Something
            }
            Model::Window(Epoch::Access) | Model::Transfer(_) if !call.has(Role::RecvBuf) => {
                Hearing::Nothing
            }
            Model::Window(Epoch::Create | Epoch::Lock | Epoch::Unlock | Epoch::Flush) => {
                Hearing::Nothing
            }
            Model::MakeType
            | Model::CommitType
            | Model::FreeType
            | Model::Local
            | Model::Persistent(_) => Hearing::Nothing,
            _ => Hearing::Something,
        }
    }

    /// After each call, while there are windows.
    pub fn advance_clocks(&mut self, call: &Call) {
        for handle in Vec::from_iter(self.windows.keys().copied()) {
            let before = self.windows[&handle].clock;
            // Another thread may have heard of anything.
            let is_alone = self.keeps_order();
            let now = match self.hearing(call, handle) {
                Hearing::Nothing => before,
                Hearing::Something => before | 1,
                Hearing::Everyone => (before | 1) + 1,
            } | u64::from(!is_alone);
            if now != before && self.record_touches(handle).is_ok() {
                self.windows.entry(handle).and_modify(|it| it.clock = now);
                let _ = self.guard_memory(handle);
            }
        }
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        frees::unwatch(self.region.base);
        if self.freed.is_some() {
            // SAFETY: the program has freed it, and the window is gone.
            unsafe { frees::release(self.region.base) };
        }
    }
}
