//! The wait and test families, and the other ends that a request can come to.

use std::collections::hash_map::Entry;

use haloscope_base::Severity;
use haloscope_mpi_record::{ANY, Channel, Fault, Mode, Op, OpKind};
use rustc_hash::FxHashMap;

use crate::abi::{StatusRoom, abi};
use crate::call::Call;
use crate::choices::{self, Foretold};
use crate::library::{Word, peek, pmpi};
use crate::pending::{Place, matched};
use crate::spec::{Quantity, Role};
use crate::{Tracer, fault};

const LEAK: &str = "mpi.leak";
/// Among requests that share a handle, how many are searched for the one at the same address.
const NEAREST: usize = 16;

/// A request taken out of the table for the length of a call, since its handle may be reused.
struct Claim {
    handle: Word,
    place: Place,
}

impl Tracer {
    fn claim(&mut self, call: &Call, handle: Word, address: Word) -> Option<Claim> {
        let Entry::Occupied(mut entry) = self.requests.active.entry(handle) else { return None };
        if entry.get().len() == 1 {
            return Some(Claim { handle, place: entry.remove()[0] });
        }
        // Which of them is meant cannot be known. None has been waited for so far, so all their
        // buffers must be intact now; after this call any of them may be changed.
        let sharing = entry.get_mut();
        let first_time = |place: &Place| !std::mem::replace(&mut self.pending[*place].shared, true);
        let watched: Vec<Place> = sharing.iter().rev().copied().take_while(first_time).collect();
        let same = |&index: &usize| self.pending[sharing[index]].request_address == address;
        let ends = (sharing.len().saturating_sub(NEAREST)..sharing.len()).rev();
        let index = ends.chain(0..NEAREST.min(sharing.len())).find(same).unwrap_or(0);
        let place = sharing.remove(index)?;
        for place in watched {
            self.release_buffers(place, Some(call));
        }
        Some(Claim { handle, place })
    }

    fn claim_at(&mut self, call: &Call, index: usize) -> Option<Claim> {
        let address = abi().address_of_handle(call.word(Role::Request), index);
        self.claim(call, call.handle_at(Role::Request, index), address)
    }

    fn give_back(&mut self, Claim { handle, place }: Claim) {
        if self.pending[place].op.kind == OpKind::Unmodelled {
            self.remove(place);
        } else {
            self.requests.active.entry(handle).or_default().push_front(place);
        }
    }

    /// Claims a request that the call waits for. Null and inactive ones are nothing to wait for.
    fn await_request(&mut self, call: &Call, index: usize) -> Option<Claim> {
        let handle = call.handle_at(Role::Request, index);
        if handle == abi().request_null {
            return None;
        }
        if let Some(claim) = self.claim_at(call, index) {
            self.await_op(claim.place);
            return Some(claim);
        }
        let unknown = !self.requests.persistent.contains_key(&handle);
        unknown
            .then(|| Claim { handle, place: self.add(Op::new(OpKind::Unmodelled, 0, call.site)) })
    }

    pub fn keep_stray_barrier(&mut self, barrier: Word) {
        self.requests.stray_barriers.push(barrier);
        self.requests.stray_barriers.retain_mut(|barrier| {
            let (mut done, mut status) = (0i32, StatusRoom::default());
            pmpi!(Test(&raw mut *barrier, &raw mut done, status.as_mut_ptr()));
            done == 0
        });
    }

    pub fn report_unfinished_requests(&mut self) {
        let (active, probed) =
            (self.requests.active.values().flatten(), self.requests.probed.values());
        let mut ops: Vec<Op> = active.chain(probed).map(|&place| self.pending[place].op).collect();
        ops.sort_unstable_by_key(|op| op.order);
        ops.retain(|op| op.abandoned == 0);
        let mut counts = FxHashMap::<_, usize>::default();
        ops.iter().for_each(|op| *counts.entry(op.site).or_default() += 1);
        for op in ops {
            let Some(count) = counts.remove(&op.site) else { continue };
            let times = if count > 1 { format!(", {count} times") } else { String::new() };
            let symptom =
                format!("What {} began was never completed{times}.", self.sites.name(op.site));
            let remedy = "Pass each request to a wait or test call before MPI_Finalize. A request \
                          is lost if its variable is used again before that.";
            let (label, other) = ("MPI_Finalize was called here".to_owned(), self.finalize_site);
            self.report("unfinished", fault(LEAK, op.site, symptom, remedy).see(label, other));
        }
    }
}

/// The requests that the call completed, each with the index of its status.
fn completed(call: &Call, quantity: Quantity, count: usize) -> Vec<(usize, usize)> {
    let reported = || usize::try_from(peek::<i32>(call.word(Role::Index), 0)).ok();
    match quantity {
        _ if !call.flag() => Vec::new(),
        Quantity::All => (0..count).map(|index| (index, index)).collect(),
        Quantity::Any => reported().map(|index| (index, 0)).into_iter().collect(),
        Quantity::Some => (0..reported().unwrap_or(0))
            .map(|n| (peek::<i32>(call.word(Role::Indices), n) as usize, n))
            .collect(),
    }
}

/// Stands for a call that is to complete these requests, and no others.
fn wait_for(call: &Call, quantity: Quantity, count: usize, chosen: &[i32]) -> i32 {
    let (requests, statuses) = (call.word(Role::Request), call.word(Role::Status));
    let is_ignored = abi().ignores_status(statuses);
    call.answer(Role::Flag, 0, 1);
    if quantity == Quantity::All {
        return pmpi!(Waitall(
            count,
            requests,
            if is_ignored { abi().named("MPI_STATUSES_IGNORE") } else { statuses }
        ));
    }
    call.answer(
        Role::Index,
        0,
        if quantity == Quantity::Any { chosen[0] } else { chosen.len() as i32 },
    );
    let each = chosen.iter().enumerate().map(|(number, &index)| {
        call.answer(Role::Indices, number, index);
        let mut unused = StatusRoom::default();
        let status = if is_ignored {
            unused.as_mut_ptr() as Word
        } else {
            statuses + number * abi().status_bytes
        };
        pmpi!(Wait(abi().address_of_handle(requests, index as usize), status))
    });
    each.fold(0, i32::max)
}

pub fn complete(call: &mut Call, quantity: Quantity, blocks: bool) -> i32 {
    let mut tracer = crate::enter(call);
    let checked = tracer.request_count(call).and_then(|count| {
        tracer.pointer(call, Role::Flag, "flag")?;
        tracer.pointer(call, Role::Index, "index")?;
        if count > 0 {
            tracer.status(call)?;
        }
        Ok(count)
    });
    let Ok(count) = checked else { return crate::pass(tracer, call) };
    let mut claims: Vec<_> = (0..count).map(|index| tracer.await_request(call, index)).collect();
    let places = || claims.iter().flatten().map(|claim| claim.place);

    let mut statuses: Vec<StatusRoom> = Vec::new();
    if places().any(|place| tracer.needs_status(place)) {
        statuses.resize(count, StatusRoom::default());
        call.keep_status(statuses.as_mut_ptr().cast());
    }
    let is_choice = !(blocks && quantity == Quantity::All) && places().next().is_some();
    let is_active = |&index: &i32| claims.get(index as usize).is_some_and(Option::is_some);
    let fits = |found: &[i32]| {
        found.is_empty() == (quantity == Quantity::All) && found.iter().all(is_active)
    };
    let mut foretold = if is_choice { tracer.foretell(!blocks, fits) } else { Foretold::Free };
    if quantity != Quantity::All {
        foretold = tracer.choose_other_request(call, (0..count as i32).filter(is_active), foretold);
    }
    if let Foretold::Found(chosen) = &foretold
        && quantity != Quantity::All
    {
        let others = (0..).zip(&claims).filter(|it| !chosen.contains(&it.0)).flat_map(|it| it.1);
        others.for_each(|claim| tracer.change(claim.place, |op| op.waiter = 0));
    }
    let mode = match quantity {
        _ if matches!(foretold, Foretold::Found(_)) => Mode::All,
        _ if !blocks => Mode::Polling,
        Quantity::All => Mode::All,
        Quantity::Any | Quantity::Some => Mode::Any,
    };
    let barriers: Vec<Word> = match tracer.strict && blocks && quantity == Quantity::All {
        true => places().filter_map(|place| tracer.pending[place].barrier.take()).collect(),
        false => Vec::new(),
    };
    tracer.show(call, mode);
    drop(tracer);
    let result = match &foretold {
        Foretold::Free => call.forward(),
        Foretold::Nothing => choices::find_nothing(call),
        Foretold::Found(chosen) => wait_for(call, quantity, count, chosen),
    };
    for mut barrier in barriers {
        pmpi!(Wait(&raw mut barrier, abi().named("MPI_STATUS_IGNORE")));
    }

    let mut tracer = crate::lock();
    let known = result == 0 || (count == 1 && quantity == Quantity::All && matched(result));
    let completed = if known { completed(call, quantity, count) } else { Vec::new() };
    if is_choice {
        let indices = completed.iter().filter(|_| quantity != Quantity::All).map(|it| it.0 as i32);
        tracer.note_outcome((!completed.is_empty()).then(|| Vec::from_iter(indices)).as_deref());
    }
    let mut done: Vec<(Place, usize)> = (completed.into_iter())
        .filter_map(|(index, status)| Some((claims.get_mut(index)?.take()?.place, status)))
        .collect();
    if blocks || !done.is_empty() || claims.iter().all(Option::is_none) {
        tracer.leave(call);
    }
    done.sort_unstable_by_key(|&(place, _)| tracer.pending[place].op.order);
    for (place, status) in done {
        tracer.release_buffers(place, Some(call));
        tracer.settle(place, call.word(Role::Status) + status * abi().status_bytes);
        tracer.remove(place);
    }
    for claim in claims.into_iter().flatten() {
        if known {
            tracer.give_back(claim);
        } else {
            // After an error there is no telling which messages arrived.
            let comm = tracer.pending[claim.place].op.comm;
            tracer.give_up_on(comm, call.site);
            tracer.remove(claim.place);
        }
    }
    tracer.ask_after_overtaken();
    result
}

/// `MPI_Request_get_status`, which completes an operation and leaves its request.
pub fn peek_at(call: &mut Call) -> i32 {
    let mut tracer = crate::enter(call);
    if tracer.results(call).is_err() {
        return crate::pass(tracer, call);
    }
    let claim = tracer.claim(call, abi().handle(call.args[0]), 0);
    let mut status = StatusRoom::default();
    call.keep_status(status.as_mut_ptr());
    claim.iter().for_each(|claim| tracer.await_op(claim.place));
    let foretold = tracer.foretell(true, <[i32]>::is_empty);
    tracer
        .show(call, if matches!(foretold, Foretold::Found(_)) { Mode::All } else { Mode::Polling });
    drop(tracer);
    let result = foretold.make_poll(call);
    let mut tracer = crate::lock();
    let done = result == 0 && call.flag();
    tracer.note_outcome(done.then_some(&[]));
    if let Some(claim) = claim {
        if done {
            tracer.release_buffers(claim.place, Some(call));
            tracer.settle(claim.place, call.word(Role::Status));
            tracer.change(claim.place, |op| (op.kind, op.abandoned) = (OpKind::Local, 1));
        }
        tracer.give_back(claim);
    }
    if done {
        tracer.leave(call);
    }
    result
}

pub fn cancel(call: &mut Call) -> i32 {
    let mut tracer = crate::enter(call);
    if let Some(claim) = tracer.results(call).ok().and_then(|()| tracer.claim_at(call, 0)) {
        let op = tracer.pending[claim.place].op;
        if op.position != 0 && op.peer != ANY {
            let channel = Channel { comm: op.comm, peer: op.peer as u32, tag: op.tag };
            tracer.pending[claim.place].cancelled_send = Some(channel);
        }
        tracer.change(claim.place, |op| op.abandoned = 1);
        tracer.release_buffers(claim.place, None);
        tracer.give_back(claim);
    }
    drop(tracer);
    call.forward()
}

pub fn free(call: &mut Call) -> i32 {
    let mut tracer = crate::enter(call);
    if tracer.results(call).is_ok() {
        tracer.requests.persistent.remove(&call.handle_at(Role::Request, 0));
        tracer.note_freed(call.handle_at(Role::Request, 0));
        if let Some(claim) = tracer.claim_at(call, 0) {
            tracer.let_go(call, claim.place);
        }
    }
    drop(tracer);
    call.forward()
}

impl Tracer {
    /// The operation goes on, but its end will never be seen.
    fn let_go(&mut self, call: &Call, place: Place) {
        let op = self.pending[place].op;
        if op.kind == OpKind::Receive && op.abandoned == 0 {
            let symptom = "A receive's request was freed before the receive completed.".to_owned();
            let remedy =
                "Nothing now says when the data has arrived. Wait for the request instead.";
            let (label, other) = ("the receive began here".to_owned(), op.site);
            let freed = fault(LEAK, call.site, symptom, remedy);
            self.report("freed", Fault { severity: Severity::Warning, ..freed.see(label, other) });
        }
        self.end_history(place, None);
        if self.needs_status(place) {
            self.give_up_on(op.comm, call.site);
        } else if op.kind == OpKind::Receive {
            self.enter_unseen_receive(place);
        }
        self.remove(place);
    }
}
