//! Accesses to guard pages and freed blocks.

use haloscope_runtime::Stack;
use haloscope_runtime::faults::Fault;

use crate::arena::{self, PAGE};
use crate::blocks::BLOCKS;
use crate::report;

pub extern "C" fn mend(&Fault { address, pc, is_write }: &Fault) -> bool {
    let reported = BLOCKS.lock().around(address).map(|block| {
        block.reported = true;
        block.clone()
    });
    let Some(block) = reported else { return false };
    let page = address & !(PAGE - 1);
    // One report does for the whole of a freed block.
    let opened = if block.room.contains(&address) { block.room.clone() } else { page..page + PAGE };
    let is_open = arena::protect(&opened, true);
    if is_open {
        report::access(&block, address, is_write, &Stack::of_fault(pc));
    }
    is_open
}
