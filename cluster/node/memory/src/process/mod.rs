//! Another process's memory.

pub mod mapped;

use std::fs::File;
use std::io::IoSliceMut;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, bail};
use haloscope_base::maps::{Mapping, mappings};
use haloscope_gpu_abi::unguarded;
use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

use crate::device::Device;
use mapped::Mapped;

/// The system's limit on the spans of one call.
const MOST_SPANS: usize = 1024;

pub struct Process {
    pid: u32,
    /// Kept between reads that have gaps to drop.
    pub scratch: Vec<u8>,
    pub device: Device,
    pub mapped: Mapped,
    /// Whether values come from the devices' copies of what is mapped.
    pub reads_copies: bool,
}

impl Process {
    pub fn new(pid: u32) -> Process {
        Process {
            pid,
            scratch: Vec::new(),
            device: Device::default(),
            mapped: Mapped::default(),
            reads_copies: false,
        }
    }

    /// As [`Process::gather`], for an array's elements.
    pub fn values(&self, starts: &[u64], bytes: &mut [u8]) -> Result<()> {
        self.gather(starts, bytes)?;
        if self.reads_copies { self.mapped.overlay(self, starts, bytes) } else { Ok(()) }
    }

    /// Fills `bytes` with the spans that start at `starts`, all of one length.
    pub fn gather(&self, starts: &[u64], bytes: &mut [u8]) -> Result<()> {
        let length = bytes.len() / starts.len();
        if starts.iter().any(|&start| self.device.has(start)) {
            let span = |start: u64| start..start.saturating_add(length as u64);
            self.device.expect(starts.iter().copied().map(span))?;
            for (&start, bytes) in starts.iter().zip(bytes.chunks_mut(length)) {
                match self.device.bytes(&span(start)) {
                    Some(fetched) => bytes.copy_from_slice(fetched),
                    None => self.gather(&[start], bytes)?,
                }
            }
            return Ok(());
        }
        for (starts, bytes) in starts.chunks(MOST_SPANS).zip(bytes.chunks_mut(MOST_SPANS * length))
        {
            if self.read_spans(starts.iter().copied(), length, bytes)? {
                continue;
            }
            // The virtual GPU guards its memory against the host, and maps it again for us.
            if self.read_spans(starts.iter().filter_map(|&at| unguarded(at)), length, bytes)? {
                continue;
            }
            for (&start, span) in starts.iter().zip(bytes.chunks_mut(length)) {
                if !self.read_spans([start].into_iter(), length, span)? {
                    self.read_through_driver(start, span)?;
                }
            }
        }
        Ok(())
    }

    /// Whether all of `bytes` could be filled.
    fn read_spans(
        &self,
        starts: impl Iterator<Item = u64>,
        len: usize,
        bytes: &mut [u8],
    ) -> Result<bool> {
        let spans: Vec<_> = starts.map(|base| RemoteIoVec { base: base as usize, len }).collect();
        let wanted = bytes.len();
        match process_vm_readv(
            Pid::from_raw(self.pid as i32),
            &mut [IoSliceMut::new(bytes)],
            &spans,
        ) {
            Ok(read) => Ok(read == wanted),
            Err(Errno::EFAULT) => Ok(false),
            Err(other) => {
                Err(other).context("the system does not let the agent read the rank's memory")
            }
        }
    }

    /// Memory that a GPU's driver has mapped has no pages to lend, but the driver may copy it.
    fn read_through_driver(&self, start: u64, bytes: &mut [u8]) -> Result<()> {
        match self.mapping(start) {
            Some(Mapping { file, .. }) if file.starts_with("/dev/") => {
                let memory = File::open(format!("/proc/{}/mem", self.pid))?;
                memory.read_exact_at(bytes, start).with_context(|| {
                    format!("{file} does not let {start:#x} be read; copy the array to the host")
                })
            }
            _ => bail!(
                "the memory at {start:#x} cannot be read: the pointer is dangling or was never \
                 set, the shape runs past the allocation, or the array is in a real GPU's shared or \
                 local memory"
            ),
        }
    }

    pub fn words<const N: usize>(&self, address: u64) -> Result<[u64; N]> {
        let mut words = [[0; 8]; N];
        self.gather(&[address], words.as_flattened_mut())?;
        Ok(words.map(u64::from_ne_bytes))
    }

    /// As [`Process::words`], for memory that may well not be there.
    pub fn peek<const N: usize>(&self, address: u64) -> Option<[u64; N]> {
        let mut words = [[0; 8]; N];
        let read = self.read_spans([address].into_iter(), 8 * N, words.as_flattened_mut()).ok()?;
        read.then(|| words.map(u64::from_ne_bytes))
    }

    /// The mapping that holds `address`.
    pub fn mapping(&self, address: u64) -> Option<Mapping> {
        mappings(self.pid).into_iter().find(|it| it.range.contains(&address))
    }
}
