//! Which kind of GPU a build is for when it names none.

use anyhow::{Context, Result};
use haloscope_host::Host;

use super::Gpu;
use crate::source::{Language, Source};
use crate::{Subject, folder};

pub(super) const VARIABLE: &str = "HALOSCOPE_GPU";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Choice {
    pub gpu: Gpu,
    /// Why a real device of this machine was passed over.
    pub note: Option<String>,
}

impl Choice {
    /// The kind that the user or the site has set, or else a real device whose compiler is there.
    pub fn usual(host: &Host) -> Result<Choice> {
        if let Some(name) = host.variable(VARIABLE) {
            let gpu = name.parse().with_context(|| format!("{VARIABLE} is `{name}`"))?;
            return Ok(Choice { gpu, note: None });
        }
        let mut note = None;
        for gpu in [Gpu::Nvidia, Gpu::Amd] {
            let Some(device) = gpu.real_devices(host).into_iter().next() else { continue };
            match gpu.vendors_compiler(host) {
                Ok(_) => return Ok(Choice { gpu, note: None }),
                Err(remedy) => note.get_or_insert(format!(
                    "This machine's {} ({}) is not used, because {remedy}. Kernels run on the virtual GPU.",
                    device.name, device.arch
                )),
            };
        }
        Ok(Choice { gpu: Gpu::Virtual, note })
    }

    /// The kind named, or else the usual one. A device that was merely found gives way to the virtual
    /// GPU for sources that its compiler does not take.
    pub fn for_build(named: Option<Gpu>, subject: &Subject, host: &Host) -> Result<Choice> {
        if let Some(gpu) = named {
            return Ok(Choice { gpu, note: None });
        }
        let usual = Choice::usual(host)?;
        if usual == Choice::default() || host.variable(VARIABLE).is_some() {
            return Ok(usual);
        }
        let files = match subject {
            Subject::Sources { files, .. } => files.iter().map(|file| host.path(file)).collect(),
            Subject::Project(it) => folder::files(&host.path(&it.folder), 2),
        };
        let sources: Vec<_> = files.iter().flat_map(|file| Source::read(file, file)).collect();
        if usual.gpu == Gpu::Virtual {
            let note = usual.note.filter(|_| sources.iter().any(Source::is_for_gpu));
            return Ok(Choice { note, ..usual });
        }
        Ok(match obstacle(usual.gpu, subject, &sources, host) {
            Some(why) => Choice {
                gpu: Gpu::Virtual,
                note: Some(format!("This build is not for the machine's GPU, because {why}.")),
            },
            None => usual,
        })
    }
}

fn obstacle(gpu: Gpu, subject: &Subject, sources: &[Source], host: &Host) -> Option<&'static str> {
    let has = |quality: fn(&Source) -> bool| sources.iter().any(quality);
    let has_nvfortran = gpu == Gpu::Nvidia && host.find("nvfortran").is_some();
    match subject {
        _ if has(|source| source.is_cuda_fortran) && !has_nvfortran => {
            Some("CUDA Fortran needs NVIDIA's device and `nvfortran`")
        }
        Subject::Sources { .. } if has(|source| source.offloads || source.uses_openacc) => Some(
            "the maps of OpenMP and OpenACC are checked only on the virtual device. `--gpu` asks for the real one",
        ),
        Subject::Project(it)
            if gpu == Gpu::Nvidia
                && folder::uses_cmake(&host.path(&it.folder))
                && has(|source| source.language == Language::Hip) =>
        {
            Some("CMake cannot build HIP for NVIDIA's devices without ROCm")
        }
        _ => None,
    }
}
