//! One call from the program, on its way to the library.

use haloscope_mpi_record::SiteId;

use crate::abi::abi;
use crate::entry::{FORMS, PROFILING, WIDE};
use crate::library::{Real, Word, peek};
use crate::spec::{MOST_ARGUMENTS, Role, Spec};
use crate::table::{Function, SPECS};

/// The call cannot be modelled. It still goes to the library, which has the last word.
pub struct Unusable;

pub type Checked<T> = Result<T, Unusable>;

const NAMES: usize = SPECS.len() * FORMS as usize;

static REALS: [Real; NAMES] = [const { Real::new() }; NAMES];

#[derive(Clone)]
pub struct Call {
    pub spec: &'static Spec,
    pub args: [Word; MOST_ARGUMENTS],
    /// Where the call returns to.
    pub caller: usize,
    /// The caller's stack pointer.
    pub stack: usize,
    /// The line of Python that it comes from, as a return address, or 0.
    pub script: usize,
    /// Known once the tracer has taken the call in.
    pub site: SiteId,
    /// The calling thread's place in the record.
    pub thread: usize,
    number: u32,
}

impl Call {
    pub fn new(number: u32, caller: usize, stack: usize) -> Self {
        let spec = &SPECS[(number / FORMS) as usize];
        Call {
            spec,
            args: [0; MOST_ARGUMENTS],
            caller,
            stack,
            script: 0,
            site: 0,
            thread: 0,
            number,
        }
    }

    /// Makes the call, by the name that the program used: another tool may be next in line.
    #[inline(always)]
    pub fn forward(&self) -> i32 {
        let name = || {
            let prefix = if self.number & PROFILING != 0 { "P" } else { "" };
            let suffix = if self.is_wide() { "_c" } else { "" };
            format!("{prefix}{}{suffix}", SPECS[self.function()].name)
        };
        // SAFETY: these are the program's own arguments.
        unsafe { REALS[self.number as usize].call(name, &self.args) }
    }

    pub fn function(&self) -> usize {
        (self.number / FORMS) as usize
    }

    pub fn is(&self, function: Function) -> bool {
        self.function() == function as usize
    }

    /// Sends the call to a function with the same parameters.
    pub fn redirect(&mut self, function: Function) {
        self.number = function as u32 * FORMS + self.number % FORMS;
    }

    pub fn is_wide(&self) -> bool {
        self.number & WIDE != 0
    }

    #[inline]
    pub fn has(&self, role: Role) -> bool {
        self.spec.place(role).is_some()
    }

    /// 0 if the function has no such parameter.
    #[inline]
    pub fn word(&self, role: Role) -> Word {
        self.spec.place(role).map_or(0, |place| self.args[place])
    }

    #[inline]
    pub fn int(&self, role: Role) -> i32 {
        self.word(role) as i32
    }

    #[inline]
    pub fn count(&self, role: Role) -> i64 {
        if self.is_wide() { self.word(role) as i64 } else { self.int(role).into() }
    }

    #[inline]
    pub fn handle(&self, role: Role) -> Word {
        abi().handle(self.word(role))
    }

    /// One of an array of counts.
    pub fn count_at(&self, role: Role, index: usize) -> i64 {
        let array = self.word(role);
        if self.is_wide() { peek(array, index) } else { peek::<i32>(array, index).into() }
    }

    /// The handle that an argument points to, or one of an array of them.
    pub fn handle_at(&self, role: Role, index: usize) -> Word {
        abi().handle_at(self.word(role), index)
    }

    /// Whether the flag, if there is one, came back true.
    pub fn flag(&self) -> bool {
        !self.has(Role::Flag) || peek::<i32>(self.word(Role::Flag), 0) != 0
    }

    /// Writes an integer of the call's results in the library's stead, if it has such a result.
    pub fn answer(&self, role: Role, index: usize, value: i32) {
        if self.word(role) != 0 {
            // SAFETY: the library would write there.
            unsafe { (self.word(role) as *mut i32).add(index).write_unaligned(value) };
        }
    }

    /// Has the status written to `statuses` if the program does not want it.
    pub fn keep_status(&mut self, statuses: *mut u64) {
        if let Some(place) = self.spec.place(Role::Status)
            && abi().ignores_status(self.args[place])
        {
            self.args[place] = statuses as Word;
        }
    }
}
