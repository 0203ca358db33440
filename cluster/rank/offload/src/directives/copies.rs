//! Keeps the table of the devices' copies, by which the agent shows the data that kernels see.

use std::sync::Once;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use haloscope_base::offload::{COPIES_FILE, MOST_COPIES};

/// Each as the host's address, the length, and the device's address, which is 0 in a free place.
static TABLE: [[AtomicUsize; 3]; MOST_COPIES] = [const { [const { AtomicUsize::new(0) }; 3] }; _];

pub fn add(host: usize, bytes: usize, device: usize) {
    static TOLD: Once = Once::new();
    TOLD.call_once(|| {
        let place = format!("{} {}", std::process::id(), TABLE.as_ptr() as usize);
        haloscope_runtime::rank_dir().map(|folder| std::fs::write(folder.join(COPIES_FILE), place));
    });
    match TABLE.iter().find(|[.., at]| at.compare_exchange(0, device, Relaxed, Relaxed).is_ok()) {
        Some([start, length, _]) => {
            start.store(host, Relaxed);
            length.store(bytes, Relaxed);
        }
        None => haloscope_runtime::unchecked!(
            "more than {MOST_COPIES} variables are mapped, so a view of one may show the host's copy."
        ),
    }
}

pub fn remove(device: usize) {
    if let Some([_, length, at]) = TABLE.iter().find(|[.., at]| at.load(Relaxed) == device) {
        length.store(0, Relaxed);
        at.store(0, Relaxed);
    }
}

/// While a global has changed places with its copy, its own address has the device's values.
pub fn show(device: usize, is_apart: bool, bytes: usize) {
    if let Some([_, length, _]) = TABLE.iter().find(|[.., at]| at.load(Relaxed) == device) {
        length.store(if is_apart { bytes } else { 0 }, Relaxed);
    }
}
