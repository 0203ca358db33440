//! Adds the keeping of history to the assembly that gcc, gfortran or clang has made at `-O0`.
//!
//! Assembly is where all of those meet, and where every local is still in memory. It is assembled
//! once with a label on each instruction, so that what an instruction does comes from a decoder and
//! what a frame holds from the debug information. The text is then only added to: a mistake about an
//! instruction can cost a trail, and cannot change a result. The exception is [`guards`].

mod calls;
mod code;
mod flow;
mod function;
mod guards;
mod listing;
mod repeats;
mod slots;
mod ticks;
mod weave;

use std::collections::HashSet;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use haloscope_binary::variables::Module;

use code::Edits;
use function::Function;
use listing::Listing;

pub const EXECUTABLE: &str = "haloscope-instrument";
/// A store to this variable says that the operation before it must not overflow.
pub const SIGNED_MARK: &str = "__haloscope_signed";
/// What instrumented code needs of any compiler: room to push, and frames that can be walked.
pub const FLAGS: [&str; 2] = ["-mno-red-zone", "-fno-omit-frame-pointer"];

#[derive(Clone, Copy, Debug, Default)]
pub struct Unit {
    pub is_fortran: bool,
    /// Code for the virtual GPU.
    pub is_device: bool,
    /// Whether the compiler has added checks at our wish, which must not end the program.
    pub has_guards: bool,
}

pub fn is_wanted() -> bool {
    std::env::var_os(haloscope_trail::BUILD_VARIABLE).is_some_and(|it| !it.is_empty())
}

/// Whether code that is compiled with these flags can have history.
pub fn suits(flags: &[impl AsRef<str>]) -> bool {
    const RIVALS: [&str; 8] = [
        "-fsanitize=",
        "-flto",
        "-m32",
        "-mx32",
        "-masm=",
        "-mcmodel=large",
        "-fsplit-stack",
        "-gsplit",
    ];
    let mut flags = flags.iter().map(AsRef::as_ref);
    !flags.clone().any(|flag| RIVALS.iter().any(|rival| flag.starts_with(rival)))
        && flags.rfind(|flag| flag.starts_with("-O")).is_none_or(|level| level == "-O0")
}

/// `compiler` is one that can assemble the text. After an error the source must be compiled again
/// without guards.
pub fn instrument(text: &str, unit: Unit, compiler: &Path) -> Result<String> {
    let listing = Listing::read(text);
    if listing.functions.is_empty() {
        return Ok(text.to_owned());
    }
    let folder = tempfile::tempdir()?;
    let object = folder.path().join("labelled.o");
    assemble(&listing.labelled(), compiler, &object)?;
    let decoded = function::decode(&object).context("its object cannot be read")?;
    let mut frames = Module::load(&object).map(|it| it.frames()).unwrap_or_default();
    let read = |text| Function::new(text, &listing, &decoded, &mut frames);
    let functions = listing.functions.iter().map(read).collect::<Result<Vec<_>>>()?;
    let own: HashSet<&str> =
        functions.iter().filter(|it| it.frame.is_some()).map(|it| it.text.name).collect();
    let mut edits = Edits::default();
    for mut function in functions {
        let guards = guards::find(&mut function, &listing, unit)?;
        weave::weave(&function, &guards, &listing, &own, unit, &mut edits);
    }
    for &line in &listing.resumptions {
        edits.replace(line, format!("{} is_stmt 1\n", listing::code_of(listing.lines[line])));
    }
    if unit.has_guards {
        guards::spare_the_library(&listing, &mut edits);
    }
    Ok(edits.apply(&listing.lines))
}

pub fn assemble(text: &str, compiler: &Path, object: &Path) -> Result<()> {
    let source = tempfile::Builder::new().suffix(".s").tempfile()?;
    std::fs::write(&source, text)?;
    let output =
        Command::new(compiler).arg("-c").arg(source.path()).arg("-o").arg(object).output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{}", Vec::from_iter(said.lines().take(3)).join(" "));
    Ok(())
}
