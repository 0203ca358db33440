//! From what the user typed to a running job.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
pub use haloscope_allocation::time::read as duration;
use haloscope_code_objects::DeviceCode;
use haloscope_toolchain::Host;
use haloscope_toolchain::mpi::{Flavour, Linkage, Mpi};
use haloscope_wire::Program;

use super::{Job, Link, Merger, RankState, debug, gpu, heap, models, mpi, placement};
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
    let code = DeviceCode::of(&find_program(&options.command[0], &session.host)?);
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
    let mut plan = Plan::new(options, &host)?;
    let mpi = mpi::prepare(&mut plan, &host)?;
    let debug = debug::prepare(&mut plan, &host)?;
    let models = models::prepare(&mut plan, &host)?;
    heap::prepare(&mut plan, &host)?;
    adjust(&mut plan)?;
    let gpu = gpu::prepare(&mut plan, code.as_ref(), allocation.is_none(), &session.host)?;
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
        merger: Merger::new(options.ranks),
        observed: BTreeMap::new(),
        launcher_end: None,
        breakage: None,
        next_request: 0,
    });
    Ok(())
}

impl Plan {
    fn new(options: &LaunchOptions, host: &Host) -> Result<Plan> {
        let mut arguments = options.command[1..].to_vec();
        let mut input = None;
        if let [.., mark, file] = arguments.as_slice()
            && mark == "<"
        {
            ensure!(host.path(file).exists(), "there is no input file {file}");
            input = Some(host.path(file));
            arguments.truncate(arguments.len() - 2);
        }
        let path = find_program(&options.command[0], host)?;
        let linkage = Linkage::of(&path, host)?;
        let linked = linkage.mpi(host)?;
        let mpi = match options.mpi {
            None if linked.is_some() => linked.clone(),
            None if linkage == Linkage::NoMpi && options.ranks == 1 => None,
            wanted => Mpi::choose(host, wanted)?,
        };
        let directory = host.directory.clone();
        let program = Program {
            path,
            arguments,
            directory,
            input,
            variables: BTreeMap::new(),
            preload: Vec::new(),
            sanitizer: None,
        };
        Ok(Plan { options: options.clone(), program, mpi, linked })
    }
}

/// Linux would blame a missing interpreter.
fn check_script(name: &str, path: &std::path::Path) -> Result<()> {
    use std::io::Read;
    let mut start = Vec::new();
    // A program need not be readable.
    let _ = std::fs::File::open(path).and_then(|file| file.take(256).read_to_end(&mut start));
    let first = start.split(|&byte| byte == b'\n').next().unwrap_or_default();
    if first.starts_with("\u{feff}#!".as_bytes())
        || (first.starts_with(b"#!") && first.ends_with(b"\r"))
    {
        bail!(
            "{name} has Windows line endings or a byte-order mark, which a script cannot have. Save it as UTF-8 with LF, or run `!dos2unix {name}`."
        );
    }
    Ok(())
}

/// In the current folder, or else on `PATH`.
fn find_program(name: &str, host: &Host) -> Result<PathBuf> {
    let here = host.path(name);
    match here.metadata() {
        Ok(file) if file.is_file() && file.permissions().mode() & 0o111 != 0 => {
            check_script(name, &here).map(|()| here)
        }
        Ok(file) if file.is_file() => bail!(
            "{name} is not a program. If it is a source file, `%build {name}` makes one; a script needs `!chmod +x {name}`."
        ),
        _ => host.find(name).with_context(|| {
            format!(
                "there is no program {name} in {}{}. Build it first with %build.",
                host.directory.display(),
                haloscope_toolchain::text::other_case(&here)
            )
        }),
    }
}
