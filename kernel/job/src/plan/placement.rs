//! Where a job's ranks go, and which launcher takes them there.

use anyhow::{Context, Result, ensure};
use haloscope_allocation::{Allocation, LauncherKind, environment};
use haloscope_host::Host;
use haloscope_report::counted;
use haloscope_scheduler::{Launcher, Scheduler, binding};
use haloscope_toolchain::mpi::{Flavour, Mpi};
use haloscope_wire::lead::Start;
use haloscope_wire::{Launch, VERSION};

use super::Plan;

/// More than this on one machine is a typing mistake.
const MOST_LOCAL_RANKS: u32 = 512;
const ONLY_SRUN: &str =
    "this MPI has no launcher but Slurm's, so several ranks need nodes. Ask for them with %alloc.";
const NO_LAUNCHER: &str = "no MPI launcher (mpiexec or mpirun) is on PATH. Install one (`sudo apt install openmpi-bin`), or load its module.";

pub fn check_room(ranks: u32, allocation: Option<&Allocation>) -> Result<()> {
    let Some(site) = allocation.map(Allocation::site) else {
        ensure!(
            ranks <= MOST_LOCAL_RANKS,
            "{ranks} ranks are too many for one machine; the limit is {MOST_LOCAL_RANKS}"
        );
        return Ok(());
    };
    ensure!(
        ranks.div_ceil(site.nodes) <= site.ranks_per_node,
        "{ranks} ranks do not fit in the allocation, which has {} for {} each. Give it back with %release, and ask for more: `%alloc --nodes {} --ranks-per-node {}`.",
        counted(site.nodes as usize, "node"),
        counted(site.ranks_per_node as usize, "rank"),
        ranks.div_ceil(site.ranks_per_node),
        site.ranks_per_node
    );
    Ok(())
}

/// All that the lead agent needs to know.
pub fn orders(plan: &Plan, allocation: Option<&Allocation>, host: &Host) -> Result<Start> {
    let site = allocation.map(Allocation::site);
    let mut program = plan.program.clone();
    let mut options = site.map(|site| site.launcher_options.clone()).unwrap_or_default();
    if plan.launch.options.gpu_bind || site.is_some_and(|site| site.gpu_bind) {
        match site.filter(|site| !site.bind_options.is_empty()) {
            Some(site) => options.extend(site.bind_options.clone()),
            None => {
                let here =
                    || haloscope_toolchain::devices(host).map(|devices| devices.len() as u32);
                let count = site.and_then(|site| site.gpus_per_node).map_or_else(here, Ok)?;
                program.variables.insert(binding::VARIABLE.into(), count.to_string());
            }
        }
    }
    let launcher = match (allocation, &plan.mpi) {
        (Some(allocation), _) => launcher_in(allocation, plan, host)?,
        (None, Some(mpi)) if mpi.has_launcher() => mpi.launcher(),
        (None, Some(_)) => {
            (plan.launch.options.ranks == 1).then_some(Launcher::Direct).context(ONLY_SRUN)?
        }
        (None, None) => {
            (plan.launch.options.ranks == 1).then_some(Launcher::Direct).context(NO_LAUNCHER)?
        }
    };
    if let (Launcher::Srun(_), Some(site)) = (&launcher, site) {
        // srun does not inherit it from the job.
        options.insert(0, format!("--cpus-per-task={}", site.cpus_per_rank));
    }
    let environment = match allocation {
        Some(_) => environment::for_elsewhere(&host.environment),
        None => environment::for_here(&host.environment),
    };
    Ok(Start {
        version: VERSION,
        launch: Launch { launcher, ranks: plan.launch.options.ranks, environment, program },
        spread: allocation.map(|allocation| allocation.spread(options)),
    })
}

fn launcher_in(allocation: &Allocation, plan: &Plan, host: &Host) -> Result<Launcher> {
    let site = allocation.site();
    let usual = match allocation.scheduler() {
        Scheduler::Slurm => LauncherKind::Srun,
        Scheduler::Pbs => LauncherKind::Mpirun,
    };
    Ok(match site.launcher.unwrap_or(usual) {
        LauncherKind::Srun => {
            // With any other, Open MPI aborts, and MPICH makes each rank a world of its own.
            let needed = plan.mpi.as_ref().map_or("none", |mpi| match mpi.flavour {
                Flavour::OpenMpi => "pmix",
                Flavour::Mpich if mpi.is_crays => "cray_shasta",
                Flavour::Mpich => "pmi2",
            });
            let pmi = site.pmi.as_deref().unwrap_or(needed);
            Launcher::Srun((pmi != "default").then(|| pmi.to_owned()))
        }
        LauncherKind::Pals => Launcher::Pals("mpiexec".into()),
        LauncherKind::Mpirun => match &plan.mpi {
            Some(mpi) => mpi.launcher(),
            // Even one process without MPI needs a launcher to reach a node.
            None => Mpi::choose(host, None)?.context(NO_LAUNCHER)?.launcher(),
        },
    })
}
