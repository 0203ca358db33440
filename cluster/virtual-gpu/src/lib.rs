//! The virtual GPU's runtime: HIP's interface, on the host's processors.
//!
//! One lock covers everything, and a kernel runs to its end inside the call that launches it.
//! Only asynchronous copies wait until something depends on them. The order that streams and events
//! promise is tracked beside this, so that the checkers can tell what hardware would not guarantee.

mod api;
mod check;
mod error;
mod memory;
mod modules;
mod run;
mod runtime;
mod streams;
mod trace;
mod transfer;
