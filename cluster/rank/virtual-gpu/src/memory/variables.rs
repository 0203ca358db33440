//! Each device's own values of the `__device__` and `__constant__` variables.
//!
//! Compiled code knows one address for a variable, so the devices take turns there.

use std::collections::HashMap;

use super::RegionRef;
use crate::Runtime;

#[derive(Default)]
pub struct Variables {
    /// Each with its first value, less the zeroes at its end.
    all: Vec<(RegionRef, Vec<u8>)>,
    /// The device whose values are in place.
    resident: Option<usize>,
    /// By device and address.
    set_aside: HashMap<(usize, usize), Vec<u8>>,
}

fn value(region: RegionRef) -> Vec<u8> {
    // SAFETY: a variable stays loaded, and no kernel runs while the runtime is borrowed.
    let bytes = unsafe { std::slice::from_raw_parts(region.base as *const u8, region.bytes.get()) };
    bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)].to_vec()
}

impl Variables {
    pub fn add(&mut self, region: RegionRef) {
        self.all.push((region, value(region)));
    }

    /// For a `__managed__` variable, which all devices share.
    pub fn share(&mut self, address: usize) {
        self.all.retain(|(region, _)| region.base != address);
    }
}

impl Runtime {
    /// Puts in place the values of the device that a stream belongs to.
    pub fn bring_variables(&mut self, stream: usize) {
        let (device, variables) = (self.streams.get(stream).device, &mut self.memory.variables);
        let last = variables.resident.replace(device).unwrap_or(device);
        if last == device || variables.all.is_empty() {
            return;
        }
        self.streams.land(&self.streams.of_device(last));
        for (region, first) in &variables.all {
            let (old, new) = (value(region), variables.set_aside.remove(&(device, region.base)));
            let new = new.as_ref().unwrap_or(first);
            // A constant may lie in memory that cannot be written.
            if *new != old {
                let start = region.base as *mut u8;
                // SAFETY: as in `value`, and both came from there.
                unsafe {
                    start.write_bytes(0, old.len());
                    start.copy_from_nonoverlapping(new.as_ptr(), new.len());
                }
            }
            variables.set_aside.insert((last, region.base), old);
            region.shadow.discard();
        }
    }
}
