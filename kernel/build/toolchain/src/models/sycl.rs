//! SYCL with Intel's DPC++, whose licence forbids bundling it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use haloscope_host::Host;

use super::{Compiler, Model, run_path};
use crate::Options;

const PACKAGES: &str = "dpcpp_linux-64=2025.3 intel-sycl-rt=2025.3 intel-opencl-rt=2025.3";
const PRINTF_CHECK: &str = include_str!("esimd_printf.hpp");

/// Where `setup/optional/dpcpp.sh` installs it.
fn own_folder(host: &Host) -> PathBuf {
    let usual = || Path::new(host.variable("HOME").unwrap_or("~")).join(".local/share");
    host.variable("XDG_DATA_HOME").map_or_else(usual, PathBuf::from).join("haloscope/dpcpp")
}

/// `icpx`, from `PATH`, the user's own folder or a oneAPI installation.
pub fn compiler(host: &Host) -> Result<PathBuf> {
    let oneapi = Path::new(host.variable("ONEAPI_ROOT").unwrap_or("/opt/intel/oneapi"));
    let folders = [own_folder(host), oneapi.join("compiler/latest")];
    let on_path = host.find("icpx").filter(|path| !path.starts_with(&host.cache));
    on_path.or(folders.map(|it| it.join("bin/icpx")).into_iter().find(|it| it.exists())).with_context(|| {
        format!(
            "SYCL needs Intel's DPC++, and `icpx` was not found. Load its module, or install it (3.4 GB, under Intel's licence): `micromamba create -y -p {} -c conda-forge {PACKAGES}`.",
            shell_words::quote(&own_folder(host).to_string_lossy())
        )
    })
}

/// A line for each device that a program could choose here.
pub fn devices(host: &Host) -> Result<String> {
    let mut command = host.command(compiler(host)?.with_file_name("sycl-ls"));
    let listing = command.env_remove("ONEAPI_DEVICE_SELECTOR").env_remove("SYCL_UR_TRACE").output();
    Ok(String::from_utf8_lossy(&listing.context("cannot run sycl-ls")?.stdout).trim().to_owned())
}

fn libraries(compiler: &Path) -> PathBuf {
    compiler.ancestors().nth(2).unwrap_or(compiler).join("lib")
}

pub fn choose(options: &Options, host: &Host) -> Result<Compiler> {
    let mut compiler = Compiler::new(Model::Sycl, compiler(host)?);
    compiler.flags.push("-fsycl".into());
    compiler.flags.extend(options.ahead_of_time.then(|| "-fsycl-targets=spir64_x86_64".into()));
    compiler
        .compiling
        .extend(["-include".into(), cached(host, "esimd_printf.hpp", PRINTF_CHECK)?.into()]);
    compiler.linking.extend(run_path(libraries(&compiler.path)));
    Ok(compiler)
}

/// A DPC++ that is not on `PATH` gets there by a script, without the tools that lie beside it.
pub fn put_on_path(host: &mut Host) -> Result<()> {
    let (None, Ok(compiler)) = (host.find("icpx"), compiler(host)) else { return Ok(()) };
    let libraries = format!("-Wl,-rpath,{}", libraries(&compiler).display());
    let words = [&*compiler.to_string_lossy(), "-Qunused-arguments", &libraries].map(String::from);
    let script =
        cached(host, "icpx", &format!("#!/bin/sh\nexec {} \"$@\"\n", shell_words::join(words)))?;
    host.prepend("PATH", script.parent().expect("it is in a folder"));
    Ok(())
}

/// An executable file with this text, in a folder of its own.
fn cached(host: &Host, name: &str, text: &str) -> Result<PathBuf> {
    Ok(haloscope_host::cache::scripts(&host.cache, "sdk-sycl", &[(name, text.to_owned())])?
        .join(name))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_set_up_script_and_the_manual_install_what_the_message_says() {
        assert!(include_str!("../../../../../setup/optional/dpcpp.sh").contains(super::PACKAGES));
        assert!(include_str!("../../../../../docs/sycl.md").contains(super::PACKAGES));
    }
}
