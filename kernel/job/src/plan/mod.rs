//! Everything about a launch that is settled before it starts.

mod executable;
mod placement;
mod preload;

use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use haloscope_allocation::time::read as duration;
use haloscope_allocation::{Allocation, Cluster};
use haloscope_base::files::{self, Deed, Stamp};
use haloscope_base::hold::Hold;
use haloscope_base::whose::is_user_module;
use haloscope_base::{crash, settings, undo};
use haloscope_binary::{DeviceCode, Symbols};
use haloscope_host::{Environment, Host};
use haloscope_toolchain::mpi::{Flavour, Linkage, Mpi};
use haloscope_wire::{Program, lead};

use executable::Executable;

/// With these a launch on a real GPU returns when its kernel has ended. So at a stop on the host no
/// array is half written, and at a stop in a kernel the host is still at the launch.
const BLOCKING: [&str; 2] = ["CUDA_LAUNCH_BLOCKING", "HIP_LAUNCH_BLOCKING"];
const CRAYS_GPU_SUPPORT: &str = "MPICH_GPU_SUPPORT_ENABLED";
const SANITIZER_TOOLS: [&str; 4] = ["memcheck", "initcheck", "racecheck", "synccheck"];

#[derive(Clone, Debug, Default, clap::Args)]
pub struct LaunchOptions {
    /// How many ranks to start
    #[arg(short = 'n', long = "np", value_name = "N", default_value_t = 1, value_parser = rank_count, allow_negative_numbers = true)]
    pub ranks: u32,
    /// End the job after this long, such as `30` (seconds) or `5m`
    #[arg(long, value_name = "T", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// The MPI whose launcher starts the ranks, `openmpi` or `mpich`; by default the program's own
    #[arg(long, value_name = "NAME")]
    pub mpi: Option<Flavour>,
    /// Run on the kernel's own machine, even where there is a scheduler
    #[arg(long)]
    pub local: bool,
    /// Give each rank of a node its own GPU, in turn
    #[arg(long)]
    pub gpu_bind: bool,
    /// Make standard sends synchronous and collectives synchronising, so that a program which
    /// relies on buffering deadlocks here
    #[arg(long, conflicts_with = "no_check")]
    pub strict: bool,
    /// Do not check MPI calls or the virtual GPU's memory
    #[arg(long)]
    pub no_check: bool,
    /// Keep no record of the run, so that `%back` cannot repeat it
    #[arg(long)]
    pub no_record: bool,
    /// Check the host heap for double frees, use after free, overflows and leaks
    #[arg(long)]
    pub memory: bool,
    /// The size of each thread's stack, such as `64M` or `2G`
    #[arg(long, value_name = "SIZE", value_parser = stack_size)]
    pub stack: Option<u64>,
    /// The device for SYCL (`cpu`, `gpu` or a selector such as `opencl:0`) or OpenMP offload (a number, or `host`)
    #[arg(long, value_name = "DEVICE")]
    pub device: Option<String>,
    /// Show the calls that the SYCL runtime makes, as a table
    #[arg(long)]
    pub runtime_trace: bool,
    /// Keep SYCL kernels that were compiled just in time, for the next run
    #[arg(long)]
    pub jit_cache: bool,
    /// On an NVIDIA GPU, check kernels with this tool of compute-sanitizer
    #[arg(long, value_name = "TOOL", value_parser = SANITIZER_TOOLS, conflicts_with = "no_check")]
    pub sanitize: Option<String>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = clap::ValueHint::AnyPath)]
    pub command: Vec<String>,
}

/// Where a job under the debugger first halts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// At the first breakpoint.
    Running,
    /// After `MPI_Init`, or at `main` without MPI.
    Stopped,
    AtMain,
}

/// What to launch, and where.
#[derive(Clone, Default)]
pub struct Launch {
    pub options: LaunchOptions,
    pub host: Host,
    /// Without one, the ranks run on this machine.
    pub allocation: Option<Rc<Allocation>>,
    /// Set if the debugger is to hold the ranks.
    pub start: Option<Start>,
    /// For the ranks alone.
    pub variables: Environment,
    pub preload: Vec<PathBuf>,
    /// A program and its first arguments, to run in place of the command's first word.
    pub substitute: Vec<String>,
    /// To be read in place of the standard input that the command names.
    pub(crate) input: Option<PathBuf>,
    first: PathBuf,
    /// The user's program, which the command may only lead to.
    pub(crate) executable: Option<Executable>,
}

#[derive(Default)]
pub struct Plan {
    pub launch: Launch,
    /// With the virtual GPU's libraries at hand, unless the program is for a real one.
    pub host: Host,
    pub program: Program,
    pub linkage: Linkage,
    pub device_code: Option<DeviceCode>,
    /// The MPI whose launcher is used.
    pub mpi: Option<Mpi>,
    /// The MPI that the program is linked with, where that can be told.
    pub linked: Option<Mpi>,
}

pub fn rank_count(text: &str) -> Result<u32> {
    text.parse()
        .ok()
        .filter(|&count| count > 0)
        .context("the number of ranks must be a whole number, at least 1")
}

fn stack_size(text: &str) -> Result<u64> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let shift = match text[digits.len()..].to_lowercase().trim_end_matches(['i', 'b']) {
        "k" => Some(10),
        "m" => Some(20),
        "g" => Some(30),
        _ => None,
    };
    let bytes = digits
        .trim()
        .parse::<u64>()
        .ok()
        .zip(shift)
        .and_then(|(count, shift)| count.checked_mul(1 << shift));
    bytes
        .filter(|it| (128 << 10..=64 << 30).contains(it))
        .context("a stack's size has its unit, and lies between 128K and 64G")
}

impl Launch {
    /// Finds the program in `folder`, and then nodes for it, which may mean a wait in the queue.
    pub fn new(options: &LaunchOptions, folder: &Path, cluster: &mut Cluster) -> Result<Launch> {
        cluster.settle_in()?;
        let host = cluster.host.in_folder(folder);
        let first = executable::find(&options.command[0], &host)?;
        let executable = Executable::behind(&first, &options.command[1..], &host);
        let allocation = if options.local { None } else { cluster.nodes_for(options.ranks)? };
        let (options, host) = (options.clone(), cluster.host.in_folder(folder));
        Ok(Launch { options, host, allocation, first, executable, ..Launch::default() })
    }

    pub(crate) fn has_symbol(&self, names: &[&str]) -> bool {
        self.executable.iter().any(|it| names.iter().any(|name| it.symbols.has(name)))
    }

    /// Whether OpenMP may start several threads.
    pub fn has_teams(&self) -> bool {
        self.has_symbol(&["GOMP_parallel", "__kmpc_fork"])
            && self.host.variable("OMP_NUM_THREADS") != Some("1")
    }

    pub fn suits_heap_checks(&self) -> bool {
        !self.is_static() && !self.has_symbol(&["__asan_init", "__tsan_init"])
    }

    pub fn is_python(&self) -> bool {
        let has_own_mpi = self.executable.as_ref().is_some_and(|it| {
            it.symbols.starts_mpi() && !haloscope_base::python::is_interpreter(&it.path)
        });
        !has_own_mpi && executable::runs_python(&self.first, &self.options.command)
    }

    pub fn has_history(&self) -> bool {
        self.has_symbol(&[haloscope_trail::site::ATTACH])
    }

    /// The user's program where that is known, and else what the command starts.
    pub fn subject(&self) -> &Path {
        self.executable.as_ref().map_or(&self.first, |it| &it.path)
    }

    pub(crate) fn typed_input(&self) -> Option<PathBuf> {
        let [_, .., mark, file] = self.options.command.as_slice() else { return None };
        (mark == "<").then(|| haloscope_base::files::tidy(&self.host.path(file)))
    }

    /// Has the witness keep a copy of each file before the run changes it.
    pub(crate) fn keep_copies_in(&mut self, folder: &Path) {
        self.variables.insert(undo::VARIABLE.into(), folder.display().to_string());
        self.variables.extend(self.allocation.is_none().then(|| (undo::LOCAL.into(), "1".into())));
    }

    pub(crate) fn is_static(&self) -> bool {
        self.executable.as_ref().is_some_and(|it| it.symbols.is_static)
    }
}

impl Plan {
    pub(crate) fn new(launch: Launch) -> Result<Plan> {
        let Launch { options, executable, .. } = &launch;
        placement::check_room(options.ranks, launch.allocation.as_deref())?;
        let device_code = executable.as_ref().and_then(|it| DeviceCode::of(&it.path));
        // The virtual GPU's libraries must not pass for a vendor's.
        let host = &match device_code {
            Some(_) => launch.host.clone(),
            None => haloscope_toolchain::for_running(&launch.host)?,
        };
        let mut arguments = options.command[1..].to_vec();
        let input = launch.input.clone().or(launch.typed_input());
        if let Some(path) = &input {
            ensure!(path.exists(), "there is no input file {}", arguments[arguments.len() - 1]);
            arguments.truncate(arguments.len() - 2);
        }
        let linkage = Linkage::of(launch.subject(), host)?;
        let linked = linkage.mpi(host)?;
        // A lone rank needs no launcher, unless it may be a script's or a static program's MPI.
        let is_plain = !linkage.libraries.is_empty() && options.ranks == 1;
        let mpi = match options.mpi {
            None if linked.is_some() => linked.clone(),
            None if is_plain => None,
            wanted => Mpi::choose(host, wanted)?,
        };
        let path = launch.substitute.first().map_or(launch.first.clone(), PathBuf::from);
        arguments.splice(..0, launch.substitute.iter().skip(1).cloned());
        let preload = [files::LIBRARY, crash::LIBRARY].map(|name| host.installed(name));
        let program = Program {
            path,
            arguments,
            directory: host.directory.clone(),
            input,
            stack: options.stack,
            variables: launch.variables.clone(),
            preload: preload.into_iter().collect::<Result<_>>()?,
            ..Program::default()
        };
        let mut plan =
            Plan { launch, host: host.clone(), program, linkage, device_code, mpi, linked };
        if let Some(file) = plan.launch.executable.as_ref().and_then(|it| Stamp::of(&it.path)) {
            plan.set(settings::PROGRAM, file.inode);
        }
        // Cray's MPI would hand the virtual GPU's memory to a real one's driver.
        let links = |name: &str| plan.linkage.libraries.iter().any(|it| it.ends_with(name));
        if links("libamdhip64.so") && plan.host.variable(CRAYS_GPU_SUPPORT).is_some() {
            plan.set(CRAYS_GPU_SUPPORT, 0);
        }
        if plan.launch.is_python() {
            plan.set(settings::PYTHON, 1);
        }
        if plan.launch.options.no_check {
            plan.set(settings::NO_CHECK, 1);
        }
        if let Some(start) = plan.launch.start {
            let after_init =
                !plan.launch.is_python() && plan.calls_mpi_init()? && start != Start::AtMain;
            plan.set(
                settings::HOLD,
                if after_init { Hold::AfterInit } else { Hold::AtEntry }.name(),
            );
            let unset = BLOCKING.into_iter().filter(|name| host.variable(name).is_none());
            unset.for_each(|name| plan.set(name, 1));
        }
        Ok(plan)
    }

    /// A variable for the ranks alone.
    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.program.variables.insert(name.into(), value.to_string());
    }

    /// One of Haloscope's own libraries.
    pub fn preload(&mut self, name: &str) -> Result<()> {
        self.program.preload.push(self.host.installed(name)?);
        Ok(())
    }

    fn calls_mpi_init(&self) -> Result<bool> {
        ensure!(
            !self.launch.is_static(),
            "a statically linked program cannot be held at its start. Link it without -static."
        );
        // A script that does not show its program is taken to start one that does.
        let Some(program) = &self.launch.executable else { return Ok(true) };
        let own = self.linkage.libraries.iter().filter(|it| is_user_module(it));
        let mut own = own.flat_map(|it| Symbols::of(it));
        Ok(self.linked.is_some() && (program.symbols.starts_mpi() || own.any(|it| it.starts_mpi())))
    }

    /// Once the observers have had their say. Gives all that the lead agent needs to know.
    pub(crate) fn finish(&mut self) -> Result<lead::Start> {
        self.program.preload.extend(self.launch.preload.clone());
        preload::fit(self)?;
        // The witness inside the ranks cannot see these.
        let (executable, witness) = (self.launch.executable.as_ref(), &self.host.witness);
        let used = executable.map(|it| &it.path).into_iter().chain(&self.linkage.libraries);
        used.chain(&self.program.input).for_each(|path| witness.note(Deed::Read, path));
        if self.launch.is_static() {
            witness.note(Deed::Unseen, self.launch.subject());
            let named = self.program.arguments.iter().map(|word| self.host.path(word));
            named.filter(|path| path.is_file()).for_each(|path| witness.note(Deed::Read, &path));
        }
        placement::orders(self, self.launch.allocation.as_deref(), &self.host)
    }
}
