//! The threads of a rank: the host's, and those of a running GPU kernel.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use haloscope_base::Location;
use serde::{Deserialize, Serialize};

use crate::Frame;

/// The size of a grid or a block: x, y and z.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Extent(pub [u32; 3]);

/// A block or a thread as the user names it: by its linear index, or as `x,y` or `x,y,z`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Index(pub Vec<u64>);

impl Extent {
    pub fn count(self) -> u64 {
        self.0.iter().map(|&size| u64::from(size)).product()
    }

    /// With x varying fastest. `None` if it lies outside.
    pub fn linear(self, index: &Index) -> Option<u64> {
        if let [linear] = index.0[..] {
            return (linear < self.count()).then_some(linear);
        }
        let mut axes = index.0.iter().zip(self.0.map(u64::from)).rev();
        axes.try_fold(0, |outer, (&at, size)| (at < size).then(|| outer * size + at))
    }

    pub fn coordinates(self, linear: u64) -> [u32; 3] {
        let [x, y, _] = self.0.map(|size| u64::from(size.max(1)));
        [linear % x, linear / x % y, linear / x / y].map(|at| at as u32)
    }

    /// With as many coordinates as there are axes.
    pub fn index(self, linear: u64) -> Index {
        Index(self.coordinates(linear)[..self.axes()].iter().map(|&at| at.into()).collect())
    }

    fn axes(self) -> usize {
        self.0.iter().rposition(|&size| size > 1).map_or(1, |last| last + 1)
    }
}

impl fmt::Display for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.map(|size| size.to_string())[..self.axes()].join(" × "))
    }
}

impl fmt::Display for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(u64::to_string).collect::<Vec<_>>().join(","))
    }
}

impl From<[u32; 3]> for Index {
    fn from(coordinates: [u32; 3]) -> Index {
        Index(coordinates.map(u64::from).into())
    }
}

impl FromStr for Index {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.trim_matches(['(', ')']).split(',').map(|part| part.trim().parse().ok());
        let parts = parts.collect::<Option<Vec<u64>>>().filter(|parts| parts.len() <= 3);
        parts.map(Index).ok_or_else(|| "write a number, or x,y or x,y,z".to_owned())
    }
}

/// The running launch, and the thread in focus.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct GpuPlace {
    pub kernel: String,
    pub device: u32,
    pub grid: Extent,
    pub block_size: Extent,
    pub wavefront_size: u32,
    pub block: u64,
    pub thread: u32,
}

impl GpuPlace {
    /// As CUDA Fortran counts them, and as its findings do.
    pub fn in_fortran(&self) -> String {
        let from_one = |Index(at)| Index(at.iter().map(|index| index + 1).collect());
        let block = from_one(self.grid.index(self.block));
        format!(
            "blockIdx {block}, threadIdx {}",
            from_one(self.block_size.index(self.thread.into()))
        )
    }

    pub fn wavefronts_per_block(&self) -> u64 {
        self.block_size.count().div_ceil(self.wavefront_size.into())
    }
}

impl fmt::Display for GpuPlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "block {}, thread {} (wavefront {}, lane {})",
            self.grid.index(self.block),
            self.block_size.index(self.thread.into()),
            self.thread / self.wavefront_size,
            self.thread % self.wavefront_size
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum LaneState {
    NotStarted,
    Active,
    /// Its wavefront is in a branch that it did not take.
    Masked,
    AtBarrier,
    Finished,
}

/// One thread of the running block.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Lane {
    pub state: LaneState,
    /// The line that it runs next.
    pub location: Option<Location>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HostThread {
    /// Its innermost frame of the user's. A thread of MPI's or OpenMP's own has none.
    pub frame: Option<Frame>,
    pub in_focus: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Threads {
    /// The first is the main thread.
    pub host: Vec<HostThread>,
    pub gpu: Option<GpuPlace>,
    /// By linear index. Empty if the kernel was caught in full flight, not at a breakpoint.
    pub lanes: Vec<Lane>,
    /// On a real GPU, which runs many blocks at once.
    pub real: Option<Progress>,
}

/// How far a launch has come, in linear indices of blocks.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Progress {
    /// Those on the device, in rising order.
    pub resident: Vec<Range<u64>>,
    /// Any other below this has finished.
    pub begun: u64,
}

/// What a rank did about a request to focus on a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Focusing {
    Done,
    /// The block is still to come, and the rank is now running on to it.
    RunningOn,
    /// The block or thread has finished. The focus is as it was.
    Finished,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_index_is_linear_or_by_axis() {
        let extent = Extent([4, 3, 1]);
        let linear = |text: &str| extent.linear(&text.parse().unwrap());
        assert_eq!([linear("9"), linear("1,2"), linear("(1,2,0)")], [Some(9); 3]);
        assert_eq!([linear("12"), linear("4,0"), linear("0,0,1")], [None; 3]);
        assert_eq!(format!("{} of {extent}", extent.index(9)), "1,2 of 4 × 3");
        assert!(["", "x", "-1", "1,2,3,4"].iter().all(|text| text.parse::<Index>().is_err()));
    }
}
