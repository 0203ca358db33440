//! The virtual devices of a node, as the environment describes them.

use haloscope_base::Device;

const VISIBLE: [&str; 3] = ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub arch: String,
    pub count: u32,
    pub wavefront: u32,
    /// Whether host and device may use each other's memory, as on an APU.
    pub unified: bool,
    /// Whether the device retries page faults, where `HSA_XNACK` says.
    pub xnack: Option<bool>,
    /// The major version of ROCm that HIP follows.
    pub rocm: u32,
    /// The node's index of each device that this process sees, in its order.
    pub visible: Vec<u32>,
}

/// The width of a wavefront or warp on a real device of this architecture.
pub fn wavefront_of(arch: &str) -> u32 {
    if arch.starts_with("sm_") || arch.starts_with("gfx1") { 32 } else { 64 }
}

impl Node {
    /// Reads the settings. The error names one that makes no sense.
    pub fn from_environment(lookup: impl Fn(&str) -> Option<String>) -> Result<Node, String> {
        let setting = |name| lookup(name).map(|v| v.trim().to_owned()).filter(|v| !v.is_empty());
        let number = |name, default, wanted, allowed: fn(&u32) -> bool| match setting(name) {
            None => Ok(default),
            Some(text) => (text.parse().ok().filter(allowed))
                .ok_or_else(|| format!("{name} is `{text}`; set it to {wanted}")),
        };
        let arch = setting("HALOSCOPE_GPU_ARCH").unwrap_or_else(|| "gfx942".into());
        let count = number("HALOSCOPE_GPU_COUNT", 4, "a number from 0 to 64", |&n| n <= 64)?;
        let usual = wavefront_of(&arch);
        let wavefront =
            number("HALOSCOPE_GPU_WAVEFRONT", usual, "32 or 64", |n| matches!(n, 32 | 64))?;
        let unified = number("HALOSCOPE_GPU_UNIFIED", 0, "0 or 1", |&n| n <= 1)? == 1;

        // Of AMD's devices only the Instinct line can.
        let xnack = setting("HSA_XNACK").map(|value| value == "1" && arch.starts_with("gfx9"));
        let rocm = number("HALOSCOPE_ROCM_VERSION", 6, "6 or 7", |n| matches!(n, 6 | 7))?;
        // A scheduler names the real devices that it grants, for which as many virtual ones stand.
        let visible =
            visible(count, &lookup, |_, place| Some(place as u32).filter(|&it| it < count));
        Ok(Node { arch, count, wavefront, unified, xnack, rocm, visible })
    }

    /// As `gcnArchName` has it, with the features that the hardware can have.
    pub fn arch_with_features(&self) -> String {
        let is = |names: &[&str]| {
            !self.arch.contains(':') && names.iter().any(|it| self.arch.starts_with(it))
        };
        let ecc =
            if is(&["gfx906", "gfx908", "gfx90a", "gfx94", "gfx95"]) { ":sramecc+" } else { "" };
        let xnack = match is(&["gfx9", "gfx101"]) {
            true if self.xnack == Some(true) => ":xnack+",
            true => ":xnack-",
            false => "",
        };
        format!("{}{ecc}{xnack}", self.arch)
    }

    /// Whether kernels may use the host's ordinary memory.
    pub fn reaches_pageable(&self) -> bool {
        self.unified || self.xnack == Some(true)
    }

    pub fn device(&self, index: u32) -> Device {
        Device {
            index,
            count: self.count,
            name: "Haloscope virtual GPU".into(),
            arch: self.arch.clone(),
            wavefront: self.wavefront,
            compute_units: 8,
            memory_bytes: 16 << 30,
            is_virtual: true,
        }
    }
}

/// Which of a node's devices a process sees. `by_name` is given a UUID and its place in a list.
pub(crate) fn visible(
    count: u32,
    lookup: impl Fn(&str) -> Option<String>,
    by_name: impl Fn(&str, usize) -> Option<u32>,
) -> Vec<u32> {
    // As in the vendors' runtimes, a list ends at its first entry that names no device.
    let pick = |seen: Vec<u32>, list: String| {
        let device = |(place, entry): (usize, &str)| match entry.trim() {
            name if name.starts_with("GPU-") || name.starts_with("MIG-") => by_name(name, place),
            number => seen.get(number.parse::<usize>().ok()?).copied(),
        };
        list.split(',').enumerate().map_while(device).collect()
    };
    // HIP's list picks from what ROCr's leaves, and CUDA's stands in for HIP's.
    let [rocr, hip, cuda] = VISIBLE.map(lookup);
    [rocr, hip.or(cuda)].into_iter().flatten().fold((0..count).collect(), pick)
}

/// The devices that a program would see in this environment.
pub fn virtual_devices(lookup: impl Fn(&str) -> Option<String>) -> Result<Vec<Device>, String> {
    let node = Node::from_environment(lookup)?;
    Ok(node.visible.iter().map(|&index| node.device(index)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(settings: &[(&str, &str)]) -> Result<Node, String> {
        Node::from_environment(|name| {
            settings.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string())
        })
    }

    #[test]
    fn a_node_has_four_gfx942_devices() {
        let node = node(&[]).unwrap();
        assert_eq!((&*node.arch, node.wavefront, node.visible), ("gfx942", 64, vec![0, 1, 2, 3]));
    }

    #[test]
    fn lists_of_visible_devices_compose_and_end_at_a_bad_entry() {
        let lists = [("ROCR_VISIBLE_DEVICES", "3,1,2"), ("HIP_VISIBLE_DEVICES", "2,0,7,1")];
        assert_eq!(node(&lists).unwrap().visible, [2, 3]);
        assert_eq!(node(&[("CUDA_VISIBLE_DEVICES", "")]).unwrap().visible.len(), 0);
    }

    #[test]
    fn a_bad_setting_is_named() {
        let error = node(&[("HALOSCOPE_GPU_WAVEFRONT", "48")]).unwrap_err();
        assert_eq!(error, "HALOSCOPE_GPU_WAVEFRONT is `48`; set it to 32 or 64");
    }
}
