//! The environment variables that steer the tracer.

/// The C layer's path. Without it the tracer only reports the world and holds the rank.
pub const LAYER: &str = "HALOSCOPE_MPI_LAYER";
/// The libraries that the layer links, separated by colons. It fits no other MPI.
pub const LAYER_NEEDS: &str = "HALOSCOPE_MPI_LAYER_NEEDS";
/// Set to make standard sends synchronous and collectives synchronising.
pub const STRICT: &str = "HALOSCOPE_MPI_STRICT";
/// Set to follow calls without judging them.
pub const FOLLOW_ONLY: &str = "HALOSCOPE_MPI_FOLLOW_ONLY";
/// Set to hold the rank after `MPI_Init`.
pub const HOLD: &str = "HALOSCOPE_HOLD";
