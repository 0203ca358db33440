//! From what the user typed to a running job.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
pub use haloscope_allocation::time::read as duration;
use haloscope_code_objects::DeviceCode;
use haloscope_record::files::{self, Deed, Stamp};
use haloscope_record::process::PROGRAM_VARIABLE;
use haloscope_toolchain::Host;
use haloscope_toolchain::mpi::{Flavour, Linkage, Mpi};
use haloscope_wire::Program;

use super::executable::{self, Executable};
use super::{
    Job, Link, Merger, RankState, debug, gpu, heap, models, mpi, placement, preload, sources,
};
use crate::cluster;
use crate::output::Stream;
use crate::session::Session;

#[derive(Clone, Debug, clap::Args)]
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
    #[command(flatten)]
    pub place: placement::Options,
    #[command(flatten)]
    pub checking: mpi::Options,
    #[command(flatten)]
    pub heap: heap::Options,
    #[command(flatten)]
    pub models: models::Options,
    #[command(flatten)]
    pub gpu: gpu::Options,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = clap::ValueHint::AnyPath)]
    pub command: Vec<String>,
}

/// Everything about a launch that is settled before it starts.
#[derive(Clone, Debug)]
pub struct Plan {
    pub options: LaunchOptions,
    pub program: Program,
    /// The user's program, which the command may only lead to.
    pub executable: Option<Executable>,
    pub linkage: Linkage,
    /// The MPI whose launcher is used.
    pub mpi: Option<Mpi>,
    /// The MPI that the program is linked with, where that can be told.
    pub linked: Option<Mpi>,
}

fn rank_count(text: &str) -> Result<u32> {
    text.parse()
        .ok()
        .filter(|&count| count > 0)
        .context("the number of ranks must be a whole number, at least 1")
}

/// Ends the session's job, if it has one, and starts another. `adjust` has the last word on the plan.
pub fn start(
    session: &mut Session,
    options: &LaunchOptions,
    adjust: impl FnOnce(&mut Plan) -> Result<()>,
) -> Result<()> {
    // Before the nodes, so that a slip of the hand does not cost a wait in the queue.
    cluster::settle_in(session)?;
    let first = executable::find(&options.command[0], &session.host)?;
    let executable = Executable::behind(&first, &options.command[1..], &session.host);
    let code = executable.as_ref().and_then(|it| DeviceCode::of(&it.path));
    let allocation = match options.place.local {
        true => None,
        false => cluster::nodes_for(session, options.ranks)?,
    };
    placement::check_room(options.ranks, allocation.as_deref())?;
    // The virtual GPU's libraries must not pass for a vendor's.
    let host = match code {
        Some(_) => session.host.clone(),
        None => haloscope_toolchain::for_running(&session.host)?,
    };
    let mut plan = Plan::new(options, first, executable, &host)?;
    let mpi = mpi::prepare(&mut plan, &host)?;
    let debug = debug::prepare(&mut plan, &host)?;
    let models = models::prepare(&mut plan, &host)?;
    adjust(&mut plan)?;
    heap::prepare(&mut plan, &host)?;
    let gpu = gpu::prepare(&mut plan, code.as_ref(), allocation.is_none(), &session.host)?;
    preload::fit(&mut plan, &host)?;
    let mut sources = sources::prepare(&plan, &session.host);
    sources.look(&session.output);
    note_files(&plan, &host);
    if let Some(finding) = &gpu.foreseen {
        session.output.write(Stream::Stderr, &format!("Warning: {}\n", finding.symptom));
    }
    let orders = placement::orders(&plan, allocation.as_deref(), &host)?;
    // Only now, so that a mistake in the cell does not cost the job that is being looked at.
    session.job = None;
    session.last_findings = None;

    session.job = Some(Job {
        link: Link::open(&orders, allocation, &host, &session.output)?,
        plan,
        ranks: vec![RankState::default(); options.ranks as usize],
        started: Instant::now(),
        output: session.output.clone(),
        debug,
        mpi,
        models,
        gpu,
        sources,
        witness: host.witness.clone(),
        unchecked: BTreeMap::new(),
        merger: Merger::new(options.ranks),
        observed: BTreeMap::new(),
        launcher_end: None,
        breakage: None,
        next_request: 0,
    });
    Ok(())
}

/// What a launch uses, and the witness inside its ranks cannot see.
fn note_files(plan: &Plan, host: &Host) {
    let executable = plan.executable.iter().map(|it| &it.path);
    for path in executable.chain(&plan.linkage.libraries).chain(&plan.program.input) {
        host.witness.note(Deed::Read, path);
    }
    if let Some(program) = plan.executable.as_ref().filter(|it| it.symbols.is_static) {
        host.witness.note(Deed::Unseen, &program.path);
        let named = plan.program.arguments.iter().map(|word| host.path(word));
        named.filter(|path| path.is_file()).for_each(|path| host.witness.note(Deed::Read, &path));
    }
}

impl Plan {
    /// The user's program where that is known, and else what the command starts.
    pub fn subject(&self) -> &Path {
        self.executable.as_ref().map_or(&self.program.path, |it| &it.path)
    }

    pub fn is_debugged(&self) -> bool {
        let holds = [haloscope_mpi_record::settings::HOLD, haloscope_freezer_record::HOLD_VARIABLE];
        holds.iter().any(|&hold| self.program.variables.contains_key(hold))
    }

    pub fn is_static(&self) -> bool {
        self.executable.as_ref().is_some_and(|it| it.symbols.is_static)
    }

    fn new(
        options: &LaunchOptions,
        path: PathBuf,
        executable: Option<Executable>,
        host: &Host,
    ) -> Result<Plan> {
        let mut arguments = options.command[1..].to_vec();
        let mut input = None;
        if let [.., mark, file] = arguments.as_slice()
            && mark == "<"
        {
            ensure!(host.path(file).exists(), "there is no input file {file}");
            input = Some(host.path(file));
            arguments.truncate(arguments.len() - 2);
        }
        let linkage = Linkage::of(executable.as_ref().map_or(&path, |it| &it.path), host)?;
        let linked = linkage.mpi(host)?;
        // A lone rank needs no launcher, unless it may be a script's or a static program's MPI.
        let is_plain = !linkage.libraries.is_empty() && options.ranks == 1;
        let mpi = match options.mpi {
            None if linked.is_some() => linked.clone(),
            None if is_plain => None,
            wanted => Mpi::choose(host, wanted)?,
        };
        let named = executable.as_ref().and_then(|it| Stamp::of(&it.path));
        let named = named.map(|file| (PROGRAM_VARIABLE.to_owned(), file.inode.to_string()));
        let directory = host.directory.clone();
        let program = Program {
            path,
            arguments,
            directory,
            input,
            variables: named.into_iter().collect(),
            preload: vec![host.installed(files::LIBRARY)?],
            sanitizer: None,
        };
        Ok(Plan { options: options.clone(), program, executable, linkage, mpi, linked })
    }
}
