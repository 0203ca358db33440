//! OpenMP offload with clang, to a host device that has memory of its own; or Archer's build.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use haloscope_hipcc::Clang;
use haloscope_host::Host;

use super::{Compiler, Model, run_path};
use crate::{Gpu, Options};

/// Calls before the host's loads and stores, by which a read of stale data is caught.
const WATCH_HOST: [&str; 2] = ["-Xarch_host", "-fsanitize-coverage=func,trace-loads,trace-stores"];
/// The stores that the compiler leaves to the C library.
const WATCH_LIBRARY: &str = "-Wl,--wrap=memset,--wrap=memcpy,--wrap=memmove,--wrap=calloc";

/// Clang, and the folder of its libraries.
pub fn compiler(host: &Host) -> Result<(PathBuf, PathBuf)> {
    let clang = Clang::find(|name| host.variable(name).map(str::to_owned))?.path;
    let real = clang.canonicalize()?;
    let libraries = real.ancestors().nth(2).context("clang is in no folder")?.join("lib");
    ensure!(
        libraries.join("libomptarget.so").exists()
            && real.with_file_name("clang-linker-wrapper").exists(),
        "{} lacks OpenMP's offload runtime or its linker. Install them: `sudo apt install clang-tools-19 libomp-19-dev libclang-rt-19-dev`.",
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
    } else if names_target {
        // The user's own flags say which device.
    } else if options.gpu == Gpu::Virtual {
        compiler
            .flags
            .push(format!("-fopenmp-targets={}-pc-linux-gnu", std::env::consts::ARCH).into());
        if !options.release {
            compiler.compiling.extend(WATCH_HOST.map(Into::into));
            let library = host.installed(haloscope_base::offload::LIBRARY)?;
            compiler.linking.extend([
                WATCH_LIBRARY.into(),
                "-L".into(),
                host.installation.clone().into(),
            ]);
            compiler
                .linking
                .push(format!("-l:{}", library.file_name().unwrap_or_default().display()).into());
            compiler.linking.extend(run_path(&host.installation));
        }
    } else {
        compiler
            .flags
            .push(format!("--offload-arch={}", options.arch.as_deref().unwrap_or("native")).into());
    }
    Ok(compiler)
}
