//! OpenMP offload in C and C++, which clang builds; or Archer's build.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use haloscope_hipcc::Clang;
use haloscope_host::Host;

use super::{Compiler, Model, run_path};
use crate::{Gpu, Options};

/// Clang, and the folder of its libraries.
pub fn compiler(host: &Host) -> Result<(PathBuf, PathBuf)> {
    let Clang { path: clang, version } =
        Clang::find(|name| host.variable(name).map(str::to_owned))?;
    let real = clang.canonicalize()?;
    let libraries = real.ancestors().nth(2).context("clang is in no folder")?.join("lib");
    ensure!(
        libraries.join("libomp.so").exists(),
        "{} lacks OpenMP's runtime. Install it: `sudo apt install libomp-{version}-dev`.",
        clang.display()
    );
    Ok((clang, libraries))
}

pub fn choose(races: bool, names_target: bool, options: &Options, host: &Host) -> Result<Compiler> {
    let (clang, libraries) = compiler(host)?;
    let mut compiler = Compiler::new(Model::OpenMp, clang);
    compiler.linking.extend(run_path(libraries));
    if races {
        // ThreadSanitizer does not link with a device image. Target regions then run on the host.
        compiler.flags.push("-fsanitize=thread".into());
    } else if options.gpu == Gpu::Virtual {
        compiler.path = host.find("amdclang").context("the virtual GPU is not installed")?;
        compiler.flags.push("--offload-arch=native".into());
    } else if names_target {
        // The user's own flags say which device.
    } else {
        compiler.flags.push(
            format!("--offload-arch={}", host.variable("HALOSCOPE_ARCH").unwrap_or("native"))
                .into(),
        );
    }
    Ok(compiler)
}
