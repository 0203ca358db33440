//! The programs that start ranks, and what each needs to be told.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Launcher {
    /// One process of a program that does not use MPI.
    Direct,
    /// Open MPI's `mpirun`.
    OpenMpi(PathBuf),
    /// MPICH's `mpiexec`.
    Hydra(PathBuf),
}

/// What goes before the rank wrapper on the command line.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Invocation {
    pub words: Vec<String>,
    /// Settings that apply unless the user has made their own.
    pub defaults: Vec<(&'static str, String)>,
}

/// Where launchers leave a rank's number, most specific first.
const RANK_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK"];

/// The number that the launcher gave to this process.
pub fn rank_from_environment(lookup: impl Fn(&str) -> Option<String>) -> Option<u32> {
    RANK_VARIABLES.iter().find_map(|name| lookup(name)?.parse().ok())
}

impl Launcher {
    /// How to start `ranks` ranks on this machine, which has `cores` cores. Whatever MPI leaves in
    /// `scratch` goes with the job, even if its ranks are killed.
    pub fn on_this_machine(&self, ranks: u32, cores: u32, scratch: &Path) -> Invocation {
        let start = |program: &Path, options: &[&str]| {
            let count = ["-n".to_owned(), ranks.to_string()];
            let options = options.iter().map(|&option| option.to_owned());
            [program.display().to_string()].into_iter().chain(count).chain(options).collect()
        };
        let scratch = scratch.display().to_string();
        match self {
            Launcher::Direct => Invocation::default(),
            Launcher::Hydra(program) => Invocation {
                words: start(program, &["-launcher", "fork", "-hosts", "localhost"]),
                defaults: Vec::new(),
            },
            Launcher::OpenMpi(program) => Invocation {
                // Binding would put every student's ranks on the same cores.
                words: start(program, &["--oversubscribe", "--bind-to", "none"]),
                defaults: vec![
                    ("OMPI_ALLOW_RUN_AS_ROOT", "1".into()),
                    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1".into()),
                    ("OMPI_MCA_mpi_yield_when_idle", u8::from(ranks >= cores).to_string()),
                    // Probing for fabrics takes most of the start-up, and one machine needs none.
                    ("OMPI_MCA_pml", "ob1".into()),
                    ("OMPI_MCA_btl", "self,vader".into()),
                    ("OMPI_MCA_btl_vader_backing_directory", scratch.clone()),
                    ("OMPI_MCA_orte_tmpdir_base", scratch),
                    // It would wait a second between signals for ranks that have already gone.
                    ("OMPI_MCA_odls_base_sigkill_timeout", "0".into()),
                ],
            },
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
    fn the_rank_comes_from_whichever_launcher_set_one() {
        let hydra = |name: &str| (name == "PMI_RANK").then(|| "3".to_owned());
        assert_eq!(rank_from_environment(hydra), Some(3));
        assert_eq!(rank_from_environment(|_| None), None);
    }
}
