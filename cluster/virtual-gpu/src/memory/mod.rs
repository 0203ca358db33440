//! Allocations and variables, and which of them an address belongs to.

mod arena;
mod guard;
mod region;
mod variables;

use std::collections::{BTreeMap, HashMap};
use std::ffi::CStr;

use haloscope_gpu_abi::code::{Module, RED_ZONE, Space};

pub use arena::{beside, huge_pages};
pub use region::{Kind, Region, RegionRef};

use crate::error::{Code, Result};
use crate::modules::{readable, text, variables};
use crate::runtime::Runtime;
use crate::trace::Trace;
use crate::{check, modules};
use arena::Arena;

#[derive(Default)]
pub struct Memory {
    arena: Option<Arena>,
    /// The live allocations in the arena.
    allocations: HashMap<usize, RegionRef>,
    /// Variables and registered memory.
    elsewhere: BTreeMap<usize, RegionRef>,
    /// Bytes allocated on each device.
    used: HashMap<usize, usize>,
    pub guarded: bool,
    pub unified: bool,
    watches: Vec<guard::Watch>,
    opened: Vec<RegionRef>,
    pub variables: variables::Variables,
}

fn is_loaded(symbol: &CStr) -> bool {
    // SAFETY: the name is a C string, and the result is not used.
    !unsafe { libc::dlsym(libc::RTLD_DEFAULT, symbol.as_ptr()) }.is_null()
}

impl Memory {
    /// The region that holds `address`, or that it has most likely strayed from.
    pub fn around(&self, address: usize) -> Option<RegionRef> {
        if let Some(region) = self.arena.as_ref().and_then(|arena| arena.around(address)) {
            return Some(region);
        }
        let (_, &region) = self.elsewhere.range(..=address).next_back()?;
        (address < region.range().end + region.red_zone).then_some(region)
    }

    pub fn variable_at(&self, address: usize) -> Option<RegionRef> {
        self.elsewhere.get(&address).copied()
    }

    pub fn used(&self, device: usize) -> usize {
        self.used.get(&device).copied().unwrap_or(0)
    }

    pub fn allocations_of(&self, device: usize) -> Vec<RegionRef> {
        self.allocations.values().copied().filter(|region| region.device == device).collect()
    }

    pub fn add_variables(&mut self, module: &'static Module) {
        let listed = variables(module).iter().map(|variable| {
            let kind = match variable.space {
                Space::Global => Kind::Variable,
                Space::Shared => Kind::Shared,
                Space::Literal => Kind::Literal,
            };
            let name = readable(text(variable.name).trim_end_matches(modules::MANAGED_SUFFIX));
            let name = name.rsplit("::").next().unwrap_or_default().to_owned();
            (variable.address, variable.bytes, kind, name)
        });
        let dynamic = (module.dynamic_shared, 0, Kind::Shared, String::new());
        for (address, bytes, kind, name) in listed.chain([dynamic]) {
            let base = address as usize;
            if base != 0 && self.variable_at(base).is_none_or(|known| known.bytes.get() < bytes) {
                let red_zone =
                    if module.checked == 1 && kind != Kind::Literal { RED_ZONE } else { 0 };
                let region =
                    Region { base, bytes: bytes.into(), red_zone, kind, name, ..Region::default() };
                let region = region.keep();
                self.elsewhere.insert(base, region);
                if kind == Kind::Variable {
                    self.variables.add(region);
                }
            }
        }
    }

    pub fn register(&mut self, base: usize, bytes: usize, allocated: Trace) -> Result {
        let last = self.elsewhere.range(..base.saturating_add(bytes)).next_back();
        let overlaps = last.is_some_and(|(_, region)| region.range().end > base);
        Code::ALREADY_REGISTERED.unless(!overlaps && self.around(base).is_none())?;
        let (kind, bytes) = (Kind::Registered, bytes.into());
        let region = Region { base, bytes, kind, allocated, ..Region::default() }.keep();
        self.elsewhere.insert(base, region);
        Ok(())
    }

    pub fn unregister(&mut self, base: usize) -> Result {
        let region = self.variable_at(base).filter(|region| region.kind == Kind::Registered);
        let region = region.ok_or(Code::NOT_REGISTERED)?;
        region.shadow.discard();
        region.freed.replace(Some(Trace::default()));
        self.elsewhere.remove(&base);
        Ok(())
    }
}

impl Runtime {
    fn arena(&mut self) -> Result<&mut Arena> {
        if self.memory.arena.is_none() {
            // MPI reads buffers through system calls, which fail on closed memory with no fault.
            let unannounced =
                is_loaded(c"MPI_Init") && !is_loaded(c"haloscope_tracer_announces_buffers");
            let guarded = self.is_checking() && !self.modules.any_release && !unannounced;
            self.memory.unified = self.node().unified;
            self.checker.sees_every_write &= guarded && !self.memory.unified;
            let arena = Arena::map(guarded, self.is_checking()).map_err(|error| {
                eprintln!(
                    "haloscope: the virtual GPU cannot reserve its addresses: {error}. It needs \
                     `ulimit -v unlimited`, and vm.overcommit_memory other than 2."
                );
                Code::OUT_OF_MEMORY
            })?;
            if guarded {
                guard::catch_faults();
            }
            (self.memory.arena, self.memory.guarded) = (Some(arena), guarded);
        }
        Ok(self.memory.arena.as_mut().expect("it has just been mapped"))
    }

    /// `None` for no bytes, which is no error.
    pub fn allocate(&mut self, kind: Kind, bytes: usize) -> Result<Option<RegionRef>> {
        let device = self.use_device()?;
        let capacity = self.describe(device as i32)?.memory_bytes as usize;
        let used = if kind == Kind::Device { self.memory.used(device) } else { 0 };
        Code::OUT_OF_MEMORY.unless(bytes <= capacity - used)?;
        if bytes == 0 {
            return Ok(None);
        }
        let (allocated, arena) = (self.trace(), self.arena()?);
        let (base, alias) = (arena.reserve(bytes).ok_or(Code::OUT_OF_MEMORY)?, arena.alias);
        let region = Region { base, alias, kind, device, allocated, ..Region::default() };
        region.bytes.set(bytes);
        let region = region.keep();
        self.arena()?.enter(region);
        self.memory.allocations.insert(base, region);
        if kind == Kind::Device {
            self.memory.used.insert(device, used + bytes);
        }
        if kind != Kind::Device || self.memory.unified {
            self.memory.open(region);
        }
        Ok(Some(region))
    }

    /// Frees memory that no stream will use any more.
    pub fn free(&mut self, call: &str, base: usize) -> Result {
        let Some(region) = self.memory.allocations.remove(&base) else {
            if let Some(region) = self.memory.around(base).filter(|region| region.is_freed()) {
                check::freed::freed_again(self, call, region);
            }
            return Code::INVALID_VALUE.unless(base == 0);
        };
        if region.kind == Kind::Device {
            *self.memory.used.entry(region.device).or_default() -= region.bytes.get();
        }
        region.shadow.discard();
        region.freed.replace(Some(self.trace()));
        self.memory.close(region);
        self.arena()?.free(region);
        Ok(())
    }
}
