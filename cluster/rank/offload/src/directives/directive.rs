//! What a directive asks for, whichever compiler made the call.

use std::ops::Range;
use std::sync::Arc;

use haloscope_base::offload::Map;
use haloscope_base::{Location, Site};
use haloscope_runtime::Stack;

use super::queues::Order;

/// Where a directive stands.
#[derive(Clone)]
pub struct Place {
    pub location: Location,
    pub callers: Stack,
}

impl Place {
    /// clang gives some launches no line of debug information.
    pub fn site(&self) -> Site {
        Site { otherwise: Some(self.location.clone()), ..self.callers.site() }
    }

    pub fn pc(&self) -> u64 {
        haloscope_runtime::own_call(&self.callers.0)
    }
}

pub struct Directive {
    pub place: Arc<Place>,
    pub device: usize,
    pub entries: Vec<Entry>,
    pub order: Order,
    /// It is the end of a data region, whose start has been counted.
    pub is_closing: bool,
}

/// Which of a mapping's two counts a directive changes.
#[derive(Clone, Copy)]
pub enum Hold {
    Structured,
    Dynamic,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum IfAbsent {
    #[default]
    Allocate,
    Fail,
    Ignore,
}

#[derive(Clone, Default)]
pub struct Data {
    /// Empty for a pointer, which is only translated.
    pub host: Range<usize>,
    pub to: bool,
    pub from: bool,
    pub always: bool,
    pub delete: bool,
    pub is_implicit: bool,
    pub if_absent: IfAbsent,
    /// Empty if it is not known.
    pub name: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Link {
    /// Until the data around it is unmapped.
    Set,
    Attach,
    Detach,
}

#[derive(Clone)]
pub enum Entry {
    Data(Data),
    /// A region gets a copy of its own, with these bytes.
    Private(Range<usize>),
    /// Of a Fortran array.
    Descriptor(Range<usize>),
    /// The device's copy of the pointer `at` must lead to the copy of what lies `bias` beyond its target.
    Pointer {
        at: usize,
        bias: usize,
        link: Link,
    },
    Value(usize),
}

impl Directive {
    pub fn data(&self) -> impl Iterator<Item = &Data> {
        self.entries
            .iter()
            .filter_map(|it| if let Entry::Data(data) = it { Some(data) } else { None })
    }

    /// `neither` is the kind of one that copies nothing.
    pub fn map(&self, data: &Data, neither: &str) -> Map {
        let kind = match (data.to, data.from) {
            (true, true) => "tofrom",
            (true, false) => "to",
            (false, true) => "from",
            _ if data.delete => "delete",
            _ if data.if_absent == IfAbsent::Fail => "present",
            _ if self.is_closing => "alloc",
            _ => neither,
        };
        let Location { file, line } = self.place.location.clone();
        let kind = format!("{kind}{}", if data.is_implicit { " (implicit)" } else { "" });
        Map { file, line, variable: data.name.clone(), kind }
    }
}

/// Such as "`u`", or "an array of 800 bytes".
pub fn called(name: &str, bytes: usize) -> String {
    if name.is_empty() { format!("an array of {bytes} bytes") } else { format!("`{name}`") }
}
