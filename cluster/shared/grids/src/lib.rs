//! Pure logic on arrays that are spread over ranks. Nothing here does I/O.
//!
//! Every grid has three axes, x first; a grid of fewer dimensions is one cell thick in the others.
//! A cell is named by its global index, in the program's own numbering. A ghost cell has the index
//! that continues its block's, so across a periodic edge it lies outside the domain.

mod bins;
mod decomposition;
mod difference;
pub mod exchanges;
pub mod expression;
pub mod halo;
mod infer;
mod patch;
mod region;
pub mod rules;
mod side;
mod storage;
mod summary;
pub mod task;
#[cfg(test)]
mod testing;

pub use bins::Bins;
pub use decomposition::{BAD_GRID, Block, BlockId, Decomposition};
pub use difference::Difference;
pub use infer::{Cartesian, Inference, Placement, Stated, infer};
pub use patch::{Element, Number, Patch};
pub use region::{AXES, Index, Region, axis_named, written};
pub use storage::{Bounds, Boxes, Declared, Fit, Home, Notation, Pointed};
pub use summary::{Spot, Summary, Tally};
