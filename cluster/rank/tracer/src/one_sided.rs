//! One-sided synchronisation.
//!
//! A window is a communicator of its own. Fences are its collectives. A post and a completion are
//! messages on it, which the other side's start and wait receive.

use std::rc::Rc;

use haloscope_mpi_record::{
    ANY, Amount, COMPLETE_TAG, Channel, Communicator, Entry, Mode, Op, OpKind, POST_TAG, Record,
    Transfer,
};
use rustc_hash::FxHashMap;

use crate::abi::abi;
use crate::call::{Call, Checked, Unusable};
use crate::comms::{Comm, described, digest};
use crate::library::Word;
use crate::pending::Place;
use crate::spec::{Direction, Epoch, Role};
use crate::{Locked, Tracer, device};

pub type Windows = FxHashMap<Word, Window>;

pub struct Window {
    comm: Rc<Comm>,
    /// What each open epoch waits for.
    access: Vec<Place>,
    exposure: Vec<Place>,
    locks: Vec<Place>,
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
        let awaited = match epoch {
            Epoch::Create | Epoch::Free | Epoch::Fence => {
                return Ok(vec![self.join_plainly(call, &comm, OpKind::Collective)]);
            }
            Epoch::Post => {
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
                if epoch == Epoch::Access && target.is_some() {
                    self.check_access(call)?;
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

    fn check_access(&mut self, call: &Call) -> Checked<()> {
        self.results(call)?;
        for direction in [Direction::Send, Direction::Receive] {
            let roles = direction.roles();
            if call.has(roles.count) {
                let region = self.region(call, direction)?;
                self.use_buffer(call, &region);
            } else if call.has(roles.buffer) {
                device::announce(call, call.word(roles.buffer), 0, direction == Direction::Receive);
            }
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
    let begun = tracer.pointer(call, Role::Flag, "flag");
    let Ok(ending) = begun.and_then(|()| tracer.begin_epoch(call, epoch, handle)) else {
        return crate::pass(tracer, call);
    };
    tracer.show(call, if call.has(Role::Flag) { Mode::Polling } else { Mode::All });
    drop(tracer);
    let result = call.forward();

    let mut tracer = crate::lock();
    if let (true, Ok(window)) = (result != 0, tracer.window(handle)) {
        let id = window.comm.id;
        tracer.give_up_on(id, call.site);
    }
    if result != 0 || call.flag() {
        tracer.end_epoch(call, epoch, handle, &ending);
        tracer.leave(call);
    }
    result
}

fn create(mut tracer: Locked, call: &Call) -> i32 {
    let checked = tracer.pointer(call, Role::New, "window");
    let Ok(parent) = checked.and_then(|()| tracer.comm(call)) else {
        return crate::pass(tracer, call);
    };
    if call.has(Role::Buf) {
        device::announce(call, call.word(Role::Buf), call.args[1] as u64, true);
    }
    let comm =
        Comm { cartesian: None, ..parent.twin(digest((parent.id, parent.collectives.get()))) };
    let op = tracer.join_plainly(call, &parent, OpKind::Collective);
    drop(parent);

    let (mut tracer, result) = tracer.run(call, &[op]);
    if result == 0 {
        let window = Communicator { is_window: true, ..described(&comm, call.site) };
        tracer.record.record(&Record::Communicator(window));
        let (access, exposure, locks) = Default::default();
        let window = Window { comm: Rc::new(comm), access, exposure, locks };
        tracer.windows.insert(call.handle_at(Role::New, 0), window);
    }
    result
}
