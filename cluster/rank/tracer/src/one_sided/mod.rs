//! One-sided synchronisation.
//!
//! A window is a communicator of its own. Fences are its collectives. A post and a completion are
//! messages on it, which the other side's start and wait receive.

mod accesses;
mod epochs;
mod memory;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use haloscope_mpi_record::{
    ANY, Amount, COMPLETE_TAG, Channel, Communicator, Completion, Entry, Mode, Op, OpKind,
    POST_TAG, Record, SiteId, Transfer,
};
use rustc_hash::FxHashMap;

use crate::abi::abi;
use crate::call::{Call, Checked, Unusable};
use crate::comms::{Comm, described, digest};
use crate::library::Word;
use crate::pending::Place;
use crate::spec::{Epoch, Role};
use crate::{Locked, Tracer, errors};

pub type Windows = FxHashMap<Word, Window>;

pub struct Window {
    comm: Rc<Comm>,
    /// What each open epoch waits for.
    access: Vec<Place>,
    exposure: Vec<Place>,
    locks: Vec<Place>,
    is_fenced: bool,
    is_started: bool,
    is_posted: bool,
    /// How often the rank has posted, and has started on each target.
    posts: u64,
    starts: FxHashMap<u32, u64>,
    /// As [`haloscope_mpi_record::Access`] has it.
    clock: u64,
    /// For each target, the last access that is not complete there.
    unfinished: BTreeMap<u32, SiteId>,
    lent: Vec<accesses::Lent>,
    memory: Option<memory::Memory>,
}

static IS_IN_USE: AtomicBool = AtomicBool::new(false);

#[inline]
pub fn is_in_use() -> bool {
    IS_IN_USE.load(Relaxed)
}

fn signal(call: &Call, comm: u64, peer: u32, tag: i32) -> Transfer {
    let channel = Channel { comm, peer, tag };
    Transfer { channel, amount: Amount::default(), site: call.site, in_order: false }
}

impl Tracer {
    fn window(&mut self, handle: Word) -> Checked<&mut Window> {
        self.windows.get_mut(&handle).ok_or(Unusable)
    }

    /// Begins the call, and returns the operations that end with it.
    fn begin_epoch(&mut self, call: &Call, epoch: Epoch, handle: Word) -> Checked<Vec<Place>> {
        let comm = self.window(handle)?.comm.clone();
        let expect = |kind, peer: u32, tag| Op {
            peer: peer as i32,
            tag,
            ..Op::new(kind, comm.id, call.site)
        };
        let group =
            |tracer: &Tracer| tracer.comms.members(call.handle(Role::Group)).ok_or(Unusable);
        let target = match call.has(Role::Dest) {
            true => self.peer(call, Role::Dest, &comm)?,
            false => Some(ANY),
        };
        self.check_epoch(call, epoch, handle, target);
        self.check_memory_lives(call, handle);
        let awaited = match epoch {
            Epoch::Sync => Vec::new(),
            Epoch::Create | Epoch::Free | Epoch::Fence => {
                return Ok(vec![self.join_plainly(call, &comm, OpKind::Collective)]);
            }
            Epoch::Post => {
                self.record.record(&Record::Exposure(comm.id, group(self)?.into_iter().collect()));
                for origin in group(self)? {
                    let post = signal(call, comm.id, origin, POST_TAG);
                    self.record.enter(Entry::Send(post));
                    let place = self.add(expect(OpKind::Receive, origin, COMPLETE_TAG));
                    self.change(place, |op| op.waiter = 0);
                    self.window(handle)?.exposure.push(place);
                }
                Vec::new()
            }
            Epoch::Start => {
                for target in group(self)? {
                    let place = self.add(expect(OpKind::Access, target, POST_TAG));
                    self.window(handle)?.access.push(place);
                    *self.window(handle)?.starts.entry(target).or_default() += 1;
                }
                Vec::new()
            }
            Epoch::Complete => {
                let access = std::mem::take(&mut self.window(handle)?.access);
                for &place in &access {
                    let target = self.pending[place].op.peer as u32;
                    let completion = signal(call, comm.id, target, COMPLETE_TAG);
                    self.record.enter(Entry::Send(completion));
                }
                access
            }
            Epoch::Wait => self.window(handle)?.exposure.clone(),
            Epoch::Lock => {
                let exclusive =
                    call.has(Role::Dest) && call.args[0] as i32 == abi().int("MPI_LOCK_EXCLUSIVE");
                let kind = if exclusive { OpKind::ExclusiveLock } else { OpKind::SharedLock };
                if let Some(peer) = target {
                    let place = self.add(Op { peer, ..Op::new(kind, comm.id, call.site) });
                    self.window(handle)?.locks.push(place);
                }
                Vec::new()
            }
            // A library may put off waiting for a lock or a post until any of these.
            Epoch::Unlock | Epoch::Flush | Epoch::Access => {
                if let Some(target) = target.filter(|_| epoch == Epoch::Access) {
                    self.begin_access(call, handle, target as u32)?;
                }
                let window = &self.windows[&handle];
                let concerns = |place: &Place| {
                    let peer = self.pending[*place].op.peer;
                    target.is_some_and(|target| target == ANY || peer == ANY || peer == target)
                };
                window.locks.iter().chain(&window.access).copied().filter(concerns).collect()
            }
        };
        awaited.iter().for_each(|&place| self.await_op(place));
        Ok(if matches!(epoch, Epoch::Flush | Epoch::Access) { Vec::new() } else { awaited })
    }

    /// What a call that has succeeded does to the window's state, and to its accesses.
    fn change_state(&mut self, call: &Call, epoch: Epoch, handle: Word) -> Checked<()> {
        let window = self.window(handle)?;
        match epoch {
            Epoch::Fence => window.is_fenced = !epochs::asserts(call, "MPI_MODE_NOSUCCEED"),
            Epoch::Start | Epoch::Complete => window.is_started = epoch == Epoch::Start,
            Epoch::Post => (window.is_posted, window.posts) = (true, window.posts + 1),
            Epoch::Wait => window.is_posted = false,
            _ => {}
        }
        let target = call
            .has(Role::Dest)
            .then(|| window.comm.local.get(call.int(Role::Dest) as usize).copied());
        if matches!(
            epoch,
            Epoch::Fence | Epoch::Complete | Epoch::Unlock | Epoch::Flush | Epoch::Free
        ) && target != Some(None)
        {
            let end = if epoch == Epoch::Fence { window.clock | 1 } else { window.clock & !1 };
            let (target, is_local) = (target.flatten(), call.spec.name.contains("_local"));
            let completion =
                Completion { window: window.comm.id, target, turn: None, is_local, end };
            self.complete_accesses(Some(call).filter(|_| epoch != Epoch::Free), handle, completion);
        }
        Ok(())
    }

    fn end_epoch(&mut self, call: &Call, epoch: Epoch, handle: Word, ended: &[Place]) {
        for &place in ended {
            let op = self.pending[place].op;
            if matches!(op.kind, OpKind::Receive | OpKind::Access) {
                let signal = signal(call, op.comm, op.peer as u32, op.tag);
                self.record.enter(Entry::Receive(signal));
            }
            self.remove(place);
        }
        if let Ok(window) = self.window(handle) {
            for open in [&mut window.access, &mut window.exposure, &mut window.locks] {
                open.retain(|place| !ended.contains(place));
            }
        }
        if epoch == Epoch::Free
            && let Some(window) = self.windows.remove(&handle)
        {
            let open = [window.access, window.exposure, window.locks];
            open.into_iter().flatten().for_each(|place| self.remove(place));
            self.note_freed(handle);
            IS_IN_USE.store(!self.windows.is_empty(), Relaxed);
            self.record.record(&Record::Freed(window.comm.id));
        }
    }
}

pub fn synchronise(call: &mut Call, epoch: Epoch) -> i32 {
    let mut tracer = crate::enter(call);
    let handle = match epoch {
        Epoch::Create => return create(tracer, call),
        Epoch::Free if call.args[0] != 0 => abi().handle_at(call.args[0], 0),
        _ => call.handle(Role::Win),
    };
    // The rank's own loads and stores so far were made in the epoch that it is in now.
    let is_own =
        |it: &Window| !call.has(Role::Dest) || call.int(Role::Dest) as usize == it.comm.rank;
    let is_turn =
        matches!(epoch, Epoch::Post | Epoch::Wait | Epoch::Lock | Epoch::Unlock | Epoch::Free)
            && tracer.windows.get(&handle).is_some_and(is_own)
            && tracer.record_touches(handle).is_ok();
    let (begun, turns) = (tracer.pointer(call, Role::Flag, "flag"), tracer.turns);
    let Ok(ending) = begun.and_then(|()| tracer.begin_epoch(call, epoch, handle)) else {
        return crate::pass(tracer, call);
    };
    let access = (tracer.turns != turns).then(|| (tracer.windows[&handle].comm.id, tracer.turns));
    tracer.show(call, if call.has(Role::Flag) { Mode::Polling } else { Mode::All });
    drop(tracer);
    let result = call.forward();

    let mut tracer = crate::lock();
    if let (true, Ok(window)) = (result != 0, tracer.window(handle)) {
        let id = window.comm.id;
        tracer.give_up_on(id, call.site);
    }
    if result == 0 && call.flag() {
        let _ = tracer.change_state(call, epoch, handle);
    }
    if result == 0 && call.has(Role::Request) {
        let place = tracer.add(Op { abandoned: 1, ..Op::new(OpKind::Local, 0, call.site) });
        tracer.pending[place].access = access;
        tracer.attach(call.word(Role::Request), 0, place);
    }
    if result != 0 || call.flag() {
        tracer.end_epoch(call, epoch, handle, &ending);
        tracer.leave(call);
    }
    if is_turn {
        let _ = tracer.guard_memory(handle);
    }
    result
}

fn create(mut tracer: Locked, call: &Call) -> i32 {
    let checked = tracer.pointer(call, Role::New, "window");
    let Ok(parent) = checked.and_then(|()| tracer.comm(call)) else {
        return crate::pass(tracer, call);
    };
    if call.has(Role::Buf) {
        // The library has the last word on what is wrong with it.
        let _ = tracer.check_memory(call);
    }
    let comm =
        Comm { cartesian: None, ..parent.twin(digest((parent.id, parent.collectives.get()))) };
    let op = tracer.join_plainly(call, &parent, OpKind::Collective);
    drop(parent);

    let (mut tracer, result) = tracer.run(call, &[op]);
    if result == 0 {
        let window = Communicator { is_window: true, ..described(&comm, call.site) };
        tracer.record.record(&Record::Communicator(window));
        let (access, exposure, locks, starts, unfinished, lent, memory) = Default::default();
        let (comm, handle) = (Rc::new(comm), call.handle_at(Role::New, 0));
        let window = Window {
            comm,
            access,
            exposure,
            locks,
            is_fenced: false,
            is_started: false,
            is_posted: false,
            posts: 0,
            starts,
            clock: 0,
            unfinished,
            lent,
            memory,
        };
        tracer.windows.insert(handle, window);
        tracer.note_made(call, handle);
        IS_IN_USE.store(true, Relaxed);
        if tracer.judging {
            errors::install_on_window(handle);
            let _ = tracer.adopt_memory(call, handle);
        }
    }
    result
}
