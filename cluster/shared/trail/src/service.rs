//! What the other libraries in a rank tell the one that keeps its history.

use std::ffi::{CStr, c_void};

use haloscope_base::moment::Tick;

/// The name of the [`Service`], for `dlsym`.
pub const SYMBOL: &CStr = c"haloscope_history_service";

/// In the place of a receiver, for a collective that is no exchange between neighbours.
pub const NOBODY: u32 = u32::MAX;

/// Elements of one size, side by side in memory.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    pub address: u64,
    pub bytes: u64,
    pub element: u32,
    pub is_float: bool,
}

#[repr(C)]
pub struct Message {
    /// In the order of the message, and readable.
    pub pieces: *const Piece,
    pub count: usize,
    /// The same on both sides, and for no other message.
    pub identity: u64,
    /// The rank at the other end.
    pub peer: u32,
    /// In the program's call.
    pub pc: u64,
}

/// Loads or stores of neighbouring bytes, by one instruction.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Touch {
    pub start: u64,
    pub end: u64,
    pub pc: u64,
    pub is_store: bool,
}

pub type Touched = unsafe extern "C" fn(context: *mut c_void, &Touch);

#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Loaded,
    Sent,
    Received,
}

/// Hears of each load whose record is not clean, and of each piece of a message.
pub type Watcher = extern "C" fn(start: u64, end: u64, pc: u64, Use);

#[repr(C)]
pub struct Service {
    pub is_kept: extern "C" fn() -> bool,
    pub watch: extern "C" fn(Watcher),
    /// A device's memory, which nothing has written, and the same with its margins.
    pub on_device: extern "C" fn(own: &[u64; 2], all: &[u64; 2], pc: u64),
    pub freed: extern "C" fn(start: u64),
    pub is_unset: extern "C" fn(address: u64) -> bool,
    /// The instruction or call that last stored there, or 0.
    pub writer: extern "C" fn(address: u64) -> u64,
    /// Whether the program has history. From then on it is told of MPI's buffers by the caller.
    pub follow_messages: extern "C" fn() -> bool,
    pub sent: unsafe extern "C" fn(&Message),
    pub received: unsafe extern "C" fn(&Message),
    /// As `received`, from a broadcast, a gather or a scatter.
    pub dealt: unsafe extern "C" fn(&Message),
    /// The operands of a reduction, and its result.
    pub contributed: unsafe extern "C" fn(&Message),
    pub reduced: unsafe extern "C" fn(&Message),
    /// The allocation or variable at this address may be written unseen.
    pub escaped: extern "C" fn(address: u64),
    /// Notes what the program does to the pieces, until the guard of that identity is lifted.
    pub guard: unsafe extern "C" fn(&Message),
    pub lift: unsafe extern "C" fn(identity: u64, tell: Touched, context: *mut c_void),
    /// The start and end of the program's allocation around an address; empty if none is known.
    pub block: extern "C" fn(address: u64, extent: &mut [u64; 2]),
    /// Among these return addresses, the innermost call in the user's code.
    pub own_call: unsafe extern "C" fn(returns: *const usize, count: usize) -> u64,
    /// After a copy, or with no source after a fill.
    pub moved: unsafe extern "C" fn(to: u64, from: u64, bytes: u64, pc: u64),
    /// The calling thread's last; all zeros if it has none.
    pub tick: extern "C" fn() -> Tick,
    /// A digest of the values that have been sent.
    pub digest: extern "C" fn() -> u64,
    /// Around a kernel. Returns whether it is a region, whose threads count their own lines.
    pub fork: extern "C" fn() -> bool,
    pub join: extern "C" fn(),
    /// In such a kernel: a thread goes on, which has begun so many lines.
    pub resume: extern "C" fn(block: u64, thread: u64, lines: u64),
    /// Whether the rank is to stop in this block of it.
    pub aims_at: extern "C" fn(block: u64) -> bool,
}
