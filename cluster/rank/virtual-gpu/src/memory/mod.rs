//! Allocations and variables, and which of them an address belongs to.

pub mod arena;
mod guard;
mod region;
pub mod shadow;
mod variables;

use std::collections::{BTreeMap, HashMap};

use haloscope_gpu_abi::code::{Module, RED_ZONE, Space};
use haloscope_runtime::Stack;

pub use arena::{beside, huge_pages};
pub use region::{Kind, Region, RegionRef};

use crate::error::{Code, Result};
use crate::modules::{self, readable, text, variables};
use arena::Arena;

#[derive(Default)]
pub struct Memory {
    pub arena: Option<Arena>,
    /// The live allocations in the arena.
    pub allocations: HashMap<usize, RegionRef>,
    /// Variables and registered memory.
    elsewhere: BTreeMap<usize, RegionRef>,
    /// Bytes allocated on each device.
    pub used: HashMap<usize, usize>,
    pub guarded: bool,
    pub unified: bool,
    watches: Vec<guard::Watch>,
    opened: Vec<RegionRef>,
    pub variables: variables::Variables,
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
        // `blockDim.x` may be passed by reference.
        let indices = module
            .indices
            .map(|it| (it.cast(), size_of::<[u32; 3]>(), Kind::Literal, String::new()));
        for (address, bytes, kind, name) in listed.chain([dynamic]).chain(indices) {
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

    pub fn register(&mut self, base: usize, bytes: usize, allocated: Stack) -> Result {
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
        region.freed.replace(Some(Stack::default()));
        self.elsewhere.remove(&base);
        Ok(())
    }
}
