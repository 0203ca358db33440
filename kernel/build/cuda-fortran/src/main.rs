//! `nvfortran`, as the virtual GPU has it.

use std::env;
use std::process::ExitCode;

use anyhow::{Context, Result};
use haloscope_cuda_fortran::driver;

fn compile() -> Result<()> {
    let checked = env::var_os("HALOSCOPE_BUILD").is_none_or(|kind| kind != "release");
    let words = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let executable = env::current_exe()?;
    let installation = executable.parent().context("the compiler is in no folder")?;
    driver::run(words.collect(), checked, &haloscope_host::cache::of_user()?, installation)
}

fn main() -> ExitCode {
    let Err(error) = compile() else { return ExitCode::SUCCESS };
    if !error.is::<driver::Failed>() {
        eprintln!("nvfortran: error: {error:#}");
    }
    ExitCode::FAILURE
}
