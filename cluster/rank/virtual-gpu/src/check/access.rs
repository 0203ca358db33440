//! The functions through which checked code passes each pointer. They return the one to use.
//!
//! Most accesses are of one cell, in the region that their site used last, and long after its last
//! write. Those take the short way. The rest go to each checker in turn.

use haloscope_gpu_abi::code::position::IN_LIBRARY;
use haloscope_gpu_abi::code::{Access, Site};
use haloscope_runtime::Stack;

use super::now::{Class, NOW, Now};
use super::race::{self, Clash};
use super::report::Touch;
use super::{SeenSite, bounds, freed, missing_sync, short_launch, uninitialized};
use crate::memory::shadow::{History, MOST_SITES, Stamp};
use crate::memory::{self, Kind, Region, RegionRef};
use crate::{Runtime, during_kernel};

/// The slots of `Site::cache`.
const REGION: usize = 0;
const NUMBER: usize = 1;

#[inline(always)]
fn quick(site: &Site, address: usize) -> Option<(RegionRef, &'static History)> {
    // SAFETY: the cache holds null or a region, and those are never deallocated.
    let mut region = unsafe { (site.cache[REGION] as *const Region).as_ref() }?;
    if address.wrapping_sub(region.base) >= region.shadow.quick_bytes.get() {
        // A function that serves several arrays.
        region = memory::beside(region, address)?;
    }
    let (offset, shadow) = (address.wrapping_sub(region.base), &region.shadow);
    let index = offset >> shadow.shift.get();
    if offset >= shadow.quick_bytes.get()
        || offset < region.header.get()
        || site.bytes != shadow.cell_bytes()
        || index * site.bytes != offset
    {
        return None;
    }
    // SAFETY: `quick_bytes` is 0 unless `first` points to cells that cover so many bytes.
    Some((region, unsafe { &*(shadow.first.get() as *const History).add(index) }))
}

/// A region's class. The limit spares a check of bounds.
#[inline(always)]
fn class(region: RegionRef) -> usize {
    region.shadow.class.get().min(Class::Shared as usize)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __haloscope_read(site: &mut Site, address: usize) -> usize {
    // SAFETY: checked kernels run on the thread that holds the lock.
    let now = unsafe { NOW.get() };
    if !now.checking.get() {
        return short_launch::unchecked(address, site.bytes, false);
    }
    now.position.set(site.position);
    if let Some((region, cell)) = quick(site, address) {
        let (class, write) = (class(region), cell.write.get());
        if write.is_in(now.settled[class].get()) || write.is_with(now.me.get()) {
            if now.replaces(class, cell.read.get()) {
                cell.read.set(now.me.get().with_site(site.cache[NUMBER]));
            }
            return address + (region.alias & now.alias_mask.get());
        }
    }
    long_way(now, site, address, site.bytes, None)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __haloscope_write(site: &mut Site, address: usize, value: u64) -> usize {
    // SAFETY: as above.
    let now = unsafe { NOW.get() };
    if !now.checking.get() {
        return short_launch::unchecked(address, site.bytes, true);
    }
    now.position.set(site.position);
    if let Some((region, cell)) = quick(site, address) {
        let settled = now.settled[class(region)].get().end;
        let is_ordered = |earlier: Stamp| earlier < settled || earlier.is_with(now.me.get());
        if is_ordered(cell.write.get()) && is_ordered(cell.read.get()) {
            cell.write.set(now.me.get().with_site(site.cache[NUMBER]));
            return address + (region.alias & now.alias_mask.get());
        }
    }
    long_way(now, site, address, site.bytes, Some(value))
}

/// For volatile loads, atomics and copies of structures.
#[unsafe(no_mangle)]
unsafe extern "C" fn __haloscope_access(site: &mut Site, address: usize, bytes: usize) -> usize {
    // SAFETY: as above.
    let now = unsafe { NOW.get() };
    if !now.checking.get() || bytes == 0 {
        return short_launch::unchecked(address, bytes, super::report::writes(site.access));
    }
    now.position.set(site.position);
    long_way(now, site, address, bytes, None)
}

/// After the store of what a [`Access::CopiedRead`] has loaded.
#[unsafe(no_mangle)]
unsafe extern "C" fn __haloscope_carry(to: usize, from: usize, bytes: usize) {
    // SAFETY: as above.
    let now = unsafe { NOW.get() };
    if now.checking.get() && now.copied_unset.get() == from {
        now.copied_unset.set(0);
        // SAFETY: as in `long_way`.
        uninitialized::copied_to(&mut *unsafe { during_kernel() }, to, bytes);
    }
}

#[inline(never)]
fn long_way(now: &Now, site: &mut Site, address: usize, bytes: usize, value: Option<u64>) -> usize {
    let marker = 0u8;
    if (&raw const marker as usize..now.stack_top.get()).contains(&address) {
        return address;
    }
    // SAFETY: the launch holds the lock, and no reference to the runtime.
    let runtime = &mut *unsafe { during_kernel() };
    let is_librarys = site.position as u32 & IN_LIBRARY != 0;
    if site.cache[NUMBER] == 0 {
        let (access, bytes) = (site.access, site.bytes);
        let seen = SeenSite { access, bytes, is_librarys, trace: Stack::here() };
        site.cache[NUMBER] = number(runtime, seen);
    }
    let stamp = now.me.get().with_site(site.cache[NUMBER]);
    let touch = Touch { address, bytes, access: site.access, stamp, is_librarys };
    // SAFETY: as in `quick`.
    let cached = unsafe { (site.cache[REGION] as *const Region).as_ref() };
    let memory = &runtime.memory;
    let region = (cached.filter(|region| region.holds(address, bytes)))
        .or_else(|| (site.variable != 0).then(|| memory.variable_at(site.variable))?)
        .or_else(|| memory.around(address));
    match region {
        Some(region)
            if region.holds(address, bytes) && (is_librarys || touch.offset(region) >= 0) =>
        {
            site.cache[REGION] = std::ptr::from_ref(region) as usize;
            if region.kind != Kind::Literal {
                check_cells(runtime, now, region, &touch, value);
            }
            return address + (region.alias & now.alias_mask.get());
        }
        Some(region) if region.is_freed() => freed::in_kernel(runtime, region, &touch),
        Some(region) => bounds::in_kernel(runtime, region, &touch),
        None if runtime.node().reaches_pageable() => return address,
        None => bounds::outside_device_memory(runtime, &touch),
    }
    runtime.checker.scratch(touch.writes(), bytes)
}

#[cold]
pub fn number(runtime: &mut Runtime, site: SeenSite) -> usize {
    let sites = &mut runtime.checker.sites;
    if sites.len() < MOST_SITES {
        sites.push(site);
    }
    sites.len() - 1
}

fn check_cells(
    runtime: &mut Runtime,
    now: &Now,
    region: RegionRef,
    touch: &Touch,
    value: Option<u64>,
) {
    let offset = touch.address - region.base;
    let (range, shadow) = (offset..offset + touch.bytes, &region.shadow);
    if touch.synchronises() {
        runtime.checker.block.has_synchronised = true;
    }
    if !super::prepare_shadow(runtime, region, &range) {
        return;
    }
    let class = match region.kind {
        Kind::Shared => Class::Shared,
        Kind::Device if !shadow.untracked.get() => Class::Device,
        _ => Class::Initialised,
    } as usize;
    shadow.class.set(class);
    if region.kind.is_for_host() {
        runtime.checker.note_host_memory(region, touch);
    } else {
        shadow.quick_bytes.set(shadow.covered());
    }

    let (cells, settled) = (shadow.cells(&range), now.settled[class].get());
    let is_unwritten = |cell: &History| cell.write.get() < settled.start;
    let lacks_value = match touch.access {
        // A structure's padding is copied with it.
        Access::BulkRead => cells.iter().all(is_unwritten),
        _ => touch.reads() && cells.iter().any(is_unwritten),
    };
    // What leaves shared memory is a block's result.
    if lacks_value && touch.access == Access::CopiedRead && region.kind != Kind::Shared {
        now.copied_unset.set(touch.address);
    } else if lacks_value {
        uninitialized::in_kernel(runtime, region, touch);
    }
    let keeps_value = value.is_some_and(|value| {
        // SAFETY: the region holds these bytes, and its alias is open.
        let old = unsafe {
            std::slice::from_raw_parts((touch.address + region.alias) as *const u8, touch.bytes)
        };
        *old == value.to_le_bytes()[..touch.bytes]
    });
    let mut reported = false;
    for cell in cells.iter() {
        for earlier in unordered(now, class, cell, touch) {
            reported = reported
                || if earlier < runtime.checker.ticket() {
                    missing_sync::in_kernel(runtime, region, touch, earlier)
                } else {
                    race::judge(runtime, now, region, touch, Clash { earlier, cell, keeps_value })
                };
        }
        remember(runtime, now, class, cell, touch);
    }
}

/// The earlier accesses of a cell that may conflict with this one.
pub fn unordered(
    now: &Now,
    class: usize,
    cell: &History,
    touch: &Touch,
) -> impl Iterator<Item = Stamp> + use<> {
    let (settled, me) = (now.settled[class].get().end, now.me.get());
    let earlier = [cell.write.get(), if touch.writes() { cell.read.get() } else { Stamp::NEVER }];
    earlier.into_iter().filter(move |&it| it >= settled && !it.is_with(me))
}

pub fn remember(runtime: &Runtime, now: &Now, class: usize, cell: &History, touch: &Touch) {
    if !touch.writes() {
        if now.replaces(class, cell.read.get()) {
            cell.read.set(touch.stamp);
        }
    } else if !race::outranks(runtime, cell.write.get(), now.kept[class].get(), touch) {
        cell.write.set(touch.stamp);
    }
}
