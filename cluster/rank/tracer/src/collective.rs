//! Collective calls, blocking or not.

use haloscope_mpi_record::{Amount, Collective, Entry, Op, OpKind, Root, Share};

use crate::abi::abi;
use crate::buffers::Region;
use crate::call::{Call, Checked};
use crate::comms::Comm;
use crate::library::{Word, pmpi};
use crate::pending::Place;
use crate::spec::{Direction, Pattern, Role};
use crate::table::Function;
use crate::{Tracer, device};

/// What this member gives or takes, and the buffer for it if that is all in one piece.
#[derive(Default)]
struct Side {
    share: Share,
    region: Option<Region>,
}

impl Tracer {
    /// Joins a collective that carries none of the program's data.
    pub fn join_plainly(&mut self, call: &Call, comm: &Comm, kind: OpKind) -> Place {
        self.enter_collective(comm, kind, Collective { site: call.site, ..Collective::default() })
    }

    fn enter_collective(&mut self, comm: &Comm, kind: OpKind, part: Collective) -> Place {
        let position = comm.collectives.replace(comm.collectives.get() + 1);
        let op = Op { position, ..Op::new(kind, comm.id, part.site) };
        self.record.enter(Entry::Collective(Box::new(Collective { comm: comm.id, ..part })));
        self.add(op)
    }

    /// Reads one side. Its buffer holds `copies` times the count.
    fn side(
        &mut self,
        call: &Call,
        comm: &Comm,
        direction: Direction,
        copies: usize,
    ) -> Checked<Side> {
        let roles = direction.roles();
        if call.has(roles.count) {
            let region = self.region(call, direction)?;
            let whole =
                Region { count: region.count.saturating_mul(copies as u64), ..region.clone() };
            return Ok(Side { share: Share::Each(region.amount()), region: Some(whole) });
        }
        let amounts = self.amounts(call, roles.counts, direction, comm.peers().len())?;
        device::announce(call, call.word(roles.buffer), 0, direction == Direction::Receive);
        Ok(Side { share: Share::PerPeer(amounts), region: None })
    }

    fn amounts(
        &mut self,
        call: &Call,
        counts: Role,
        direction: Direction,
        peers: usize,
    ) -> Checked<Vec<Amount>> {
        let roles = direction.roles();
        self.pointer(call, counts, "counts")?;
        self.pointer(call, roles.datatypes, "datatypes")?;
        let amount = |peer| {
            let count = self.count(call, "count", call.count_at(counts, peer))?;
            let handle = match call.has(roles.datatypes) {
                true => call.handle_at(roles.datatypes, peer),
                false => call.handle(roles.datatype),
            };
            // With nothing to carry, a null datatype is allowed.
            let handle = if count == 0 { abi().named("MPI_BYTE") } else { handle };
            Ok(self.datatype(call, handle)?.amount(count))
        };
        (0..peers).map(amount).collect()
    }

    /// The root, whether this member is it, and whether it is one of those whom the root serves.
    fn root(&mut self, call: &Call, comm: &Comm) -> Checked<(Root, bool, bool)> {
        let me = comm.local[comm.rank];
        if comm.is_inter() && call.int(Role::Root) == abi().root {
            return Ok((Root::Rank(me), true, false));
        }
        Ok(match self.peer(call, Role::Root, comm)? {
            Some(root) => (Root::Rank(root as u32), root as u32 == me, true),
            None => (Root::None, false, false),
        })
    }

    fn sides(
        &mut self,
        call: &Call,
        comm: &Comm,
        pattern: Pattern,
        part: &mut Collective,
    ) -> Checked<[Side; 2]> {
        let (mut is_root, mut served) = (false, true);
        if call.has(Role::Root) {
            (part.root, is_root, served) = self.root(call, comm)?;
        }
        let all = comm.peers().len();
        // For each side that this member has, how many times the count its buffer holds.
        let (gives, takes) = match pattern {
            Pattern::Barrier | Pattern::Loose => {
                device::announce_all(call);
                (None, None)
            }
            Pattern::Broadcast => (is_root.then_some(1), (served && !is_root).then_some(1)),
            Pattern::Gather => (served.then_some(1), is_root.then_some(all)),
            Pattern::Scatter => (is_root.then_some(all), served.then_some(1)),
            Pattern::Reduce => (served.then_some(1), is_root.then_some(1)),
            Pattern::Allgather => (Some(1), Some(all)),
            Pattern::Alltoall => (Some(all), Some(all)),
            Pattern::Allreduce | Pattern::Scan => (Some(1), Some(1)),
            Pattern::ReduceScatter => return self.reduce_scatter_sides(call, comm),
        };
        let mut side = |direction: Direction, copies: Option<usize>| match copies {
            Some(copies) if call.word(direction.roles().buffer) != abi().in_place => {
                self.side(call, comm, direction, copies)
            }
            _ => Ok(Side::default()),
        };
        let (mut give, mut take) =
            (side(Direction::Send, gives)?, side(Direction::Receive, takes)?);
        if gives.is_some() && give.share == Share::Nothing {
            // In place, a member gives what it has room for from itself.
            give.share = match &take.share {
                Share::PerPeer(amounts) if pattern != Pattern::Alltoall => {
                    amounts.get(comm.rank).map_or(Share::Nothing, |&own| Share::Each(own))
                }
                share => share.clone(),
            };
        }
        if comm.rank == 0 && (call.is(Function::Exscan) || call.is(Function::Iexscan)) {
            take.region.take_if(|_| give.region.is_some());
        }
        Ok([give, take])
    }

    fn reduce_scatter_sides(&mut self, call: &Call, comm: &Comm) -> Checked<[Side; 2]> {
        device::announce_all(call);
        let (gives, takes) = if comm.is_inter() {
            // The two groups may divide the result differently.
            (Share::Nothing, Share::Nothing)
        } else if call.has(Role::RecvCounts) {
            let amounts =
                self.amounts(call, Role::RecvCounts, Direction::Receive, comm.local.len())?;
            let own = amounts[comm.rank];
            (Share::PerPeer(amounts), Share::Each(own))
        } else {
            let each = Share::Each(self.region(call, Direction::Receive)?.amount());
            (each.clone(), each)
        };
        Ok([gives, takes].map(|share| Side { share, region: None }))
    }

    fn begin_collective(&mut self, call: &Call, pattern: Pattern) -> Checked<Place> {
        self.results(call)?;
        let comm = self.comm(call)?;
        let mut part = Collective { site: call.site, ..Collective::default() };
        let [give, take] = self.sides(call, &comm, pattern, &mut part)?;
        let regions = [give.region, take.region];
        if call.has(Role::Operator) && (part.root != Root::None || !call.has(Role::Root)) {
            let datatype = regions.iter().flatten().next().map(|region| &*region.datatype);
            part.operator = Some(self.operator(call, datatype)?.into());
        }
        regions.iter().flatten().for_each(|region| self.use_buffer(call, region));
        if let [Some(sent), Some(received)] = &regions {
            self.check_apart(call, sent, received, "To work in one buffer, pass MPI_IN_PLACE.");
        }

        // Where all get something from all, nobody can leave before the last has come.
        let everyone =
            matches!(pattern, Pattern::Allreduce | Pattern::Allgather | Pattern::Alltoall)
                && matches!(take.share, Share::Each(amount) if amount.count > 0);
        let synchronises = (pattern == Pattern::Barrier || everyone) && !comm.is_inter();
        let kind = if synchronises { OpKind::Barrier } else { OpKind::Collective };
        (part.gives, part.takes) = (give.share, take.share);
        let place = self.enter_collective(&comm, kind, part);
        // Its arguments have been checked, and the library finds any other fault in them.
        let _ = self.join_history(call, &comm, pattern, place);
        if call.has(Role::Request) {
            let watch = |region: Option<Region>| self.watch(call.site, &region?, place);
            self.pending[place].watches = regions.map(watch);
        }
        Ok(place)
    }
}

pub fn join(call: &mut Call, pattern: Pattern) -> i32 {
    let mut tracer = crate::enter(call);
    let Ok(place) = tracer.begin_collective(call, pattern) else {
        return crate::pass(tracer, call);
    };
    let (comm, strict) = (call.word(Role::Comm), tracer.strict && pattern != Pattern::Barrier);
    let blocks = !call.has(Role::Request);
    if strict && !blocks {
        let mut barrier: Word = 0;
        pmpi!(Ibarrier(comm, &raw mut barrier));
        tracer.pending[place].barrier = Some(barrier);
    }
    let by = |call: &Call| {
        if strict && blocks {
            pmpi!(Barrier(comm));
        }
        call.forward()
    };
    tracer.run_by(call, &[place], by).1
}
