//! Which debugger a rank gets.

use std::path::{Path, PathBuf};

use haloscope_base::maps::{Mapping, mappings};
use haloscope_base::process::variable;
use haloscope_base::python;
use haloscope_binary::{Vendor, has_cuda};

use crate::{Error, Result};

/// Names another debugger than `gdb`.
const GDB_VARIABLE: &str = "HALOSCOPE_GDB";
/// Names another debugger than `cuda-gdb` or `rocgdb`, or is `none`.
const GPU_GDB_VARIABLE: &str = "HALOSCOPE_GPU_GDB";
/// compute-sanitizer sets it. cuda-gdb would end such a process.
const SANITIZER_VARIABLE: &str = "NV_SANITIZER_INJECTION_PORT_BASE";

pub(crate) fn debugger_of(vendor: Vendor) -> &'static str {
    match vendor {
        Vendor::Nvidia => "cuda-gdb",
        Vendor::Amd => "rocgdb",
    }
}

/// Whose real GPU a process is built for. nvcc links its runtime statically unless told otherwise.
pub(crate) fn vendor_of(pid: u32) -> Option<Vendor> {
    let all = mappings(pid);
    // Cray's MPI brings the real runtime in, whichever the program uses.
    (!all.iter().any(|it| it.file.ends_with("/libamdhip64.so"))).then_some(())?;
    let linked = all.iter().find_map(runtime_vendor);
    linked.or_else(|| has_cuda(Path::new(&format!("/proc/{pid}/exe"))).then_some(Vendor::Nvidia))
}

/// The virtual GPU's runtime has no version in its name.
fn runtime_vendor(mapping: &Mapping) -> Option<Vendor> {
    match mapping.file.rsplit('/').next()? {
        name if name.starts_with("libcudart.so.") => Some(Vendor::Nvidia),
        name if name.starts_with("libamdhip64.so.") => Some(Vendor::Amd),
        _ => None,
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Engine {
    pub program: String,
    /// Whose kernels it can enter. Such a debugger takes one rank, and stops all of it at once.
    pub vendor: Option<Vendor>,
}

impl Engine {
    /// For host code. The vendors' debuggers are gdb too, and a GPU node may have no other.
    pub fn for_host() -> Engine {
        let installed = || ["gdb", "cuda-gdb", "rocgdb"].into_iter().find(|it| on_path(it));
        let program = std::env::var(GDB_VARIABLE).ok().or_else(|| installed().map(str::to_owned));
        Engine { program: program.unwrap_or_else(|| "gdb".into()), vendor: None }
    }

    /// A debugger for this process alone, if it is not to share the host's.
    pub fn of_its_own(pid: u32, has_crashed: bool) -> Result<Option<Engine>> {
        // cuda-gdb calls into any driver that it finds running, and cannot do so for several.
        let host = Engine::for_host();
        // A script loads the driver only once it has been set going.
        let may_have_it =
            |it: &Mapping| it.file.contains("/libcuda.so") || python::is_interpreter(&it.file);
        let must = host.program.ends_with("cuda-gdb") && mappings(pid).iter().any(may_have_it);
        if variable(pid, SANITIZER_VARIABLE).is_some() {
            let cause = "it is not installed, and cuda-gdb cannot join compute-sanitizer".into();
            return if must {
                Err(Error::NoGdb { program: "gdb".into(), cause })
            } else {
                Ok(None)
            };
        }
        // That call may need a lock that a rank held when it crashed.
        let own = if has_crashed { None } else { Engine::for_device(pid) };
        Ok(own.or(must.then_some(Engine { vendor: Some(Vendor::Nvidia), ..host })))
    }

    fn for_device(pid: u32) -> Option<Engine> {
        let vendor = vendor_of(pid)?;
        let name = debugger_of(vendor);
        let program = match std::env::var(GPU_GDB_VARIABLE) {
            Ok(named) => Some(named).filter(|named| named != "none")?,
            Err(_) if on_path(name) => name.to_owned(),
            Err(_) => in_toolkit(pid, name)?.display().to_string(),
        };
        Some(Engine { program, vendor: Some(vendor) })
    }
}

fn on_path(name: &str) -> bool {
    which::which(name).is_ok()
}

/// Beside the runtime that the process has loaded.
fn in_toolkit(pid: u32, name: &str) -> Option<PathBuf> {
    let runtime = mappings(pid).into_iter().find(|it| runtime_vendor(it).is_some())?;
    let mut places = Path::new(&runtime.file).ancestors().map(|it| it.join("bin").join(name));
    places.find(|place| place.is_file())
}
