//! The numbers of HIP's interface, from which both the headers and the runtime are made.

use haloscope_base::Device;

use crate::code::SHARED_BYTES;
use crate::debug::MAX_THREADS;

/// A line for each error: its number, its names after `hipError` and `cudaError`, and its text.
/// A name is `=` for the same as HIP's, and `-` for none.
const ERRORS: &str = include_str!("errors.txt");

pub struct ErrorCode {
    pub number: u32,
    pub hip: Option<String>,
    pub cuda: Option<String>,
    pub text: &'static str,
}

pub fn errors() -> impl Iterator<Item = ErrorCode> {
    let success = ErrorCode {
        number: 0,
        hip: Some("hipSuccess".into()),
        cuda: Some("cudaSuccess".into()),
        text: "no error",
    };
    std::iter::once(success).chain(ERRORS.lines().map(|line| {
        let [number, hip, cuda, text] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else {
            panic!("`{line}` lacks a field");
        };
        let name = |prefix, name| (name != "-").then(|| format!("{prefix}Error{name}"));
        ErrorCode {
            number: number.parse().expect("a line starts with a number"),
            hip: name("hip", hip),
            cuda: name("cuda", if cuda == "=" { hip } else { cuda }),
            text,
        }
    }))
}

pub struct Attribute {
    pub number: u32,
    /// After `hipDeviceAttribute`.
    pub hip: &'static str,
    /// After `cudaDevAttr`.
    pub cuda: &'static str,
    /// The same value's place in `hipDeviceProp_t`.
    pub field: &'static str,
    pub value: fn(&Device, &crate::Node) -> u32,
}

macro_rules! attributes {
    ($($number:literal $hip:ident $cuda:ident $field:literal $value:expr;)*) => {
        pub const ATTRIBUTES: &[Attribute] = &[$(Attribute {
            number: $number,
            hip: stringify!($hip),
            cuda: stringify!($cuda),
            field: $field,
            value: $value,
        }),*];
    };
}

pub const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65536, 65536];
const THREADS: u32 = MAX_THREADS as u32;
const SHARED: u32 = SHARED_BYTES as u32;

/// The major and minor version in a name such as `gfx90a` or `sm_80`.
fn version(device: &Device) -> (u32, u32) {
    let name = device.arch.split(':').next().unwrap_or_default();
    let digits = match name.strip_prefix("gfx") {
        Some(rest) => rest.get(..rest.len().saturating_sub(1)).unwrap_or_default(),
        None => name.trim_matches(|c: char| !c.is_ascii_digit()),
    };
    digits.parse().map_or((0, 0), |number: u32| (number / 10, number % 10))
}

attributes! {
    0 EccEnabled EccEnabled "ECCEnabled" |_, _| 0;
    2 AsyncEngineCount AsyncEngineCount "asyncEngineCount" |_, _| 2;
    3 CanMapHostMemory CanMapHostMemory "canMapHostMemory" |_, _| 1;
    5 ClockRate ClockRate "clockRate" |_, _| 1_000_000;
    6 ComputeMode ComputeMode "computeMode" |_, _| 0;
    8 ConcurrentKernels ConcurrentKernels "concurrentKernels" |_, _| 1;
    9 ConcurrentManagedAccess ConcurrentManagedAccess "concurrentManagedAccess" |_, _| 1;
    10 CooperativeLaunch CooperativeLaunch "cooperativeLaunch" |_, _| 0;
    12 DeviceOverlap GpuOverlap "deviceOverlap" |_, _| 1;
    16 Integrated Integrated "integrated" |_, node| node.unified.into();
    17 IsMultiGpuBoard IsMultiGpuBoard "isMultiGpuBoard" |_, _| 0;
    18 KernelExecTimeout KernelExecTimeout "kernelExecTimeoutEnabled" |_, _| 0;
    19 L2CacheSize L2CacheSize "l2CacheSize" |_, _| 4 << 20;
    23 ComputeCapabilityMajor ComputeCapabilityMajor "major" |device, _| version(device).0;
    24 ManagedMemory ManagedMemory "managedMemory" |_, _| 1;
    25 MaxBlocksPerMultiProcessor MaxBlocksPerMultiprocessor "maxBlocksPerMultiProcessor" |_, _| 32;
    26 MaxBlockDimX MaxBlockDimX "maxThreadsDim[0]" |_, _| THREADS;
    27 MaxBlockDimY MaxBlockDimY "maxThreadsDim[1]" |_, _| THREADS;
    28 MaxBlockDimZ MaxBlockDimZ "maxThreadsDim[2]" |_, _| THREADS;
    29 MaxGridDimX MaxGridDimX "maxGridSize[0]" |_, _| MAX_GRID[0];
    30 MaxGridDimY MaxGridDimY "maxGridSize[1]" |_, _| MAX_GRID[1];
    31 MaxGridDimZ MaxGridDimZ "maxGridSize[2]" |_, _| MAX_GRID[2];
    56 MaxThreadsPerBlock MaxThreadsPerBlock "maxThreadsPerBlock" |_, _| THREADS;
    57 MaxThreadsPerMultiProcessor MaxThreadsPerMultiProcessor "maxThreadsPerMultiProcessor"
        |_, _| 2 * THREADS;
    58 MaxPitch MaxPitch "memPitch" |_, _| i32::MAX as u32;
    59 MemoryBusWidth GlobalMemoryBusWidth "memoryBusWidth" |_, _| 64;
    60 MemoryClockRate MemoryClockRate "memoryClockRate" |_, _| 1_000_000;
    61 ComputeCapabilityMinor ComputeCapabilityMinor "minor" |device, _| version(device).1;
    63 MultiprocessorCount MultiProcessorCount "multiProcessorCount" |d, _| d.compute_units;
    65 PageableMemoryAccess PageableMemoryAccess "pageableMemoryAccess" |_, node| node.reaches_pageable().into();
    67 PciBusId PciBusId "pciBusID" |device, _| device.index + 1;
    68 PciDeviceId PciDeviceId "pciDeviceID" |_, _| 0;
    69 PciDomainID PciDomainId "pciDomainID" |_, _| 0;
    71 MaxRegistersPerBlock MaxRegistersPerBlock "regsPerBlock" |_, _| 65536;
    72 MaxRegistersPerMultiprocessor MaxRegistersPerMultiprocessor "regsPerMultiprocessor"
        |_, _| 65536;
    74 MaxSharedMemoryPerBlock MaxSharedMemoryPerBlock "sharedMemPerBlock" |_, _| SHARED;
    75 SharedMemPerBlockOptin MaxSharedMemoryPerBlockOptin "sharedMemPerBlockOptin" |_, _| SHARED;
    76 SharedMemPerMultiprocessor MaxSharedMemoryPerMultiprocessor "sharedMemPerMultiprocessor"
        |_, _| SHARED;
    78 StreamPrioritiesSupported StreamPrioritiesSupported "streamPrioritiesSupported" |_, _| 0;
    81 TextureAlignment TextureAlignment "textureAlignment" |_, _| 256;
    83 TotalConstantMemory TotalConstantMemory "totalConstMem" |_, _| 65536;
    85 UnifiedAddressing UnifiedAddressing "unifiedAddressing" |_, _| 1;
    87 WarpSize WarpSize "warpSize" |device, _| device.wavefront;
    88 MemoryPoolsSupported MemoryPoolsSupported "memoryPoolsSupported" |_, _| 1;
    10002 MaxSharedMemoryPerMultiprocessor MaxSharedMemoryPerMultiprocessor
        "maxSharedMemoryPerMultiProcessor" |_, _| SHARED;
    11 CooperativeMultiDeviceLaunch CooperativeMultiDeviceLaunch "cooperativeMultiDeviceLaunch" |_, _| 0;
    13 DirectManagedMemAccessFromHost DirectManagedMemAccessFromHost "directManagedMemAccessFromHost"
        |_, _| 1;
    10000 ClockInstructionRate ClockRate "clockInstructionRate" |_, _| 1_000_000;
    10004 GcnArch Integrated "gcnArch" |device, _| device.arch.get(3..6).and_then(|it| it.parse().ok()).unwrap_or(0);
    10011 IsLargeBar Integrated "isLargeBar" |device, _| device.arch.starts_with("gfx9").into();
    10012 AsicRevision Integrated "asicRevision" |_, _| 0;
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::Node;

    #[test]
    fn no_two_errors_share_a_number() {
        let mut seen = HashSet::new();
        assert!(errors().all(|error| seen.insert(error.number)));
    }

    #[test]
    fn versions_come_from_the_architecture() {
        for (arch, expected) in
            [("gfx90a:xnack-", (9, 0)), ("gfx1100", (11, 0)), ("sm_90a", (9, 0))]
        {
            let node = Node { arch: arch.into(), ..Node::from_environment(|_| None).unwrap() };
            assert_eq!(version(&node.device(0)), expected);
        }
    }
}
