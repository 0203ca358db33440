//! The kinds of GPU that a build can be for.

mod choice;
mod toolkit;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow};
use haloscope_base::Device;
use haloscope_gpu_abi::real;
use haloscope_hipcc::{Clang, Sdk};
use haloscope_host::Host;

pub use choice::Choice;

use crate::Options;
use crate::source::Language;
use toolkit::{CUDA, ROCM};

/// Links HIP's runtime, for every kind.
pub(crate) const RUNTIME_FLAG: &str = "-lamdhip64";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Gpu {
    #[default]
    Virtual,
    Amd,
    Nvidia,
}

impl FromStr for Gpu {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Gpu> {
        Gpu::ALL
            .into_iter()
            .find(|kind| kind.name().eq_ignore_ascii_case(name))
            .context("use virtual, amd or nvidia")
    }
}

fn variables(host: &Host) -> impl Fn(&str) -> Option<String> {
    |name| host.environment.get(name).cloned()
}

fn sdk(host: &Host) -> Result<Sdk> {
    Sdk::prepare(&host.cache, &host.installation, variables(host))
}

fn with_tree(host: &Host, sdk: &Sdk) -> Host {
    let mut extended = host.clone();
    extended.environment.extend(sdk.environment(variables(host)));
    extended
}

/// The environment in which built programs run.
///
/// A vendor's runtime has a version in its name, so the virtual one does not get in its way.
pub fn for_running(host: &Host) -> Result<Host> {
    // Programs that use no GPU build and run even if the virtual one is not installed.
    Ok(sdk(host).map_or_else(|_| host.clone(), |sdk| with_tree(host, &sdk)))
}

/// Whether a program may come to use a real GPU, here or on the site's nodes.
pub fn may_have_real_gpu(host: &Host) -> bool {
    let has_driver = ["/dev/nvidiactl", "/dev/kfd"].iter().any(|device| Path::new(device).exists());
    has_driver || host.variable(choice::VARIABLE).is_some_and(|kind| kind != "virtual")
}

/// The architecture of a build that names none, if the site or a real device gives one.
pub fn usual_arch(host: &Host) -> Result<Option<String>> {
    Ok(Gpu::usual(host)?.arch(&Options::default(), host))
}

/// An architecture of the same vendor, whose code a device of this one cannot run.
pub fn other_arch(arch: &str) -> &'static str {
    match arch {
        "gfx90a" => "gfx908",
        "sm_80" | "sm_86" | "sm_87" | "sm_89" => "sm_75",
        nvidia if nvidia.starts_with("sm_") => "sm_80",
        _ => "gfx90a",
    }
}

/// The GPUs of the usual kind that a program started here would see.
pub fn devices(host: &Host) -> Result<Vec<Device>> {
    match Gpu::usual(host)? {
        Gpu::Virtual => {
            haloscope_gpu_abi::virtual_devices(variables(host)).map_err(|why| anyhow!(why))
        }
        real => Ok(real.real_devices(host)),
    }
}

pub fn virtual_gpu_compiler(host: &Host) -> Result<PathBuf> {
    sdk(host)?;
    Ok(Clang::find(variables(host))?.path)
}

/// Puts a compiler that was found elsewhere on `PATH`, for build systems.
fn expose(host: &mut Host, compiler: &Path) {
    if let (Some(name), Some(folder)) = (compiler.file_name(), compiler.parent())
        && host.find(name).is_none()
    {
        host.prepend("PATH", folder);
    }
}

fn link_with(host: &mut Host, libraries: &Path) {
    host.prepend("LIBRARY_PATH", libraries);
    host.prepend("LD_RUN_PATH", libraries);
}

/// The user's own flags in the variable come last, and win.
fn add_flags(host: &mut Host, variable: &str, flags: &str) {
    let all = format!("{flags} {}", host.variable(variable).unwrap_or_default());
    host.environment.insert(variable.into(), all.trim_end().into());
}

fn with_cuda(mut host: Host, options: &Options) -> Result<Host> {
    if let Ok(nvcc) = CUDA.compiler(&host) {
        expose(&mut host, &nvcc);
        toolkit::cuda_libraries(&nvcc, &host).iter().for_each(|it| link_with(&mut host, it));
    }
    // These reach a Makefile's own calls of nvcc. With a shared runtime, failed launches can be seen.
    add_flags(&mut host, "NVCC_PREPEND_FLAGS", "-cudart shared");
    add_flags(
        &mut host,
        "NVCC_APPEND_FLAGS",
        if options.release { "-g -lineinfo" } else { "-g -G" },
    );
    Ok(with_tree(&host, &Sdk::prepare_for_nvidia(&host.cache, &host.installation)?))
}

fn with_rocm(mut host: Host, options: &Options, arch: Option<&str>) -> Host {
    if let Ok(hipcc) = ROCM.compiler(&host) {
        expose(&mut host, &hipcc);
    }
    if let Some(root) = toolkit::rocm_root(&host).filter(|root| root != Path::new("/usr")) {
        link_with(&mut host, &root.join("lib"));
        for variable in ["ROCM_PATH", "HIP_PATH"] {
            host.environment.entry(variable.into()).or_insert(root.display().to_string());
        }
    }
    // These reach a Makefile's own calls of hipcc. It takes the target only if they name none.
    add_flags(
        &mut host,
        "HIPCC_COMPILE_FLAGS_APPEND",
        if options.release { "-g" } else { "-g -O0" },
    );
    host.environment.extend(arch.map(|arch| ("HCC_AMDGPU_TARGET".into(), arch.into())));
    host
}

impl Gpu {
    pub const ALL: [Gpu; 3] = [Gpu::Virtual, Gpu::Amd, Gpu::Nvidia];

    /// As in `--gpu`.
    pub fn name(self) -> &'static str {
        match self {
            Gpu::Virtual => "virtual",
            Gpu::Amd => "amd",
            Gpu::Nvidia => "nvidia",
        }
    }

    /// The kind for a build that names none.
    pub fn usual(host: &Host) -> Result<Gpu> {
        Ok(Choice::usual(host)?.gpu)
    }

    /// The debugger that can stop in its kernels.
    pub fn debugger(self) -> &'static str {
        match self {
            Gpu::Virtual => "gdb",
            Gpu::Amd => "rocgdb",
            Gpu::Nvidia => "cuda-gdb",
        }
    }

    /// A program on `PATH`, or in the vendor's toolkit.
    pub fn tool(self, name: &str, host: &Host) -> Option<PathBuf> {
        match self {
            Gpu::Virtual => host.find(name),
            Gpu::Amd => ROCM.tool(name, host),
            Gpu::Nvidia => CUDA.tool(name, host),
        }
    }

    pub fn real_devices(self, host: &Host) -> Vec<Device> {
        match self {
            Gpu::Virtual => Vec::new(),
            Gpu::Amd => real::amd(variables(host)),
            Gpu::Nvidia => real::nvidia(variables(host)),
        }
    }

    /// A login node has no GPU to ask, so the site's setting comes first.
    fn arch(self, options: &Options, host: &Host) -> Option<String> {
        let named = options.arch.as_deref().or(host.variable("HALOSCOPE_GPU_ARCH"));
        named.map(str::to_owned).or_else(|| Some(self.real_devices(host).first()?.arch.clone()))
    }

    fn vendors_compiler(self, host: &Host) -> Result<PathBuf> {
        match self {
            Gpu::Nvidia => CUDA.compiler(host),
            _ => toolkit::cray_wrapper(host).map_or_else(|| ROCM.compiler(host), Ok),
        }
    }

    /// The environment in which compilers and build systems run.
    ///
    /// Without the vendor's toolkit, only what needs no GPU will build in it.
    pub(crate) fn host_for(self, host: &Host, options: &Options) -> Result<Host> {
        let arch = self.arch(options, host);
        let mut host = match self {
            Gpu::Virtual => for_running(host)?,
            Gpu::Amd => with_rocm(host.clone(), options, arch.as_deref()),
            Gpu::Nvidia => with_cuda(host.clone(), options)?,
        };
        let kind = if options.release { "release" } else { "checked" };
        host.environment.insert("HALOSCOPE_BUILD".into(), kind.into());
        host.environment.extend(arch.map(|arch| ("HALOSCOPE_ARCH".into(), arch)));
        Ok(host)
    }

    pub(crate) fn compiler(self, language: Language, host: &Host) -> Result<Command> {
        let find = |name| host.find(name).with_context(|| format!("`{name}` is not on PATH"));
        if self == Gpu::Virtual {
            virtual_gpu_compiler(host)?;
            return Ok(host.command(find(if language == Language::Cuda {
                "nvcc"
            } else {
                "hipcc"
            })?));
        }
        let vendors = (self.vendors_compiler(host))
            .map_err(|remedy| anyhow!("{remedy}, or build with `--gpu virtual`."))?;
        if self == Gpu::Nvidia {
            return Ok(host.command(find("hipcc")?));
        }
        let mut command = host.command(vendors);
        let targets = host.variable("HALOSCOPE_ARCH").into_iter().flat_map(|list| list.split(','));
        command.args(targets.map(|arch| format!("--offload-arch={arch}")));
        if toolkit::cray_wrapper(host).is_some() {
            // What hipcc would have told clang.
            command.arg("-D__HIP_PLATFORM_AMD__");
            command.args(host.variable("ROCM_PATH").map(|root| format!("--rocm-path={root}")));
        }
        command.args(["-fPIC", "-x", "hip"]);
        Ok(command)
    }

    /// What clang's OpenMP needs when another compiler links.
    pub(crate) fn openmp_library(self) -> Option<String> {
        match self {
            Gpu::Virtual => Some("-l:libomp.so.5".into()),
            Gpu::Amd => Some("-lomp".into()),
            Gpu::Nvidia => None,
        }
    }

    pub(crate) fn cmake_arguments(self, host: &Host) -> Vec<OsString> {
        let arch = host.variable("HALOSCOPE_ARCH");
        match (self, sdk(host)) {
            (Gpu::Virtual, Ok(sdk)) => sdk.cmake_arguments(arch.unwrap_or("gfx942")),
            (Gpu::Amd, _) => {
                Vec::from_iter(arch.map(|a| format!("-DCMAKE_HIP_ARCHITECTURES={a}").into()))
            }
            _ => Vec::new(),
        }
    }
}
