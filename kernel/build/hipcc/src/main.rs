//! Called by the scripts in the virtual GPU's `bin` folder, as `haloscope-hipcc ROOT TOOL ARG...`.

use std::path::Path;
use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments: Result<Vec<_>, _> =
        std::env::args_os().skip(1).map(|a| a.into_string()).collect();
    let (tool, result) = match arguments.as_deref() {
        Ok([root, tool, rest @ ..]) => {
            (&**tool, haloscope_hipcc::driver::run(Path::new(root), tool, rest))
        }
        Ok(_) => {
            ("haloscope-hipcc", Err(anyhow::anyhow!("run it as hipcc or nvcc, through %build")))
        }
        Err(bad) => ("hipcc", Err(anyhow::anyhow!("the argument {bad:?} is not UTF-8"))),
    };
    match result {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("{tool}: error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
