//! The debugger's part of a job.

use anyhow::Result;
use haloscope_toolchain::Host;
use haloscope_wire::debug::Notice;

use super::{Job, Plan};

pub struct State {}

pub fn prepare(_plan: &mut Plan, _host: &Host) -> Result<State> {
    Ok(State {})
}

pub fn absorb(_job: &mut Job, notice: Notice) {
    match notice {}
}
