//! Reads the command lines of `hipcc` and `nvcc`.

use std::path::Path;

use anyhow::{Context, Result, bail};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Goal {
    #[default]
    Link,
    Objects,
    /// Preprocessed text, dependencies, assembly or just diagnostics, all of the host code.
    Text,
    /// nvcc's device link, which has nothing to do here.
    EmptyObject,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Input {
    /// With the language that `-x` gave it.
    Source(String, Language),
    /// An object, a library or an option, whose order matters.
    Linker(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Language {
    Gpu,
    Host(String),
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct CommandLine {
    pub goal: Goal,
    pub output: Option<String>,
    pub inputs: Vec<Input>,
    /// For every use of clang.
    pub flags: Vec<String>,
    /// For the host's code alone.
    pub host_flags: Vec<String>,
    /// `-MD` and its kin.
    pub dependency_flags: Vec<String>,
    pub optimisation: Option<String>,
    pub targets: Vec<String>,
    pub relocatable: bool,
    /// OpenMP's regions are for a device.
    pub offloads: bool,
}

/// Options whose value is the next argument.
const WITH_VALUE: &str = "-I -D -U -include -imacros -isystem -iquote -idirafter -isysroot -Xclang \
    -mllvm -Xpreprocessor --sysroot -target";
/// Options that mean nothing without a GPU, or that the kind of build overrules.
const IGNORED: &str = "-G --device-debug -lineinfo --generate-line-info --hip-link -m64 \
    --expt-extended-lambda -expt-extended-lambda --extended-lambda -extended-lambda \
    --expt-relaxed-constexpr -expt-relaxed-constexpr -forward-unknown-to-host-compiler \
    --forward-unknown-to-host-compiler -use_fast_math --use_fast_math -Wno-deprecated-gpu-targets \
    -munsafe-fp-atomics -mno-unsafe-fp-atomics -mcumode -mno-cumode -fno-gpu-rdc -nogpulib \
    -res-usage --resource-usage -keep --keep -save-temps --save-temps -gsplit-dwarf -g0 -s \
    --rtlib=compiler-rt -fdebug-info-for-profiling -gline-tables-only -unwindlib=libgcc -fno-fat-lto-objects --offload-compress -restrict \
    --restrict -allow-unsupported-compiler";
/// The same, with a value after `=` or in the next argument.
const IGNORED_WITH_VALUE: &str = "-Xptxas --ptxas-options -Xnvlink -Xcudafe -Xfatbin -ccbin \
    --compiler-bindir -maxrregcount --maxrregcount -cudart --cudart -code --gpu-code -ftz --ftz \
    -prec-div --prec-div -prec-sqrt --prec-sqrt -fmad --fmad --rocm-path --hip-path \
    --rocm-device-lib-path --hip-device-lib-path -mcode-object-version -Xoffload-linker --threads \
    -diag-suppress --diag-suppress";
/// Options that ask for a GPU's own machine code.
const REFUSED: &str = "--genco -ptx --ptx -cubin --cubin -fatbin --fatbin --cuda-device-only \
    --offload-device-only --hipstdpar";

fn listed(list: &str, option: &str) -> bool {
    list.split_whitespace().any(|known| known == option)
}

fn language_of(path: &str, is_cpp_plain: bool) -> Option<Language> {
    let is_cpp = haloscope_base::Language::of(path) == Some(haloscope_base::Language::Cpp);
    Some(match Path::new(path).extension()?.to_str()? {
        "hip" | "cu" => Language::Gpu,
        _ if is_cpp && is_cpp_plain => Language::Host("c++".into()),
        _ if is_cpp => Language::Gpu,
        "c" => Language::Host("c".into()),
        _ => return None,
    })
}

/// Replaces each `@FILE` by the arguments in that file.
fn expand(arguments: &[String]) -> Result<Vec<String>> {
    let expanded = |argument: &String| match argument.strip_prefix('@') {
        None => Ok(vec![argument.clone()]),
        Some(path) => {
            let text =
                std::fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
            shell_words::split(&text.replace(['\r', '\u{feff}'], ""))
                .with_context(|| format!("{path} has an open quote"))
        }
    };
    Ok(arguments.iter().map(expanded).collect::<Result<Vec<_>>>()?.concat())
}

impl CommandLine {
    /// Unlike hipcc, clang takes C++ for OpenMP's device when it is given both `-fopenmp` and a target.
    pub fn parse_clang(arguments: &[String]) -> Result<CommandLine> {
        let mut rest = expand(arguments)?;
        let has = |start: &str| rest.iter().any(|it| it.starts_with(start));
        if !(has("-fopenmp-targets") || has("-fopenmp") && has("--offload-arch")) {
            return CommandLine::parse(arguments, false);
        }
        while let Some(at) = rest.iter().position(|it| it.starts_with("-Xopenmp-target")) {
            rest.drain(at..rest.len().min(at + 2));
        }
        rest.retain(|it| !it.starts_with("-fopenmp-targets"));
        CommandLine { offloads: true, ..CommandLine::default() }.read(&rest, false)
    }

    pub fn parse(arguments: &[String], nvcc: bool) -> Result<CommandLine> {
        CommandLine::default().read(arguments, nvcc)
    }

    fn read(self, arguments: &[String], nvcc: bool) -> Result<CommandLine> {
        let mut line = self;
        let mut language = None;
        let mut rest = expand(arguments)?.into_iter();
        while let Some(argument) = rest.next() {
            if argument == "-" || !argument.starts_with('-') {
                let is_binary = [".o", ".a", ".so"].iter().any(|end| argument.ends_with(end));
                let chosen = language.clone().filter(|_| !is_binary);
                line.inputs.push(
                    match chosen.or_else(|| language_of(&argument, nvcc || line.offloads)) {
                        Some(language) => Input::Source(argument, language),
                        None => Input::Linker(argument),
                    },
                );
            } else if let Some(attached) =
                argument.strip_prefix("-x").or(argument.strip_prefix("--x"))
            {
                let name = if attached.is_empty() { rest.next() } else { Some(attached.into()) };
                language = match name.context("-x needs a language")?.trim_start_matches('=') {
                    "none" => None,
                    "hip" | "cu" | "cuda" => Some(Language::Gpu),
                    other => Some(Language::Host(other.into())),
                };
            } else {
                line.option(&argument, nvcc, &mut rest)?;
            }
        }
        Ok(line)
    }

    fn option(
        &mut self,
        whole: &str,
        nvcc: bool,
        rest: &mut dyn Iterator<Item = String>,
    ) -> Result<()> {
        let (name, attached) = whole.split_once('=').map_or((whole, None), |(n, v)| (n, Some(v)));
        let mut value = || {
            let value = attached.map(String::from).or_else(|| rest.next());
            value.with_context(|| format!("{name} needs a value"))
        };
        let list = |text: String| -> Vec<String> {
            text.split([',', ' ']).filter(|item| !item.is_empty()).map(String::from).collect()
        };
        let for_linker = |word: String| [Input::Linker("-Xlinker".into()), Input::Linker(word)];
        match name {
            _ if listed(IGNORED, whole) || name == "-flto" || name == "-Rpass-analysis" => {}
            _ if listed(IGNORED_WITH_VALUE, name) => drop(value()?),
            "-fopenmp-targets" => {
                bail!("hipcc does not build OpenMP offload here; amdclang++ does")
            }
            _ if listed(REFUSED, name) => {
                bail!("the virtual GPU does not support {name}: it makes no code for a real device")
            }
            "--cuda-host-only" | "--offload-host-only" => {}
            "-c" | "--compile" => self.aim(Goal::Objects),
            "-dc" | "--device-c" => (self.goal, self.relocatable) = (Goal::Objects, true),
            "-dlink" | "--device-link" => self.goal = Goal::EmptyObject,
            "-E" | "-M" | "-MM" | "-S" | "-fsyntax-only" => {
                self.goal = Goal::Text;
                self.host_flags.push(whole.into());
            }
            "-o" | "--output-file" => self.output = Some(value()?),
            "-fgpu-rdc" => self.relocatable = true,
            "-rdc" | "--relocatable-device-code" => self.relocatable = value()? == "true",
            "--offload-arch" | "--amdgpu-target" | "--cuda-gpu-arch" | "-arch"
            | "--gpu-architecture" => self.targets.extend(list(value()?)),
            "-gencode" | "--generate-code" => {
                let parts = list(value()?);
                self.targets
                    .extend(parts.iter().filter_map(|p| Some(p.strip_prefix("arch=")?.into())));
            }
            "-default-stream" | "--default-stream" | "-fgpu-default-stream" => {
                if value()? == "per-thread" {
                    bail!("the virtual GPU does not support a default stream per thread");
                }
            }
            "-Xcompiler" | "--compiler-options" => self.host_flags.extend(list(value()?)),
            "-Xarch_host" => self.host_flags.push(value()?),
            "-Xarch_device" => drop(value()?),
            "-Werror" if nvcc => drop(value()?),
            "-std" | "--std" => self.flags.push(format!("-std={}", value()?)),
            "-MD" | "-MMD" | "-MP" | "-MG" => self.dependency_flags.push(whole.into()),
            "-MF" | "-MT" | "-MQ" => self.dependency_flags.extend([name.into(), value()?]),
            "-Xlinker" | "--linker-options" if nvcc => {
                self.inputs.extend(list(value()?).into_iter().flat_map(for_linker));
            }
            "-Xlinker" => self.inputs.extend(for_linker(value()?)),
            "-L" | "-l" => self.inputs.push(Input::Linker(name.to_owned() + &value()?)),
            "-fopenmp" => self.host_flags.push(whole.into()),
            _ if listed(WITH_VALUE, name) => self.flags.extend([name.into(), value()?]),
            _ => self.attached_option(whole),
        }
        Ok(())
    }

    fn attached_option(&mut self, option: &str) {
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| option.starts_with(prefix));
        if starts(&["-l", "-L", "-Wl,", "-shared", "-static", "-rdynamic", "-pie", "-no-pie"]) {
            self.inputs.push(Input::Linker(option.into()));
        } else if starts(&["-MF", "-MT", "-MQ"]) {
            self.dependency_flags.push(option.into());
        } else if starts(&["-O"]) {
            self.optimisation = Some(option.into());
        } else if let Some(path) = option.strip_prefix("-o") {
            self.output = Some(path.into());
        } else if starts(&["-m", "-g", "-fsanitize", "-fstack-protector", "--coverage", "-pg"]) {
            self.host_flags.push(option.into());
        } else {
            self.flags.push(option.into());
        }
    }

    fn aim(&mut self, goal: Goal) {
        if self.goal == Goal::Link {
            self.goal = goal;
        }
    }

    pub fn sources(&self) -> impl Iterator<Item = (&str, &Language)> {
        self.inputs.iter().filter_map(|input| match input {
            Input::Source(path, language) => Some((path.as_str(), language)),
            Input::Linker(_) => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str, nvcc: bool) -> Result<CommandLine> {
        CommandLine::parse(&shell_words::split(text).unwrap(), nvcc)
    }

    #[test]
    fn hipcc_takes_cpp_as_hip_and_keeps_the_linkers_order() {
        let line = parse("-G -O3 -DN=4 -I 'my dir' a.cpp -lm b.o c.c -o out", false).unwrap();
        assert_eq!(line.flags, ["-DN=4", "-I", "my dir"]);
        let expected = [
            Input::Source("a.cpp".into(), Language::Gpu),
            Input::Linker("-lm".into()),
            Input::Linker("b.o".into()),
            Input::Source("c.c".into(), Language::Host("c".into())),
        ];
        assert_eq!((line.goal, &line.inputs[..]), (Goal::Link, &expected[..]));
    }

    #[test]
    fn nvcc_names_targets_and_host_flags_its_own_way() {
        let text =
            "-arch sm_80 -gencode=arch=compute_90,code=sm_90 -Xcompiler -fPIC,-Wall -dc k.cu";
        let line = parse(text, true).unwrap();
        assert_eq!(line.targets, ["sm_80", "compute_90"]);
        assert_eq!(line.host_flags, ["-fPIC", "-Wall"]);
        assert!(line.relocatable && line.goal == Goal::Objects);
    }

    #[test]
    fn what_cannot_be_done_is_named() {
        assert!(parse("--genco k.hip", false).unwrap_err().to_string().contains("--genco"));
        assert_eq!(parse("k.hip -o", false).unwrap_err().to_string(), "-o needs a value");
    }

    #[test]
    fn fuzz_command_lines() {
        let samples = [
            "-O3 -DN=4 -I 'my dir' -x hip a.cpp --offload-arch=gfx90a,gfx942 -MD -MF a.d -Wl,-s -lm -o out",
            "-arch sm_80 -gencode=arch=compute_90,code=sm_90 -Xcompiler -fPIC,-Wall --std c++17 -dc k.cu",
        ];
        haloscope_fuzz::text(&samples, |text| {
            // `@FILE` would read outside the test.
            let words = shell_words::split(&text.replace('@', "")).unwrap_or_default();
            [false, true].map(|nvcc| CommandLine::parse(&words, nvcc))
        });
    }
}
