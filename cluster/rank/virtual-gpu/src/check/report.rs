//! The words and fields that the checkers' findings share.

use std::sync::atomic::Ordering::Relaxed;

use haloscope_base::{Severity, counted};
use haloscope_gpu_abi::code::Access;
use haloscope_runtime::Stack;
use haloscope_runtime::reports::{self, Finding, Key, draft};
use serde_json::json;

use super::Checker;
use crate::memory::RegionRef;
use crate::memory::shadow::Stamp;

/// An access by the running thread.
pub struct Touch {
    pub address: usize,
    pub bytes: usize,
    pub access: Access,
    pub stamp: Stamp,
    /// The code is a library's, such as rocPRIM's.
    pub is_librarys: bool,
}

pub fn writes(access: Access) -> bool {
    use Access::*;
    !matches!(access, Read | VolatileRead | BulkRead | AtomicRead | CopiedRead)
}

pub fn is_atomic(access: Access) -> bool {
    use Access::*;
    matches!(access, AtomicRead | AtomicWrite | AtomicUpdate | AtomicRetry)
}

pub fn is_volatile(access: Access) -> bool {
    matches!(access, Access::VolatileRead | Access::VolatileWrite)
}

pub fn verb(writes: bool) -> &'static str {
    if writes { "writes" } else { "reads" }
}

impl Touch {
    pub fn writes(&self) -> bool {
        writes(self.access)
    }

    pub fn reads(&self) -> bool {
        !self.writes() || matches!(self.access, Access::AtomicUpdate | Access::AtomicRetry)
    }

    /// Whether it may be how the thread learns that another has finished.
    pub fn synchronises(&self) -> bool {
        is_atomic(self.access) || is_volatile(self.access)
    }

    pub fn offset(&self, region: RegionRef) -> isize {
        region.shown(self.address.wrapping_sub(region.base))
    }

    /// Such as "writes 4 bytes at offset 40 (index 10) of a device allocation of 40 bytes".
    pub fn action(&self, region: RegionRef) -> String {
        let (offset, bytes) = (self.offset(region), self.bytes as isize);
        let index =
            if offset % bytes == 0 { format!(" (index {})", offset / bytes) } else { "".into() };
        let verb = if self.reads() && self.writes() { "updates" } else { verb(self.writes()) };
        let bytes = counted(self.bytes, "byte");
        format!("{verb} {bytes} at offset {offset}{index} of {}", region.description())
    }
}

/// With CUDA's names, for a program that has no HIP in it.
fn in_dialect(text: &str) -> String {
    let translated = |word: &str| match word.strip_prefix("hip") {
        Some("HostMalloc") => "cudaMallocHost".into(),
        Some("HostFree" | "FreeHost") => "cudaFreeHost".into(),
        Some(rest) if rest.starts_with(char::is_uppercase) => format!("cuda{rest}"),
        _ => word.replace("wavefront", "warp"),
    };
    let is_word = |c: &char| c.is_alphanumeric() || *c == '_';
    let letters = Vec::from_iter(text.chars());
    let words = letters.chunk_by(|a, b| is_word(a) == is_word(b)).map(String::from_iter);
    if crate::modules::IS_CUDA.load(Relaxed) {
        words.map(|it| translated(&it)).collect()
    } else {
        text.into()
    }
}

/// `stack` is where it happened.
pub fn found(symptom: String, diagnosis: impl Into<String>, stack: &Stack) -> Finding {
    draft(symptom, diagnosis).at(stack.site())
}

pub trait InRegion {
    /// Adds where a region came from, and which part of it is meant.
    fn region(self, region: RegionRef, offset: isize) -> Finding;
}

impl InRegion for Finding {
    fn region(self, region: RegionRef, offset: isize) -> Finding {
        let finding = (self.see("allocated here", region.allocated.site()))
            .see("freed here", region.freed.borrow().as_ref().map(Stack::site))
            .with("size", region.shown(region.bytes.get()))
            .with("offset", offset);
        let name = region.label.get().unwrap_or(&region.name);
        if name.is_empty() { finding } else { finding.with("variable", &**name) }
    }
}

impl Checker {
    pub fn report(&self, key: Key, severity: Severity, describe: impl FnOnce(&Checker) -> Finding) {
        reports::report(key, severity, || {
            let found = describe(self);
            Finding {
                symptom: in_dialect(&found.symptom),
                diagnosis: in_dialect(&found.diagnosis),
                ..found
            }
        });
    }

    /// A draft that names the running thread, which does `action`.
    pub fn in_kernel(&self, touch: &Touch, action: &str, diagnosis: impl Into<String>) -> Finding {
        let (block, thread) = self.place(touch.stamp);
        let symptom = format!("In {}, {} {action}.", self.work().name, self.who(touch.stamp));
        found(symptom, diagnosis, &Stack::here())
            .with("kernel", self.work().name)
            .with("block", json!(block))
            .with("thread", json!(thread))
            .with("bytes", touch.bytes)
            .with("access", if touch.writes() { "write" } else { "read" })
    }

    /// The same, with the region and the launch.
    pub fn in_region(
        &self,
        touch: &Touch,
        region: RegionRef,
        sequel: &str,
        diagnosis: &str,
    ) -> Finding {
        let offset = touch.offset(region);
        let draft = self.in_kernel(touch, &(touch.action(region) + sequel), diagnosis);
        let draft = draft.with("index", offset.div_euclid(touch.bytes as isize));
        draft.region(region, offset).see("launched here", self.work().trace.site())
    }
}
