//! The programs that start ranks, and what each needs to be told.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Environment;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Launcher {
    /// One process of a program that does not use MPI.
    Direct,
    /// Open MPI's `mpirun`.
    OpenMpi(PathBuf),
    /// MPICH's `mpiexec`.
    Hydra(PathBuf),
    /// HPE's `mpiexec`.
    Pals(PathBuf),
    /// With the value for `--mpi`, unless the site's default is right.
    Srun(Option<String>),
}

/// What goes before the rank wrapper on the command line.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Invocation {
    pub words: Vec<String>,
    /// Settings that apply unless the user has made their own.
    pub defaults: Vec<(&'static str, String)>,
}

/// Ranks in blocks over an allocation's first nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub ranks: u32,
    pub nodes: u32,
    pub per_node: u32,
}

impl Layout {
    /// As few ranks on a node as `nodes` nodes allow.
    pub fn spread(ranks: u32, nodes: u32) -> Layout {
        let per_node = ranks.div_ceil(nodes);
        Layout { ranks, nodes: ranks.div_ceil(per_node), per_node }
    }
}

/// A job in an allocation calls its launcher twice, side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Ranks,
    /// One to a node, unbound and without MPI.
    Agents,
}

const AS_ROOT: [&str; 2] = ["OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"];

fn start(program: &Path, ranks: u32, options: &[&str]) -> Vec<String> {
    let words = [&*program.to_string_lossy(), "-n", &ranks.to_string()].map(str::to_owned);
    words.into_iter().chain(options.iter().map(|&option| option.to_owned())).collect()
}

impl Launcher {
    /// How to start `ranks` ranks on this machine, which has `cores` cores. Whatever MPI leaves in
    /// `scratch` goes with the job, even if its ranks are killed.
    pub fn on_this_machine(&self, ranks: u32, cores: u32, scratch: &Path) -> Invocation {
        match self {
            Launcher::Direct => Invocation::default(),
            Launcher::Pals(_) | Launcher::Srun(_) => self.in_allocation(
                Purpose::Ranks,
                Layout::spread(ranks, 1),
                &Environment::new(),
                scratch,
            ),
            Launcher::Hydra(program) => Invocation {
                words: start(program, ranks, &["-launcher", "fork", "-hosts", "localhost"]),
                defaults: Vec::new(),
            },
            Launcher::OpenMpi(program) => Invocation {
                // Binding would put every student's ranks on the same cores.
                words: start(program, ranks, &["--oversubscribe", "--bind-to", "none"]),
                defaults: vec![
                    (AS_ROOT[0], "1".into()),
                    (AS_ROOT[1], "1".into()),
                    ("OMPI_MCA_mpi_yield_when_idle", u8::from(ranks >= cores).to_string()),
                    // Probing for fabrics takes most of the start-up, and one machine needs none.
                    ("OMPI_MCA_pml", "ob1".into()),
                    ("OMPI_MCA_btl", "self,vader".into()),
                    // The names of Open MPI 4 and 5.
                    ("OMPI_MCA_orte_tmpdir_base", scratch.display().to_string()),
                    ("PRTE_MCA_prte_tmpdir_base", scratch.display().to_string()),
                    // It would wait a second between signals for ranks that have already gone.
                    ("OMPI_MCA_odls_base_sigkill_timeout", "0".into()),
                ],
            },
        }
    }

    /// How to start processes on the nodes of the allocation that `environment` names. Each
    /// node has a `scratch` of its own.
    pub fn in_allocation(
        &self,
        purpose: Purpose,
        layout: Layout,
        environment: &Environment,
        scratch: &Path,
    ) -> Invocation {
        let (ranks, per_node) = (layout.ranks, layout.per_node.to_string());
        let for_agents = purpose == Purpose::Agents;
        let only = |wanted: bool, options: &[&str]| -> Vec<String> {
            options.iter().filter(|_| wanted).map(|&option| option.to_owned()).collect()
        };
        let hosts = |option| match environment.get("PBS_NODEFILE") {
            Some(file) => vec![String::from(option), file.clone()],
            None => Vec::new(),
        };
        let words = match self {
            Launcher::Direct => Vec::new(),
            Launcher::Srun(pmi) => {
                let pmi = if for_agents { Some("none") } else { pmi.as_deref() };
                let nodes = format!("--nodes={}", layout.nodes);
                let even = ranks == layout.nodes * layout.per_node;
                vec![
                    start("srun".as_ref(), ranks, &[&nodes, "--overlap", "--input=none"]),
                    only(even, &[&format!("--ntasks-per-node={per_node}")]),
                    Vec::from_iter(pmi.map(|pmi| format!("--mpi={pmi}"))),
                    only(for_agents, &["--cpu-bind=none", "--job-name=haloscope-agents"]),
                ]
            }
            Launcher::Pals(program) => vec![
                // A copy of the agent would not find its libraries beside it.
                start(program, ranks, &["--ppn", &per_node, "--no-transfer"]),
                only(for_agents, &["--cpu-bind", "none"]),
            ],
            Launcher::Hydra(program) => {
                vec![start(program, ranks, &["-ppn", &per_node]), hosts("-f")]
            }
            Launcher::OpenMpi(program) => {
                let map = format!("ppr:{per_node}:node");
                // One each: two that start at once race to make the same session folder.
                let session = format!("{}/{purpose:?}", scratch.display());
                // Over ssh, only the variables that are named reach other nodes.
                let passed = environment.keys().filter(|name| {
                    name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
                        && !crate::variables::tells_of_job(name)
                        && !crate::variables::tells_of_machine(name)
                });
                vec![
                    start(program, ranks, &["--map-by", &map, "--oversubscribe"]),
                    // It counts cores from 0, whichever of a shared node's are ours.
                    only(true, &["--bind-to", "none"]),
                    hosts("--hostfile"),
                    passed.flat_map(|name| ["-x".to_owned(), name.clone()]).collect(),
                    only(true, &["--mca", "orte_tmpdir_base", &session]),
                    only(true, &["--mca", "prte_tmpdir_base", &session]),
                ]
            }
        };
        // mpirun starts its daemons with srun, which would wait behind the other step.
        let switches = AS_ROOT.into_iter().chain(["SLURM_OVERLAP"]);
        Invocation {
            words: words.concat(),
            defaults: switches.map(|on| (on, "1".into())).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn open_mpi_yields_only_when_cores_are_short() {
        let yields = |ranks| {
            let launcher = Launcher::OpenMpi("mpirun".into());
            let defaults = launcher.on_this_machine(ranks, 8, Path::new("/s")).defaults;
            defaults.contains(&("OMPI_MCA_mpi_yield_when_idle", "1".into()))
        };
        assert_eq!((yields(4), yields(16)), (false, true));
    }

    #[test]
    fn every_layout_holds_its_ranks_and_leaves_no_node_empty() {
        for (ranks, nodes) in (1..40).flat_map(|ranks| (1..9).map(move |nodes| (ranks, nodes))) {
            let layout = Layout::spread(ranks, nodes);
            assert!(layout.nodes <= nodes && layout.nodes * layout.per_node >= ranks);
            assert!((layout.nodes - 1) * layout.per_node < ranks);
        }
    }

    #[test]
    fn agents_take_no_part_in_mpi() {
        let line = |purpose| {
            let srun = Launcher::Srun(Some("pmix".into()));
            srun.in_allocation(purpose, Layout::spread(2, 2), &Environment::new(), Path::new("/s"))
                .words
                .join(" ")
        };
        assert!(line(Purpose::Ranks).contains("--mpi=pmix"));
        assert!(line(Purpose::Agents).contains("--mpi=none"));
    }
}
