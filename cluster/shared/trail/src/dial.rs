//! The clock that counts a rank's lines, and the alarm that stops it at one.
//!
//! Each line of the user's code begins with a *tick*: `decq %fs:COUNTER; jz aside`. The code aside
//! calls the library, and traps to the debugger if that says so. A debugger that wants every pass of a
//! line to go there makes the jump unconditional.

use bytemuck::{Pod, Zeroable};
use haloscope_base::moment::Tick;

use crate::cells;
use crate::sieve::{MOST_SIEVES, Sieves};

/// Where a thread keeps its [`Count`] in its control block. The last word is reserved for split stacks,
/// which code with history cannot have, and glibc leaves the two before it unused.
pub const COUNT: u64 = 0x60;
pub const COUNTER: u64 = COUNT + std::mem::offset_of!(Count, counter) as u64;

/// A tick's first instruction. Its second is one of [`JUMPS`], with a distance of four bytes.
pub const DECREMENT: [u8; 9] = [0x64, 0x48, 0xff, 0x0c, 0x25, COUNTER as u8, 0, 0, 0];
/// As built, and as it is made for a line whose passes are counted.
pub const JUMPS: [[u8; 2]; 2] = [[0x0f, 0x84], [0x90, 0xe9]];
pub const TICK_BYTES: u64 = 15;
/// Where the code aside has the address of its [`Tally`] within the dial, or 0.
pub const TALLY_OPERAND: u64 = 2;

pub const DIAL: u64 = cells::END;
pub const MOST_TALLIES: usize = 32;
/// The [`Tick`] of each store that may be the one sought.
pub const CANDIDATES: u64 = DIAL + size_of::<Dial>() as u64;
pub const MOST_CANDIDATES: u64 = 1 << 22;
/// Room for the file of sieves. Mapped anywhere else, it would move the program's own mappings.
pub const SIEVES: u64 =
    (CANDIDATES + MOST_CANDIDATES * size_of::<Tick>() as u64).next_multiple_of(PAGE);
pub const END: u64 = SIEVES + (size_of::<Sieves>() as u64).next_multiple_of(PAGE);
const PAGE: u64 = 4096;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Count {
    /// 0 for a thread that is not followed, [`MAIN`], or [`IN_REGION`] plus its number there.
    pub role: u64,
    /// The line at which `counter` comes to 0.
    pub alarm: u64,
    pub counter: u64,
}

pub const MAIN: u64 = 1;
pub const IN_REGION: u64 = 2;

impl Count {
    pub fn lines(self) -> u64 {
        self.alarm.wrapping_sub(self.counter)
    }

    /// The calling thread's.
    #[inline]
    pub fn own() -> *mut Count {
        let block: u64;
        // SAFETY: the first word of a thread's control block is its address.
        unsafe { std::arch::asm!("mov {}, fs:0", out(reg) block, options(nostack, readonly)) };
        (block + COUNT) as _
    }
}

/// The passes of some lines.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Tally {
    pub passes: u64,
    /// The pass at which the rank stops, or 0.
    pub limit: u64,
    /// Below this, a pass of the main thread's is counted without a call of the library.
    pub quick_below: u64,
    /// The last, and the one before it. They are not kept on the way to a limit.
    pub latest: [Tick; 2],
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Dial {
    /// The address of the main thread's [`Count`].
    pub main: u64,
    /// The region that is running, with the main thread's lines before it; else all zeros.
    pub inside: Tick,
    /// Where the rank is to stop; all zeros for nowhere.
    pub target: Tick,
    /// Not 0 from when a thread is told to trap until the debugger has seen it.
    pub has_rung: u64,
    /// Not 0 while the debugger may call the program's functions, which is no part of the run.
    pub is_off: u64,
    /// The last ones stay empty, and stand for the sieves.
    pub tallies: [Tally; MOST_TALLIES + MOST_SIEVES],
}

impl Dial {
    /// The last tick of a thread, if it is one that is followed.
    pub fn tick(&self, count: Count) -> Option<Tick> {
        match count.role {
            MAIN => Some(Tick::on_main_thread(count.lines())),
            role @ IN_REGION.. if self.inside.region != 0 => {
                Some(Tick { thread: role - IN_REGION, own_lines: count.lines(), ..self.inside })
            }
            _ => None,
        }
    }

    pub fn aims_at(&self, block: u64) -> bool {
        self.inside.region != 0
            && (self.target.region, self.target.block) == (self.inside.region, block)
    }

    /// The count of a thread that has begun so many lines, set for the target if that is its own.
    #[inline]
    pub fn wound(&self, role: u64, lines: u64) -> Count {
        let target = &self.target;
        let alarm = match role {
            MAIN if target.lines == 0 => 0,
            // A target that has been missed stops the rank as soon as it can.
            MAIN => (target.lines + u64::from(target.region != 0)).max(lines + 1),
            _ if self.aims_at(self.inside.block) && role == IN_REGION + target.thread => {
                target.own_lines
            }
            _ => 0,
        };
        Count { role, alarm, counter: alarm.wrapping_sub(lines) }
    }
}
