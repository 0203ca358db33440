//! Collective calls, blocking or not.

use haloscope_mpi_record::{Collective, Entry, Op, OpKind, Root, Share};

use crate::abi::abi;
use crate::buffers::Region;
use crate::call::{Call, Checked};
use crate::comms::{Comm, neighbours};
use crate::library::{Word, pmpi};
use crate::parts::Side;
use crate::pending::Place;
use crate::spec::{Direction, Pattern, Role};
use crate::table::Function;
use crate::{Tracer, device};

/// Of a send buffer's parts and a receive buffer's, that are compared.
const MOST_PAIRS: usize = 1024;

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
            return Ok(Side { share: Share::Each(region.amount()), regions: vec![whole] });
        }
        self.uneven_side(call, direction, comm.peers().len())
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
            Pattern::Barrier => (None, None),
            Pattern::Neighbours => {
                let [sources, destinations] = neighbours(call.handle(Role::Comm), comm);
                let give = self.neighbours_side(call, comm, Direction::Send, &destinations)?;
                return Ok([give, self.neighbours_side(call, comm, Direction::Receive, &sources)?]);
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
            take.regions.retain(|_| give.regions.is_empty());
        }
        Ok([give, take])
    }

    fn reduce_scatter_sides(&mut self, call: &Call, comm: &Comm) -> Checked<[Side; 2]> {
        // The two groups may divide the result differently.
        if comm.is_inter() {
            device::announce_all(call);
            return Ok(Default::default());
        }
        let Side { share, regions } = match call.has(Role::RecvCounts) {
            true => self.uneven_side(call, Direction::Receive, comm.local.len())?,
            false => self.side(call, comm, Direction::Receive, 1)?,
        };
        let own = regions.get(comm.rank).unwrap_or(&regions[0]).clone();
        let count = if call.has(Role::RecvCounts) {
            regions.iter().map(|it| it.count).sum()
        } else {
            own.count * comm.local.len() as u64
        };
        let whole = Region {
            count,
            datatype: self.datatype(call, call.handle(Role::Type))?,
            ..own.clone()
        };
        let taken = Share::Each(own.amount());
        let (sent, received) = match call.word(Role::SendBuf) {
            base if base == abi().in_place => (Vec::new(), whole),
            base => (vec![Region { base, direction: Direction::Send, ..whole }], own),
        };
        Ok([Side { share, regions: sent }, Side { share: taken, regions: vec![received] }])
    }

    fn begin_collective(&mut self, call: &Call, pattern: Pattern) -> Checked<Place> {
        self.results(call)?;
        let comm = self.comm(call)?;
        let mut part = Collective { site: call.site, ..Collective::default() };
        let [give, take] = self.sides(call, &comm, pattern, &mut part)?;
        let mut regions = [give.regions, take.regions];
        if call.has(Role::Operator) && (part.root != Root::None || !call.has(Role::Root)) {
            let datatype = regions
                .iter()
                .flatten()
                .find(|it| it.count > 0 || !call.has(Role::RecvCounts))
                .map(|region| &*region.datatype);
            part.operator = Some(self.operator(call, datatype)?.into());
        }
        regions.iter_mut().for_each(|parts| self.use_parts(call, parts));
        let pairs = regions[0].iter().flat_map(|sent| regions[1].iter().map(move |it| (sent, it)));
        for (sent, received) in pairs.take(MOST_PAIRS) {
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
            let watches =
                regions.iter().flatten().filter_map(|it| self.watch(call.site, it, place));
            self.pending[place].watches = watches.collect();
        }
        Ok(place)
    }
}

pub fn join(call: &mut Call, pattern: Pattern) -> i32 {
    let mut tracer = crate::enter(call);
    let Ok(place) = tracer.begin_collective(call, pattern) else {
        return crate::pass(tracer, call);
    };
    let is_strict = tracer.strict && pattern != Pattern::Barrier;
    let double =
        is_strict.then(|| tracer.comms.get(call.handle(Role::Comm))?.double.get()).flatten();
    if is_strict && double.is_none() {
        haloscope_runtime::unchecked!(
            "`--strict` added no barriers on a communicator from MPI_Comm_idup."
        );
    }
    let blocks = !call.has(Role::Request);
    if let Some(double) = double.filter(|_| !blocks) {
        let mut barrier: Word = 0;
        pmpi!(Ibarrier(double, &raw mut barrier));
        tracer.pending[place].barrier = Some(barrier);
    }
    let by = |call: &Call| {
        if let Some(double) = double.filter(|_| blocks) {
            pmpi!(Barrier(double));
        }
        call.forward()
    };
    tracer.run_by(call, &[place], by).1
}
