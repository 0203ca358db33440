//! Allocating, freeing and asking about memory.

use haloscope_gpu_abi::code::Variable;

use super::{Out, answer, hip, with};
use crate::Runtime;
use crate::error::{Code, Result};
use crate::memory::{Kind, RegionRef};

const PITCH_ALIGNMENT: usize = 256;
const HOST_DEVICE: i32 = -1;

#[repr(C)]
struct PointerAttributes {
    memory_type: u32,
    device: i32,
    device_pointer: usize,
    host_pointer: usize,
    is_managed: i32,
    flags: u32,
}

/// A failure leaves null.
fn allocate(out: Out<usize>, kind: Kind, bytes: usize) -> Result<Option<RegionRef>> {
    let out = out.ok_or(Code::INVALID_VALUE)?;
    let region = with(|runtime| runtime.allocate(kind, bytes));
    out.write(region.ok().flatten().map_or(0, |region| region.base));
    region
}

fn free(call: &str, address: usize) -> Result {
    with(|runtime| {
        if address != 0 {
            runtime.wait_for_all();
        }
        runtime.free(call, address)
    })
}

impl Runtime {
    /// As in ROCm, memory is given up only when no stream can be using it.
    fn wait_for_all(&mut self) {
        (0..self.node().visible.len()).for_each(|device| self.wait_for_device(device));
    }

    fn region_at(&self, address: usize) -> Result<RegionRef> {
        self.memory
            .around(address)
            .filter(|region| region.holds(address, 1))
            .ok_or(Code::INVALID_VALUE)
    }

    pub(super) fn symbol(&self, handle: usize) -> Result<&'static Variable> {
        self.modules.symbols.get(&handle).copied().ok_or(Code::INVALID_SYMBOL)
    }

    fn hint(&mut self, address: usize, device: i32) -> Result {
        if device != HOST_DEVICE {
            self.ordinal(device)?;
        }
        Code::INVALID_VALUE.unless(address != 0)
    }
}

hip! {
    fn hipMalloc(out: Out<usize>, bytes: usize) { allocate(out, Kind::Device, bytes).map(drop) }
    fn hipMallocHost(out: Out<usize>, bytes: usize) { allocate(out, Kind::Pinned, bytes).map(drop) }

    fn hipHostMalloc(out: Out<usize>, bytes: usize, _flags: u32) {
        allocate(out, Kind::Pinned, bytes).map(drop)
    }

    fn hipHostAlloc(out: Out<usize>, bytes: usize, _flags: u32) {
        allocate(out, Kind::Pinned, bytes).map(drop)
    }

    fn hipMallocManaged(out: Out<usize>, bytes: usize, _flags: u32) {
        allocate(out, Kind::Managed, bytes).map(drop)
    }

    fn hipMallocAsync(out: Out<usize>, bytes: usize, stream: usize) {
        with(|runtime| runtime.stream(stream).and(runtime.graphs.forbid_in_capture(stream)))?;
        allocate(out, Kind::Device, bytes).map(drop)
    }

    fn hipMallocPitch(out: Out<usize>, pitch_out: Out<usize>, width: usize, height: usize) {
        let pitch = width.checked_next_multiple_of(PITCH_ALIGNMENT).ok_or(Code::OUT_OF_MEMORY)?;
        pitch_out.ok_or(Code::INVALID_VALUE)?.write(pitch);
        let region = allocate(out, Kind::Device, pitch.saturating_mul(height))?;
        with(|_| region.inspect(|region| region.rows.set(Some((width, pitch)))));
        Ok(())
    }

    fn hipFree(address: usize) { free("hipFree", address) }
    fn hipHostFree(address: usize) { free("hipHostFree", address) }
    fn hipFreeHost(address: usize) { free("hipFreeHost", address) }

    fn hipFreeAsync(address: usize, stream: usize) {
        with(|runtime| {
            runtime.graphs.forbid_in_capture(stream)?;
            let stream = runtime.stream(stream)?;
            let before = runtime.streams.before_next(stream);
            runtime.streams.land(&before);
            runtime.free("hipFreeAsync", address)
        })
    }

    fn hipHostRegister(address: usize, bytes: usize, _flags: u32) {
        Code::INVALID_VALUE.unless(address != 0 && bytes != 0)?;
        with(|runtime| runtime.memory.register(address, bytes, runtime.trace()))
    }

    fn hipHostUnregister(address: usize) {
        with(|runtime| {
            runtime.wait_for_all();
            runtime.memory.unregister(address)
        })
    }

    fn hipHostGetDevicePointer(out: Out<usize>, address: usize, _flags: u32) {
        answer(out, |r| Code::INVALID_VALUE.unless(r.region_at(address)?.kind.is_for_host()).map(|()| address))
    }

    fn hipMemGetInfo(free: Out<usize>, total: Out<usize>) {
        let (capacity, used) = with(|runtime| {
            let device = runtime.current_device()?;
            Ok((runtime.describe(device as i32)?.memory_bytes as usize, runtime.memory.used(device)))
        })?;
        answer(free, |_| Ok(capacity - used)).and(answer(total, |_| Ok(capacity)))
    }

    fn hipPointerGetAttributes(out: Out<PointerAttributes>, address: usize) {
        answer(out, |runtime| {
            let region = runtime.region_at(address).ok();
            let memory_type = region.map_or(0, |region| match region.kind {
                Kind::Pinned | Kind::Registered => 1,
                Kind::Managed => 3,
                _ => 2,
            });
            Ok(PointerAttributes {
                memory_type,
                device: region.map_or(-2, |region| region.device as i32),
                device_pointer: region.map_or(0, |_| address),
                host_pointer: if memory_type == 2 { 0 } else { address },
                is_managed: (memory_type == 3).into(),
                flags: 0,
            })
        })
    }

    fn hipGetSymbolAddress(out: Out<usize>, symbol: usize) {
        answer(out, |runtime| Ok(runtime.symbol(symbol)?.address as usize))
    }

    fn hipGetSymbolSize(out: Out<usize>, symbol: usize) { answer(out, |r| Ok(r.symbol(symbol)?.bytes)) }

    fn hipMemAdvise(address: usize, _bytes: usize, _advice: u32, device: i32) {
        with(|runtime| runtime.hint(address, device))
    }

    fn hipMemPrefetchAsync(address: usize, _bytes: usize, device: i32, stream: usize) {
        with(|runtime| runtime.stream(stream).and(runtime.hint(address, device)))
    }
}
