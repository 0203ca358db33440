//! What schedulers and launchers put in the environment, and what of it may be passed on.

/// Most specific first: under `mpirun`, Slurm's variables count nodes and not ranks.
const RANK: [&str; 5] =
    ["OMPI_COMM_WORLD_RANK", "PALS_RANKID", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"];
const RANK_ON_NODE: [&str; 4] =
    ["OMPI_COMM_WORLD_LOCAL_RANK", "PALS_LOCAL_RANKID", "MPI_LOCALRANKID", "SLURM_LOCALID"];

fn number(names: &[&str], lookup: impl Fn(&str) -> Option<String>) -> Option<u32> {
    names.iter().find_map(|name| lookup(name)?.parse().ok())
}

/// The number that the launcher gave to this process.
pub fn rank(lookup: impl Fn(&str) -> Option<String>) -> Option<u32> {
    number(&RANK, lookup)
}

pub fn rank_on_node(lookup: impl Fn(&str) -> Option<String>) -> Option<u32> {
    number(&RANK_ON_NODE, lookup)
}

fn starts_with_any(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// JupyterHub's tokens, and the addresses at which they are good.
pub fn is_the_hubs(name: &str) -> bool {
    name.starts_with("JUPYTERHUB_") || name == "JPY_API_TOKEN"
}

/// Whether it tells of the job or step that a process runs in. Passed on, it would bend other jobs.
pub fn tells_of_job(name: &str) -> bool {
    const OF_JOBS: [&str; 7] =
        ["SLURM", "SRUN_", "PBS_", "PMI", "PALS_", "OMPI_COMM_WORLD_", "MPI_LOCAL"];
    // These say where the scheduler is, or how the site has set things up.
    const OF_SITES: [&str; 10] = [
        "SLURM_CONF",
        "SLURM_CLUSTERS",
        "SLURM_MPI_TYPE",
        "PBS_CONF_FILE",
        "PBS_DEFAULT",
        "PBS_EXEC",
        "PBS_HOME",
        "PBS_SERVER",
        "PMIX_MCA_",
        "PALS_PMI",
    ];
    starts_with_any(name, &OF_JOBS) && !starts_with_any(name, &OF_SITES)
}

/// Whether it holds only on the machine where it was set.
pub fn tells_of_machine(name: &str) -> bool {
    ["HOST", "HOSTNAME", "TMPDIR", "XDG_RUNTIME_DIR", "GPU_DEVICE_ORDINAL"].contains(&name)
        || name.ends_with("_VISIBLE_DEVICES")
}

/// Whether a launcher needs it to find its allocation. Those that describe one step are left out.
pub fn names_allocation(name: &str) -> bool {
    const PREFIXES: [&str; 9] = [
        "SLURM_JOB",
        "SLURM_CLUSTER_NAME",
        "SLURM_CONF",
        "SLURM_NETWORK",
        "SLURM_NNODES",
        "SLURM_NODELIST",
        "SLURM_SUBMIT_",
        "SLURM_TASKS_PER_NODE",
        "PBS_",
    ];
    starts_with_any(name, &PREFIXES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn under_mpirun_the_rank_is_not_slurms() {
        let hydra = |name: &str| match name {
            "PMI_RANK" => Some("3".to_owned()),
            "SLURM_PROCID" => Some("1".to_owned()),
            _ => None,
        };
        assert_eq!(rank(hydra), Some(3));
        assert_eq!(rank(|_| None), None);
    }

    #[test]
    fn the_way_to_the_scheduler_is_kept() {
        for name in ["SLURM_EXPORT_ENV", "SLURM_MEM_PER_NODE", "SLURMD_NODENAME", "PBS_JOBID"] {
            assert!(tells_of_job(name), "{name}");
        }
        for name in ["SLURM_CONF", "PBS_SERVER", "PMIX_MCA_gds", "PATH"] {
            assert!(!tells_of_job(name), "{name}");
        }
        assert!(names_allocation("SLURM_JOB_ID") && !names_allocation("SLURM_EXPORT_ENV"));
    }
}
