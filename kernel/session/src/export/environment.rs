//! What a result may depend on, apart from the files.

use std::collections::BTreeMap;
use std::path::PathBuf;

use haloscope_host::Host;
use haloscope_toolchain::mpi::Mpi;

pub type Record = BTreeMap<String, String>;

/// What this machine lacks is left out.
pub fn record(host: &Host) -> Record {
    let version = |program: Option<PathBuf>| {
        let printed =
            host.command(program?).env("LC_ALL", "C").arg("--version").output().ok()?.stdout;
        let printed = String::from_utf8_lossy(&printed).into_owned();
        let line = printed.lines().find(|line| line.contains(|c: char| c.is_ascii_digit()))?;
        Some(line.split_whitespace().collect::<Vec<_>>().join(" "))
    };
    let mpi = Mpi::choose(host, None).ok().flatten();
    let device = haloscope_toolchain::devices(host).ok().and_then(|devices| {
        devices
            .first()
            .map(|device| format!("{} × {} ({})", devices.len(), device.title(), device.arch))
    });
    let system =
        haloscope_host::files::read_text("/etc/os-release".as_ref()).ok().and_then(|text| {
            let name = text.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="))?;
            Some(format!("{} on {}", name.trim_matches('"'), std::env::consts::ARCH))
        });
    let parts = [
        ("Haloscope", Some(env!("CARGO_PKG_VERSION").to_owned())),
        ("system", system),
        ("C compiler", version(host.find("cc"))),
        ("C++ compiler", version(host.find("c++"))),
        ("Fortran compiler", version(host.find("gfortran"))),
        ("GPU compiler", version(haloscope_toolchain::virtual_gpu_compiler(host).ok())),
        ("debugger", version(host.find("gdb"))),
        (
            "MPI",
            mpi.map(|mpi| {
                format!("{}: {}", mpi.flavour, version(mpi.tool("mpiexec")).unwrap_or_default())
            }),
        ),
        ("device", device),
        ("modules", Some(host.variable("LOADEDMODULES").unwrap_or("none").replace(':', " "))),
    ];
    parts.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}
