//! Finds a vendor's compiler and runtime.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use haloscope_host::Host;

use crate::mpi::WRAPPER_VARIABLES;

/// Where to look for a vendor's tools.
pub struct Toolkit {
    compiler: &'static str,
    kit: &'static str,
    /// Variables that name the kit's folder. While none is set, it is `usual_root`.
    variables: [&'static str; 2],
    usual_root: &'static str,
}

pub const CUDA: Toolkit = Toolkit {
    compiler: "nvcc",
    kit: "the CUDA toolkit",
    variables: ["CUDA_HOME", "CUDA_PATH"],
    usual_root: "/usr/local/cuda",
};

pub const ROCM: Toolkit = Toolkit {
    compiler: "hipcc",
    kit: "ROCm",
    variables: ["ROCM_PATH", "HIP_PATH"],
    usual_root: "/opt/rocm",
};

impl Toolkit {
    /// On `PATH`, or else in the kit's folder, which installers leave off it.
    pub fn tool(&self, name: &str, host: &Host) -> Option<PathBuf> {
        let named = self.variables.iter().find_map(|variable| host.variable(variable));
        let bin = Path::new(named.unwrap_or(self.usual_root)).join("bin");
        host.find(name).or_else(|| host.find(bin.join(name)))
    }

    pub fn compiler(&self, host: &Host) -> Result<PathBuf> {
        let Toolkit { compiler, kit, .. } = self;
        self.tool(compiler, host).with_context(|| {
            format!("`{compiler}` is not on PATH. Install {kit} or load its module")
        })
    }
}

/// The folders of CUDA's runtime. Each way to install it has its own layout, so nvcc is asked.
pub fn cuda_libraries(nvcc: &Path, host: &Host) -> Vec<PathBuf> {
    let plan = host.command(nvcc).args(["--dryrun", "-x", "cu", "-E", "/dev/null"]).output();
    let plan = plan.map(|plan| String::from_utf8_lossy(&plan.stderr).into_owned());
    let flags = plan
        .iter()
        .flat_map(|plan| plan.lines())
        .filter_map(|line| shell_words::split(line.strip_prefix("#$ LIBRARIES=")?).ok());
    let folders = flags.flatten().filter_map(|flag| Some(PathBuf::from(flag.strip_prefix("-L")?)));
    // The stubs would stand in for the driver when the program runs.
    folders.filter(|folder| !folder.ends_with("stubs")).flat_map(|it| it.canonicalize()).collect()
}

/// ROCm's folder, which has `bin/hipcc` and `lib`.
pub fn rocm_root(host: &Host) -> Option<PathBuf> {
    let named = host.variable("ROCM_PATH").map(PathBuf::from);
    named
        .or_else(|| Some(ROCM.compiler(host).ok()?.canonicalize().ok()?.ancestors().nth(2)?.into()))
}

/// Cray's `CC`, in the programming environments where it stands before a clang that knows HIP.
pub fn cray_wrapper(host: &Host) -> Option<PathBuf> {
    let knows_hip = matches!(host.variable("PE_ENV"), Some("CRAY" | "AMD"));
    host.find(host.variable(WRAPPER_VARIABLES[1]).unwrap_or("CC")).filter(|_| knows_hip)
}
