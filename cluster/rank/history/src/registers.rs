//! What a hook is given.

use haloscope_trail::site::Site;

/// The program's registers, as `entry.s` has pushed them.
#[repr(C)]
pub struct Registers {
    pub address: u64,
    pub site: &'static Site,
    /// The six of integer arguments, in their order.
    pub arguments: [u64; 6],
    pub rax: u64,
    pub frame: u64,
    returns_to: u64,
    /// The program's stack. For a copy: where it returns to, its source and its value.
    pub stack: [u64; 16],
}
