//! Data that the device has changed, and the host has not been given.
//!
//! A host device's memory can be read at any time. So each mapped variable keeps what both sides
//! held when they last agreed, and a host value is stale where only the device has moved on.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

use haloscope_base::Severity;
use haloscope_runtime::Stack;
use haloscope_runtime::reports::draft;

use super::directive::Item;
use super::{host, report};

const CODE: &str = "offload.not-copied-back";
/// A watched variable takes up to three more copies of itself.
const LARGEST: usize = 256 << 20;

struct Variable {
    item: Item,
    device: Device,
    /// As of the last copy, or of the host's last store.
    device_then: Vec<u8>,
    host_then: Vec<u8>,
    was_copied_in: bool,
    was_copied_out: bool,
}

enum Device {
    At(usize),
    /// What it held when it was freed.
    Gone(Vec<u8>),
}

struct Watched {
    variables: Vec<Variable>,
}

static WATCHED: Mutex<Watched> = Mutex::new(Watched { variables: Vec::new() });

fn watched() -> MutexGuard<'static, Watched> {
    WATCHED.lock().expect("holders do not panic")
}

/// # Safety
/// The memory must be readable.
unsafe fn bytes<'a>(range: Range<usize>) -> &'a [u8] {
    // SAFETY: the caller vouches for it.
    unsafe { std::slice::from_raw_parts(range.start as *const u8, range.len()) }
}

/// The part of `inner` that lies in `outer`, counted from the start of that.
fn overlap(outer: &Range<usize>, inner: &Range<usize>) -> Option<Range<usize>> {
    let (start, end) = (outer.start.max(inner.start), outer.end.min(inner.end));
    (start < end).then(|| start - outer.start..end - outer.start)
}

impl Variable {
    fn device_range(&self) -> Option<Range<usize>> {
        let Device::At(start) = self.device else { return None };
        Some(start..start + self.item.host.len())
    }

    fn device_now(&self) -> &[u8] {
        match &self.device {
            // SAFETY: it becomes `Gone` before it is freed.
            Device::At(start) => unsafe { bytes(*start..start + self.item.host.len()) },
            Device::Gone(last) => last,
        }
    }

    /// # Safety
    /// The host's bytes must be readable, as they are while the host or a copy uses them.
    unsafe fn host_now(&self, part: &Range<usize>) -> &[u8] {
        // SAFETY: the caller vouches for it.
        unsafe { bytes(self.item.host.start + part.start..self.item.host.start + part.end) }
    }

    fn agree(&mut self, part: Range<usize>) {
        let now = self.device_now()[part.clone()].to_vec();
        self.device_then[part].copy_from_slice(&now);
    }
}

impl Watched {
    fn publish(&mut self) {
        // The oldest of those that are unmapped go first.
        let mut excess = self.variables.len().saturating_sub(host::MOST_RANGES);
        self.variables.retain(|variable| {
            let goes = excess > 0 && variable.device_range().is_none();
            excess -= usize::from(goes);
            !goes
        });
        if excess > 0 {
            haloscope_runtime::unchecked!(
                "only {} mapped variables at once were checked for stale copies.",
                host::MOST_RANGES
            );
        }
        host::watch_only(self.variables.iter().map(|variable| variable.item.host.clone()));
    }

    fn tell(&mut self, item: &Item, read: Option<Stack>) {
        let severity = if read.is_some() { Severity::Error } else { Severity::Warning };
        let (name, kind) = (&item.map.variable, &item.map.kind);
        let (symptom, otherwise) = match read {
            Some(_) => (
                format!(
                    "The host reads `{name}`, which the device has changed and which was not copied back."
                ),
                "",
            ),
            None => (
                format!("The device changed `{name}`, and it was never copied back."),
                " If the host does not need the new values, nothing is wrong.",
            ),
        };
        let diagnosis = format!(
            "It is mapped `{kind}` here, and no later map or update has brought it back. Map it `from` or `tofrom` where its life on the device ends, or use `target update from({name})`. Inside an enclosing data region, an inner map copies nothing.{otherwise}"
        );
        let read = read.as_ref().map(Stack::site);
        report(CODE, severity, item, || {
            draft(symptom, diagnosis).see("the host reads the old value here", read)
        });
    }
}

/// # Safety
/// `device` must be the start of the item's copy, and stay readable until [`release`].
pub unsafe fn watch(item: Item, device: usize) {
    let mut watched = watched();
    watched
        .variables
        .retain(|it| it.device_range().is_some() || overlap(&it.item.host, &item.host).is_none());
    if item.host.len() <= LARGEST {
        // SAFETY: the caller vouches for the copy.
        let device_then = unsafe { bytes(device..device + item.host.len()) }.to_vec();
        let host_then = host::copy_of(item.host.clone());
        let device = Device::At(device);
        watched.variables.push(Variable {
            item,
            device,
            device_then,
            host_then,
            was_copied_in: false,
            was_copied_out: false,
        });
    } else {
        haloscope_runtime::unchecked!(
            "variables of over {} MiB were not checked for stale copies.",
            LARGEST >> 20
        );
    }
    watched.publish();
}

pub fn is_device_copy(address: usize) -> bool {
    watched().variables.iter().filter_map(Variable::device_range).any(|it| it.contains(&address))
}

/// The device's `range` has been copied, one way or the other.
pub fn copied(range: Range<usize>, to_device: bool) {
    for variable in &mut watched().variables {
        if let Some(part) = variable.device_range().and_then(|whole| overlap(&whole, &range)) {
            // SAFETY: the runtime has just used them.
            let host = unsafe { variable.host_now(&part) }.to_vec();
            variable.host_then[part.clone()].copy_from_slice(&host);
            variable.agree(part);
            *(if to_device { &mut variable.was_copied_in } else { &mut variable.was_copied_out }) =
                true;
        }
    }
}

/// The copy that starts at `device` is about to be freed.
pub fn release(device: usize) {
    let mut watched = watched();
    let is_it =
        |variable: &Variable| matches!(variable.device, Device::At(start) if start == device);
    let Some(index) = watched.variables.iter().position(is_it) else { return };
    let mut variable = watched.variables.remove(index);
    if variable.device_now() != variable.device_then {
        // What is only allocated is scratch space, and what has been fetched is not forgotten.
        if variable.was_copied_in && !variable.was_copied_out {
            watched.tell(&variable.item, None);
        }
        variable.device = Device::Gone(variable.device_now().to_vec());
        watched.variables.push(variable);
    }
    watched.publish();
}

pub fn release_all() {
    let mapped: Vec<_> = watched().variables.iter().filter_map(Variable::device_range).collect();
    mapped.into_iter().for_each(|range| release(range.start));
}

/// The host is about to read `range`.
pub fn read(range: Range<usize>) {
    let mut watched = watched();
    let is_stale = |variable: &Variable| {
        overlap(&variable.item.host, &range).is_some_and(|part| {
            // SAFETY: the program is about to read them itself.
            let (host, device) =
                (unsafe { variable.host_now(&part) }, &variable.device_now()[part.clone()]);
            *device != variable.device_then[part.clone()]
                && *host == variable.host_then[part]
                && host != device
        })
    };
    if let Some(index) = watched.variables.iter().position(is_stale) {
        let variable = watched.variables.remove(index);
        watched.tell(&variable.item, Some(Stack::here()));
        watched.publish();
    }
}

/// The host is about to store its own values in `range`.
pub fn written(range: Range<usize>) {
    for variable in &mut watched().variables {
        if let Some(part) = overlap(&variable.item.host, &range) {
            variable.agree(part);
        }
    }
}
