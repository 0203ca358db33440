//! Reads a call's arguments, and reports those that are invalid.

use std::rc::Rc;

use haloscope_mpi_record::ANY;

use crate::abi::abi;
use crate::buffers::Region;
use crate::call::{Call, Checked, Unusable};
use crate::comms::Comm;
use crate::spec::{Direction, Role};
use crate::{INVALID, Tracer, fault};

/// The roles that make up one direction of a call.
pub struct Roles {
    pub buffer: Role,
    pub count: Role,
    pub counts: Role,
    pub displacements: Role,
    pub datatype: Role,
    pub datatypes: Role,
    pub peer: Role,
    pub tag: Role,
}

impl Direction {
    #[inline]
    pub fn roles(self) -> &'static Roles {
        use Role::*;
        match self {
            Direction::Send => &Roles {
                buffer: SendBuf,
                count: SendCount,
                counts: SendCounts,
                displacements: SendDisplacements,
                datatype: SendType,
                datatypes: SendTypes,
                peer: Dest,
                tag: SendTag,
            },
            Direction::Receive => &Roles {
                buffer: RecvBuf,
                count: RecvCount,
                counts: RecvCounts,
                displacements: RecvDisplacements,
                datatype: RecvType,
                datatypes: RecvTypes,
                peer: Source,
                tag: RecvTag,
            },
        }
    }

    pub fn buffer_name(self, call: &Call) -> &'static str {
        match self {
            _ if call.has(Role::Size) => "memory",
            _ if call.has(Role::Buf) => "buffer",
            Direction::Send => "send buffer",
            Direction::Receive => "receive buffer",
        }
    }
}

impl Tracer {
    /// Reports that the call was given `what`.
    #[cold]
    pub fn refuse(&mut self, call: &Call, what: String, remedy: &'static str) -> Unusable {
        self.refuse_because(call, remedy, what, remedy)
    }

    #[cold]
    fn refuse_because(
        &mut self,
        call: &Call,
        kind: &'static str,
        what: String,
        why: &str,
    ) -> Unusable {
        let symptom = format!("{} was given {what}.", call.spec.name);
        self.report(kind, fault(INVALID, call.site, symptom, why));
        Unusable
    }

    /// Checks a pointer, if the function has such a parameter.
    #[inline]
    pub fn pointer(&mut self, call: &Call, role: Role, name: &str) -> Checked<()> {
        if call.has(role) && call.word(role) == 0 {
            let remedy = "Pass the address of a variable.";
            return Err(self.refuse(call, format!("a null pointer for its {name}"), remedy));
        }
        Ok(())
    }

    /// Checks the places where the call puts its results.
    #[inline]
    pub fn results(&mut self, call: &Call) -> Checked<()> {
        self.pointer(call, Role::Request, "request")?;
        self.pointer(call, Role::Flag, "flag")?;
        self.status(call)
    }

    #[inline]
    pub fn status(&mut self, call: &Call) -> Checked<()> {
        match abi().ignores_status(0) {
            true => Ok(()),
            false => self.pointer(call, Role::Status, "status"),
        }
    }

    #[inline]
    pub fn count(&mut self, call: &Call, name: &str, count: i64) -> Checked<u64> {
        let remedy = "It must be 0 or more. Check the arithmetic that gives it.";
        u64::try_from(count).map_err(|_| self.refuse(call, format!("a {name} of {count}"), remedy))
    }

    /// A communicator from a call that is not modelled is unusable, but no fault.
    #[inline]
    pub fn comm(&mut self, call: &Call) -> Checked<Rc<Comm>> {
        let handle = call.handle(Role::Comm);
        match self.comms.get(handle) {
            Some(comm) => Ok(comm.clone()),
            None if handle == 0 || handle == abi().comm_null => {
                let remedy = "A communicator is null once freed, and on ranks left out of a split.";
                Err(self.refuse(call, "a null communicator".into(), remedy))
            }
            None => Err(Unusable),
        }
    }

    /// The world rank of a peer, [`ANY`], or nothing for `MPI_PROC_NULL`.
    #[inline]
    pub fn peer(&mut self, call: &Call, role: Role, comm: &Comm) -> Checked<Option<i32>> {
        let rank = call.int(role);
        match comm.peers().get(rank as usize) {
            Some(&peer) => Ok(Some(peer as i32)),
            None if rank == abi().any_source && role == Role::Source => Ok(Some(ANY)),
            None if rank == abi().proc_null && (role != Role::Root || comm.is_inter()) => Ok(None),
            None => Err(self.refuse_rank(call, role, comm)),
        }
    }

    #[cold]
    fn refuse_rank(&mut self, call: &Call, role: Role, comm: &Comm) -> Unusable {
        let (name, hint) = match role {
            Role::Root => ("root", ""),
            Role::Source => ("source", " For no neighbour, use MPI_PROC_NULL."),
            _ => ("destination", " For no neighbour, use MPI_PROC_NULL."),
        };
        let why = match comm.peers().len() {
            1 => format!("The communicator has only rank 0.{hint}"),
            size => format!("The communicator has ranks 0 to {}.{hint}", size - 1),
        };
        self.refuse_because(call, "rank", format!("{name} rank {}", call.int(role)), &why)
    }

    #[inline]
    pub fn tag(&mut self, call: &Call, role: Role) -> Checked<i32> {
        match call.int(role) {
            tag if (0..=self.highest_tag).contains(&tag) => Ok(tag),
            tag if tag == abi().any_tag && role == Role::RecvTag => Ok(ANY),
            tag => {
                let why = format!("Tags go from 0 to {} in this MPI.", self.highest_tag);
                Err(self.refuse_because(call, "tag", format!("tag {tag}"), &why))
            }
        }
    }

    /// The buffer, count and datatype of one direction.
    #[inline]
    pub fn region(&mut self, call: &Call, direction: Direction) -> Checked<Region> {
        let roles = direction.roles();
        let count = self.count(call, "count", call.count(roles.count))?;
        let datatype = self.datatype(call, call.handle(roles.datatype))?;
        Ok(Region { base: call.word(roles.buffer), count, datatype, direction })
    }
}
