//! A stretch of memory that kernels may use.

use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Range;

use haloscope_runtime::Stack;

use super::shadow::Shadow;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Device,
    Pinned,
    Managed,
    /// The host's own memory, after `hipHostRegister`.
    Registered,
    /// `__device__` or `__constant__`.
    Variable,
    Shared,
    Literal,
}

/// Checked code caches these, so a region is never deallocated.
pub type RegionRef = &'static Region;

#[derive(Default)]
pub struct Region {
    pub base: usize,
    /// Only dynamic shared memory changes size.
    pub bytes: Cell<usize>,
    /// What to add to an address to get past the guard.
    pub alias: usize,
    pub shadow: Shadow,
    /// The bytes after a variable that belong to nothing else.
    pub red_zone: usize,
    pub kind: Kind,
    pub device: usize,
    /// A variable's name.
    pub name: String,
    /// A View's label, and the bytes before its elements, which are the library's.
    pub label: OnceCell<String>,
    pub header: Cell<usize>,
    /// The used and the whole length of a row, for `hipMallocPitch`.
    pub rows: Cell<Option<(usize, usize)>>,
    pub allocated: Stack,
    pub freed: RefCell<Option<Stack>>,
    /// Set once a library has been given it, which may use it at any time.
    pub lent: Cell<bool>,
}

impl Kind {
    pub fn is_for_host(self) -> bool {
        matches!(self, Kind::Pinned | Kind::Managed | Kind::Registered)
    }
}

impl Region {
    pub fn keep(self) -> RegionRef {
        Box::leak(Box::new(self))
    }

    pub fn is_freed(&self) -> bool {
        self.freed.borrow().is_some()
    }

    pub fn range(&self) -> Range<usize> {
        self.base..self.base + self.bytes.get()
    }

    /// Whether these bytes may be used.
    pub fn holds(&self, address: usize, bytes: usize) -> bool {
        let room = self.bytes.get().checked_sub(address.wrapping_sub(self.base));
        room.is_some_and(|room| bytes <= room) && !self.is_freed()
    }

    /// An offset as the program knows it.
    pub fn shown(&self, offset: usize) -> isize {
        offset.wrapping_sub(self.header.get()) as isize
    }

    /// Such as "a device allocation of 4096 bytes".
    pub fn description(&self) -> String {
        let (bytes, name) = (self.shown(self.bytes.get()), &self.name);
        if let Some(label) = self.label.get() {
            return format!("the View `{label}` of {bytes} bytes");
        }
        match self.kind {
            Kind::Device => format!("a device allocation of {bytes} bytes"),
            Kind::Pinned => format!("a pinned allocation of {bytes} bytes"),
            Kind::Managed => format!("a managed allocation of {bytes} bytes"),
            Kind::Registered => format!("{bytes} bytes of registered host memory"),
            Kind::Variable => format!("the device variable `{name}` of {bytes} bytes"),
            Kind::Shared if name.is_empty() => format!("{bytes} bytes of dynamic shared memory"),
            Kind::Shared => format!("the shared variable `{name}` of {bytes} bytes"),
            Kind::Literal => format!("a constant of {bytes} bytes"),
        }
    }
}
