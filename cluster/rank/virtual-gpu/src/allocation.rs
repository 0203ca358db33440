//! Allocating and freeing, and guarding what is allocated.

use haloscope_gpu_abi::ARENA;
use haloscope_runtime::faults::{self, Fault};
use haloscope_runtime::symbols::is_loaded;

use crate::error::{Code, Result};
use crate::lock::Lock;
use crate::memory::arena::{Arena, OPEN, protect};
use crate::memory::{Kind, Region, RegionRef};
use crate::{Runtime, check};

fn catch_faults() {
    extern "C" fn mend(&Fault { address, pc, is_write }: &Fault) -> bool {
        // With the lock held it is the runtime's own access, such as a kernel's printf of a string.
        if let Some(mut lock) = Lock::unless_held() {
            check::host::fault(&mut lock.runtime(), address, pc, is_write);
        }
        protect(address..address + 1, OPEN);
        true
    }
    faults::watch(ARENA, mend);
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
                catch_faults();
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
