//! How a function is described: what each argument is for, and how the call is modelled.

use std::ffi::CStr;

pub const MOST_ARGUMENTS: usize = 13;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Send,
    Receive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    SendBuf,
    RecvBuf,
    /// Stands for both of the above. So do `Count` and `Type` for theirs.
    Buf,
    SendCount,
    RecvCount,
    Count,
    SendCounts,
    RecvCounts,
    SendDisplacements,
    RecvDisplacements,
    SendType,
    RecvType,
    Type,
    SendTypes,
    RecvTypes,
    Dest,
    Source,
    SendTag,
    RecvTag,
    Root,
    Operator,
    Comm,
    Win,
    File,
    Info,
    /// Of a window, with the unit of its displacements and where its address is put.
    Size,
    Unit,
    Base,
    Assertion,
    /// These three are a one-sided call's, at its target.
    Displacement,
    TargetCount,
    TargetType,
    Group,
    Status,
    Request,
    Message,
    Flag,
    Index,
    Indices,
    /// Where a new handle is put.
    New,
    BlockLength,
    BlockLengths,
    /// Passed on unread. It must come last here.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Model {
    Init,
    Finalize,
    /// Sends, receives or both, as the roles say. With a request it does not block.
    Transfer(SendMode),
    Persistent(SendMode),
    Start,
    /// With a flag it does not block; with a message it takes what it finds.
    Probe,
    ReceiveProbed,
    Wait(Quantity),
    Test(Quantity),
    Peek,
    Cancel,
    FreeRequest,
    Collective(Pattern),
    /// A collective that makes a communicator.
    Derive,
    /// Makes a communicator whose members need share no parent.
    Assemble,
    FreeComm,
    MakeType,
    CommitType,
    FreeType,
    SetHandler,
    GetHandler,
    Window(Epoch),
    File(Filing),
    /// Only its site matters.
    Local,
    /// Communicates on its communicator in a way that the ledger cannot hold.
    Untracked,
    /// May block, but matches no call that is modelled.
    Apart,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendMode {
    Standard,
    Synchronous,
    Buffered,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    All,
    Any,
    Some,
}

/// Who gives data to whom in a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    Barrier,
    Broadcast,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    Reduce,
    Allreduce,
    Scan,
    ReduceScatter,
    Neighbours,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filing {
    Open,
    Close,
    /// All who have opened the file must make the call.
    Together,
    Alone,
}

/// Which threads may call MPI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Single,
    Funneled,
    Serialized,
    Multiple,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Epoch {
    Create,
    Free,
    Fence,
    Post,
    Start,
    Complete,
    Wait,
    Lock,
    Unlock,
    Flush,
    Sync,
    Access,
}

const ABSENT: u8 = u8::MAX;

pub struct Spec {
    pub name: &'static str,
    pub c_name: &'static CStr,
    pub model: Model,
    pub arity: usize,
    places: [u8; Role::Other as usize + 1],
}

impl Spec {
    /// `name` ends in a zero byte. The roles come in two parts, so that variants can share one.
    pub const fn new(name: &'static str, model: Model, first: &[Role], last: &[Role]) -> Spec {
        let arity = first.len() + last.len();
        assert!(arity <= MOST_ARGUMENTS);
        let mut places = [ABSENT; Role::Other as usize + 1];
        let mut place = 0;
        while place < arity {
            let role = if place < first.len() { first[place] } else { last[place - first.len()] };
            let (send, receive) = match role {
                Role::Buf => (Role::SendBuf, Role::RecvBuf),
                Role::Count => (Role::SendCount, Role::RecvCount),
                Role::Type => (Role::SendType, Role::RecvType),
                _ => (role, role),
            };
            places[role as usize] = place as u8;
            places[send as usize] = place as u8;
            places[receive as usize] = place as u8;
            place += 1;
        }
        let Ok(c_name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!() };
        Spec { name: name.split_at(name.len() - 1).0, c_name, model, arity, places }
    }

    #[inline]
    pub fn place(&self, role: Role) -> Option<usize> {
        let place = self.places[role as usize];
        (place != ABSENT).then_some(place.into())
    }
}
