//! What a site profile can say. `docs/sites.md` explains each setting.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use haloscope_base::MOST_RANKS;
use haloscope_host::Host;
use haloscope_scheduler::{Environment, Scheduler};
use haloscope_toolchain::mpi;
use haloscope_tunnel::Network;
use serde::{Deserialize, Serialize};

use crate::time;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Site {
    /// The named profile that these settings belong to.
    pub site: Option<String>,
    pub description: String,
    pub unconfirmed: Vec<String>,
    pub scheduler: Option<Scheduler>,
    pub default: Unallocated,

    pub nodes: u32,
    pub ranks_per_node: u32,
    pub cpus_per_rank: u32,
    pub gpus_per_node: Option<u32>,
    pub memory_per_node: Option<String>,
    #[serde(with = "time")]
    pub time: Duration,
    #[serde(with = "time")]
    pub idle: Duration,
    pub queue: Option<String>,
    pub account: Option<String>,
    pub qos: Option<String>,
    pub reservation: Option<String>,
    pub exclusive: bool,
    pub select: Option<String>,
    pub options: Vec<String>,
    pub workspace: Option<String>,
    pub workspace_days: u32,

    pub modules: Vec<String>,
    pub variables: Environment,
    pub compilers: Compilers,
    pub gpu: Option<String>,
    pub arch: Option<String>,

    pub launcher: Option<LauncherKind>,
    pub pmi: Option<String>,
    pub launcher_options: Vec<String>,
    pub gpu_bind: bool,
    pub bind_options: Vec<String>,

    pub connect: Connect,
    pub ssh: Vec<String>,
    pub interface: Option<String>,
    pub ports: Option<(u16, u16)>,
    #[serde(with = "time")]
    pub silence: Duration,
}

/// What a launch does when no nodes are held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Unallocated {
    Ask,
    Allocate,
    Adopt,
    Local,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LauncherKind {
    Srun,
    Mpirun,
    Pals,
}

/// How the kernel and the batch job get in touch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Connect {
    Direct,
    Reverse,
    Ssh,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Compilers {
    c: Option<String>,
    cxx: Option<String>,
    fortran: Option<String>,
}

impl Default for Site {
    fn default() -> Site {
        Site {
            site: None,
            description: String::new(),
            unconfirmed: Vec::new(),
            scheduler: None,
            default: Unallocated::Ask,
            nodes: 1,
            ranks_per_node: 4,
            cpus_per_rank: 1,
            gpus_per_node: None,
            memory_per_node: None,
            time: Duration::from_secs(30 * 60),
            idle: Duration::from_secs(20 * 60),
            queue: None,
            account: None,
            qos: None,
            reservation: None,
            exclusive: false,
            select: None,
            options: Vec::new(),
            workspace: None,
            workspace_days: 30,
            modules: Vec::new(),
            variables: Environment::new(),
            compilers: Compilers::default(),
            gpu: None,
            arch: None,
            launcher: None,
            pmi: None,
            launcher_options: Vec::new(),
            gpu_bind: false,
            bind_options: Vec::new(),
            connect: Connect::Direct,
            ssh: Vec::new(),
            interface: None,
            ports: None,
            silence: Duration::from_secs(15),
        }
    }
}

impl Site {
    pub fn check(&self) -> Result<()> {
        let counts = [
            ("nodes", self.nodes),
            ("ranks_per_node", self.ranks_per_node),
            ("cpus_per_rank", self.cpus_per_rank),
        ];
        for (name, count) in counts {
            ensure!(count > 0, "`{name}` must be at least 1");
        }
        for (name, time) in [("time", self.time), ("idle", self.idle), ("silence", self.silence)] {
            ensure!(time.as_secs() > 0, "`{name}` must be at least a second");
        }
        let ranks = u64::from(self.nodes) * u64::from(self.ranks_per_node);
        ensure!(
            ranks <= MOST_RANKS.into(),
            "the nodes would hold {ranks} ranks, and the limit is {MOST_RANKS}"
        );
        ensure!(
            self.ports.is_none_or(|(low, high)| low <= high),
            "`ports` must be [lowest, highest]"
        );
        Ok(())
    }

    /// The profile's scheduler, or else the one that this machine is set up for.
    pub fn scheduler_on(&self, host: &Host) -> Option<Scheduler> {
        // Distributions' packages come unconfigured, and then there is no cluster behind them.
        let slurm_is_set_up = |sbatch: &Path| {
            let files = ["/etc/slurm", "/etc/slurm-llnl", "/run/slurm/conf"];
            sbatch.canonicalize().is_ok_and(|real| !real.starts_with("/usr/bin"))
                || ["SLURM_CONF", "SLURM_CONF_SERVER"]
                    .iter()
                    .any(|name| host.variable(name).is_some())
                || files.iter().any(|folder| Path::new(folder).join("slurm.conf").exists())
        };
        self.scheduler.or_else(|| {
            if host.find("sbatch").is_some_and(|sbatch| slurm_is_set_up(&sbatch)) {
                return Some(Scheduler::Slurm);
            }
            // Grid Engine has a qsub too.
            (host.find("qsub").is_some() && host.variable("SGE_ROOT").is_none())
                .then_some(Scheduler::Pbs)
        })
    }

    /// What the profile sets for builds and programs, once its modules are loaded.
    pub fn environment(&self) -> Environment {
        let [c, cxx, fortran] = mpi::WRAPPER_VARIABLES;
        let settings = [
            (c, &self.compilers.c),
            (cxx, &self.compilers.cxx),
            (fortran, &self.compilers.fortran),
            ("HALOSCOPE_GPU", &self.gpu),
            ("HALOSCOPE_GPU_ARCH", &self.arch),
        ];
        let set =
            settings.into_iter().filter_map(|(name, value)| Some((name.into(), value.clone()?)));
        set.chain(self.variables.clone()).collect()
    }

    pub(crate) fn network(&self) -> Network {
        Network { interface: self.interface.clone(), ports: self.ports, silence: self.silence }
    }
}
