//! `amdflang`, which is gfortran behind AMD's options.

use std::process::Command;

use anyhow::Result;

use crate::tools::succeeds;

/// They choose or tune a device.
const DROPPED: [&str; 6] = [
    "--offload-arch",
    "-fopenmp-targets",
    "-fopenmp-version",
    "-fopenmp-target-",
    "-fopenmp-assume",
    "--rocm-path",
];

pub fn run(arguments: &[String]) -> Result<bool> {
    let (mut command, mut rest) = (Command::new("gfortran"), arguments.iter());
    while let Some(argument) = rest.next() {
        match argument.as_str() {
            "-module-dir" => _ = command.arg("-J"),
            _ if argument.starts_with("-Xopenmp-target") => _ = rest.next(),
            _ if DROPPED.iter().any(|it| argument.starts_with(it)) => {}
            _ => _ = command.arg(argument),
        }
    }
    succeeds(command.args(["-foffload=disable", "-ffree-line-length-none"]))
}
