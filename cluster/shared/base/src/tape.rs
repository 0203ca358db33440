//! What a rank records so that a second run can repeat it.
//!
//! A tape is a few *tracks*, each a file in the rank's folder: a [`Header`], then numbers of varying
//! length. Every run writes its own. A second run also has the first one's, as its *script*.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytemuck::{Pod, Zeroable};

/// The folder of the scripts, with one inside for each rank. Unset, nothing is recorded.
pub const VARIABLE: &str = "HALOSCOPE_TAPE";
/// Starts the name of each track.
pub const PREFIX: &str = "track-";
/// The track of the GPU blocks that ran in step. That is the debugger's choice, and not the program's.
pub const STEPS: &str = "steps";
/// The tracks by which two runs are compared, at MPI's calls and at passes.
pub const MARKS: [&str; 2] = ["calls", "passes"];
/// Those of what MPI's polls and waits have found, and of what its wildcards have matched.
pub const CHOICES: [&str; 2] = ["outcomes", "matches"];
/// In a rank's folder, once the script no longer holds.
pub const CUT_FILE: &str = "cut";
pub const LONGEST_TRACK: usize = 32 << 20;

/// The code of the finding that a second run has left the first.
pub const STRAYED: &str = "replay.strayed";
/// Its detail: `"course"` if it did something else, and `"values"` if it did the same to other values.
pub const HOW: &str = "in";

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Header {
    /// Of the numbers, in bytes.
    pub length: u64,
    /// How many polls have found nothing since the last number.
    pub idle: u64,
    /// Not 0 once there was no room for a number.
    pub is_full: u64,
    /// The agent sets it, with [`CUT_FILE`].
    pub is_cut: u64,
}

/// The header and the numbers of a track.
pub fn split(track: &[u8]) -> (Header, &[u8]) {
    let Some((header, rest)) = track.split_at_checked(size_of::<Header>()) else {
        return Default::default();
    };
    let header: Header = bytemuck::pod_read_unaligned(header);
    (header, rest.get(..header.length as usize).unwrap_or(rest))
}

fn names(rank_dir: &Path) -> impl Iterator<Item = String> {
    let all = fs::read_dir(rank_dir).into_iter().flatten().flatten();
    all.filter_map(|it| it.file_name().into_string().ok()).filter(|it| it.starts_with(PREFIX))
}

/// Each track of a rank by its name, without the room that it has not used.
pub fn tracks(rank_dir: &Path) -> impl Iterator<Item = (String, Vec<u8>)> {
    names(rank_dir).filter_map(|name| {
        let mut track = fs::read(rank_dir.join(&name)).ok()?;
        track.truncate(size_of::<Header>() + split(&track).1.len());
        Some((name, track))
    })
}

/// From here on the rank makes its own choices.
pub fn cut(rank_dir: &Path) -> io::Result<()> {
    File::create(rank_dir.join(CUT_FILE))?;
    names(rank_dir).try_for_each(|name| {
        let track = File::options().write(true).open(rank_dir.join(name))?;
        track.write_all_at(&[1], std::mem::offset_of!(Header, is_cut) as u64)
    })
}
