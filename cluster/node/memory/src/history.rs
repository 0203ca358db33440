//! A rank's history, read from outside.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;

use bytemuck::Pod;
use haloscope_base::Address;
use haloscope_base::maps::{InFile, Mapping, mappings};
use haloscope_binary::variable_extents;
use haloscope_grids::Index;
use haloscope_trail::Memory;
use haloscope_trail::record::{REMOTE, Record, place};
use haloscope_trail::table::TABLE;

use crate::process::Process;
use crate::rows::Rows;

const PAGE: u64 = 4096;

/// It keeps the pages that it has read, so it is for one question.
pub struct Records {
    process: Process,
    mappings: Vec<Mapping>,
    pages: RefCell<HashMap<u64, Option<Vec<u8>>>>,
    variables: RefCell<HashMap<PathBuf, Vec<Range<u64>>>>,
}

impl Records {
    /// `None` if the process keeps no history.
    pub fn of(pid: u32) -> Option<Records> {
        let mappings = mappings(pid);
        let has_table = mappings.iter().any(|it| it.range.contains(&TABLE));
        has_table.then(|| Records {
            process: Process::new(pid),
            mappings,
            pages: RefCell::default(),
            variables: RefCell::default(),
        })
    }

    /// The elements that came in messages, and the last one of which anything is known.
    pub fn scan(&self, rows: &Rows) -> (Vec<(u64, Index)>, Index) {
        const AT_ONCE: i64 = 1 << 16;
        let (mut remote, mut last, mut bytes) = (Vec::new(), rows.region.start, Vec::new());
        for (&start, &[x, y, z]) in &rows.firsts {
            let (length, step) = (rows.region.size()[0], 2 * rows.stride as usize);
            for done in (0..length).step_by((AT_ONCE * 8 / rows.stride).max(1) as usize) {
                let (first, count) = (
                    start + (done * rows.stride) as u64,
                    (AT_ONCE * 8 / rows.stride).clamp(1, length - done),
                );
                bytes.resize((count as usize - 1) * step + 8, 0);
                if self.process.gather(&[place(first)], &mut bytes).is_err() {
                    continue;
                }
                let records = bytes
                    .chunks(step)
                    .filter_map(|it| it.first_chunk())
                    .map(|&it| Record(u64::from_ne_bytes(it)));
                for (index, record) in (0..).zip(records).filter(|(_, it)| it.0 != 0) {
                    last = [x + done + index, y, z];
                    remote.extend(
                        record.has(REMOTE).then_some((first + (index * rows.stride) as u64, last)),
                    );
                }
            }
        }
        (remote, last)
    }

    /// The allocation on the virtual GPU, or the static variable, that holds an address.
    pub fn around(&self, address: u64) -> Option<Range<u64>> {
        if haloscope_gpu_abi::ARENA.contains(&address) {
            let (before, after) = crate::heap::around(&self.process, address)?;
            return Some(address - before..address + after);
        }
        // Variables that start as zeros run on past the end of their file's mapping.
        let own = self.mappings.iter().find(|it| it.range.contains(&address))?;
        let in_file = if own.file.is_empty() { own.range.start - 1 } else { address };
        let Address { module, offset } =
            self.locate(in_file).filter(|it| it.module.is_absolute())?;
        let (shift, mut known) = (in_file - offset, self.variables.borrow_mut());
        let all =
            known.entry(module).or_insert_with_key(|it| variable_extents(it).unwrap_or_default());
        let found = all.iter().find(|it| it.contains(&(address - shift)))?;
        Some(found.start + shift..found.end + shift)
    }

    pub fn in_file(&self, pc: u64) -> Option<InFile> {
        InFile::of(pc, &self.mappings)
    }

    /// As a module's debug information has it.
    pub fn locate(&self, pc: u64) -> Option<Address> {
        let InFile { file, offset } = self.in_file(pc)?;
        let start = pc - offset;
        const KIND: u64 = 16;
        const FIXED: u16 = 2;
        let shift = if self.read::<u16>(start + KIND)? == FIXED { 0 } else { start };
        Some(Address { module: PathBuf::from(file), offset: pc - shift })
    }
}

impl Memory for Records {
    fn read<T: Pod>(&self, address: u64) -> Option<T> {
        let (mut value, mut pages) = (T::zeroed(), self.pages.borrow_mut());
        let (mut rest, mut at) = (bytemuck::bytes_of_mut(&mut value), address);
        while !rest.is_empty() {
            let page = pages.entry(at / PAGE).or_insert_with(|| {
                let mut bytes = vec![0; PAGE as usize];
                self.process.gather(&[at / PAGE * PAGE], &mut bytes).ok().map(|()| bytes)
            });
            let held = &page.as_ref()?[(at % PAGE) as usize..];
            let (part, later) = rest.split_at_mut(held.len().min(rest.len()));
            part.copy_from_slice(&held[..part.len()]);
            (at, rest) = (at.checked_add(part.len() as u64)?, later);
        }
        Some(value)
    }
}
