//! The functions that the tracer stands in front of.
//!
//! Each gets its `MPI_` and its `PMPI_` name, because Fortran bindings call either. A `+` marks
//! those that also have a large-count form.

use crate::entry::{FORMS, PROFILING, WIDE, export};
use crate::spec::Model::{self, *};
use crate::spec::Role::{self, *};
use crate::spec::SendMode::*;
use crate::spec::{Epoch, Filing, Pattern, Quantity, Spec};

macro_rules! functions {
    ($($name:ident $(+ $($_wide:lifetime)?)? : $model:expr, $first:expr $(, $last:expr)?;)*) => {
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy)]
        pub enum Function { $($name),* }

        pub const SPECS: &[Spec] = &[$(Spec::new(
            concat!("MPI_", stringify!($name), "\0"),
            $model,
            &$first,
            functions!(@or_none $($last)?),
        )),*];

        $(
            functions!(@export $name, "", 0);
            functions!(@wide $name $(+ $($_wide)?)?);
        )*
    };
    (@or_none) => { &[] };
    (@or_none $last:expr) => { &$last };
    (@wide $name:ident) => {};
    (@wide $name:ident +) => { functions!(@export $name, "_c", WIDE); };
    (@export $name:ident, $suffix:literal, $form:expr) => {
        export!(concat!("MPI_", stringify!($name), $suffix), Function::$name as u32 * FORMS + $form);
        export!(
            concat!("PMPI_", stringify!($name), $suffix),
            Function::$name as u32 * FORMS + $form + PROFILING
        );
    };
}

const SEND: [Role; 6] = [SendBuf, SendCount, SendType, Dest, SendTag, Comm];
const RECV: [Role; 6] = [RecvBuf, RecvCount, RecvType, Source, RecvTag, Comm];
const SENDRECV: [Role; 11] = [
    SendBuf, SendCount, SendType, Dest, SendTag, RecvBuf, RecvCount, RecvType, Source, RecvTag,
    Comm,
];
const REPLACE: [Role; 8] = [Buf, Count, Type, Dest, SendTag, Source, RecvTag, Comm];
const BCAST: [Role; 5] = [Buf, Count, Type, Root, Comm];
const EVEN: [Role; 6] = [SendBuf, SendCount, SendType, RecvBuf, RecvCount, RecvType];
const GATHERV: [Role; 7] =
    [SendBuf, SendCount, SendType, RecvBuf, RecvCounts, RecvDisplacements, RecvType];
const SCATTERV: [Role; 7] =
    [SendBuf, SendCounts, SendDisplacements, SendType, RecvBuf, RecvCount, RecvType];
const ALLTOALLV: [Role; 9] = [
    SendBuf,
    SendCounts,
    SendDisplacements,
    SendType,
    RecvBuf,
    RecvCounts,
    RecvDisplacements,
    RecvType,
    Comm,
];
const ALLTOALLW: [Role; 9] = [
    SendBuf,
    SendCounts,
    SendDisplacements,
    SendTypes,
    RecvBuf,
    RecvCounts,
    RecvDisplacements,
    RecvTypes,
    Comm,
];
const REDUCE: [Role; 5] = [SendBuf, RecvBuf, Count, Type, Operator];
const REDUCE_SCATTER: [Role; 6] = [SendBuf, RecvBuf, RecvCounts, Type, Operator, Comm];
const GRAPH: [Role; 8] = [Comm, Other, Other, Other, Other, Other, Other, Other];
const PUT: [Role; 7] = [SendBuf, SendCount, SendType, Dest, Displacement, TargetCount, TargetType];
const GET: [Role; 7] = [RecvBuf, RecvCount, RecvType, Dest, Displacement, TargetCount, TargetType];
const GET_ACCUMULATE: [Role; 11] = [
    SendBuf,
    SendCount,
    SendType,
    RecvBuf,
    RecvCount,
    RecvType,
    Dest,
    Displacement,
    TargetCount,
    TargetType,
    Operator,
];
const READ: [Role; 4] = [Role::File, RecvBuf, RecvCount, RecvType];
const WRITE: [Role; 4] = [Role::File, SendBuf, SendCount, SendType];
const READ_AT: [Role; 5] = [Role::File, Other, RecvBuf, RecvCount, RecvType];
const WRITE_AT: [Role; 5] = [Role::File, Other, SendBuf, SendCount, SendType];
const ALONE: Model = Model::File(Filing::Alone);
const TOGETHER: Model = Model::File(Filing::Together);

functions! {
    Init: Init, [Other; 2];
    Init_thread: Init, [Other; 4];
    Finalize: Finalize, [];

    Send+: Transfer(Standard), SEND;
    Rsend+: Transfer(Standard), SEND;
    Ssend+: Transfer(Synchronous), SEND;
    Bsend+: Transfer(Buffered), SEND;
    Recv+: Transfer(Standard), RECV, [Status];
    Sendrecv+: Transfer(Standard), SENDRECV, [Status];
    Sendrecv_replace+: Transfer(Standard), REPLACE, [Status];
    Isend+: Transfer(Standard), SEND, [Request];
    Irsend+: Transfer(Standard), SEND, [Request];
    Issend+: Transfer(Synchronous), SEND, [Request];
    Ibsend+: Transfer(Buffered), SEND, [Request];
    Irecv+: Transfer(Standard), RECV, [Request];
    Isendrecv+: Untracked, SENDRECV, [Request];
    Isendrecv_replace+: Untracked, REPLACE, [Request];
    Send_init+: Persistent(Standard), SEND, [Request];
    Rsend_init+: Persistent(Standard), SEND, [Request];
    Ssend_init+: Persistent(Synchronous), SEND, [Request];
    Bsend_init+: Persistent(Buffered), SEND, [Request];
    Recv_init+: Persistent(Standard), RECV, [Request];
    Start: Start, [Request];
    Startall: Start, [Count, Request];
    Probe: Probe, [Source, RecvTag, Comm, Status];
    Iprobe: Probe, [Source, RecvTag, Comm, Flag, Status];
    Mprobe: Probe, [Source, RecvTag, Comm, Message, Status];
    Improbe: Probe, [Source, RecvTag, Comm, Flag, Message, Status];
    Mrecv+: ReceiveProbed, [RecvBuf, RecvCount, RecvType, Message, Status];
    Imrecv+: ReceiveProbed, [RecvBuf, RecvCount, RecvType, Message, Request];
    Buffer_detach+: Apart, [Other; 2];

    Wait: Wait(Quantity::All), [Request, Status];
    Waitall: Wait(Quantity::All), [Count, Request, Status];
    Waitany: Wait(Quantity::Any), [Count, Request, Index, Status];
    Waitsome: Wait(Quantity::Some), [Count, Request, Index, Indices, Status];
    Test: Test(Quantity::All), [Request, Flag, Status];
    Testall: Test(Quantity::All), [Count, Request, Flag, Status];
    Testany: Test(Quantity::Any), [Count, Request, Index, Flag, Status];
    Testsome: Test(Quantity::Some), [Count, Request, Index, Indices, Status];
    Request_get_status: Peek, [Other, Flag, Status];
    Request_free: FreeRequest, [Request];
    Cancel: Cancel, [Request];

    Barrier: Collective(Pattern::Barrier), [Comm];
    Ibarrier: Collective(Pattern::Barrier), [Comm, Request];
    Bcast+: Collective(Pattern::Broadcast), BCAST;
    Ibcast+: Collective(Pattern::Broadcast), BCAST, [Request];
    Gather+: Collective(Pattern::Gather), EVEN, [Root, Comm];
    Igather+: Collective(Pattern::Gather), EVEN, [Root, Comm, Request];
    Gatherv+: Collective(Pattern::Gather), GATHERV, [Root, Comm];
    Igatherv+: Collective(Pattern::Gather), GATHERV, [Root, Comm, Request];
    Scatter+: Collective(Pattern::Scatter), EVEN, [Root, Comm];
    Iscatter+: Collective(Pattern::Scatter), EVEN, [Root, Comm, Request];
    Scatterv+: Collective(Pattern::Scatter), SCATTERV, [Root, Comm];
    Iscatterv+: Collective(Pattern::Scatter), SCATTERV, [Root, Comm, Request];
    Allgather+: Collective(Pattern::Allgather), EVEN, [Comm];
    Iallgather+: Collective(Pattern::Allgather), EVEN, [Comm, Request];
    Allgatherv+: Collective(Pattern::Allgather), GATHERV, [Comm];
    Iallgatherv+: Collective(Pattern::Allgather), GATHERV, [Comm, Request];
    Alltoall+: Collective(Pattern::Alltoall), EVEN, [Comm];
    Ialltoall+: Collective(Pattern::Alltoall), EVEN, [Comm, Request];
    Alltoallv+: Collective(Pattern::Alltoall), ALLTOALLV;
    Ialltoallv+: Collective(Pattern::Alltoall), ALLTOALLV, [Request];
    Alltoallw+: Collective(Pattern::Alltoall), ALLTOALLW;
    Ialltoallw+: Collective(Pattern::Alltoall), ALLTOALLW, [Request];
    Reduce+: Collective(Pattern::Reduce), REDUCE, [Root, Comm];
    Ireduce+: Collective(Pattern::Reduce), REDUCE, [Root, Comm, Request];
    Allreduce+: Collective(Pattern::Allreduce), REDUCE, [Comm];
    Iallreduce+: Collective(Pattern::Allreduce), REDUCE, [Comm, Request];
    Scan+: Collective(Pattern::Scan), REDUCE, [Comm];
    Iscan+: Collective(Pattern::Scan), REDUCE, [Comm, Request];
    Exscan+: Collective(Pattern::Scan), REDUCE, [Comm];
    Iexscan+: Collective(Pattern::Scan), REDUCE, [Comm, Request];
    Reduce_scatter+: Collective(Pattern::ReduceScatter), REDUCE_SCATTER;
    Ireduce_scatter+: Collective(Pattern::ReduceScatter), REDUCE_SCATTER, [Request];
    Reduce_scatter_block+: Collective(Pattern::ReduceScatter), REDUCE, [Comm];
    Ireduce_scatter_block+: Collective(Pattern::ReduceScatter), REDUCE, [Comm, Request];
    Neighbor_allgather+: Collective(Pattern::Neighbours), EVEN, [Comm];
    Ineighbor_allgather+: Collective(Pattern::Neighbours), EVEN, [Comm, Request];
    Neighbor_allgatherv+: Collective(Pattern::Neighbours), GATHERV, [Comm];
    Ineighbor_allgatherv+: Collective(Pattern::Neighbours), GATHERV, [Comm, Request];
    Neighbor_alltoall+: Collective(Pattern::Neighbours), EVEN, [Comm];
    Ineighbor_alltoall+: Collective(Pattern::Neighbours), EVEN, [Comm, Request];
    Neighbor_alltoallv+: Collective(Pattern::Neighbours), ALLTOALLV;
    Ineighbor_alltoallv+: Collective(Pattern::Neighbours), ALLTOALLV, [Request];
    Neighbor_alltoallw+: Collective(Pattern::Neighbours), ALLTOALLW;
    Ineighbor_alltoallw+: Collective(Pattern::Neighbours), ALLTOALLW, [Request];

    Comm_dup: Derive, [Comm, New];
    Comm_dup_with_info: Derive, [Comm, Other, New];
    Comm_idup: Derive, [Comm, New, Request];
    Comm_idup_with_info: Derive, [Comm, Other, New, Request];
    Comm_split: Derive, [Comm, Other, Other, New];
    Comm_split_type: Derive, [Comm, Other, Other, Other, New];
    Comm_create: Derive, [Comm, Other, New];
    Cart_create: Derive, [Comm, Other, Other, Other, Other, New];
    Cart_sub: Derive, [Comm, Other, New];
    Graph_create: Derive, [Comm, Other, Other, Other, Other, New];
    Dist_graph_create: Derive, GRAPH, [New];
    Dist_graph_create_adjacent: Derive, GRAPH, [Other, New];
    Intercomm_merge: Derive, [Comm, Other, New];
    Intercomm_create: Assemble, [Comm, Other, Other, Other, Other, New];
    Comm_create_group: Assemble, [Comm, Group, Other, New];
    Comm_free: FreeComm, [Other];
    Comm_disconnect: FreeComm, [Other];
    Comm_spawn: Apart, [Other; 8];
    Comm_spawn_multiple: Apart, [Other; 9];
    Comm_accept: Apart, [Other; 5];
    Comm_connect: Apart, [Other; 5];
    Comm_set_errhandler: SetHandler, [Other; 2];
    Comm_get_errhandler: GetHandler, [Other; 2];

    Type_contiguous+: MakeType, [Count, Type, New];
    Type_vector+: MakeType, [Count, BlockLength, Other, Type, New];
    Type_create_hvector+: MakeType, [Count, BlockLength, Other, Type, New];
    Type_indexed+: MakeType, [Count, BlockLengths, Other, Type, New];
    Type_create_hindexed+: MakeType, [Count, BlockLengths, Other, Type, New];
    Type_create_indexed_block+: MakeType, [Count, BlockLength, Other, Type, New];
    Type_create_hindexed_block+: MakeType, [Count, BlockLength, Other, Type, New];
    Type_create_struct+: MakeType, [Count, BlockLengths, Other, SendTypes, New];
    Type_create_subarray+: MakeType, [Other; 5], [Type, New];
    Type_create_darray+: MakeType, [Other; 8], [Type, New];
    Type_create_resized+: MakeType, [Type, Other, Other, New];
    Type_commit: CommitType, [Other];
    Type_free: FreeType, [Other];
    Pack+: Apart, [SendBuf, SendCount, SendType, RecvBuf, Other, Other, Other];
    Unpack+: Apart, [SendBuf, Other, Other, RecvBuf, RecvCount, RecvType, Other];
    Reduce_local+: Apart, REDUCE;

    Win_create+: Window(Epoch::Create), [Buf, Size, Unit, Other, Comm, New];
    Win_allocate+: Window(Epoch::Create), [Size, Unit, Other, Comm, Base, New];
    Win_allocate_shared+: Window(Epoch::Create), [Size, Unit, Other, Comm, Base, New];
    Win_create_dynamic: Window(Epoch::Create), [Other, Comm, New];
    Win_attach: Apart, [Other, Buf, Other];
    Win_free: Window(Epoch::Free), [Other];
    Win_fence: Window(Epoch::Fence), [Assertion, Win];
    Win_post: Window(Epoch::Post), [Group, Other, Win];
    Win_start: Window(Epoch::Start), [Group, Other, Win];
    Win_complete: Window(Epoch::Complete), [Win];
    Win_wait: Window(Epoch::Wait), [Win];
    Win_test: Window(Epoch::Wait), [Win, Flag];
    Win_lock: Window(Epoch::Lock), [Other, Dest, Other, Win];
    Win_lock_all: Window(Epoch::Lock), [Other, Win];
    Win_unlock: Window(Epoch::Unlock), [Dest, Win];
    Win_unlock_all: Window(Epoch::Unlock), [Win];
    Win_flush: Window(Epoch::Flush), [Dest, Win];
    Win_flush_local: Window(Epoch::Flush), [Dest, Win];
    Win_flush_all: Window(Epoch::Flush), [Win];
    Win_flush_local_all: Window(Epoch::Flush), [Win];
    Win_sync: Window(Epoch::Sync), [Win];
    Put+: Window(Epoch::Access), PUT, [Win];
    Rput+: Window(Epoch::Access), PUT, [Win, Request];
    Get+: Window(Epoch::Access), GET, [Win];
    Rget+: Window(Epoch::Access), GET, [Win, Request];
    Accumulate+: Window(Epoch::Access), PUT, [Operator, Win];
    Raccumulate+: Window(Epoch::Access), PUT, [Operator, Win, Request];
    Get_accumulate+: Window(Epoch::Access), GET_ACCUMULATE, [Win];
    Rget_accumulate+: Window(Epoch::Access), GET_ACCUMULATE, [Win, Request];
    Fetch_and_op: Window(Epoch::Access), [SendBuf, RecvBuf, Type, Dest, Displacement, Operator, Win];
    Compare_and_swap: Window(Epoch::Access), [SendBuf, Other, RecvBuf, Type, Dest, Displacement, Win];

    File_open: Model::File(Filing::Open), [Comm, Other, Other, Other, New];
    File_close: Model::File(Filing::Close), [Other];
    File_sync: TOGETHER, [Role::File];
    File_set_size: TOGETHER, [Role::File], [Other; 1];
    File_preallocate: TOGETHER, [Role::File], [Other; 1];
    File_set_info: TOGETHER, [Role::File], [Other; 1];
    File_set_atomicity: TOGETHER, [Role::File], [Other; 1];
    File_seek_shared: TOGETHER, [Role::File], [Other; 2];
    File_set_view: TOGETHER, [Role::File], [Other; 5];
    File_read+: ALONE, READ, [Other];
    File_read_all+: TOGETHER, READ, [Other];
    File_read_all_begin+: TOGETHER, READ;
    File_read_shared+: ALONE, READ, [Other];
    File_read_ordered+: TOGETHER, READ, [Other];
    File_iread+: ALONE, READ, [Other];
    File_iread_all+: TOGETHER, READ, [Request];
    File_read_at+: ALONE, READ_AT, [Other];
    File_read_at_all+: TOGETHER, READ_AT, [Other];
    File_read_at_all_begin+: TOGETHER, READ_AT;
    File_iread_at+: ALONE, READ_AT, [Other];
    File_iread_at_all+: TOGETHER, READ_AT, [Request];
    File_write+: ALONE, WRITE, [Other];
    File_write_all+: TOGETHER, WRITE, [Other];
    File_write_all_begin+: TOGETHER, WRITE;
    File_write_shared+: ALONE, WRITE, [Other];
    File_write_ordered+: TOGETHER, WRITE, [Other];
    File_iwrite+: ALONE, WRITE, [Other];
    File_iwrite_all+: TOGETHER, WRITE, [Request];
    File_write_at+: ALONE, WRITE_AT, [Other];
    File_write_at_all+: TOGETHER, WRITE_AT, [Other];
    File_write_at_all_begin+: TOGETHER, WRITE_AT;
    File_iwrite_at+: ALONE, WRITE_AT, [Other];
    File_iwrite_at_all+: TOGETHER, WRITE_AT, [Request];

    Comm_rank: Local, [Comm, Other];
    Comm_size: Local, [Comm, Other];
    Cart_coords: Local, [Comm, Other, Other, Other];
    Cart_rank: Local, [Comm, Other, Other];
    Cart_shift: Local, [Comm, Other, Other, Other, Other];
    Dims_create: Local, [Other; 3];
    Get_count+: Local, [Other; 3];
    Info_set: Local, [Info, Other, Other];
    Info_free: Local, [Other];
}
