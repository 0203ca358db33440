//! The command line.

mod check;
mod diagnose;
mod doctor;
mod install;
mod lab;
mod run;
mod terminal;
mod verify;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Result;
use clap::Parser;
use haloscope_host::{Host, sweeper};
use haloscope_report::{Frontend, Output};
use haloscope_session::Session;

/// A Jupyter kernel for finding bugs in MPI and GPU programs
#[derive(Parser)]
#[command(name = "haloscope", version)]
enum Command {
    Install(install::Install),
    Doctor(doctor::Doctor),
    Run(run::Run),
    Check(check::Check),
    Diagnose(diagnose::Diagnose),
    Verify(verify::Verify),
    #[command(subcommand)]
    Lab(lab::Lab),
    /// Serve a Jupyter client; Jupyter itself runs this
    Kernel {
        connection_file: PathBuf,
    },
    /// Print the reference page of the magics
    #[command(hide = true)]
    Reference,
    /// Clear up after the process at the other end of standard input
    #[command(hide = true)]
    Sweep {
        prefix: String,
    },
}

pub fn main() -> ExitCode {
    let _sweeper = sweeper::employ("sweep");
    let passed = match Command::parse() {
        Command::Install(install) => install.run().map(|()| true),
        Command::Doctor(doctor) => doctor.run(),
        Command::Run(run) => run.run().map(|()| true),
        Command::Check(check) => check.run(),
        Command::Diagnose(diagnose) => diagnose.run(),
        Command::Verify(verify) => verify.run(),
        Command::Lab(lab) => lab.run(),
        Command::Kernel { connection_file } => interrupt_flag()
            .and_then(|flag| crate::jupyter::serve(&connection_file, flag))
            .map(|()| true),
        Command::Reference => {
            terminal::say(haloscope_session::magics::help::reference().trim_end());
            Ok(true)
        }
        Command::Sweep { prefix } => {
            sweeper::sweep(&prefix);
            Ok(true)
        }
    };
    match passed {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("haloscope: {error:#}");
            ExitCode::from(2)
        }
    }
}

/// Set by SIGINT, which then interrupts the running cell and not the process.
fn interrupt_flag() -> Result<Arc<AtomicBool>> {
    let flag = Arc::default();
    signal_hook::flag::register(signal_hook::consts::SIGINT, Arc::clone(&flag))?;
    Ok(flag)
}

fn session(frontend: Frontend) -> Result<Session> {
    let host = Host::current()?;
    let output = Output::new(frontend, interrupt_flag()?);
    output.begin_cell(&host.directory);
    Ok(haloscope_session::open(host, output))
}
