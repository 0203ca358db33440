//! Choosing and asking about devices.

use std::ffi::c_char;

use haloscope_base::Device;
use haloscope_gpu_abi::constants::ATTRIBUTES;

use super::{Out, answer, hip, with};
use crate::error::{Code, Result};
use crate::{DEVICE, Runtime};

const PER_VERSION: u32 = 10_000_000;
/// The stack, the buffer of `printf` and the heap. Nothing enforces the last two.
const LIMITS: [usize; 3] = [256 << 10, 1 << 20, 8 << 20];

fn answer_text(
    out: *mut c_char,
    length: i32,
    device: i32,
    text: impl Fn(Device) -> String,
) -> Result {
    Code::INVALID_VALUE.unless(!out.is_null() && length > 0)?;
    let mut bytes = text(with(|runtime| runtime.describe(device))?).into_bytes();
    bytes.truncate(length as usize - 1);
    bytes.push(0);
    // SAFETY: the program has room for `length` bytes there.
    unsafe { out.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()) };
    Ok(())
}

impl Runtime {
    pub(super) fn current_device(&mut self) -> Result<usize> {
        self.ordinal(DEVICE.get() as i32)
    }

    pub(super) fn wait_for_device(&mut self, device: usize) {
        let all = self.streams.of_device(device);
        self.wait_for(&all);
    }

    fn peer_pair(&mut self, peer: i32) -> Result<(usize, usize)> {
        let pair = (self.current_device()?, self.ordinal(peer)?);
        Code::INVALID_DEVICE.unless(pair.0 != pair.1).map(|()| pair)
    }
}

hip! {
    fn hipInit(flags: u32) { Code::INVALID_VALUE.unless(flags == 0) }
    fn hipRuntimeGetVersion(out: Out<u32>) { answer(out, |r| Ok(r.node().rocm * PER_VERSION)) }
    fn hipDriverGetVersion(out: Out<u32>) { answer(out, |r| Ok(r.node().rocm * PER_VERSION)) }

    fn hipGetDeviceCount(out: Out<i32>) {
        answer(out, |runtime| Ok(runtime.node().visible.len() as i32))?;
        with(|runtime| runtime.ordinal(0)).map(drop)
    }

    fn hipGetDevice(out: Out<i32>) { answer(out, |runtime| Ok(runtime.current_device()? as i32)) }
    fn hipSetDevice(device: i32) { with(|runtime| runtime.ordinal(device)).map(|d| DEVICE.set(d)) }
    fn hipDeviceGet(out: Out<i32>, device: i32) { answer(out, |r| r.ordinal(device).map(|_| device)) }

    fn hipDeviceGetAttribute(out: Out<u32>, number: u32, device: i32) {
        let attribute = ATTRIBUTES.iter().find(|a| a.number == number).ok_or(Code::INVALID_VALUE)?;
        answer(out, |runtime| Ok((attribute.value)(&runtime.describe(device)?, runtime.node())))
    }

    fn hipDeviceGetName(out: *mut c_char, length: i32, device: i32) {
        answer_text(out, length, device, |device| device.name)
    }

    fn __haloscope_device_arch(out: *mut c_char, length: i32, device: i32) {
        answer_text(out, length, device, |_| with(|runtime| runtime.node().arch_with_features()))
    }

    fn hipDeviceGetPCIBusId(out: *mut c_char, length: i32, device: i32) {
        answer_text(out, length, device, |device| format!("0000:{:02x}:00.0", device.index + 1))
    }

    fn hipDeviceGetUuid(out: Out<[u8; 16]>, device: i32) {
        answer(out, |runtime| Ok((u128::from(runtime.describe(device)?.index) + 1).to_be_bytes()))
    }

    fn hipDeviceTotalMem(out: Out<u64>, device: i32) {
        answer(out, |runtime| Ok(runtime.describe(device)?.memory_bytes))
    }

    fn hipDeviceSynchronize() {
        with(|runtime| runtime.current_device().map(|device| runtime.wait_for_device(device)))
    }

    fn hipDeviceReset() {
        with(|runtime| {
            let device = runtime.current_device()?;
            runtime.wait_for_device(device);
            let all = runtime.memory.allocations_of(device);
            all.into_iter().try_for_each(|region| runtime.free("hipDeviceReset", region.base))
        })
    }

    fn hipDeviceCanAccessPeer(out: Out<i32>, device: i32, peer: i32) {
        answer(out, |runtime| Ok((runtime.ordinal(device)? != runtime.ordinal(peer)?).into()))
    }

    fn hipDeviceEnablePeerAccess(peer: i32, flags: u32) {
        Code::INVALID_VALUE.unless(flags == 0)?;
        with(|r| r.peer_pair(peer).and_then(|pair| Code::PEER_ALREADY_ENABLED.unless(r.peers.insert(pair))))
    }

    fn hipDeviceDisablePeerAccess(peer: i32) {
        with(|r| r.peer_pair(peer).and_then(|pair| Code::PEER_NOT_ENABLED.unless(r.peers.remove(&pair))))
    }

    fn hipDeviceGetLimit(out: Out<usize>, limit: u32) {
        answer(out, |_| LIMITS.get(limit as usize).copied().ok_or(Code::UNSUPPORTED_LIMIT))
    }

    fn hipDeviceSetLimit(limit: u32, value: usize) {
        Code::UNSUPPORTED_LIMIT.unless((limit as usize) < LIMITS.len())?;
        Code::INVALID_VALUE.unless(limit != 0 || value <= LIMITS[0])
    }

    fn hipDeviceGetStreamPriorityRange(least: Out<i32>, greatest: Out<i32>) {
        [least, greatest].into_iter().flatten().try_for_each(|out| answer(Some(out), |_| Ok(0)))
    }

    fn hipDeviceGetDefaultMemPool(out: Out<usize>, device: i32) {
        answer(out, |runtime| Ok(runtime.ordinal(device)? + 1))
    }

    fn hipDeviceGetMemPool(out: Out<usize>, device: i32) {
        answer(out, |runtime| Ok(runtime.ordinal(device)? + 1))
    }

    /// A pool keeps nothing that is freed.
    fn hipMemPoolGetAttribute(_pool: usize, _attribute: u32, out: Out<u64>) { answer(out, |_| Ok(0)) }

    // These tune a real device, and change no result.
    fn hipSetDeviceFlags(_flags: u32) { Ok(()) }
    fn hipDeviceSetCacheConfig(_config: u32) { Ok(()) }
    fn hipDeviceSetSharedMemConfig(_config: u32) { Ok(()) }
    fn hipMemPoolSetAttribute(_pool: usize, _attribute: u32, _value: usize) { Ok(()) }
    fn hipMemPoolTrimTo(_pool: usize, _bytes: usize) { Ok(()) }
    fn hipProfilerStart() { Ok(()) }
    fn hipProfilerStop() { Ok(()) }
}
