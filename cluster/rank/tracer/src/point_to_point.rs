//! Sends, receives and probes.

use std::collections::VecDeque;
use std::rc::Rc;

use haloscope_mpi_record::{ANY, Channel, Entry, Mode, Op, OpKind, Transfer};
use rustc_hash::FxHashMap;

use crate::abi::{StatusRoom, abi};
use crate::buffers::Region;
use crate::call::{Call, Checked};
use crate::choices::{self, Foretold, has_wildcard};
use crate::comms::Comm;
use crate::library::{Word, pmpi};
use crate::pending::{PROBE_PLACE, Place};
use crate::spec::{Direction, Role, SendMode};
use crate::table::Function;
use crate::{INVALID, Locked, Tracer, express, fault};

/// The handles that the program holds.
#[derive(Default)]
pub struct Requests {
    /// Libraries give one shared handle to all requests that are complete from the start.
    pub active: FxHashMap<Word, VecDeque<Place>>,
    pub persistent: FxHashMap<Word, Plan>,
    /// Messages that a matching probe has taken, and that are yet to be received.
    pub probed: FxHashMap<Word, Place>,
    /// Barriers of strict mode that nobody has waited for.
    pub stray_barriers: Vec<Word>,
}

/// One direction of a call, checked and ready to begin.
#[derive(Clone)]
pub struct Plan {
    op: Op,
    comm: Rc<Comm>,
    region: Region,
}

impl Tracer {
    #[inline]
    fn plan(&mut self, call: &Call, direction: Direction, kind: OpKind) -> Checked<Plan> {
        let comm = self.comm(call)?;
        let region = self.region(call, direction)?;
        let op = self.envelope(call, direction, kind, &comm)?.carrying(region.amount());
        Ok(Plan { op, comm, region })
    }

    #[inline]
    fn envelope(
        &mut self,
        call: &Call,
        direction: Direction,
        kind: OpKind,
        comm: &Comm,
    ) -> Checked<Op> {
        let op = Op::new(kind, comm.id, call.site);
        let tag = self.tag(call, direction.roles().tag)?;
        Ok(match self.peer(call, direction.roles().peer, comm)? {
            Some(peer) => Op { peer, tag, ..op },
            None => Op { kind: OpKind::Local, abandoned: 1, ..op },
        })
    }

    /// The plans for what the call sends and for what it receives.
    #[inline]
    fn plans(&mut self, call: &mut Call, mode: SendMode) -> Checked<[Option<Plan>; 2]> {
        self.results(call)?;
        let kind = match mode {
            SendMode::Standard if !(self.strict && synchronise(call)) => OpKind::Send,
            SendMode::Standard | SendMode::Synchronous => OpKind::SynchronousSend,
            SendMode::Buffered => OpKind::Local,
        };
        let send = call.has(Role::Dest).then(|| self.plan(call, Direction::Send, kind));
        let receive =
            call.has(Role::Source).then(|| self.plan(call, Direction::Receive, OpKind::Receive));
        Ok([send.transpose()?, receive.transpose()?])
    }

    #[inline]
    fn begin(&mut self, call: &Call, Plan { mut op, comm, region }: Plan) -> Place {
        // Nothing goes to or comes from `MPI_PROC_NULL`.
        if op.abandoned != 0 {
            return self.add(op);
        }
        self.use_buffer(call, &region);
        if region.direction == Direction::Send {
            let channel = Channel { comm: op.comm, peer: op.peer as u32, tag: op.tag };
            let (amount, in_order) = (op.amount(), self.keeps_order());
            let send = Transfer { channel, amount, site: op.site, in_order };
            op.position = self.record.enter(Entry::Send(send));
        }
        let place = self.add(op);
        if op.peer == ANY {
            self.pending[place].comm = Some(comm);
        }
        self.begin_history(place, &region);
        if call.has(Role::Request) {
            self.pending[place].watches = Vec::from_iter(self.watch(op.site, &region, place));
        } else if region.bytes() > 0 {
            self.remember(call, op, &region);
        }
        place
    }
}

/// Turns a standard send into a synchronous one, where that can be done.
fn synchronise(call: &mut Call) -> bool {
    let twins = [
        (Function::Send, Function::Ssend),
        (Function::Isend, Function::Issend),
        (Function::Send_init, Function::Ssend_init),
    ];
    let twin = twins.into_iter().find(|&(standard, _)| call.is(standard));
    twin.map(|(_, synchronous)| call.redirect(synchronous)).is_some() || is_split(call)
}

/// Whether strict mode makes the call out of a synchronous send and a receive.
fn is_split(call: &Call) -> bool {
    call.is(Function::Sendrecv) && !call.is_wide()
}

fn exchange_synchronously(call: &Call) -> i32 {
    let [
        data,
        count,
        datatype,
        dest,
        tag,
        room,
        capacity,
        room_type,
        source,
        wanted,
        comm,
        status,
        _,
    ] = call.args;
    let (mut request, mut unused): (Word, StatusRoom) = Default::default();
    let sent = pmpi!(Issend(data, count, datatype, dest, tag, comm, &raw mut request));
    if sent != 0 {
        return sent;
    }
    let received = pmpi!(Recv(room, capacity, room_type, source, wanted, comm, status));
    let sent = pmpi!(Wait(&raw mut request, unused.as_mut_ptr()));
    if received != 0 { received } else { sent }
}

#[inline(always)]
pub fn transfer(call: &mut Call, mode: SendMode) -> i32 {
    let mut tracer = crate::enter(call);
    match tracer.express(call) {
        Some(op) => express::run(tracer, call, op),
        None => transfer_afresh(tracer, call, mode),
    }
}

#[inline(never)]
fn transfer_afresh(mut tracer: Locked, call: &mut Call, mode: SendMode) -> i32 {
    let turn = tracer.choose_match(call);
    let Ok([send, receive]) = tracer.plans(call, mode) else { return crate::pass(tracer, call) };
    if let (Some(send), Some(receive), false) = (&send, &receive, call.has(Role::Buf))
        && send.op.abandoned == 0
        && receive.op.abandoned == 0
    {
        let remedy = "Use two buffers, or MPI_Sendrecv_replace.";
        tracer.check_apart(call, &send.region, &receive.region, remedy);
    }
    let (mut places, mut count) = ([0; 2], 0);
    for plan in [send, receive].into_iter().flatten() {
        places[count] = tracer.begin(call, plan);
        count += 1;
    }
    turn.into_iter().for_each(|turn| tracer.await_match(places[count - 1], turn));
    let mut status = StatusRoom::default();
    if tracer.needs_status(places[count - 1]) {
        call.keep_status(status.as_mut_ptr());
    }
    let split = tracer.strict && is_split(call);
    let by = |call: &Call| if split { exchange_synchronously(call) } else { call.forward() };
    tracer.run_by(call, &places[..count], by).1
}

pub fn prepare(call: &mut Call, mode: SendMode) -> i32 {
    let mut tracer = crate::enter(call);
    let Ok([send, receive]) = tracer.plans(call, mode) else { return crate::pass(tracer, call) };
    // This call never blocks, so the lock, which guards the plan, can be kept.
    let result = call.forward();
    if let (0, Some(plan)) = (result, send.or(receive)) {
        tracer.requests.persistent.insert(call.handle_at(Role::Request, 0), plan);
        tracer.note_made(call, call.handle_at(Role::Request, 0));
    }
    result
}

pub fn start(call: &mut Call) -> i32 {
    let mut tracer = crate::enter(call);
    let Ok(count) = tracer.request_count(call) else { return crate::pass(tracer, call) };
    let mut started = Vec::new();
    for index in 0..count {
        let handle = call.handle_at(Role::Request, index);
        let Some(plan) = tracer.requests.persistent.get(&handle).cloned() else { continue };
        if tracer.requests.active.contains_key(&handle) {
            let symptom = format!("{} was given a request that is still active.", call.spec.name);
            tracer.report("active", fault(INVALID, call.site, symptom, "Wait for it first."));
        }
        started.push((index, handle, tracer.begin(call, plan)));
    }
    tracer.mark(call);
    tracer.leave(call);
    drop(tracer);
    let result = call.forward();

    let mut tracer = crate::lock();
    for (index, before, place) in started {
        // Open MPI may swap the request for a new one.
        let after = call.handle_at(Role::Request, index);
        if after != before
            && let Some(plan) = tracer.requests.persistent.remove(&before)
        {
            tracer.requests.persistent.insert(after, plan);
            tracer.note_renamed(before, after);
        }
        tracer.attach(call.word(Role::Request), index, place);
        if result != 0 {
            let comm = tracer.pending[place].op.comm;
            tracer.give_up_on(comm, call.site);
        }
    }
    result
}

pub fn probe(call: &mut Call) -> i32 {
    let mut tracer = crate::enter(call);
    let checked = tracer.results(call).and(tracer.pointer(call, Role::Message, "message"));
    let polls = call.has(Role::Flag);
    let is_choice = (polls || has_wildcard(call))
        && checked.is_ok()
        && call.int(Role::Source) != abi().proc_null;
    let foretold =
        if is_choice { tracer.foretell(polls, |it| it.len() == 2) } else { Foretold::Free };
    let earlier =
        if let Foretold::Found(found) = &foretold { Some([found[0], found[1]]) } else { None };
    let other = is_choice.then(|| tracer.choose_other_source(call, earlier)).flatten();
    other.or(earlier).into_iter().for_each(|[source, tag]| choices::aim(call, source, tag));
    let planned = checked.and_then(|()| {
        let comm = tracer.comm(call)?;
        Ok((tracer.envelope(call, Direction::Receive, OpKind::Probe, &comm)?, comm))
    });
    let Ok((op, comm)) = planned else { return crate::pass(tracer, call) };
    let place = tracer.add(op);
    tracer.pending[place].comm = Some(comm);
    let mut status = StatusRoom::default();
    call.keep_status(status.as_mut_ptr());
    let blocks = !polls || matches!(foretold, Foretold::Found(_));
    tracer.show(call, if blocks { Mode::All } else { Mode::Polling });
    drop(tracer);
    let result = foretold.make_poll(call);
    let mut tracer = crate::lock();
    let found = result == 0 && call.flag();
    if is_choice {
        let envelope =
            found.then(|| <[i32; 2]>::from(abi().source_and_tag(call.word(Role::Status))));
        tracer.note_outcome(envelope.as_ref().map(|it| &it[..]));
    }
    let taken = found && call.has(Role::Message) && op.kind == OpKind::Probe;
    if let Some(channel) =
        taken.then(|| tracer.matched_channel(place, call.word(Role::Status))).flatten()
    {
        // From here on it is a receive that has matched, though its datatype is yet to come.
        let (peer, tag) = (channel.peer as i32, channel.tag);
        tracer.change(place, |op| *op = Op { kind: OpKind::Receive, peer, tag, ..*op });
        tracer.list_receive(place);
        tracer.requests.probed.insert(call.handle_at(Role::Message, 0), place);
    } else {
        let op = tracer.pending[place].op;
        tracer.remove(place);
        tracer.record.set_op(PROBE_PLACE, op);
        tracer.has_probed = true;
    }
    if found || result != 0 {
        tracer.leave(call);
    }
    result
}

pub fn receive_probed(call: &mut Call) -> i32 {
    let mut tracer = crate::enter(call);
    let checked = tracer.results(call).and(tracer.pointer(call, Role::Message, "message"));
    let planned = checked.and_then(|()| tracer.region(call, Direction::Receive));
    let Ok(region) = planned else { return crate::pass(tracer, call) };
    let Some(place) = tracer.requests.probed.remove(&call.handle_at(Role::Message, 0)) else {
        drop(region);
        return crate::pass(tracer, call);
    };
    tracer.use_buffer(call, &region);
    tracer.change(place, |op| *op = Op { site: call.site, ..op.carrying(region.amount()) });
    tracer.await_op(place);
    tracer.begin_history(place, &region);
    if call.has(Role::Request) {
        tracer.pending[place].watches = Vec::from_iter(tracer.watch(call.site, &region, place));
    }
    drop(region);
    let mut status = StatusRoom::default();
    call.keep_status(status.as_mut_ptr());
    tracer.run(call, &[place]).1
}

impl Tracer {
    /// How many requests the call was given.
    pub fn request_count(&mut self, call: &Call) -> Checked<usize> {
        let count = if call.has(Role::Count) { call.count(Role::Count) } else { 1 };
        let count = self.count(call, "count", count)?;
        if count > 0 {
            self.pointer(call, Role::Request, "request")?;
        }
        Ok(count as usize)
    }

    /// Whether a handle is that of one receive. Sends that are complete may share theirs.
    pub fn is_lone_receive(&self, request: Word) -> bool {
        let places = self.requests.active.get(&request).filter(|it| it.len() == 1);
        places.is_some_and(|it| self.pending[it[0]].op.kind == OpKind::Receive)
    }

    /// Ties an operation to the request that the library has put in `requests[index]`.
    pub fn attach(&mut self, requests: Word, index: usize, place: Place) {
        self.pending[place].request_address = abi().address_of_handle(requests, index);
        self.list_receive(place);
        self.note_request(place, abi().handle_at(requests, index));
        self.requests.active.entry(abi().handle_at(requests, index)).or_default().push_back(place);
    }
}
