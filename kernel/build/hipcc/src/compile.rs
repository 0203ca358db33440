//! Compiles one source file.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};
use haloscope_instrument::{Unit, assemble, instrument};

use crate::cache::{self, Cache, Compiled};
use crate::command_line::{CommandLine, Language};
use crate::device::{self, Refusals, Settings};
use crate::llvm::Session;
use crate::tools::succeeds;
use crate::{Clang, diagnostics, openmp, own_hip_version};

/// Not through the driver, which would warn that a GPU cannot have them.
const OVERFLOW: [&str; 4] = [
    "-Xclang",
    "-fsanitize=signed-integer-overflow",
    "-Xclang",
    "-fsanitize-trap=signed-integer-overflow",
];

#[derive(Clone)]
pub struct Build<'a> {
    /// The tree that `Sdk` laid out.
    pub root: &'a Path,
    pub clang: Clang,
    pub line: &'a CommandLine,
    /// The first is compiled.
    pub targets: Vec<String>,
    pub wavefront: u32,
    pub checked: bool,
    pub history: bool,
    pub cuda: bool,
}

#[derive(Clone, Copy, Debug)]
enum Pass {
    Host,
    Device,
}

/// Older programs test for the second of each pair.
pub fn platform_macros(nvidia: bool) -> [&'static str; 2] {
    match nvidia {
        true => ["-D__HIP_PLATFORM_NVIDIA__", "-D__HIP_PLATFORM_NVCC__"],
        false => ["-D__HIP_PLATFORM_AMD__", "-D__HIP_PLATFORM_HCC__"],
    }
}

fn capture(command: &mut Command) -> Result<Output> {
    command.output().context("cannot run clang")
}

/// Does something for both passes at once.
fn for_both<T: Send>(work: impl Fn(Pass) -> Result<T> + Sync) -> Result<[T; 2]> {
    std::thread::scope(|scope| {
        let host = scope.spawn(|| work(Pass::Host));
        let device = work(Pass::Device);
        Ok([host.join().expect("a pass does not panic")?, device?])
    })
}

impl Build<'_> {
    fn common(&self, mut command: Command) -> Command {
        command.arg("-Qunused-arguments").arg("-isystem").arg(self.root.join("include"));
        command.args(platform_macros(self.cuda));
        command.args(&self.line.flags);
        command
    }

    fn for_host(&self, command: &mut Command) {
        command.args(&self.line.host_flags);
        if self.history {
            command.args(haloscope_instrument::FLAGS);
            let wraps =
                self.line.flags.iter().chain(&self.line.host_flags).any(|it| it == "-fwrapv");
            command.args(OVERFLOW.iter().filter(|_| !wraps));
        }
        if self.checked {
            command.args(["-O0", "-g", "-fstandalone-debug"]);
        } else {
            command.args([self.line.optimisation.as_deref().unwrap_or("-O3"), "-g"]);
        }
    }

    /// clang's HIP front end, without the header that every source starts with.
    fn front_end(&self, pass: Pass) -> Command {
        let mut command = self.common(self.clang.cpp());
        let amd = if self.cuda { "gfx1030" } else { &self.targets[0] };
        command.args(["-x", "hip", "-nogpulib", "-nogpuinc", "-fhip-new-launch-api"]);
        command.args([
            format!("--offload-arch={amd}"),
            format!("--hip-version={}", own_hip_version()),
        ]);
        command.arg(format!("-D__HALOSCOPE_WAVEFRONT={}", self.wavefront));
        command.args(self.line.relocatable.then_some("-D__CLANG_RDC__"));
        // ROCm 6's own clang lets this pass, and its libraries count on that.
        command.arg("-Wno-missing-template-arg-list-after-template-kw");
        // With modules, a precompiled header's overloads for host and device pass for one function.
        command.args(["-Xclang", "-fno-cxx-modules"]);
        if self.cuda {
            command.args(["-D__CUDACC__", "-D__NVCC__", "-U__HIPCC__"]);
        }
        match pass {
            Pass::Host => self.for_host(command.arg("--cuda-host-only")),
            Pass::Device => self.for_device(&mut command),
        }
        command
    }

    fn with_header(&self, pass: Pass) -> Command {
        let mut command = self.front_end(pass);
        command.args(["-include", if self.cuda { "cuda_runtime.h" } else { "hip/hip_runtime.h" }]);
        command
    }

    /// Beside the tree, so that one limit holds however many trees upgrades and settings leave.
    fn cache(&self) -> Cache {
        Cache(self.root.with_file_name("objects"))
    }

    /// The header, parsed once for these options: that is most of the time of a small source.
    fn precompiled_header(&self, pass: Pass) -> Option<PathBuf> {
        let flags = &self.line.flags;
        if flags.iter().any(|flag| flag.starts_with("-include") || flag == "-imacros") {
            return None;
        }
        let mut command = self.with_header(pass);
        let is_relative = |flag: &String| !flag.trim_start_matches("-I").starts_with(['/', '-']);
        let here = flags.iter().any(is_relative).then(|| std::env::current_dir().ok());
        let key =
            cache::digest([format!("{:?}", (&command, here, cache::identity(&self.clang.path)))]);
        self.cache().file(&key, |draft| {
            command.args(["-S", "-Xclang", "-emit-pch", "/dev/null", "-o"]).arg(draft);
            command.output().is_ok_and(|output| output.status.success())
        })
    }

    /// Runs a pass with these further arguments.
    fn compile(&self, pass: Pass, arguments: &[&OsStr]) -> Result<Output> {
        if let Some(header) = self.precompiled_header(pass) {
            let mut command = self.front_end(pass);
            command.args(["-Xclang", "-include-pch", "-Xclang"]).arg(&header);
            let output = capture(command.args(arguments))?;
            let said = String::from_utf8_lossy(&output.stderr);
            if output.status.success() || !said.contains(&*header.to_string_lossy()) {
                return Ok(output);
            }
            // A system header has changed since.
            let _ = fs::remove_file(header);
        }
        capture(self.with_header(pass).args(arguments))
    }

    fn for_device(&self, command: &mut Command) {
        command.args(["--cuda-device-only", "-fno-builtin-printf"]);
        // An alias would keep the name of the host's constructor.
        command.args(["-Xclang", "-mno-constructor-aliases"]);
        command.args(if self.checked {
            ["-O0", "-g", "-fstandalone-debug"]
        } else {
            ["-O3", "-gline-tables-only", "-fno-standalone-debug"]
        });
        // Declarations under `#ifdef _OPENMP` must be the same in both passes. From OpenMP 5 on,
        // `omp.h` has directives, which this pass would not read.
        if self.line.host_flags.iter().any(|flag| flag.starts_with("-fopenmp")) {
            command.arg("-D_OPENMP=201511");
        }
        if self.cuda {
            let version = self.targets[0].trim_matches(|c: char| !c.is_ascii_digit());
            let version = if self.targets[0].starts_with("gfx") { "80" } else { version };
            command.arg(format!("-D__CUDA_ARCH__={version}0"));
        }
    }

    /// The options that make clang write the dependencies of `object`, if they were asked for.
    fn dependency_flags(&self, object: &str) -> Vec<String> {
        let mut flags = self.line.dependency_flags.clone();
        let lacks = |flags: &[String], name| !flags.iter().any(|flag| flag.starts_with(name));
        let named = self.line.output.as_deref().unwrap_or(object);
        if !flags.is_empty() && lacks(&flags, "-MF") {
            flags.push(format!("-MF{}", Path::new(named).with_extension("d").display()));
        }
        if !flags.is_empty() && lacks(&flags, "-MT") && lacks(&flags, "-MQ") {
            flags.push(format!("-MQ{named}"));
        }
        flags
    }

    fn plain(&self, language: &str) -> Command {
        let mut command = self.common(self.clang.c());
        if self.line.offloads {
            command.args(openmp::flags()).arg("-isystem").arg(self.root.join("openmp"));
        }
        self.for_host(command.args(["-x", language]));
        command
    }

    pub fn host_text(&self) -> Result<bool> {
        for (source, language) in self.line.sources() {
            let mut command = match language {
                Language::Gpu => self.with_header(Pass::Host),
                Language::Host(language) => self.plain(language),
            };
            command.args(&self.line.dependency_flags).arg(source);
            if !succeeds(command.args(self.line.output.iter().flat_map(|output| ["-o", output])))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn host_object(&self, source: &str, language: &str, object: &str) -> Result<bool> {
        let mut command = self.plain(language);
        if language == "c" {
            // One command line may serve C and C++ sources, and the last standard named counts.
            let standards = self.line.flags.iter().filter(|flag| flag.starts_with("-std="));
            command
                .args(standards.rev().take(1).filter(|s| s.contains("++")).map(|_| "-std=gnu17"));
        }
        command.args(self.dependency_flags(object));
        let (is_c, ir) = (["c", "c++"].contains(&language), tempfile::NamedTempFile::new()?);
        command.arg(source);
        if self.line.offloads && is_c {
            command
                .args(["-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes", "-o"])
                .arg(ir.path());
            if !succeeds(&mut command)? {
                return Ok(false);
            }
            fs::write(&ir, openmp::name_regions(&fs::read_to_string(&ir)?))?;
            command = self.common(self.clang.c());
            self.for_host(command.args(["-x", "ir"]).arg(ir.path()));
        }
        if !self.history || !is_c || source == "-" {
            return succeeds(command.args(["-c", "-o", object]));
        }
        if !succeeds(command.args(["-S", "-o", object]))? {
            return Ok(false);
        }
        match self.add_history(&fs::read(object)?, false, object.as_ref()) {
            Ok(()) => Ok(true),
            Err(error) => {
                self.without_history(source, &error).host_object(source, language, object)
            }
        }
    }

    fn add_history(&self, assembly: &[u8], is_device: bool, object: &Path) -> Result<()> {
        let unit = Unit { is_device, has_guards: !is_device, is_fortran: false };
        let text = instrument(std::str::from_utf8(assembly)?, unit, &self.clang.path)?;
        assemble(&text, &self.clang.path, object)
    }

    fn without_history(&self, source: &str, cause: &anyhow::Error) -> Self {
        eprintln!("haloscope: {source} will have no history: {cause:#}");
        Build { history: false, ..self.clone() }
    }

    pub fn gpu_object(&self, source: &str, object: &str) -> Result<bool> {
        // Both passes read it, twice.
        ensure!(source != "-", "a HIP or CUDA source cannot come from standard input");
        let (line, here) = (self.line, std::env::current_dir()?);
        let options = (&line.flags, &line.host_flags, &line.optimisation, line.relocatable);
        let machine = (&self.targets, self.wavefront, self.checked, self.history, self.cuda);
        let id = cache::digest([format!("{:?}", (here, source, options, machine))]);

        // With comments and directives, since columns and warnings are part of the result.
        let preprocess = ["-E", "-frewrite-includes", "-w", source, "-o", "-"];
        let [host, device] = for_both(|pass| {
            let mut command = self.with_header(pass);
            if let Pass::Host = pass {
                command.args(self.dependency_flags(object));
            }
            capture(command.args(preprocess))
        })?;
        let tools = [&std::env::current_exe()?, &self.clang.path].map(|path| cache::identity(path));
        let recipe = format!("{id} {tools:?} {}", device::instruction_set());
        let key = cache::digest([recipe.as_bytes(), &host.stdout, &device.stdout]);
        let tells_time = String::from_utf8_lossy(&host.stdout).contains("__TIME__");
        let usable = host.status.success() && device.status.success() && !tells_time;

        let cache = self.cache();
        let compiled = match usable.then(|| cache.get(&key)).flatten() {
            Some(known) => known,
            None => match self.both_passes(source, &id)? {
                Ok(new) if usable => (cache.put(&key, &new), new).1,
                Ok(new) => new,
                Err(errors) => {
                    eprint!("{errors}");
                    return Ok(false);
                }
            },
        };
        eprint!("{}", compiled.warnings);
        fs::write(object, compiled.object).with_context(|| format!("cannot write {object}"))?;
        Ok(true)
    }

    /// The inner error is the diagnostics of a source that does not compile.
    fn both_passes(&self, source: &str, id: &str) -> Result<Result<Compiled, String>> {
        let folder = tempfile::tempdir()?;
        let [binary, host_object, device_object, joined] =
            ["id", "host.o", "device.o", "joined.o"].map(|name| folder.path().join(name));
        fs::write(&binary, format!("{id}\0"))?;
        let unit = format!("-cuid={id}");
        let [host, device] = for_both(|pass| {
            let (flags, output) = match pass {
                Pass::Host => (
                    [
                        if self.history { "-S" } else { "-c" },
                        "-Xclang",
                        "-fcuda-include-gpubinary",
                        "-Xclang",
                    ],
                    &*host_object,
                ),
                Pass::Device => {
                    (["-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes"], Path::new("-"))
                }
            };
            let mut arguments = flags.map(OsStr::new).to_vec();
            arguments.extend(matches!(pass, Pass::Host).then_some(binary.as_os_str()));
            arguments.extend([&*unit, "-Xclang", &unit, source, "-o"].map(OsStr::new));
            arguments.push(output.as_os_str());
            self.compile(pass, &arguments)
        })?;
        let [host_said, device_said] = [&host, &device].map(|o| String::from_utf8_lossy(&o.stderr));
        let said = diagnostics::merge(&host_said, &device_said);
        if !host.status.success() || !device.status.success() {
            return Ok(Err(said));
        }

        let Build { wavefront, checked, history, cuda, .. } = *self;
        let (targets, relocatable) = (&self.targets[..], self.line.relocatable);
        let settings =
            Settings { id, source, targets, wavefront, checked, history, cuda, relocatable };
        let session = Session::open(&self.clang.library())?;
        match device::compile(session, &String::from_utf8_lossy(&device.stdout), &settings) {
            Ok(object) => fs::write(&device_object, object)?,
            Err(error) if error.is::<Refusals>() => return Ok(Err(format!("{said}{error}"))),
            Err(error) => return Err(error.context(format!("in the device code of {source}"))),
        }
        let finished = for_both(|pass| {
            let (object, is_device) =
                if let Pass::Host = pass { (&host_object, false) } else { (&device_object, true) };
            if history { self.add_history(&fs::read(object)?, is_device, object) } else { Ok(()) }
        });
        if let Err(error) = finished {
            return self.without_history(source, &error).both_passes(source, id);
        }
        let mut join = Command::new("ld");
        join.arg("-r").args([&host_object, &device_object]).arg("-o").arg(&joined);
        ensure!(succeeds(&mut join)?, "ld could not join the host and device code of {source}");
        Ok(Ok(Compiled { object: fs::read(joined)?, warnings: said }))
    }
}
