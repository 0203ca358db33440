//! Communicators. Their members agree on an id for each without exchanging a word: it comes from
//! the parent's id, the place of the creating call among the parent's collectives, and the group.

use std::cell::Cell;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use haloscope_mpi_record::{Cartesian, CommId, Communicator, Mode, OpKind, Record, SiteId};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::abi::abi;
use crate::call::Call;
use crate::library::{Word, pmpi};
use crate::spec::Role;
use crate::{Locked, Tracer};

pub struct Comm {
    pub id: CommId,
    /// This rank's place in `local`.
    pub rank: usize,
    pub local: Vec<u32>,
    pub remote: Vec<u32>,
    pub collectives: Cell<u64>,
    pub cartesian: Option<Cartesian>,
    /// The same members again, for the barriers of strict mode, which must not meet the program's.
    pub double: Cell<Option<Word>>,
}

impl Comm {
    #[inline]
    pub fn is_inter(&self) -> bool {
        !self.remote.is_empty()
    }

    /// The world ranks of those whom a call's ranks name.
    #[inline]
    pub fn peers(&self) -> &[u32] {
        if self.is_inter() { &self.remote } else { &self.local }
    }

    /// The same members under another id.
    pub fn twin(&self, id: CommId) -> Comm {
        let (local, remote) = (self.local.clone(), self.remote.clone());
        let (rank, cartesian) = (self.rank, self.cartesian.clone());
        Comm {
            id,
            rank,
            local,
            remote,
            collectives: Cell::new(0),
            cartesian,
            double: Cell::new(None),
        }
    }

    /// The same from both sides of an inter-communicator.
    fn membership(&self) -> u64 {
        digest(&self.local).wrapping_add(digest(&self.remote))
    }
}

pub fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[derive(Default)]
pub struct Comms {
    by_handle: FxHashMap<Word, Rc<Comm>>,
    world_group: Word,
    pub world_rank: u32,
    pub world_size: usize,
    /// How many communicators with no common parent each membership has had.
    assembled: FxHashMap<u64, u64>,
    abandoned: FxHashSet<CommId>,
}

impl Comms {
    #[inline]
    pub fn get(&self, handle: Word) -> Option<&Rc<Comm>> {
        self.by_handle.get(&handle)
    }

    /// True the first time.
    pub fn abandon(&mut self, id: CommId) -> bool {
        self.abandoned.insert(id)
    }

    /// The world ranks of a group, unless some member is from another world.
    pub fn members(&self, group: Word) -> Option<Vec<u32>> {
        let mut size = 0i32;
        (pmpi!(Group_size(group, &raw mut size)) == 0).then_some(())?;
        let ranks: Vec<i32> = (0..size).collect();
        let mut world = vec![0i32; ranks.len()];
        if size > 0 {
            let (from, to) = (ranks.as_ptr(), world.as_mut_ptr());
            pmpi!(Group_translate_ranks(group, size, from, self.world_group, to));
        }
        world.into_iter().map(|rank| u32::try_from(rank).ok()).collect()
    }

    fn with_members(&self, local: Vec<u32>, remote: Vec<u32>) -> Option<Comm> {
        let rank = local.iter().position(|&member| member == self.world_rank)?;
        Some(Comm {
            id: 0,
            rank,
            local,
            remote,
            collectives: Cell::new(0),
            cartesian: None,
            double: Cell::new(None),
        })
    }

    /// Asks the library about a new communicator. Its id is left for the caller.
    fn inspect(&self, handle: Word) -> Option<Comm> {
        (handle != abi().comm_null).then_some(())?;
        let members = |mut group: Word| {
            let members = self.members(group);
            pmpi!(Group_free(&raw mut group));
            members
        };
        let (mut group, mut is_inter): (Word, i32) = (0, 0);
        pmpi!(Comm_test_inter(handle, &raw mut is_inter));
        pmpi!(Comm_group(handle, &raw mut group));
        let local = members(group)?;
        if is_inter != 0 {
            pmpi!(Comm_remote_group(handle, &raw mut group));
            return self.with_members(local, members(group)?);
        }
        Some(Comm { cartesian: cartesian(handle), ..self.with_members(local, Vec::new())? })
    }

    fn assembled_id(&mut self, key: impl Hash) -> CommId {
        let key = digest(key);
        let count = self.assembled.entry(key).or_default();
        *count += 1;
        digest((key, *count))
    }
}

fn cartesian(handle: Word) -> Option<Cartesian> {
    let (mut topology, mut axes) = (0i32, 0u32);
    pmpi!(Topo_test(handle, &raw mut topology));
    (topology == abi().int("MPI_CART")).then_some(())?;
    pmpi!(Cartdim_get(handle, &raw mut axes));
    let [mut dims, mut periods, mut coords] = [(); 3].map(|()| vec![0u32; axes as usize]);
    pmpi!(Cart_get(handle, axes, dims.as_mut_ptr(), periods.as_mut_ptr(), coords.as_mut_ptr()));
    Some(Cartesian { dims, periods: periods.iter().map(|&flag| flag != 0).collect(), coords })
}

/// The sources and the destinations of a neighbourhood collective, in the order of its buffers.
pub fn neighbours(handle: Word, comm: &Comm) -> [Vec<i32>; 2] {
    let (mut topology, mut sources, mut destinations, mut weighted) = (0i32, 0u32, 0u32, 0i32);
    pmpi!(Topo_test(handle, &raw mut topology));
    let mut both = Vec::new();
    if topology == abi().int("MPI_DIST_GRAPH") {
        pmpi!(Dist_graph_neighbors_count(
            handle,
            &raw mut sources,
            &raw mut destinations,
            &raw mut weighted
        ));
        let mut lists = [sources, destinations].map(|it| vec![0i32; it as usize]);
        let mut weights = vec![0i32; 1 + sources.max(destinations) as usize];
        let ([from, to], weights) =
            (lists.each_mut().map(|it| it.as_mut_ptr()), weights.as_mut_ptr());
        pmpi!(Dist_graph_neighbors(handle, sources, from, weights, destinations, to, weights));
        return lists;
    } else if topology == abi().int("MPI_GRAPH") {
        pmpi!(Graph_neighbors_count(handle, comm.rank, &raw mut sources));
        both.resize(sources as usize, 0);
        pmpi!(Graph_neighbors(handle, comm.rank, sources, both.as_mut_ptr()));
    }
    for axis in 0..comm.cartesian.as_ref().map_or(0, |it| it.dims.len()) {
        let (mut below, mut above) = (0i32, 0i32);
        pmpi!(Cart_shift(handle, axis, 1, &raw mut below, &raw mut above));
        both.extend([below, above]);
    }
    [both.clone(), both]
}

impl Tracer {
    pub fn register_predefined(&mut self, call: &Call) {
        let world = abi().named("MPI_COMM_WORLD");
        pmpi!(Comm_group(world, &raw mut self.comms.world_group));
        pmpi!(Comm_rank(world, &raw mut self.comms.world_rank));
        for name in ["MPI_COMM_WORLD", "MPI_COMM_SELF"] {
            if let Some(comm) = self.comms.inspect(abi().named(name)) {
                let comm = Comm { id: digest((name, comm.membership())), ..comm };
                let named =
                    Communicator { name: Some(name.to_owned()), ..described(&comm, call.site) };
                self.record.record(&Record::Communicator(named));
                comm.double.set(self.strict.then(|| double_of(abi().named(name))).flatten());
                self.comms.world_size = self.comms.world_size.max(comm.local.len());
                self.comms.by_handle.insert(abi().named(name), Rc::new(comm));
            }
        }
    }

    fn introduce(&mut self, call: &Call, comm: Comm) -> Rc<Comm> {
        self.record.record(&Record::Communicator(described(&comm, call.site)));
        Rc::new(comm)
    }
}

/// A split, since a duplicate would run the program's attribute callbacks.
fn double_of(handle: Word) -> Option<Word> {
    let mut double: Word = 0;
    (pmpi!(Comm_split(handle, 0, 0, &raw mut double)) == 0).then_some(double)
}

/// Takes note of what a creating call has put in its last argument.
fn adopt(mut tracer: Locked, call: &Call, comm: Option<Rc<Comm>>) {
    let handle = call.handle_at(Role::New, 0);
    let Some(comm) = comm else { return drop(tracer.comms.by_handle.remove(&handle)) };
    tracer.comms.by_handle.insert(handle, comm);
    tracer.note_made(call, handle);
    if tracer.strict && !call.has(Role::Request) {
        drop(tracer);
        let double = double_of(handle);
        crate::lock().comms.get(handle).inspect(|it| it.double.set(double));
    }
}

pub fn described(comm: &Comm, site: SiteId) -> Communicator {
    Communicator {
        id: comm.id,
        site,
        name: None,
        local: comm.local.iter().copied().collect(),
        remote: comm.remote.iter().copied().collect(),
        is_window: false,
        cartesian: comm.cartesian.clone(),
    }
}

pub fn derive(call: &mut Call) -> i32 {
    let mut tracer = crate::enter(call);
    let checked = tracer.results(call).and(tracer.pointer(call, Role::New, "new communicator"));
    let Ok(parent) = checked.and_then(|()| tracer.comm(call)) else {
        return crate::pass(tracer, call);
    };
    let origin = (parent.id, parent.collectives.get());
    let op = tracer.join_plainly(call, &parent, OpKind::Collective);
    // What a non-blocking call makes cannot be asked about yet.
    let twin = call.has(Role::Request).then(|| parent.twin(0));
    drop(parent);

    let (mut tracer, result) = tracer.run(call, &[op]);
    if result == 0 {
        let child = twin.or_else(|| tracer.comms.inspect(call.handle_at(Role::New, 0)));
        let child = child.map(|child| Comm { id: digest((origin, child.membership())), ..child });
        let child = child.map(|child| tracer.introduce(call, child));
        adopt(tracer, call, child);
    }
    result
}

pub fn assemble(call: &mut Call) -> i32 {
    let mut tracer = crate::enter(call);
    let checked = tracer.pointer(call, Role::New, "new communicator");
    let Ok(parent) = checked.and_then(|()| tracer.comm(call)) else {
        return crate::pass(tracer, call);
    };
    // `MPI_Comm_create_group` is a collective of the very communicator that it makes.
    let (op, early) = if call.has(Role::Group) {
        let members = tracer.comms.members(call.handle(Role::Group));
        let child = members.and_then(|local| tracer.comms.with_members(local, Vec::new()));
        let child = child.map(|child| {
            let tag = call.args[2] as i32;
            let id = tracer.comms.assembled_id((parent.id, tag, child.membership()));
            tracer.introduce(call, Comm { id, ..child })
        });
        let op = child.as_ref().map(|child| tracer.join_plainly(call, child, OpKind::Collective));
        (op, child.and_then(Rc::into_inner))
    } else {
        (Some(tracer.join_plainly(call, &parent, OpKind::Collective)), None)
    };
    drop(parent);

    let (mut tracer, result) = tracer.run(call, op.as_slice());
    if result == 0 {
        let child = early.map(Rc::new).or_else(|| {
            let child = tracer.comms.inspect(call.handle_at(Role::New, 0))?;
            let id = tracer.comms.assembled_id(child.membership());
            Some(tracer.introduce(call, Comm { id, ..child }))
        });
        adopt(tracer, call, child);
    }
    result
}

pub fn free(call: &mut Call) -> i32 {
    let handle = (call.args[0] != 0).then(|| abi().handle_at(call.args[0], 0));
    let known =
        handle.and_then(|it| crate::lock().comms.get(it).map(|it| (it.id, it.double.take())));
    crate::enter(call).show(call, Mode::Unmodelled);
    if let Some((_, Some(mut double))) = known {
        pmpi!(Comm_free(&raw mut double));
    }
    // Attribute callbacks may still use the communicator.
    let result = call.forward();
    let mut tracer = crate::lock();
    if let (0, Some(handle), Some((id, _))) = (result, handle, known) {
        // Another thread may have been given the same handle by now.
        if tracer.comms.get(handle).is_some_and(|comm| comm.id == id) {
            tracer.comms.by_handle.remove(&handle);
            tracer.note_freed(handle);
        }
        tracer.frees += 1;
        tracer.comms.abandoned.remove(&id);
        tracer.record.record(&Record::Freed(id));
    }
    tracer.leave(call);
    result
}
