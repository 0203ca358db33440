//! Gives each rank of a node a GPU of its own, whatever the launcher.

/// Asks the rank wrapper to bind. It holds the number of GPUs on a node.
pub const VARIABLE: &str = "HALOSCOPE_GPU_BIND";

const ROCR: &str = "ROCR_VISIBLE_DEVICES";
const CUDA: &str = "CUDA_VISIBLE_DEVICES";
/// The list that has the last word comes first: each picks from what the later ones leave.
const LISTS: [&str; 3] = ["HIP_VISIBLE_DEVICES", CUDA, ROCR];

/// The variable and value that leave a rank one device, out of those which it was given.
pub fn one_device(
    rank_on_node: u32,
    devices_on_node: u32,
    is_amd: bool,
    lookup: impl Fn(&str) -> Option<String>,
) -> (&'static str, String) {
    match LISTS.into_iter().find_map(|name| Some((name, lookup(name)?))) {
        Some((name, list)) => {
            let given: Vec<_> = list.split(',').collect();
            (name, given[rank_on_node as usize % given.len()].to_owned())
        }
        None => {
            let device = rank_on_node % devices_on_node.max(1);
            (if is_amd { ROCR } else { CUDA }, device.to_string())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_take_the_devices_in_turn() {
        let devices = [0, 1, 2].map(|rank| one_device(rank, 2, true, |_| None));
        assert_eq!(devices, ["0", "1", "0"].map(|device| (ROCR, device.to_owned())));
    }

    #[test]
    fn only_devices_that_the_scheduler_granted_are_used() {
        let granted = |name: &str| (name == ROCR).then(|| "4,6".to_owned());
        assert_eq!(one_device(1, 8, false, granted), (ROCR, "6".to_owned()));
    }
}
