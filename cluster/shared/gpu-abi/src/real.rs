//! The real GPUs of this machine, found without loading a vendor's runtime.

use std::fs;
use std::path::Path;
use std::process::Command;

use haloscope_base::Device;

use crate::devices::visible;

/// In a rank's folder: a line with the process, address and size of the host's placeholder for each
/// `__device__` or `__constant__` variable.
pub const SHADOWS_FILE: &str = "device-variables";

/// Those of `all` that a process with this environment sees, in its order. Each comes with its UUID.
fn seen(all: Vec<(Device, String)>, lookup: impl Fn(&str) -> Option<String>) -> Vec<Device> {
    let count = all.len() as u32;
    // The start of one is enough.
    let by_name =
        |name: &str, _| (0..).zip(&all).find(|it| it.1.1.starts_with(name)).map(|it| it.0);
    let own = |index| Device { index, count, ..all[index as usize].0.clone() };
    visible(count, lookup, by_name).into_iter().map(own).collect()
}

fn device(
    name: &str,
    arch: String,
    wavefront: u64,
    compute_units: u64,
    memory_bytes: u64,
) -> Device {
    let (name, wavefront, compute_units) = (name.into(), wavefront as u32, compute_units as u32);
    Device {
        index: 0,
        count: 0,
        name,
        arch,
        wavefront,
        compute_units,
        memory_bytes,
        is_virtual: false,
    }
}

/// `nvidia-smi` does not count multiprocessors, so `compute_units` is 0.
pub fn nvidia(lookup: impl Fn(&str) -> Option<String>) -> Vec<Device> {
    let mut query = Command::new("nvidia-smi");
    query.args(["--query-gpu=memory.total,compute_cap,name,uuid", "--format=csv,noheader,nounits"]);
    query.envs(lookup("PATH").map(|path| ("PATH", path)));
    let table = query.env_remove("LD_PRELOAD").output().map(|out| out.stdout).unwrap_or_default();
    let only_cuda = |name: &str| name.starts_with("CUDA").then(|| lookup(name)).flatten();
    seen(String::from_utf8_lossy(&table).lines().filter_map(nvidia_row).collect(), only_cuda)
}

fn nvidia_row(row: &str) -> Option<(Device, String)> {
    let (row, uuid) = row.split_once(", GPU-").unwrap_or((row, ""));
    let [mebibytes, capability, name] = row.splitn(3, ", ").collect::<Vec<_>>()[..] else {
        return None;
    };
    let arch = format!("sm_{}", capability.replace('.', ""));
    Some((
        device(name, arch, 32, 0, mebibytes.parse::<u64>().unwrap_or(0) << 20),
        format!("GPU-{uuid}"),
    ))
}

/// From the driver's topology, in which processors are nodes too.
pub fn amd(lookup: impl Fn(&str) -> Option<String>) -> Vec<Device> {
    let topology = Path::new("/sys/class/kfd/kfd/topology/nodes");
    let nodes =
        (0..).map(|number| topology.join(number.to_string())).take_while(|node| node.is_dir());
    let described = |node: &Path| {
        let read = |file| fs::read_to_string(node.join(file)).unwrap_or_default();
        amd_node(&(read("properties") + &read("mem_banks/0/properties")))
    };
    seen(nodes.filter_map(|node| described(&node)).collect(), lookup)
}

fn amd_node(properties: &str) -> Option<(Device, String)> {
    let number = |key| {
        properties.lines().find_map(|l| l.strip_prefix(key)?.strip_prefix(' ')?.parse::<u64>().ok())
    };
    let version = number("gfx_target_version").filter(|&version| version != 0)?;
    let arch = format!("gfx{}{:x}{:x}", version / 10000, version / 100 % 100, version % 100);
    let units = number("simd_count")?.checked_div(number("simd_per_cu")?)?;
    let device = device(
        "AMD GPU",
        arch,
        number("wave_front_size")?,
        units,
        number("size_in_bytes").unwrap_or(0),
    );
    Some((device, format!("GPU-{:016x}", number("unique_id").unwrap_or(0))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_vendors_description_gives_the_architecture() {
        let hopper = nvidia_row("81559, 9.0, NVIDIA H100 80GB HBM3, GPU-1f").unwrap().0;
        assert_eq!((&*hopper.arch, hopper.memory_bytes >> 30), ("sm_90", 79));
        let text = "simd_count 440\nwave_front_size 64\nsimd_per_cu 4\ngfx_target_version 90010\n";
        assert_eq!(
            amd_node(text).map(|(d, _)| (d.arch, d.compute_units)),
            Some(("gfx90a".into(), 110))
        );
        assert_eq!(amd_node("simd_count 0\ngfx_target_version 0\n"), None);
    }

    #[test]
    fn a_schedulers_uuids_choose_devices() {
        let all =
            ["1, 8.0, A, GPU-aa-01", "1, 9.0, B, GPU-bb-02"].map(|it| nvidia_row(it).unwrap());
        let granted = |name: &str| name.starts_with("CUDA").then(|| "GPU-bb,GPU-cc,0".into());
        assert_eq!(
            Vec::from_iter(seen(all.into(), granted).into_iter().map(|it| (it.index, it.name))),
            [(1, "B".into())]
        );
        assert_eq!(crate::virtual_devices(granted).unwrap().len(), 3);
    }

    #[test]
    fn fuzz_descriptions() {
        let samples = [
            "81559, 9.0, NVIDIA H100",
            "simd_count 440\nwave_front_size 64\nsimd_per_cu 4\ngfx_target_version 90010\n",
        ];
        haloscope_fuzz::text(&samples, |text| (nvidia_row(text), amd_node(text)));
    }
}
