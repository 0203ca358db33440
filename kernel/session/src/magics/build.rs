use std::path::PathBuf;

use anyhow::{Result, ensure};
use haloscope_host::Host;
use haloscope_report::{Block, Report};
use haloscope_toolchain::mpi::Flavour;
use haloscope_toolchain::{Choice, Gpu, Options, Project, Subject};

use super::Magic;
use crate::session::Session;

/// Build a program from sources, or a folder with Make, CMake or Cargo
///
/// `%build main.f90 kernels.hip -o app` picks the compilers and MPI wrappers, and orders Fortran modules.
/// `%build DIR [TARGET…] [VAR=value…]` runs the folder's own build system, and compiles anew if the options,
/// variables or Makefile have changed. The default build is debuggable and checked. Compiler flags such as
/// `-D`, `-I`, `-l`, `-O`, `-f…`, `-W…` and `-std=` pass through, as does anything after `--`.
#[derive(clap::Parser)]
#[command(name = "build")]
pub struct Build {
    /// Source files, or a folder followed by targets and variables
    #[arg(required = true, value_name = "SOURCE|DIR")]
    inputs: Vec<PathBuf>,
    /// The program's name; by default the first source's, without its ending
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// The GPU to build for: `virtual`, `amd` or `nvidia`; by default this machine's, if its compiler is there
    #[arg(long, value_name = "KIND")]
    gpu: Option<Gpu>,
    /// The GPU architecture, such as `gfx942`
    #[arg(long)]
    arch: Option<String>,
    /// The MPI to build with: `openmpi` or `mpich`
    #[arg(long, value_name = "NAME")]
    mpi: Option<Flavour>,
    /// Optimise, and leave out history and the virtual GPU's checks
    #[arg(long)]
    release: bool,
    /// Leave out history, and with it `%why` and the checks of values
    #[arg(long)]
    no_check: bool,
    /// Compile SYCL kernels for the CPU ahead of time, and not at their first launch
    #[arg(long)]
    aot: bool,
    /// Build OpenMP code so that %run finds its data races, with Archer
    #[arg(long)]
    races: bool,
    /// How many jobs the folder's build system may run at once
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    jobs: Option<u32>,
    #[command(flatten)]
    flags: CompilerFlags,
}

/// Each is the rest of a flag that starts with that letter.
#[derive(clap::Args)]
struct CompilerFlags {
    #[arg(short = 'D', hide = true)]
    define: Vec<String>,
    #[arg(short = 'I', hide = true)]
    include: Vec<String>,
    #[arg(short = 'L', hide = true)]
    library_folder: Vec<String>,
    #[arg(short = 'l', hide = true)]
    library: Vec<String>,
    #[arg(short = 'O', hide = true)]
    optimise: Vec<String>,
    #[arg(short = 'f', hide = true)]
    feature: Vec<String>,
    #[arg(short = 'm', hide = true)]
    machine: Vec<String>,
    #[arg(short = 'W', hide = true)]
    warning: Vec<String>,
    #[arg(short = 's', hide = true)]
    standard: Vec<String>,
    #[arg(short = 'p', hide = true)]
    pthread: Vec<String>,
    /// Always on.
    #[arg(short = 'g', hide = true)]
    debug: bool,
    /// Further flags for the compilers
    #[arg(last = true, value_name = "FLAG")]
    others: Vec<String>,
}

impl CompilerFlags {
    fn words(self) -> Vec<String> {
        let lists = [
            ('D', self.define),
            ('I', self.include),
            ('L', self.library_folder),
            ('l', self.library),
            ('O', self.optimise),
            ('f', self.feature),
            ('m', self.machine),
            ('W', self.warning),
            ('s', self.standard),
            ('p', self.pthread),
        ];
        let flags = lists.into_iter().flat_map(|(letter, rests)| {
            rests.into_iter().map(move |rest| format!("-{letter}{rest}"))
        });
        flags.chain(self.others).collect()
    }
}

impl Magic for Build {
    fn run(self, session: &mut Session) -> Result<Report> {
        let named = self.gpu;
        let mut options = Options {
            arch: self.arch.clone(),
            mpi: self.mpi,
            release: self.release,
            no_check: self.no_check,
            ahead_of_time: self.aot,
            races: self.races,
            ..Options::default()
        };
        let subject = self.subject(&session.host)?;
        let choice = Choice::for_build(named, &subject, &session.host)?;
        options.gpu = choice.gpu;
        let mut report =
            session.builds.build(&subject, &options, &session.host, &session.output)?;
        report.blocks.extend(choice.note.map(Block::Note));
        Ok(report.field("gpu", choice.gpu.name()))
    }
}

impl Build {
    fn subject(self, host: &Host) -> Result<Subject> {
        let flags = self.flags.words();
        if !host.path(&self.inputs[0]).is_dir() {
            return Ok(Subject::Sources { files: self.inputs, output: self.output, flags });
        }
        ensure!(
            flags.is_empty() && self.output.is_none(),
            "a folder's own build system sets flags and names. Pass it a variable, as in `%build . CFLAGS=-DFAST`."
        );
        let words = self.inputs[1..].iter().map(|word| word.display().to_string());
        let (variables, targets) = words.partition(|word| word.contains('='));
        Ok(Subject::Project(Project {
            folder: self.inputs[0].clone(),
            targets,
            variables,
            jobs: self.jobs,
        }))
    }
}
