use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::Result;
use haloscope_host::files;
use haloscope_job::{LaunchOptions, Start};
use haloscope_report::Report;
use haloscope_toolchain::{Gpu, Options, Subject};
use regex_lite::Regex;

use crate::magics::CellMagic;
use crate::session::Session;

const PROGRAM: &str = ".haloscope/cell";
/// All on the line of `%%mpi` itself, so that the file's lines are the cell's.
const OPENING: &str = "#[allow(unused_imports)] use mpi::traits::*; fn main() { \
    let universe = mpi::initialize().unwrap(); #[allow(unused)] let world = universe.world();";

/// Build the cell as a Rust program, and run it on some ranks
///
/// The body is a whole program with `fn main`, or statements that have `world` and the traits of the `mpi`
/// crate ready. `hip_sys` and `ndarray` are there if it names them, and `:dep` lines add other crates. In
/// reports and for `%break` the cell is `cell.rs`, with this magic as line 1. A panic stops its rank like a
/// crash.
#[derive(clap::Parser)]
#[command(name = "mpi", mut_arg("command", |arguments| {
    arguments.required(false).value_name("ARG").help("The program's arguments")
}))]
pub struct Mpi {
    /// Stop after `MPI_Init`, as `%debug` does
    #[arg(long)]
    debug: bool,
    /// A file of kernels to compile and link; may be repeated
    #[arg(long, value_name = "FILE")]
    hip: Vec<PathBuf>,
    /// The GPU to build for: `virtual`, `amd` or `nvidia`; by default this machine's, if its compiler is there
    #[arg(long, value_name = "KIND")]
    gpu: Option<Gpu>,
    /// The GPU architecture, such as `gfx942`
    #[arg(long)]
    arch: Option<String>,
    /// Optimise, and leave out the virtual GPU's checks
    #[arg(long)]
    release: bool,
    #[command(flatten)]
    launch: LaunchOptions,
}

impl CellMagic for Mpi {
    fn run(mut self, body: &str, session: &mut Session) -> Result<Report> {
        let source = PathBuf::from(format!("{PROGRAM}.rs"));
        let (path, text) = (session.host.path(&source), program(body));
        // Cargo goes by the time of a file.
        if files::read_text(&path).ok().as_ref() != Some(&text) {
            files::write(&path, text)?;
        }
        let files = std::iter::once(source).chain(self.hip).collect();
        let subject = Subject::Sources { files, output: Some(PROGRAM.into()), flags: Vec::new() };
        let options = Options {
            gpu: self.gpu.map_or_else(|| Gpu::usual(&session.host), Ok)?,
            arch: self.arch,
            mpi: self.launch.mpi,
            release: self.release,
            ..Options::default()
        };
        let warnings =
            session.builds.build(&subject, &options, &session.host, &session.output)?.findings;
        session.show(Report::default().findings(warnings));

        self.launch.command.insert(0, PROGRAM.into());
        session.launch(&self.launch, self.debug.then_some(Start::Stopped))
    }
}

fn program(body: &str) -> String {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [r"(?m)^[ \t]*(:dep )", r"(?m)^[^/\n]*\bfn\s+main\s*\("]
            .map(|pattern| Regex::new(pattern).expect("the patterns are valid"))
    });
    let [dependency, main] = &*PATTERNS;
    let body = dependency.replace_all(body.trim_end(), "//$1");
    match main.is_match(&body) {
        true => format!("// %%mpi\n{body}\n"),
        false => format!("{OPENING}\n{body}\n}}\n"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_body_starts_on_line_two_with_or_without_its_own_main() {
        let statements = program(":dep rand\n// no fn main() here\nf();");
        let lines: Vec<_> = statements.lines().collect();
        assert_eq!(lines, [OPENING, "//:dep rand", "// no fn main() here", "f();", "}"]);
        assert_eq!(program("pub fn main () {}"), "// %%mpi\npub fn main () {}\n");
    }
}
