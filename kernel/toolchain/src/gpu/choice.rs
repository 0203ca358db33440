//! Which kind of GPU a build is for when it names none.

use anyhow::{Context, Result};

use super::Gpu;
use crate::source::Source;
use crate::{Host, Subject, project};

const VARIABLE: &str = "HALOSCOPE_GPU";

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
            Subject::Project(it) => project::files(&host.path(&it.folder), 2),
        };
        let sources: Vec<_> = files.iter().flat_map(|file| Source::read(file, file)).collect();
        let has_nvfortran = usual.gpu == Gpu::Nvidia && host.find("nvfortran").is_some();
        let note = if usual.gpu == Gpu::Virtual {
            usual.note.filter(|_| sources.iter().any(Source::is_for_gpu))
        } else if sources.iter().any(|source| source.is_cuda_fortran) && !has_nvfortran {
            Some("CUDA Fortran runs on the virtual GPU here: a real one needs NVIDIA's device and `nvfortran`.".into())
        } else if matches!(subject, Subject::Sources { .. }) && sources.iter().any(|it| it.offloads)
        {
            Some("OpenMP's target regions run on the host's checked device. `--gpu` asks for the real one.".into())
        } else {
            return Ok(usual);
        };
        Ok(Choice { gpu: Gpu::Virtual, note })
    }
}
