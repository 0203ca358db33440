//! The executables and libraries that have history, each with variables of its own.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use haloscope_trail::record::MASK;
use haloscope_trail::site::{Module, NOT_FINITE};

use crate::locked;

static ALL: Mutex<Vec<&'static Module>> = Mutex::new(Vec::new());

pub fn add(module: &'static Module) {
    locked(&ALL).push(module);
}

pub fn exist() -> bool {
    !locked(&ALL).is_empty()
}

pub fn each(visit: impl Fn(&Module)) {
    locked(&ALL).iter().for_each(|it| visit(it));
}

/// While it is on, every use of a float comes to the library as that of an unset one does.
pub fn divert_uses(is_on: bool) {
    each(|module| module.float_mask.store(if is_on { 0 } else { MASK }, Relaxed));
}

/// While it is on, every float that is computed comes to the library as one that is not finite does.
pub fn divert_stores(is_on: bool) {
    each(|module| {
        for (limit, usual) in module.diverted.iter().zip(NOT_FINITE) {
            limit.store(if is_on { 0 } else { usual }, Relaxed);
        }
    });
}
