//! The one reader of executables and libraries: their symbols, debug information and device code.

mod device;
mod file;
pub mod frames;
mod lines;
mod names;
pub mod places;
mod symbols;
pub mod types;
mod units;
pub mod variables;

pub use device::{DeviceCode, Vendor, has_cuda};
pub use file::{at_symbols, initial_bytes, section, section_extent, variable_extents};
pub use lines::Lines;
pub use names::Names;
pub use symbols::{Symbols, without};
pub use units::{source_files, unoptimised_code};
