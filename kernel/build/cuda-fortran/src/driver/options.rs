//! nvfortran's command line, in gfortran's words.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use crate::translate::Settings;

/// Flags with a plain counterpart.
const COUNTERPARTS: [(&str, &[&str]); 9] = [
    ("-fast", &["-O2"]),
    ("-O4", &["-O3"]),
    ("-mp", &["-fopenmp"]),
    ("-r8", &["-fdefault-real-8", "-fdefault-double-8"]),
    ("-i8", &["-fdefault-integer-8"]),
    ("-Mdclchk", &["-fimplicit-none"]),
    ("-Mrecursive", &["-frecursive"]),
    ("-byteswapio", &["-fconvert=swap"]),
    ("-c++libs", &["-lstdc++"]),
];
/// How the flags start that tune or describe NVIDIA's own code generation.
const IGNORED: [&str; 9] =
    ["-M", "-K", "-tp", "-ta=", "-gopt", "-traceback", "-r4", "-i4", "-nomp"];
const TAKE_A_VALUE: [&str; 6] = ["-I", "-D", "-U", "-L", "-l", "-Xlinker"];

#[derive(Debug, Default)]
pub struct Options {
    /// Sources, objects and linker flags, in their order.
    pub inputs: Vec<String>,
    pub flags: Vec<String>,
    pub output: Option<PathBuf>,
    pub module_folder: PathBuf,
    pub compile_only: bool,
    pub preprocess: bool,
    /// Whether `.f90` files are CUDA Fortran too.
    pub cuda: bool,
    pub version: bool,
    pub settings: Settings,
}

impl Options {
    pub fn parse(words: impl IntoIterator<Item = String>) -> Result<Options> {
        let mut options = Options { module_folder: ".".into(), ..Options::default() };
        let mut words = words.into_iter();
        while let Some(word) = words.next() {
            let mut value = || words.next().with_context(|| format!("`{word}` needs a value"));
            match word.as_str() {
                "-c" => options.compile_only = true,
                "-o" => options.output = Some(value()?.into()),
                "-module" | "-J" => options.module_folder = value()?.into(),
                "-Mpreprocess" | "-cpp" => options.preprocess = true,
                "--version" | "-V" => options.version = true,
                "-tp" => drop(value()?),
                flag if TAKE_A_VALUE.contains(&flag) => {
                    let joint = if flag == "-Xlinker" { "-Wl," } else { flag };
                    options.add(format!("{joint}{}", value()?))?;
                }
                _ => options.add(word)?,
            }
        }
        Ok(options)
    }

    fn add(&mut self, word: String) -> Result<()> {
        let (name, value) = word.split_once('=').unwrap_or((&word, ""));
        let starts = |starts: &[&str]| starts.iter().any(|start| word.starts_with(start));
        if ["-cudalib", "-Mcudalib", "-acc", "-stdpar"].contains(&name) {
            bail!("`{word}` needs nvfortran; the virtual GPU has only CUDA Fortran itself");
        } else if ["-cuda", "-Mcuda", "-gpu"].contains(&name) {
            self.cuda |= name != "-gpu";
            let has = |wanted| value.split([',', ':']).any(|part| part == wanted);
            self.settings.managed |= has("managed");
            self.settings.unified |= has("unified");
        } else if let Some((_, flags)) = COUNTERPARTS.iter().find(|(known, _)| *known == name) {
            flags.iter().try_for_each(|&flag| self.add(flag.into()))?;
        } else if let Some(folder) = word.strip_prefix("-J") {
            self.module_folder = folder.into();
        } else if !word.starts_with('-') || starts(&["-l", "-L", "-Wl,"]) {
            self.inputs.push(word);
        } else if !starts(&IGNORED) {
            self.flags.push(word);
        }
        Ok(())
    }

    /// Where included files and modules are looked for.
    pub fn search_path(&self, source: &Path) -> Vec<PathBuf> {
        let given = self.flags.iter().filter_map(|flag| flag.strip_prefix("-I")).map(PathBuf::from);
        let beside = source.parent().filter(|folder| !folder.as_os_str().is_empty());
        let first = [beside.unwrap_or(Path::new(".")), &self.module_folder, Path::new(".")];
        first.into_iter().map(PathBuf::from).chain(given).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Options> {
        Options::parse(line.split(' ').map(String::from))
    }

    #[test]
    fn a_makefiles_flags_are_understood() {
        let options =
            parse("-fast -Mcuda=cc80 -gpu=mem:managed -Minfo=all -mp=gpu -I x a.f90 -l m").unwrap();
        assert_eq!(options.flags, ["-O2", "-fopenmp", "-Ix"]);
        assert_eq!(options.inputs, ["a.f90", "-lm"]);
        assert!(options.cuda && options.settings.managed && !options.settings.unified);
        assert!(parse("-cudalib=cublas").unwrap_err().to_string().contains("needs nvfortran"));
    }

    #[test]
    fn fuzz_command_lines() {
        let samples = [
            "-cuda -gpu=cc80,managed -O3 -Mpreprocess -module m -I inc -Xlinker -s -c a.cuf -o a.o",
        ];
        haloscope_fuzz::text(&samples, parse);
    }
}
