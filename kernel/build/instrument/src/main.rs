//! Given to gcc and gfortran as `-wrapper`, so that it is called with each step of their work.

mod unified;

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use haloscope_instrument::{FLAGS, Unit, instrument, is_wanted, suits};

const OVERFLOW: [&str; 2] =
    ["-fsanitize=signed-integer-overflow", "-fsanitize-undefined-trap-on-error"];

fn main() -> ExitCode {
    let words: Vec<OsString> = std::env::args_os().skip(1).collect();
    let Some((program, arguments)) = words.split_first() else {
        eprintln!(
            "haloscope-instrument: %build gives this to the compilers; it is not run by hand"
        );
        return ExitCode::FAILURE;
    };
    let mut arguments = arguments.to_vec();
    let outcome = unified::hide(&mut arguments).and_then(|copy| {
        let has_compiled = run(program, &arguments, copy.is_some())?;
        let output =
            arguments.iter().rposition(|it| it == "-o").and_then(|at| arguments.get(at + 1));
        if let Some(output) =
            output.filter(|_| has_compiled && copy.is_some() && !arguments.contains(&"-E".into()))
        {
            let output = if output == "-" { "/dev/stdout".as_ref() } else { output.as_os_str() };
            std::fs::OpenOptions::new()
                .append(true)
                .open(output)?
                .write_all(unified::mark().as_bytes())?;
        }
        Ok(has_compiled)
    });
    match outcome {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("haloscope-instrument: cannot run {}: {error}", program.display());
            ExitCode::FAILURE
        }
    }
}

/// Whether the step succeeded. Unless it `must_return`, this process may become it.
fn run(program: &OsString, arguments: &[OsString], must_return: bool) -> Result<bool> {
    let flags = Vec::from_iter(arguments.iter().map(|it| it.to_string_lossy()));
    let step = Path::new(program).file_name().unwrap_or_default();
    let has = |start: &str| flags.iter().any(|flag| flag.starts_with(start));
    let makes_code = !flags.iter().any(|flag| ["-E", "-fsyntax-only"].contains(&&**flag))
        && !has("--output-pch");
    let output = flags.iter().rposition(|flag| flag == "-o").filter(|at| at + 1 < flags.len());
    let is_compiler = ["cc1", "cc1plus", "f951"].iter().any(|name| step == *name);
    // Standard input could not be read a second time.
    let has_file =
        flags.iter().enumerate().all(|(at, it)| it != "-" || output == at.checked_sub(1));
    if let Some(at) = output
        && is_compiler
        && makes_code
        && has_file
        && is_wanted()
        && suits(&flags)
    {
        let is_fortran = step == "f951";
        let checks_itself = has("-fcheck") || has("-fbounds-check") || has("-ftrapv");
        let compiler = Compiler { program, arguments, output: at + 1, is_fortran };
        let mut outcome = compiler.run(!checks_itself);
        if outcome.is_err() && !checks_itself {
            outcome = compiler.run(false);
        }
        match outcome {
            Ok(true) => return Ok(true),
            // The errors are to be those of the user's own command.
            Ok(false) => {}
            Err(error) => eprintln!("haloscope: this file will have no history: {error:#}"),
        }
    }
    let mut command = Command::new(program);
    command.args(arguments);
    if must_return { Ok(command.status()?.success()) } else { Err(command.exec().into()) }
}

struct Compiler<'a> {
    program: &'a OsString,
    arguments: &'a [OsString],
    /// Which of them names the assembly.
    output: usize,
    is_fortran: bool,
}

impl Compiler<'_> {
    /// Whether the source compiled.
    fn run(&self, has_guards: bool) -> Result<bool> {
        let mut arguments = self.arguments.to_vec();
        // Through a file, so that what the build has read is seen to flow into its product.
        let plain = tempfile::Builder::new().suffix(".s").tempfile()?;
        let target = std::mem::replace(&mut arguments[self.output], plain.path().into());
        let mut command = Command::new(self.program);
        command.args(arguments).args(FLAGS).args(["-ffixed-r10", "-ffixed-r11"]);
        command.args(OVERFLOW.iter().filter(|_| has_guards));
        command.args((has_guards && self.is_fortran).then_some("-fcheck=bounds"));
        let compiled = command.output()?;
        if !compiled.status.success() {
            return Ok(false);
        }
        let driver = std::env::var_os("COLLECT_GCC").context("gcc has not said where it is")?;
        let unit = Unit { is_fortran: self.is_fortran, has_guards, is_device: false };
        let text = instrument(&std::fs::read_to_string(&plain)?, unit, driver.as_ref())?;
        match target == "-" {
            true => std::io::stdout().write_all(text.as_bytes())?,
            false => std::fs::write(target, text)?,
        }
        std::io::stdout().write_all(&compiled.stdout)?;
        std::io::stderr().write_all(&compiled.stderr)?;
        Ok(true)
    }
}
