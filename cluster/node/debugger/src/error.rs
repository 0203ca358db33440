use haloscope_base::Rank;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(
        "cannot start the debugger `{program}`: {cause}. Install gdb, or name another with \
         `%env HALOSCOPE_GDB=PATH`"
    )]
    NoGdb { program: String, cause: String },
    #[error("gdb has died")]
    GdbDied,
    #[error(
        "gdb cannot attach to rank {rank}: {cause} Attaching needs kernel.yama.ptrace_scope at 0 \
         or 1, a container that allows ptrace, and no other debugger on the process"
    )]
    CannotAttach { rank: Rank, cause: String },
    /// A sound gdb turned a request down. Nothing has changed.
    #[error("{0}")]
    Refused(String),
    #[error("rank {0} is running; %pause stops it")]
    Running(Rank),
    #[error("rank {0} has exited")]
    Exited(Rank),
    #[error("the program has no debug information here; build it with -g, as %build does")]
    NoDebugInfo,
}

/// Separates gdb's refusal of one request, which a caller can often live with, from its death.
pub(crate) fn unless_refused<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Refused(_)) => Ok(None),
        other => other.map(Some),
    }
}
