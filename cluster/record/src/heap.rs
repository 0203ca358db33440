//! What the heap checker shares with the kernel and the debugger.

/// Where guarded blocks live. The checker reports a fault in here, and survives it.
pub const ARENA: std::ops::Range<u64> = 0x3000_0000_0000..0x3100_0000_0000;

/// Set where the program does not count on `malloc` aligning every block to 16 bytes.
pub const EXACT_VARIABLE: &str = "HALOSCOPE_HEAP_EXACT";
