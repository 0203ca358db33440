//! What the freezer in a rank leaves for its node's agent, as files in the rank's folder.

use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

pub const LIBRARY: &str = "libhaloscope_freezer.so";
/// Starts the name of the link that the freezer leaves to each of the MPI library's shared segments.
pub const SEGMENT_PREFIX: &str = "segment-";
pub const CRASH_FILE: &str = "crash";
/// A rank that exits before `MPI_Finalize` waits while the first exists, and is frozen if the second does.
pub const LEAVING_FILE: &str = "leaving";
pub const STAY_FILE: &str = "stay";
/// The code of a rank that leaves while others go on, and of a suspect that is an exception.
pub const EXIT: &str = "run.exit";
/// The code of a read from a standard input that has nothing.
pub const NO_INPUT: &str = "run.no-input";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// With the `si_code` and `si_addr` that came with it.
    Signal {
        number: i32,
        code: i32,
        address: u64,
    },
    MpiAbort {
        code: i32,
    },
    /// The Fortran runtime has printed an error, and was about to exit.
    FortranError {
        code: i32,
    },
    /// The message says how, such as `STOP`.
    Exit {
        code: i32,
    },
    /// One of Python's that nothing has caught. The message is its last line.
    Exception,
    /// In bytes.
    StackOverflow {
        limit: u64,
        needed: u64,
        is_main: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Crash {
    pub pid: u32,
    pub tid: u32,
    pub cause: Cause,
    /// What the C library said before it aborted: a failed assertion, a double free.
    pub message: String,
}

/// Writes a record without allocating, as a signal handler must. A NUL ends it.
pub fn write_crash(
    mut to: impl Write,
    pid: i32,
    tid: i32,
    cause: Cause,
    message: &[u8],
) -> io::Result<()> {
    write!(to, "{pid} {tid} ")?;
    match cause {
        Cause::Signal { number, code, address } => writeln!(to, "signal {number} {code} {address}"),
        Cause::MpiAbort { code } => writeln!(to, "mpi-abort {code}"),
        Cause::FortranError { code } => writeln!(to, "fortran {code}"),
        Cause::Exit { code } => writeln!(to, "exit {code}"),
        Cause::Exception => writeln!(to, "exception"),
        Cause::StackOverflow { limit, needed, is_main } => {
            writeln!(to, "stack {limit} {needed} {is_main}")
        }
    }?;
    to.write_all(message)?;
    to.write_all(b"\0")
}

/// `None` until the rank has crashed and has written all of its record.
pub fn read_crash(rank_dir: &Path) -> Option<Crash> {
    parse(&String::from_utf8_lossy(&std::fs::read(rank_dir.join(CRASH_FILE)).ok()?))
}

fn parse(record: &str) -> Option<Crash> {
    let (head, message) = record.strip_suffix('\0')?.split_once('\n')?;
    let words: Vec<&str> = head.split(' ').collect();
    let cause = match words.get(2..)? {
        ["signal", number, code, address] => Cause::Signal {
            number: number.parse().ok()?,
            code: code.parse().ok()?,
            address: address.parse().ok()?,
        },
        ["mpi-abort", code] => Cause::MpiAbort { code: code.parse().ok()? },
        ["fortran", code] => Cause::FortranError { code: code.parse().ok()? },
        ["exit", code] => Cause::Exit { code: code.parse().ok()? },
        ["exception"] => Cause::Exception,
        ["stack", limit, needed, is_main] => Cause::StackOverflow {
            limit: limit.parse().ok()?,
            needed: needed.parse().ok()?,
            is_main: is_main.parse().ok()?,
        },
        _ => return None,
    };
    let message = message.trim().to_owned();
    Some(Crash { pid: words[0].parse().ok()?, tid: words[1].parse().ok()?, cause, message })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_record_is_read() {
        let cause = Cause::Signal { number: 6, code: -6, address: u64::MAX };
        let mut record = Vec::new();
        write_crash(&mut record, 7, 8, cause, b"two\nlines\n").unwrap();
        let record = String::from_utf8(record).unwrap();
        assert_eq!(
            parse(&record),
            Some(Crash { pid: 7, tid: 8, cause, message: "two\nlines".into() })
        );
        assert!((0..record.len()).all(|length| parse(&record[..length]).is_none()));
    }

    #[test]
    fn fuzz_crashes() {
        let samples = ["7 8 signal 11 1 4096\nwords\0", "7 8 mpi-abort 2\n\0"];
        haloscope_fuzz::text(&samples, parse);
    }
}
