//! The record of MPI calls that a rank shares with its node's agent.

pub mod hold;
pub mod settings;
