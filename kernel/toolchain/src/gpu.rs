//! The kinds of GPU that a build can be for.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow};
use haloscope_gpu_abi::real;
use haloscope_hipcc::{Clang, Sdk};
use haloscope_record::Device;

use crate::source::Language;
use crate::{Host, Options};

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
        match name.to_lowercase().as_str() {
            "virtual" => Ok(Gpu::Virtual),
            "amd" => Ok(Gpu::Amd),
            "nvidia" => Ok(Gpu::Nvidia),
            _ => Err(anyhow!("use virtual, amd or nvidia")),
        }
    }
}

fn variables(host: &Host) -> impl Fn(&str) -> Option<String> {
    |name| host.environment.get(name).cloned()
}

fn sdk(host: &Host) -> Result<Sdk> {
    Sdk::prepare(&host.cache, &host.installation)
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

/// The library to preload where a program may use a real GPU.
pub fn gpu_watch(host: &Host) -> Result<Option<PathBuf>> {
    let has_driver = ["/dev/nvidiactl", "/dev/kfd"].iter().any(|device| Path::new(device).exists());
    let is_wanted = has_driver || Gpu::usual(host)? != Gpu::Virtual;
    is_wanted.then(|| host.installed("libhaloscope_gpu_watch.so")).transpose()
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

impl Gpu {
    /// The kind for a build that names none.
    pub fn usual(host: &Host) -> Result<Gpu> {
        let Some(name) = host.variable("HALOSCOPE_GPU") else { return Ok(Gpu::Virtual) };
        name.parse().with_context(|| format!("HALOSCOPE_GPU is `{name}`"))
    }

    fn real_devices(self, host: &Host) -> Vec<Device> {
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

    /// The vendor's compiler, and the folder of its runtime.
    fn toolkit(self, host: &Host) -> Result<(PathBuf, PathBuf)> {
        let (name, kit, lib) = match self {
            Gpu::Nvidia => ("nvcc", "the CUDA toolkit", "lib64"),
            _ => ("hipcc", "ROCm", "lib"),
        };
        let compiler = host.find(name).with_context(|| {
            format!("`{name}` is not on PATH. Install {kit} or load its module, or build with `--gpu virtual`.")
        })?;
        let folder =
            compiler.canonicalize()?.ancestors().nth(2).unwrap_or(Path::new("/")).join(lib);
        Ok((compiler, folder))
    }

    /// The environment in which compilers and build systems run.
    pub(crate) fn host_for(self, host: &Host, options: &Options) -> Result<Host> {
        let mut host = match self {
            Gpu::Virtual => for_running(host)?,
            Gpu::Amd => host.clone(),
            Gpu::Nvidia => {
                with_tree(host, &Sdk::prepare_for_nvidia(&host.cache, &host.installation)?)
            }
        };
        // Without the toolkit, only what needs no GPU will build.
        if let Some((_, libraries)) = self.toolkit(&host).ok().filter(|_| self != Gpu::Virtual) {
            host.prepend("LIBRARY_PATH", &libraries);
            host.prepend("LD_RUN_PATH", &libraries);
        }
        if self == Gpu::Nvidia {
            host.environment.entry("NVCC_PREPEND_FLAGS".into()).or_insert("-cudart shared".into());
        }
        let kind = if options.release { "release" } else { "checked" };
        host.environment.insert("HALOSCOPE_BUILD".into(), kind.into());
        host.environment
            .extend(self.arch(options, &host).map(|arch| ("HALOSCOPE_ARCH".into(), arch)));
        Ok(host)
    }

    pub(crate) fn compiler(
        self,
        language: Language,
        _options: &Options,
        host: &Host,
        _flags: &mut [String],
    ) -> Result<Command> {
        match self {
            Gpu::Virtual => virtual_gpu_compiler(host).map(drop)?,
            real => real.toolkit(host).map(drop)?,
        }
        let name =
            if (self, language) == (Gpu::Virtual, Language::Cuda) { "nvcc" } else { "hipcc" };
        let mut command =
            host.command(host.find(name).with_context(|| format!("`{name}` is not on PATH"))?);
        if self == Gpu::Amd {
            command
                .args(host.variable("HALOSCOPE_ARCH").map(|arch| format!("--offload-arch={arch}")));
            command.args(["-fPIC", "-x", "hip"]);
        }
        Ok(command)
    }

    pub(crate) fn libraries(self, _host: &Host) -> Result<Vec<OsString>> {
        Ok(vec!["-lamdhip64".into()])
    }

    /// What clang's OpenMP needs when another compiler links.
    pub(crate) fn openmp_library(self) -> Option<String> {
        match self {
            Gpu::Virtual => Some("-l:libomp.so.5".into()),
            Gpu::Amd => Some("-lomp".into()),
            Gpu::Nvidia => None,
        }
    }

    pub(crate) fn cmake_arguments(self, _options: &Options, host: &Host) -> Result<Vec<OsString>> {
        let arch = host.variable("HALOSCOPE_ARCH");
        Ok(match (self, sdk(host)) {
            (Gpu::Virtual, Ok(sdk)) => sdk.cmake_arguments(arch.unwrap_or("gfx942")),
            (Gpu::Amd, _) => {
                Vec::from_iter(arch.map(|a| format!("-DCMAKE_HIP_ARCHITECTURES={a}").into()))
            }
            _ => Vec::new(),
        })
    }
}
