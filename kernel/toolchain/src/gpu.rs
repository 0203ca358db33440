//! The kinds of GPU that a build can be for.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow};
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

fn sdk(host: &Host) -> Result<Sdk> {
    Sdk::prepare(&host.cache, &host.installation)
}

/// Programs that use no GPU build and run even if the virtual one is not installed.
fn with_virtual_gpu(host: &Host) -> Host {
    let mut host = host.clone();
    if let Ok(sdk) = sdk(&host) {
        let variables = sdk.environment(|name| host.variable(name).map(str::to_owned));
        host.environment.extend(variables);
    }
    host
}

/// The environment in which built programs run.
pub fn for_running(host: &Host) -> Result<Host> {
    Ok(with_virtual_gpu(host))
}

/// The GPUs that a program started here would see.
pub fn devices(host: &Host) -> Result<Vec<Device>> {
    haloscope_gpu_abi::virtual_devices(|name| host.variable(name).map(str::to_owned))
        .map_err(|cause| anyhow!(cause))
}

pub fn virtual_gpu_compiler(host: &Host) -> Result<PathBuf> {
    sdk(host)?;
    Ok(Clang::find(|name| host.variable(name).map(str::to_owned))?.path)
}

impl Gpu {
    /// The environment in which compilers and build systems run.
    pub(crate) fn host_for(self, host: &Host, options: &Options) -> Result<Host> {
        let mut host = if self == Gpu::Virtual { with_virtual_gpu(host) } else { host.clone() };
        let kind = if options.release { "release" } else { "checked" };
        host.environment.insert("HALOSCOPE_BUILD".into(), kind.into());
        host.environment.extend(options.arch.clone().map(|arch| ("HALOSCOPE_ARCH".into(), arch)));
        Ok(host)
    }

    pub(crate) fn compiler(
        self,
        language: Language,
        _options: &Options,
        host: &Host,
        _flags: &mut [String],
    ) -> Result<Command> {
        if self == Gpu::Virtual {
            virtual_gpu_compiler(host)?;
        }
        let name = if language == Language::Cuda { "nvcc" } else { "hipcc" };
        Ok(host.command(host.find(name).with_context(|| format!("`{name}` is not on PATH"))?))
    }

    pub(crate) fn libraries(self, _host: &Host) -> Result<Vec<OsString>> {
        Ok(vec!["-lamdhip64".into()])
    }

    pub(crate) fn openmp_library(self) -> Option<String> {
        Some("-l:libomp.so.5".into())
    }

    pub(crate) fn cmake_arguments(self, options: &Options, host: &Host) -> Result<Vec<OsString>> {
        let arch = options.arch.as_deref().or(host.variable("HALOSCOPE_GPU_ARCH"));
        let sdk = sdk(host).ok().filter(|_| self == Gpu::Virtual);
        Ok(sdk.map(|sdk| sdk.cmake_arguments(arch.unwrap_or("gfx942"))).unwrap_or_default())
    }
}
