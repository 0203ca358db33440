//! What instrumented code tells the library about itself.

use std::sync::atomic::AtomicU64;

/// Holds a module's sites, function by function, in the order of the code.
pub const SECTION: &str = "haloscope_sites";
/// The library's function that a module's constructor calls, if it is there. Its number goes up with
/// every change to this file or to a record's bits.
pub const ATTACH: &str = "haloscope_history_attach_3";

/// Values in registers pass through records that belong to the thread's control block, which no
/// program touches: one for each of eight floating-point arguments, then one for a result.
pub const fn passing_slot(number: u8) -> u64 {
    64 + 8 * number as u64
}
pub const RESULT: u8 = 8;

/// The variables of `module.s`, of which each executable and library has its own.
#[repr(C)]
pub struct Module {
    pub mask: AtomicU64,
    pub records: AtomicU64,
    pub extras: AtomicU64,
    /// In its place in a record.
    pub clock: AtomicU64,
    /// The frame of the outermost loop that is running. Loops in deeper frames are not counted.
    pub owner: AtomicU64,
    pub hook: AtomicU64,
    pub copy: AtomicU64,
    pub mark: AtomicU64,
    /// A `double` and a `float` go to the library from here up, with the sign moved to the lowest bit.
    pub diverted: [AtomicU64; 2],
    /// An extra with no source, for a copy that is made now.
    pub fresh_extra: AtomicU64,
    constants: [u64; 2],
    /// Called from the code aside of a tick, and in place of the clock of a store that is sought.
    pub tick: AtomicU64,
    pub stamp: AtomicU64,
    /// As `mask`, for the use of a float. While it is 0, each finds an empty record and goes to the library.
    pub float_mask: AtomicU64,
}

/// The usual [`Module::diverted`].
pub const NOT_FINITE: [u64; 2] = [0xffe0_0000_0000_0000, 0xff00_0000];

#[repr(C)]
pub struct Site {
    /// Flags and a path, ready to be part of a record. The library fills it in. A copy has its
    /// table of shortcuts here.
    pub tag: AtomicU64,
    /// A copy's last path and its successor; a variable's size; whether a call or loop needs no hook.
    pub cache: AtomicU64,
    /// Relative to itself, as is `name`.
    pub code: i32,
    pub name: i32,
    /// A function's length; a variable's offset; how many sites back a result's operands begin.
    pub number: i32,
    pub kind: Kind,
    pub size: u8,
    pub flags: u8,
    pub effect: Effect,
}

/// A floating-point value.
pub const FLOAT: u8 = 1;
/// It stores to, or checks, a local whose address is never taken, or a passing slot.
pub const PRIVATE: u8 = 2;
/// It copies from such a place.
pub const THROUGH: u8 = 4;
/// An unset value here is reported.
pub const JUDGED: u8 = 8;
/// It may only seem to be an argument, so its operands are left for a later store.
pub const KEPT: u8 = 16;
/// It stores a constant.
pub const GIVEN: u8 = 32;

#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Function,
    /// Another name of a function.
    Alias,
    /// A local of the last function that others may reach.
    Variable,
    Computed,
    /// A store of a constant, or of a value that a condition chose.
    Assigned,
    /// A store of an integer that came as an argument.
    Passed,
    /// A store of part of a word, or of an odd size.
    Partial,
    Copy,
    Use,
    LoopHead,
    LoopExit,
    Before,
    After,
    Bounds,
    Overflow,
    /// Before and after a call that starts a team of OpenMP threads.
    Fork,
    Join,
    /// At the start of what each of them runs.
    Share,
    /// These two are the library's own.
    Tick,
    Stamp,
}

/// What a call, or an instruction that works on a block, does to memory.
#[repr(u8)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Effect {
    #[default]
    None,
    /// It may write whatever it is given. `number` has a bit for each register that it may be
    /// given, and above eight bits the count of its arguments on the stack.
    Unknown,
    /// As `Unknown`, but what its buffers get is told by the tracer, where there is one.
    Mpi,
    Allocate,
    AllocateAligned,
    /// As `posix_memalign`.
    AllocateInto,
    AllocateCleared,
    Reallocate,
    Free,
    /// As `memcpy` and `memset`.
    Move,
    Fill,
    /// `rep movs` and `rep stos`.
    RepeatMove,
    RepeatFill,
    /// gfortran's, of an array section.
    Pack,
    Unpack,
    Read,
    ReadItems,
    /// `number` is the place of the format among the arguments.
    Scan,
    ReadStream,
    ReadFortran,
    ReadFortranArray,
    Print,
    PrintStream,
    Write,
    WriteItems,
    WriteFortran,
    WriteFortranArray,
}

impl Effect {
    pub fn is_output(self) -> bool {
        self as u8 >= Effect::Print as u8
    }

    /// Whether the library must see the call return.
    pub fn has_sequel(self) -> bool {
        !self.is_output()
            && !matches!(self, Effect::None | Effect::Unknown | Effect::Mpi | Effect::Free)
    }
}

impl Site {
    pub const fn of_kind(kind: Kind) -> Site {
        let (tag, cache) = (AtomicU64::new(0), AtomicU64::new(0));
        Site {
            tag,
            cache,
            code: 0,
            name: 0,
            number: 0,
            kind,
            size: 0,
            flags: 0,
            effect: Effect::None,
        }
    }

    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    pub fn pc(&self) -> u64 {
        (&raw const self.code as u64).wrapping_add_signed(self.code.into())
    }

    /// The address of a C string, or 0.
    pub fn name(&self) -> u64 {
        let at = (&raw const self.name as u64).wrapping_add_signed(self.name.into());
        if self.name == 0 { 0 } else { at }
    }
}
