//! CUDA Fortran: translated for the virtual GPU, or given to NVIDIA's compiler.

use anyhow::{Context, Result, bail};
use haloscope_host::Host;

use super::{Compiler, Model};
use crate::{Gpu, Options};

pub fn choose(options: &Options, host: &Host) -> Result<Compiler> {
    let mut flags = vec!["-cuda".to_owned()];
    let path = match options.gpu {
        Gpu::Virtual => {
            host.require("gfortran", "gfortran")?;
            host.installed(haloscope_cuda_fortran::EXECUTABLE)?
        }
        Gpu::Nvidia => {
            flags.push(if options.release { "-gpu=lineinfo" } else { "-gpu=debug" }.into());
            flags.extend(
                options.arch.iter().map(|arch| format!("-gpu={}", arch.replace("sm_", "cc"))),
            );
            host.find("nvfortran").context(
                "CUDA Fortran for an NVIDIA GPU needs `nvfortran`, which is not on PATH. Load its module (`%module load nvhpc`), install NVIDIA's HPC SDK, or build with `--gpu virtual`.",
            )?
        }
        Gpu::Amd => {
            bail!("no compiler builds CUDA Fortran for an AMD GPU. Build with `--gpu virtual`.")
        }
    };
    Ok(Compiler {
        flags: flags.into_iter().map(Into::into).collect(),
        ..Compiler::new(Model::CudaFortran, path)
    })
}
