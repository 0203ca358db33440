//! What `hipcc`, `nvcc` and `hipconfig` do with a command line.

use std::env;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use haloscope_base::offload;
use haloscope_gpu_abi::{Node, wavefront_of};

use crate::command_line::{CommandLine, Goal, Input, Language};
use crate::compile::{Build, platform_macros};
use crate::tools::{setting, succeeds};
use crate::{Clang, nvidia, own_hip_version};

/// Runs the tool of the tree at `root`. `Ok(false)` means that it has printed why it failed.
pub fn run(root: &Path, tool: &str, arguments: &[String]) -> Result<bool> {
    if tool == "hipconfig" {
        return hipconfig(root, arguments);
    }
    if tool == "devices" {
        let node = Node::from_environment(setting).map_err(anyhow::Error::msg)?;
        node.visible.iter().for_each(|_| println!("{}", node.arch));
        return Ok(true);
    }
    if tool == "hipcc-nvidia" {
        return nvidia::run(root, &CommandLine::parse(arguments, false)?, is_checked()?);
    }
    if tool == "flang" {
        return crate::fortran::run(arguments);
    }
    let cuda = tool == "nvcc";
    let line = match tool.starts_with("clang") {
        true => CommandLine::parse_clang(arguments)?,
        false => CommandLine::parse(arguments, cuda)?,
    };
    let clang = Clang::find(|name| env::var(name).ok())?;
    if line.inputs.is_empty() {
        if arguments.iter().any(|argument| argument == "--version" || argument == "-V") {
            if !tool.starts_with("clang") {
                println!("HIP version: {} (Haloscope's virtual GPU)", own_hip_version());
            }
            return succeeds(clang.cpp().arg("--version"));
        }
        return succeeds(clang.cpp().args(&line.flags).args(&line.host_flags));
    }
    let build = configure(root, clang, &line, cuda)?;
    match line.goal {
        Goal::Text => build.host_text(),
        Goal::EmptyObject => {
            let output = line.output.as_deref().unwrap_or("a_dlink.o");
            succeeds(build.clang.c().args(["-c", "-x", "c", "/dev/null", "-o", output]))
        }
        Goal::Objects => compile_only(&build),
        Goal::Link => link(&build),
    }
}

fn is_checked() -> Result<bool> {
    match setting("HALOSCOPE_BUILD").as_deref() {
        None | Some("checked") => Ok(true),
        Some("release") => Ok(false),
        Some(other) => bail!("HALOSCOPE_BUILD is `{other}`; set it to checked or release"),
    }
}

fn configure<'a>(
    root: &'a Path,
    clang: Clang,
    line: &'a CommandLine,
    cuda: bool,
) -> Result<Build<'a>> {
    let checked = is_checked()?;
    let node = Node::from_environment(setting).map_err(anyhow::Error::msg)?;
    let chosen = setting("HALOSCOPE_ARCH").unwrap_or_else(|| node.arch.clone());
    let resolved = |target: &String| match target.as_str() {
        "native" | "all" | "all-major" => node.arch.clone(),
        named => named.into(),
    };
    let mut targets: Vec<_> = line.targets.iter().map(resolved).collect();
    if targets.is_empty() {
        targets.extend(chosen.split(',').map(String::from));
    }
    for target in &targets {
        let is_known = ["gfx", "sm_", "compute_"].iter().any(|family| target.starts_with(family));
        ensure!(is_known, "`{target}` is no GPU architecture; name one such as gfx942 or sm_80");
    }
    // Only one target's code is kept, so it had better be the one that will run.
    targets.sort_by_key(|target| target.split(':').next() != Some(&node.arch));
    let cuda = cuda || !targets[0].starts_with("gfx");
    let wavefront = match setting("HALOSCOPE_GPU_WAVEFRONT") {
        _ if cuda => 32,
        Some(_) => node.wavefront,
        None => wavefront_of(&targets[0]),
    };
    let flags = Vec::from_iter(line.flags.iter().chain(&line.host_flags));
    let history =
        checked && haloscope_instrument::is_wanted() && haloscope_instrument::suits(&flags);
    Ok(Build { root, clang, line, targets, wavefront, checked, history, cuda })
}

/// Compiles each source to its object, as many at once as there are cores.
fn compile_all(build: &Build, objects: &[String]) -> Result<bool> {
    let jobs: Vec<_> = build.line.sources().zip(objects).collect();
    let compile = |&((source, language), object): &((&str, &Language), &String)| match language {
        Language::Gpu => build.gpu_object(source, object),
        Language::Host(language) => build.host_object(source, language, object),
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut all = true;
    for batch in jobs.chunks(cores.div_ceil(2)) {
        let results: Vec<_> = std::thread::scope(|scope| {
            let threads: Vec<_> = batch.iter().map(|job| scope.spawn(|| compile(job))).collect();
            threads.into_iter().map(|thread| thread.join().expect("no job panics")).collect()
        });
        all &= results.into_iter().collect::<Result<Vec<_>>>()?.into_iter().all(|done| done);
    }
    Ok(all)
}

fn compile_only(build: &Build) -> Result<bool> {
    let beside = |(source, _): (&str, _)| {
        format!("{}.o", Path::new(source).file_stem().unwrap_or_default().display())
    };
    let mut objects: Vec<_> = build.line.sources().map(beside).collect();
    ensure!(!objects.is_empty(), "there is no source to compile");
    if let Some(output) = &build.line.output {
        ensure!(objects.len() == 1, "-c with -o takes one source, not {}", objects.len());
        objects[0].clone_from(output);
    }
    compile_all(build, &objects)
}

fn link(build: &Build) -> Result<bool> {
    let (line, folder) = (build.line, tempfile::tempdir()?);
    let temporary = |index| format!("{}/{index}.o", folder.path().display());
    let objects: Vec<_> = (0..line.sources().count()).map(temporary).collect();
    if !compile_all(build, &objects)? {
        return Ok(false);
    }
    let mut command = build.clang.cpp();
    command.arg("-Qunused-arguments").args(&line.flags).args(&line.host_flags);
    let libraries = build.root.join("lib");
    if line.offloads {
        // Ahead of OpenMP's runtime, some of whose functions it stands before.
        command.arg("-L").arg(&libraries).arg("-Wl,--push-state,--no-as-needed");
        command.arg(format!("-l:{}", offload::LIBRARY)).args(["-lomp", "-Wl,--pop-state"]);
    }
    let mut objects = objects.iter();
    command.args(line.inputs.iter().filter_map(|input| match input {
        Input::Source(..) => objects.next(),
        Input::Linker(word) => Some(word),
    }));
    command.args(line.offloads.then_some("-Wl,--as-needed"));
    command.arg("-L").arg(&libraries).args(["-Xlinker", "-rpath", "-Xlinker"]).arg(&libraries);
    succeeds(command.args(["-lamdhip64", "-o", line.output.as_deref().unwrap_or("a.out")]))
}

fn hipconfig(root: &Path, arguments: &[String]) -> Result<bool> {
    let (root, platform) =
        (root.display(), setting("HIP_PLATFORM").unwrap_or_else(|| "amd".into()));
    if arguments.is_empty() {
        println!("HIP version: {}\nHIP_PATH: {root}\nHIP_PLATFORM: {platform}", own_hip_version());
    }
    for argument in arguments {
        match argument.as_str() {
            "-p" | "--path" | "-R" | "--rocmpath" => print!("{root}"),
            "-l" | "--hipclangpath" => print!("{root}/llvm/bin"),
            "-P" | "--platform" => print!("{platform}"),
            "-c" | "--compiler" => print!("clang"),
            "-r" | "--runtime" => print!("rocclr"),
            "-v" | "--version" => print!("{}", own_hip_version()),
            "-C" | "--cpp_config" => print!(" {}", platform_macros(platform == "nvidia").join(" ")),
            "-n" | "--newline" => println!(),
            other => bail!("unknown option {other}"),
        }
    }
    Ok(true)
}
