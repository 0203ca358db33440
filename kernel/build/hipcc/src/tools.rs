//! What each way of compiling needs.

use std::env;
use std::process::Command;

use anyhow::{Context, Result};

pub(crate) fn succeeds(command: &mut Command) -> Result<bool> {
    let status = command.status();
    Ok(status.with_context(|| format!("cannot run {}", command.get_program().display()))?.success())
}

pub(crate) fn setting(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
