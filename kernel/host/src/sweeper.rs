//! A process that clears up after this one, however this one ends.
//!
//! A killed kernel drops nothing. So the sweeper is told of each command that runs, and of each
//! folder that gets a temporary. When its connection closes, it ends the one and deletes the other.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use haloscope_base::undo;
use nix::fcntl::OFlag;
use nix::sys::signal::{Signal, killpg};
use nix::sys::socket::{MsgFlags, send};
use nix::unistd::Pid;
use tempfile::{Builder, NamedTempFile, TempDir};

/// Time for make to delete a half-written target, and for mpirun to end its ranks.
const PATIENCE: Duration = Duration::from_secs(2);

const TO_TAKE_BACK: &str = ".undo";
/// Starts the name of each of this process's temporaries, and of nobody else's.
static PREFIX: LazyLock<String> =
    LazyLock::new(|| format!(".haloscope-{:012x}-", RandomState::new().hash_one(()) >> 16));
static SWEEPER: Mutex<Sweeper> =
    Mutex::new(Sweeper { role: None, running: None, notes: BTreeSet::new() });

struct Sweeper {
    role: Option<&'static str>,
    running: Option<(Child, Arc<UnixStream>)>,
    /// What still holds, for a successor: `/FOLDER`, or `TICKET GROUP`. A ticket alone ends a group.
    notes: BTreeSet<Vec<u8>>,
}

fn sweeper() -> MutexGuard<'static, Sweeper> {
    SWEEPER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// While this lives there is a sweeper, from when it is first needed.
pub struct Employment(());

/// `role` is the argument with which this executable calls [`sweep`].
pub fn employ(role: &'static str) -> Employment {
    sweeper().role = Some(role);
    Employment(())
}

impl Drop for Employment {
    fn drop(&mut self) {
        let mut sweeper = sweeper();
        sweeper.role = None;
        if let Some((mut child, socket)) = sweeper.running.take() {
            let _ = socket.shutdown(std::net::Shutdown::Both);
            let _ = child.wait();
        }
    }
}

impl Sweeper {
    /// Starts one if none is alive. Where that fails, the work goes on without.
    fn connection(&mut self) -> Option<Arc<UnixStream>> {
        self.running.take_if(|(child, _)| !matches!(child.try_wait(), Ok(None)));
        if self.running.is_none() {
            let (socket, theirs) = UnixStream::pair().ok()?;
            // That path still names the executable after an upgrade.
            let mut command = Command::new("/proc/self/exe");
            command.arg0("haloscope").args([self.role?, &PREFIX]).current_dir("/");
            command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
            // Jupyter kills the kernel's whole group.
            let child = command.process_group(0).spawn().ok()?;
            self.notes.iter().for_each(|note| tell(&socket, note));
            self.running = Some((child, Arc::new(socket)));
        }
        self.running.as_ref().map(|(_, socket)| socket.clone())
    }

    fn note(&mut self, note: Vec<u8>) {
        if let Some(socket) = self.connection().filter(|_| !self.notes.contains(&note)) {
            tell(&socket, &note);
            self.notes.insert(note);
        }
    }
}

fn tell(mut socket: &UnixStream, note: &[u8]) {
    // If it has died, its successor is told.
    let _ = socket.write_all(&[note, b"\0"].concat());
}

fn builder_for(parent: &Path) -> io::Result<Builder<'static, 'static>> {
    sweeper().note(std::path::absolute(parent)?.as_os_str().as_bytes().to_vec());
    let mut builder = Builder::new();
    builder.prefix(PREFIX.as_str());
    Ok(builder)
}

/// A temporary folder that goes even if this process is killed.
pub fn folder_in(parent: impl AsRef<Path>) -> io::Result<TempDir> {
    builder_for(parent.as_ref())?.tempdir_in(parent)
}

/// A folder for [`undo`]'s entries. If this process is killed, they are taken back before it goes.
pub fn folder_to_take_back(parent: &Path) -> io::Result<PathBuf> {
    let private = PermissionsExt::from_mode(0o700);
    Ok(builder_for(parent)?.suffix(TO_TAKE_BACK).permissions(private).tempdir_in(parent)?.keep())
}

/// After a failure the folder stays, under a name that no sweeper knows.
pub fn take_back(folder: &Path) -> Result<(), (io::Error, PathBuf)> {
    let Err(error) = undo::take_back(folder) else {
        return std::fs::remove_dir_all(folder).or(Ok(()));
    };
    let name = folder.file_name().unwrap_or_default().to_string_lossy().replacen('.', "", 1);
    let kept = folder.with_file_name(name);
    Err((error, std::fs::rename(folder, &kept).map_or(folder.to_owned(), |()| kept)))
}

/// As [`folder_in`], in the system's folder for such things.
pub fn folder() -> io::Result<TempDir> {
    folder_in(std::env::temp_dir())
}

/// A draft of a file, with the permissions that any new file gets.
pub fn file_in(parent: &Path) -> io::Result<NamedTempFile> {
    let usual = PermissionsExt::from_mode(0o666);
    builder_for(parent)?.permissions(usual).tempfile_in(parent)
}

/// A process group that the sweeper ends, unless this was dropped before.
pub struct Watch {
    ticket: u64,
    note: Vec<u8>,
}

impl Watch {
    fn new() -> Watch {
        static TICKETS: AtomicU64 = AtomicU64::new(0);
        Watch { ticket: TICKETS.fetch_add(1, Ordering::Relaxed), note: Vec::new() }
    }

    fn on(mut self, group: u32) -> Watch {
        self.note = format!("{} {group}", self.ticket).into_bytes();
        sweeper().note(self.note.clone());
        self
    }

    pub fn group(leader: u32) -> Watch {
        Watch::new().on(leader)
    }

    /// Starts `command` in a process group of its own.
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Watch)> {
        let watch = Watch::new();
        // The child speaks for itself, since this process may be dead before it learns the number.
        if let Some(socket) = sweeper().connection() {
            let ticket = watch.ticket;
            let announce = move || {
                let mut note = io::Cursor::new([0; 40]);
                write!(note, "{ticket} {}\0", std::process::id())?;
                let note = &note.get_ref()[..note.position() as usize];
                let _ = send(socket.as_raw_fd(), note, MsgFlags::MSG_NOSIGNAL);
                Ok(())
            };
            // SAFETY: it allocates nothing, and getpid and send are async-signal-safe.
            unsafe { command.pre_exec(announce) };
        }
        let child = command.process_group(0).spawn()?;
        let watch = watch.on(child.id());
        Ok((child, watch))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let mut sweeper = sweeper();
        sweeper.notes.remove(&self.note);
        if let Some((_, socket)) = &sweeper.running {
            tell(socket, self.ticket.to_string().as_bytes());
        }
    }
}

/// The sweeper's own work. It hears the notes on standard input.
pub fn sweep(prefix: &str) {
    let (mut groups, mut folders) = (BTreeMap::new(), Vec::new());
    for note in io::stdin().lock().split(0).map_while(Result::ok) {
        let text = String::from_utf8_lossy(&note);
        match text.split_once(' ') {
            _ if text.starts_with('/') => folders.push(PathBuf::from(OsStr::from_bytes(&note))),
            Some((ticket, group)) => {
                groups.extend(group.parse::<u32>().map(|group| (ticket.to_owned(), group)));
            }
            None => drop(groups.remove(&*text)),
        }
    }
    let groups = Vec::from_iter(groups.into_values());
    // make says that it deletes a half-written target, and with no reader would die of saying so.
    let outputs = groups.iter().flat_map(|id| [1, 2].map(|end| format!("/proc/{id}/fd/{end}")));
    let read = |path| File::options().read(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(path);
    let _readers: Vec<_> = outputs.map(read).collect();
    end_groups(&groups, || {});
    for entry in folders.iter().flat_map(std::fs::read_dir).flatten().flatten() {
        if entry.file_name().as_bytes().starts_with(prefix.as_bytes()) {
            let path = entry.path();
            if entry.file_name().as_bytes().ends_with(TO_TAKE_BACK.as_bytes()) {
                // The ranks that may still be writing end as soon as their agents miss the kernel.
                std::thread::sleep(PATIENCE / 2);
                let _ = take_back(&path);
            } else {
                let _ = std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path));
            }
        }
    }
}

/// Asks, and then insists. `reap` collects our own children, which count as members until then.
pub(crate) fn end_groups(leaders: &[u32], mut reap: impl FnMut()) {
    let mut groups: Vec<_> = leaders.iter().map(|&leader| Pid::from_raw(leader as i32)).collect();
    groups.retain(|&group| killpg(group, Signal::SIGTERM).is_ok());
    let deadline = Instant::now() + PATIENCE;
    while !groups.is_empty() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(5));
        reap();
        groups.retain(|&group| killpg(group, None).is_ok());
    }
    for group in groups {
        let _ = killpg(group, Signal::SIGKILL);
    }
}
