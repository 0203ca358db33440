//! Finds ranks that share a GPU while others of their node stand idle.

use std::collections::BTreeMap;

use anyhow::Result;
use haloscope_base::{Finding, RankSet};
use haloscope_report::{Output, counted};

use super::Observer;
use crate::plan::Plan;
use crate::{Job, RankState};

const ADVICE: &str = "Each rank uses device 0 unless it is told otherwise. Call `hipSetDevice` (or `cudaSetDevice`) with the rank's number on its node, or launch with `--gpu-bind`.";

struct Sharing;

pub(super) fn prepare(_: &mut Plan, _: &Output) -> Result<Option<Box<dyn Observer>>> {
    Ok(Some(Box::new(Sharing)))
}

impl Observer for Sharing {
    fn findings(&mut self, job: &mut Job) -> Result<Vec<Finding>> {
        Ok(shared_devices(&job.ranks))
    }
}

/// The device 0 of one node is not that of another, so each node is judged by itself.
fn shared_devices(ranks: &[RankState]) -> Vec<Finding> {
    #[derive(Default)]
    struct Node {
        devices: u32,
        users: BTreeMap<u32, RankSet>,
    }
    let mut nodes: BTreeMap<_, Node> = BTreeMap::new();
    for (rank, state) in (0..).zip(ranks) {
        for device in &state.devices {
            let node = nodes.entry(&state.host).or_default();
            node.devices = node.devices.max(device.count);
            node.users.entry(device.index).or_default().insert(rank);
        }
    }
    let of_node = |node: Node| {
        let idle = (node.devices as usize).saturating_sub(node.users.len());
        let shared = node.users.into_iter().filter(move |(_, users)| idle > 0 && users.len() > 1);
        // Worded alike for every node, so that a thousand nodes give one finding.
        shared.map(move |(device, users)| {
            let symptom = format!(
                "{} ranks of a node share its device {device}, and leave {} of that node idle.",
                users.len(),
                counted(idle, "GPU")
            );
            let finding = Finding::warning("gpu.shared-device", symptom).because(ADVICE);
            finding.on(users).with("device", device).with("idle", idle)
        })
    };
    nodes.into_values().flat_map(of_node).collect()
}

#[cfg(test)]
mod tests {
    use haloscope_base::Device;

    use super::*;

    /// Each rank's host and device, where nodes have `count` devices.
    fn sharers(count: u32, places: &[(&str, u32)]) -> Vec<String> {
        let rank = |&(host, index): &(&str, u32)| {
            let (name, arch) = Default::default();
            let device = Device {
                index,
                count,
                name,
                arch,
                wavefront: 64,
                compute_units: 1,
                memory_bytes: 1,
                is_virtual: true,
            };
            RankState { host: Some(host.into()), devices: vec![device], ..RankState::default() }
        };
        let ranks: Vec<_> = places.iter().map(rank).collect();
        shared_devices(&ranks).iter().map(|finding| finding.ranks.to_string()).collect()
    }

    #[test]
    fn sharing_counts_only_within_a_node_that_has_a_device_to_spare() {
        assert_eq!(sharers(4, &[("a", 0), ("a", 1), ("a", 0), ("b", 0)]), ["0,2"]);
        assert!(sharers(4, &[("a", 0), ("b", 0)]).is_empty());
        assert!(sharers(2, &[("a", 0), ("a", 1), ("a", 0), ("a", 1)]).is_empty());
    }
}
