//! The process that the launcher takes for a rank. It starts the real one, and passes its output and
//! its ending to the node's agent.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use haloscope_base::settings::{AGENT_PID, RANK_DIR};
use haloscope_base::{Growth, Rank, Stream, files, process};
use haloscope_scheduler::{binding, variables};
use haloscope_wire::{Ending, Program, frame};
use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::sys::socket::getsockopt;
use nix::sys::socket::sockopt::PeerCredentials;
use nix::sys::termios::{SetArg, cfmakeraw, tcgetattr, tcsetattr};
use nix::unistd::geteuid;
use serde::{Deserialize, Serialize};

use crate::growth::Gauge;
use crate::process::{allow_tracing, signal_group, spawn_tied};
use crate::{remains, sanitizer};

/// The node agent's socket, in the job's folder.
pub const SOCKET: &str = "node";
/// Set when no launcher numbers the rank.
pub const DIRECT_VARIABLE: &str = "HALOSCOPE_ONLY_RANK";
/// Where Open MPI and UCX put shared memory. In the job's folder, it goes even if ranks are killed.
const SEGMENT_VARIABLES: [&str; 4] = [
    "OMPI_MCA_btl_vader_backing_directory",
    "OMPI_MCA_osc_rdma_backing_directory",
    "OMPI_MCA_osc_sm_backing_directory",
    "UCX_POSIX_DIR",
];
const AGENT_START: Duration = Duration::from_secs(120);
const CHUNK: usize = 32 << 10;

/// The node's greeting to a wrapper.
#[derive(Serialize, Deserialize)]
pub struct Orders {
    pub program: Program,
    pub agent_pid: u32,
}

/// Asks for a [`Message::Flushed`] after the output so far.
#[derive(Serialize, Deserialize)]
pub struct Flush;

#[derive(Serialize, Deserialize)]
pub enum Message {
    Started { rank: Rank, pid: u32 },
    CannotStart(String),
    Output(Stream, serde_bytes::ByteBuf),
    Flushed,
    Killed(Growth),
    Ended(Ending),
}

pub fn rank_folder(job_folder: &Path, rank: Rank) -> PathBuf {
    job_folder.join(rank.to_string())
}

/// Returns the status to exit with.
pub fn run(folder: &Path, waits: bool) -> Result<i32> {
    let patience = if waits { AGENT_START } else { Duration::ZERO };
    let node = connect(folder, patience).context("cannot reach the node's agent")?;
    let status = serve(node.try_clone()?, folder);
    // The node's agent would do this, unless it was killed.
    if has_hung_up(&node) {
        remains::remove_folder(folder);
    }
    status
}

fn has_hung_up(node: &UnixStream) -> bool {
    let mut polled = [PollFd::new(node.as_fd(), PollFlags::empty())];
    poll(&mut polled, PollTimeout::ZERO) == Ok(1)
}

fn serve(mut node: UnixStream, folder: &Path) -> Result<i32> {
    let orders: Orders = frame::receive(&mut node)?.context("the job has ended")?;
    let watched =
        SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP]);
    watched.thread_block()?;
    let signals = SignalFd::with_flags(&watched, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;

    let Started { rank, pid, child, outputs } = match start(&orders, folder) {
        Ok(started) => started,
        Err(error) => {
            frame::send(&mut node, &Message::CannotStart(format!("{error:#}")))?;
            return Ok(127);
        }
    };
    let told = frame::send(&mut node, &Message::Started { rank, pid });
    let mut wrapper = Wrapper { node, signals, child, outputs };
    let mut gauge = Gauge::start();
    let program = || process::program(&rank_folder(folder, rank)).unwrap_or(pid);
    let ending = told.map_err(Into::into).and_then(|()| wrapper.attend(|| gauge.read(program)));
    remains::end_rank(pid, &rank_folder(folder, rank));
    let mut ending = ending?;
    if orders.program.sanitizer.is_some() {
        signal_group(wrapper.child.id(), Signal::SIGKILL);
        ending = sanitizer::ending(ending, &rank_folder(folder, rank));
    }
    wrapper.forward_output()?;
    if ending == Ending::Signalled(libc::SIGKILL) {
        frame::send(&mut wrapper.node, &Message::Killed(gauge.growth()))?;
    }
    frame::send(&mut wrapper.node, &Message::Ended(ending))?;
    if ending != Ending::Exited(0) && ending != Ending::Terminated {
        // Launchers kill every rank once one fails. When the job ends is the kernel's decision.
        while wrapper.attend_to_node()? {}
    }
    Ok(ending.code())
}

fn connect(folder: &Path, patience: Duration) -> Result<UnixStream> {
    let started = Instant::now();
    let node = loop {
        match UnixStream::connect(folder.join(SOCKET)) {
            Ok(node) => break node,
            Err(error) if started.elapsed() >= patience => return Err(error.into()),
            Err(_) => std::thread::sleep(Duration::from_millis(1) + started.elapsed() / 20),
        }
    };
    // The folder's name shows in `ps`, so another user could have got there first.
    let owner = getsockopt(&node, PeerCredentials)?.uid();
    ensure!(owner == geteuid().as_raw(), "{} belongs to another user", folder.display());
    Ok(node)
}

/// Those that are still open.
type Outputs = Vec<(Stream, File)>;

struct Started {
    rank: Rank,
    /// The program's, which is not the child's under compute-sanitizer.
    pid: u32,
    child: Child,
    outputs: Outputs,
}

fn start(orders: &Orders, folder: &Path) -> Result<Started> {
    let variable = |name: &str| std::env::var(name).ok();
    let rank = variable(DIRECT_VARIABLE)
        .map(|_| 0)
        .or_else(|| variables::rank(variable))
        .context("the launcher did not give this process a rank")?;
    let unset = SEGMENT_VARIABLES.into_iter().filter(|name| variable(name).is_none());
    let segments: Vec<_> = unset.map(|name| (name, folder)).collect();
    let folder = rank_folder(folder, rank);
    std::fs::create_dir(&folder).with_context(|| format!("rank {rank} was started twice"))?;

    let program = &orders.program;
    let input = match (&program.input, rank) {
        (Some(path), 0) => {
            File::open(path).with_context(|| format!("cannot read {}", path.display()))?.into()
        }
        _ => Stdio::null(),
    };
    let (stdout, terminal) = terminal()?;
    let (stderr, pipe) = std::io::pipe()?;
    let preload = preload_list(&program.preload, &folder)?;
    let mut command = match &program.sanitizer {
        Some(sanitizer) => sanitizer::command(sanitizer, program, &preload, &folder),
        None => Command::new(&program.path),
    };
    command.envs(program.sanitizer.is_none().then_some(("LD_PRELOAD", preload)));
    command.envs(segments);
    command.args(&program.arguments).current_dir(&program.directory).envs(&program.variables);
    command.env(RANK_DIR, &folder).env(AGENT_PID, orders.agent_pid.to_string());
    command.env_remove(DIRECT_VARIABLE);
    let log = folder.join(files::LOG_FILE);
    let inode = File::create(&log)?.metadata()?.ino();
    command.env(files::VARIABLE, format!("{inode}:{}", log.display()));
    if let Some(count) = program.variables.get(binding::VARIABLE) {
        let place = variables::rank_on_node(variable).unwrap_or(rank);
        let is_amd = Path::new("/dev/kfd").exists();
        let (list, device) = binding::one_device(place, count.parse()?, is_amd, variable);
        command.env(list, device).env_remove(binding::VARIABLE);
    }
    command.stdin(input).stdout(terminal).stderr(pipe);
    if let Some(bytes) = program.stack {
        let (_, most) = getrlimit(Resource::RLIMIT_STACK)?;
        ensure!(
            bytes <= most,
            "this machine allows a stack of at most {}",
            haloscope_base::sized(most)
        );
        setrlimit(Resource::RLIMIT_STACK, bytes, most)?;
        command.env("OMP_STACKSIZE", format!("{}K", bytes >> 10));
    }
    let agent = orders.agent_pid;
    // SAFETY: both calls are async-signal-safe.
    unsafe {
        command.pre_exec(move || {
            allow_tracing(agent);
            Ok(SigSet::empty().thread_set_mask()?)
        })
    };
    let mut child = spawn_tied(&mut command, Signal::SIGKILL)
        .with_context(|| format!("cannot start {}", program.path.display()))?;
    let outputs =
        vec![(Stream::Stdout, unblocked(stdout)?), (Stream::Stderr, unblocked(stderr.into())?)];
    let pid = match program.sanitizer {
        Some(_) => sanitizer::await_program(&mut child, &folder)?,
        None => child.id(),
    };
    Ok(Started { rank, pid, child, outputs })
}

/// The loader splits `LD_PRELOAD` at spaces and colons, so such paths go through a link.
fn preload_list(libraries: &[PathBuf], folder: &Path) -> Result<String> {
    let mut list = Vec::new();
    for (index, library) in libraries.iter().enumerate() {
        let mut path = library.display().to_string();
        if path.contains([' ', ':']) {
            let name = library.file_name().unwrap_or_default().display();
            path = format!("{}/{index}-{name}", folder.display());
            std::os::unix::fs::symlink(library, &path)?;
        }
        list.push(path);
    }
    list.extend(std::env::var("LD_PRELOAD"));
    Ok(list.join(":"))
}

/// C libraries write to a terminal line by line, and to a pipe only when their buffer is full.
fn terminal() -> Result<(OwnedFd, OwnedFd)> {
    let pty = nix::pty::openpty(None, None).context("cannot open a terminal for the rank")?;
    let mut settings = tcgetattr(&pty.slave)?;
    cfmakeraw(&mut settings);
    tcsetattr(&pty.slave, SetArg::TCSANOW, &settings)?;
    for end in [&pty.master, &pty.slave] {
        fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
    }
    Ok((pty.master, pty.slave))
}

fn unblocked(descriptor: OwnedFd) -> Result<File> {
    fcntl(&descriptor, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    Ok(descriptor.into())
}

struct Wrapper {
    node: UnixStream,
    signals: SignalFd,
    child: Child,
    outputs: Outputs,
}

impl Wrapper {
    /// Passes output on until the rank ends, or is to be ended. `chore` says when it is next due.
    fn attend(&mut self, mut chore: impl FnMut() -> Duration) -> Result<Ending> {
        loop {
            let sources = [self.node.as_fd(), self.signals.as_fd()].into_iter();
            let sources = sources.chain(self.outputs.iter().map(|(_, file)| file.as_fd()));
            let mut polled: Vec<_> = sources.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
            poll(&mut polled, PollTimeout::try_from(chore()).unwrap_or(PollTimeout::MAX))?;
            let node_spoke = polled[0].any() == Some(true);
            self.forward_output()?;
            let signal = self.signals.read_signal()?.map(|info| info.ssi_signo as i32);
            if let Some(status) = self.child.try_wait()? {
                let signalled = || Ending::Signalled(status.signal().unwrap_or_default());
                return Ok(status.code().map_or_else(signalled, Ending::Exited));
            }
            let told_to_end = signal.is_some_and(|signal| signal != libc::SIGCHLD);
            if told_to_end || (node_spoke && !self.attend_to_node()?) {
                return Ok(Ending::Terminated);
            }
        }
    }

    /// Answers the node's next request. False once the job is over.
    fn attend_to_node(&mut self) -> Result<bool> {
        let open = frame::receive::<Flush>(&mut self.node)?.is_some();
        if open {
            self.forward_output()?;
            frame::send(&mut self.node, &Message::Flushed)?;
        }
        Ok(open)
    }

    /// Sends all that the descriptors can hold, but no more: a rank may print without end.
    fn forward_output(&mut self) -> Result<()> {
        let mut open = Vec::new();
        for (stream, mut file) in self.outputs.drain(..) {
            let mut bytes = Vec::new();
            let outcome = (&mut file).take(4 * CHUNK as u64).read_to_end(&mut bytes);
            for chunk in bytes.chunks(CHUNK) {
                frame::send(&mut self.node, &Message::Output(stream, chunk.to_vec().into()))?;
            }
            // A pipe ends with an empty read, and a terminal with an error.
            if outcome.map_or_else(|e| e.kind() == std::io::ErrorKind::WouldBlock, |read| read > 0)
            {
                open.push((stream, file));
            }
        }
        self.outputs = open;
        Ok(())
    }
}
