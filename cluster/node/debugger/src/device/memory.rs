//! Device memory, as seen from the host's frames.
//!
//! On the host its addresses are only reserved, and a debugger reads zeros there without complaint.
//! So gdb is forbidden those addresses. When an expression asks for one, the page is fetched from
//! the device and laid into the reservation, where the program itself still cannot see it.

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use haloscope_base::Rank;
use haloscope_base::maps::{Mapping, mappings};
use haloscope_base::process::variable;
use haloscope_base::settings::RANK_DIR;
use haloscope_binary::Vendor;
use haloscope_gpu_abi::real::SHADOWS_FILE;
use serde_json::Value;

use crate::engine::debugger_of;
use crate::mi::{Field, quote};
use crate::{Debugger, Error, Result};

const PAGE: u64 = 4096;
/// Smaller reservations are the guards of stacks.
const LEAST_RESERVED: u64 = 1 << 20;
const MOST_PAGES: usize = 256;
/// Each piece passes through gdb's memory.
const PIECE: usize = 16 << 20;
const REFUSAL: &str = "Cannot access memory at address ";
/// CUDA maps managed memory from the first, and ROCm all device memory from the second.
const DRIVER_FILES: [&str; 2] = ["/dev/nvidia-uvm", "/dev/dri/render"];
const NOTHING_THERE: &str = "the GPU has no memory there";

fn is_hollow(mapping: &Mapping) -> bool {
    mapping.is_reserved() && mapping.range.end - mapping.range.start >= LEAST_RESERVED
}

impl Debugger {
    /// The process of a rank whose kernels are for a real GPU, whichever debugger it has.
    fn on_real_gpu(&self, rank: Rank) -> Option<u32> {
        // A script's runtime is not there yet when it is attached.
        let inferior = self.inferiors.get(&rank)?;
        inferior.vendor.or(self.engine.vendor).map(|_| inferior.pid)
    }

    /// Where the memory of a rank's real GPU may be. [`Debugger::read_device`] reads there.
    pub fn device_addresses(&self, rank: Rank) -> Vec<Range<u64>> {
        let is_mapped = |it: &Mapping| {
            self.engine.vendor.is_some()
                && DRIVER_FILES.iter().any(|file| it.file.starts_with(file))
        };
        let all = self.on_real_gpu(rank).map(mappings).unwrap_or_default();
        all.into_iter().filter(|it| is_hollow(it) || is_mapped(it)).map(|it| it.range).collect()
    }

    /// Fills `bytes` from the global memory of a stopped rank's GPU.
    pub fn read_device(&mut self, rank: Rank, address: u64, bytes: &mut [u8]) -> Result<()> {
        let inferior = self.stopped(rank)?;
        let (pid, context, built_for) = (inferior.pid, inferior.context(), inferior.vendor);
        let Some(vendor) = self.engine.vendor else {
            let debugger = debugger_of(built_for.unwrap_or(Vendor::Nvidia));
            return Err(Error::Refused(format!(
                "reading a GPU's memory takes {debugger} on the PATH, and a rank that has not \
                 crashed and is not under --sanitize"
            )));
        };
        // ROCm's driver maps its memory from a device file, and rocgdb reads it through that.
        let end = address.saturating_add(bytes.len() as u64);
        let is_met = |it: &Mapping| it.range.start < end && address < it.range.end;
        if vendor == Vendor::Amd && mappings(pid).iter().any(|it| is_met(it) && it.is_reserved()) {
            return Err(Error::Refused(NOTHING_THERE.into()));
        }
        let no_copy = |error| Error::Refused(format!("there is no room for a copy of it: {error}"));
        let file = tempfile::tempfile().map_err(no_copy)?;
        // `dump` takes no name with a space in it.
        let path = format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd());
        for (start, piece) in (address..).step_by(PIECE).zip(bytes.chunks_mut(PIECE)) {
            let space = if vendor == Vendor::Nvidia { "@global" } else { "" };
            let dump = format!(
                "with language c -- with max-value-size unlimited -- dump binary value {path} \
                 *({space} unsigned char *){start:#x}@{}",
                piece.len()
            );
            let command = format!("-interpreter-exec {context} console {}", quote(&dump));
            self.gdb.run(&command).map_err(|error| match error {
                Error::Refused(cause) if cause.contains("_ACCESS") || cause.contains(REFUSAL) => {
                    Error::Refused(NOTHING_THERE.into())
                }
                other => other,
            })?;
            file.read_exact_at(piece, 0).map_err(no_copy)?;
        }
        Ok(())
    }

    /// The host's placeholders for `__device__` and `__constant__` variables, which hold nothing.
    pub fn shadows(&self, rank: Rank) -> Vec<Range<u64>> {
        let Some(own) = self.on_real_gpu(rank) else { return Vec::new() };
        let folder = variable(own, RANK_DIR);
        let list =
            folder.and_then(|it| std::fs::read_to_string(format!("{it}/{SHADOWS_FILE}")).ok());
        let range = |line: &str| {
            let numbers: Vec<u64> = line.split(' ').filter_map(|it| it.parse().ok()).collect();
            let [pid, start, bytes] = numbers[..] else { return None };
            (pid == u64::from(own) && bytes > 0).then(|| start..start + bytes)
        };
        list.unwrap_or_default().lines().filter_map(range).collect()
    }

    /// Runs `read`, which takes values from the frame at `level`, so that they are true or an error.
    pub(crate) fn truthfully(
        &mut self,
        rank: Rank,
        level: usize,
        mut read: impl FnMut(&mut Debugger) -> Result<Value>,
    ) -> Result<Value> {
        let Some(pid) = self.on_real_gpu(rank) else { return read(self) };
        if self.host_level(rank, level)?.is_none() {
            return read(self);
        }
        let mut hollow: Vec<_> =
            mappings(pid).into_iter().filter(is_hollow).map(|it| it.range).collect();
        let shadows = self.shadows(rank);
        hollow.extend(shadows.iter().cloned());
        // Once gdb knows of any region, it touches nothing outside them.
        for allowed in between(hollow.clone()) {
            self.tell(&format!("mem {:#x} {:#x} rw", allowed.start, allowed.end))?;
        }
        let mut fetched = Vec::new();
        let answer = loop {
            let answer = read(self);
            let among = |ranges: &[Range<u64>], at: &u64| ranges.iter().any(|it| it.contains(at));
            let Some(at) = refused_address(&answer).filter(|at| among(&hollow, at)) else {
                break answer;
            };
            let page = at / PAGE * PAGE;
            let outcome = match () {
                () if among(&shadows, &at) => Err(Error::Refused(SHADOW.into())),
                () if fetched.contains(&page) => {
                    Err(Error::Refused("only a kernel's frame can change the GPU's memory".into()))
                }
                () if fetched.len() == MOST_PAGES => {
                    Err(Error::Refused("that is too much of the GPU's memory; use %view".into()))
                }
                () => self.fetch(rank, page),
            };
            match outcome {
                Ok(()) => fetched.push(page),
                // The value says which of its parts could not be read.
                Err(Error::Refused(_)) if answer.is_ok() => break answer,
                Err(Error::Refused(why)) => {
                    break Err(Error::Refused(format!("{REFUSAL}{at:#x}: {why}")));
                }
                Err(error) => break Err(error),
            }
        };
        let printed = std::mem::take(&mut self.gdb.console);
        self.gdb.run("-interpreter-exec console \"delete mem\"")?;
        self.gdb.console = printed;
        answer
    }

    fn fetch(&mut self, rank: Rank, page: u64) -> Result<()> {
        let mut bytes = [0; PAGE as usize];
        self.read_device(rank, page, &mut bytes)?;
        let memory =
            File::options().write(true).open(format!("/proc/{}/mem", self.inferior(rank)?.pid));
        memory.and_then(|memory| memory.write_all_at(&bytes, page)).map_err(|error| {
            Error::Refused(format!("it is on the GPU, and the system refuses a copy: {error}"))
        })?;
        self.tell(&format!("mem {page:#x} {:#x} ro", page + PAGE))
    }

    fn tell(&mut self, command: &str) -> Result<()> {
        self.gdb
            .send(&format!("-interpreter-exec console \"with language c -- {command}\""))
            .map(drop)
    }
}

/// Why a `__device__` variable cannot be read from the host's frames.
pub const SHADOW: &str = "that variable lives on the GPU, where only a kernel's frame sees it";

fn refused_address(answer: &Result<Value>) -> Option<u64> {
    let text = match answer {
        Ok(fields) => fields["value"].text(),
        Err(Error::Refused(cause)) => cause,
        Err(_) => return None,
    };
    let digits = text.split_once(REFUSAL)?.1.strip_prefix("0x")?;
    u64::from_str_radix(digits.split(|it: char| !it.is_ascii_hexdigit()).next()?, 16).ok()
}

/// All other addresses. To gdb, an end of 0 is the top.
fn between(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| range.start);
    let (mut gaps, mut start) = (Vec::new(), 0);
    for range in ranges {
        gaps.extend((start < range.start).then_some(start..range.start));
        start = start.max(range.end);
    }
    gaps.push(Range { start, end: 0 });
    gaps
}
