//! The program that a command line is about. A script, `env`, `taskset` or `timeout` may start it.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use haloscope_base::whose::is_installed;
use haloscope_binary::Symbols;
use haloscope_host::Host;
use haloscope_toolchain::product;

/// How many scripts may lie between the command and the program.
const DEEPEST: u32 = 3;
const LONGEST_SCRIPT: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub struct Executable {
    pub path: PathBuf,
    pub symbols: Symbols,
}

impl Executable {
    /// `None` where no word of the command, or of its scripts, names one. The ranks then find it
    /// themselves, and only what must be known beforehand is guessed.
    pub fn behind(first: &Path, arguments: &[String], host: &Host) -> Option<Executable> {
        let mut found = Vec::new();
        gather(first, DEEPEST, host, &mut found);
        if found.first().is_some_and(|it| it.path == first) {
            return found.into_iter().next();
        }
        arguments
            .iter()
            .for_each(|text| gather_in(text, &host.directory, DEEPEST, host, &mut found));
        // One that only prepares the input comes before the one that matters.
        let uses_mpi = found.iter().position(|it| it.symbols.starts_mpi());
        uses_mpi.or(found.len().checked_sub(1)).map(|place| found.swap_remove(place))
    }
}

fn gather(path: &Path, depth: u32, host: &Host, found: &mut Vec<Executable>) {
    match Symbols::of(path) {
        Some(symbols) if product::is_program(path) => {
            let is_tool = path.canonicalize().is_ok_and(|real| is_installed(&real));
            let is_wanted = !is_tool || symbols.starts_mpi();
            found.extend(is_wanted.then(|| Executable { path: path.to_owned(), symbols }));
        }
        None if depth > 0 && !is_installed(path) => {
            let start = start_of(path, LONGEST_SCRIPT);
            if start.starts_with(b"#!") || path.extension().is_some_and(|it| it == "sh") {
                let script = String::from_utf8_lossy(&start);
                let lines = script.lines().filter(|line| !line.trim_start().starts_with('#'));
                let folder = path.parent().unwrap_or(path);
                lines.for_each(|line| gather_in(line, folder, depth - 1, host, found));
            }
        }
        _ => {}
    }
}

/// Among the words of some shell code, which stands in a file of `folder`.
fn gather_in(code: &str, folder: &Path, depth: u32, host: &Host, found: &mut Vec<Executable>) {
    let whole = std::iter::once(code);
    let words = code.split(|it: char| it.is_whitespace() || "\"'`;|&=(){}<>".contains(it));
    for word in whole.chain(words).filter(|word| !word.is_empty() && !word.starts_with('-')) {
        // Such as `$HERE/build/app`.
        let rest = word.split_once('/').map_or(word, |(_, rest)| rest);
        let places = [host.path(word), folder.join(word), folder.join(rest), host.path(rest)];
        let path = places.into_iter().find(|it| it.is_file()).or_else(|| host.find(word));
        if let Some(path) = path.map(|it| haloscope_base::files::tidy(&it))
            && found.iter().all(|known| known.path != path)
        {
            gather(&path, depth, host, found);
        }
    }
}

/// Whether a command starts Python: by its name, through a tool such as `env`, or by a script's first line.
pub fn runs_python(first: &Path, command: &[String]) -> bool {
    let start = start_of(first, 256);
    let start = String::from_utf8_lossy(&start);
    let line = start.lines().next().and_then(|it| it.strip_prefix("#!")).unwrap_or_default();
    let named = command.iter().take(if is_installed(first) { usize::MAX } else { 1 });
    named
        .map(String::as_str)
        .chain(line.split_whitespace())
        .any(haloscope_base::python::is_interpreter)
}

/// Empty for a program that cannot be read, which need not be.
fn start_of(path: &Path, length: u64) -> Vec<u8> {
    let mut start = Vec::new();
    let _ = std::fs::File::open(path).and_then(|file| file.take(length).read_to_end(&mut start));
    start
}

/// A command's first word: in the current folder, or else on `PATH`.
pub fn find(name: &str, host: &Host) -> Result<PathBuf> {
    let here = host.path(name);
    match here.metadata() {
        Ok(file) if file.is_file() && file.permissions().mode() & 0o111 != 0 => {
            check_script(name, &here).map(|()| here)
        }
        Ok(file) if file.is_file() => bail!(
            "{name} is not a program. If it is a source file, `%build {name}` makes one; a script needs `!chmod +x {name}`."
        ),
        _ => host.find(name).with_context(|| {
            format!(
                "there is no program {name} in {}{}. Build it first with %build.",
                host.directory.display(),
                haloscope_host::text::other_case(&here)
            )
        }),
    }
}

/// Linux would blame a missing interpreter.
fn check_script(name: &str, path: &Path) -> Result<()> {
    let start = start_of(path, 256);
    let first = start.split(|&byte| byte == b'\n').next().unwrap_or_default();
    if first.starts_with("\u{feff}#!".as_bytes())
        || (first.starts_with(b"#!") && first.ends_with(b"\r"))
    {
        bail!(
            "{name} has Windows line endings or a byte-order mark, which a script cannot have. Save it as UTF-8 with LF, or run `!dos2unix {name}`."
        );
    }
    Ok(())
}
