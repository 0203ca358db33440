mod gpu;
mod site;
mod trial;

use std::path::Path;

use anyhow::{Context, Result};
use haloscope_host::Host;
use haloscope_report::{Table, text};
use haloscope_toolchain::mpi::{Flavour, Mpi};
use haloscope_toolchain::{Choice, Gpu, models};

/// Say what this machine has, what is missing for which feature, and how to get it
#[derive(clap::Args)]
pub struct Doctor {
    /// Test the GPU instead: build, run and debug a small program on it; exits with 1 if a step fails
    #[arg(long)]
    gpu: bool,
    /// Test a cluster instead, on two nodes for up to ten minutes, and print a profile for it
    #[arg(long, value_name = "NAME", conflicts_with = "gpu")]
    site: Option<Option<String>>,
    /// The account to charge for that
    #[arg(long, short = 'A', value_name = "NAME", requires = "site")]
    account: Option<String>,
    /// The queue or partition for that
    #[arg(long, short, value_name = "NAME", requires = "site")]
    queue: Option<String>,
}

/// Feature, program and Debian package.
const PROGRAMS: [(&str, &str, &str); 6] = [
    ("C", "cc", "gcc"),
    ("C++", "c++", "g++"),
    ("Fortran", "gfortran", "gfortran"),
    ("Make projects", "make", "make"),
    ("CMake projects", "cmake", "cmake"),
    ("Debugger, array views", "gdb", "gdb"),
];

impl Doctor {
    /// What is missing only takes features away, so it is no failure.
    pub fn run(self) -> Result<bool> {
        if self.gpu {
            return gpu::run();
        }
        if let Some(name) = self.site {
            return site::run(name.as_deref(), [self.account, self.queue]);
        }
        let host = Host::current()?;
        let version = |program: &Path| -> Result<String> {
            let printed = host.command(program).arg("--version").output()?.stdout;
            Ok(String::from_utf8_lossy(&printed).lines().next().unwrap_or_default().to_owned())
        };
        let mut checks = vec![(
            "Launching".to_owned(),
            host.installed("haloscope-agent").map(|path| path.display().to_string()),
        )];
        for (feature, program, package) in PROGRAMS {
            checks.push((
                feature.to_owned(),
                host.require(program, package).and_then(|path| version(&path)),
            ));
        }
        checks.extend(Flavour::ALL.map(|flavour| (flavour.to_string(), mpi(&host, flavour))));
        checks.push((
            "HIP and CUDA on the virtual GPU".into(),
            haloscope_toolchain::virtual_gpu_compiler(&host).and_then(|clang| version(&clang)),
        ));
        for library in &haloscope_toolchain::LIBRARIES {
            let found = library.find(|name| host.variable(name).map(str::to_owned));
            let found = found.map(|it| it.display().to_string());
            checks.push((library.name.into(), found.with_context(|| library.how_to_get())));
        }
        checks.push(("A real GPU".into(), real_gpu(&host)));
        let jupyter = host.find("jupyter").ok_or_else(|| anyhow::anyhow!("`jupyter` is not on PATH. Install it (`pip install jupyterlab`), then run `haloscope install`."));
        checks.push((
            "Notebooks in a browser".into(),
            jupyter.map(|path| path.display().to_string()),
        ));
        checks.push(("Array viewer and lab panel".into(), extension(&host)));
        checks.push((
            "SYCL".into(),
            models::sycl_compiler(&host).map(|path| path.display().to_string()),
        ));
        checks.push((
            "OpenMP offload".into(),
            models::offload_compiler(&host).and_then(|(clang, _)| version(&clang)),
        ));
        checks.push(("Rust cells".into(), haloscope_rust_driver::check_toolchain(&host)));
        checks.push(("Attaching to ranks".into(), attaching()));

        let mut table = Table::default();
        for (feature, outcome) in checks {
            match outcome {
                Ok(found) => table.row(["ok".to_owned(), feature, found]),
                Err(remedy) => table.row(["missing".to_owned(), feature, format!("{remedy:#}")]),
            }
        }
        super::terminal::say(&text::render(&[table.into()], false));
        Ok(true)
    }
}

fn extension(host: &Host) -> Result<String> {
    const NAME: &str = "haloscope-jupyterlab";
    let listed = host.command("jupyter").args(["labextension", "list"]).output();
    let is_there = listed
        .is_ok_and(|it| String::from_utf8_lossy(&[it.stdout, it.stderr].concat()).contains(NAME));
    anyhow::ensure!(
        is_there,
        "JupyterLab lacks {NAME}, so reports are still pictures and text. Install a wheel that was built where Node.js 20 is, or run `make lab` there."
    );
    Ok(NAME.into())
}

fn mpi(host: &Host, flavour: Flavour) -> Result<String> {
    match Mpi::require(host, flavour)?.tool("mpicc") {
        Some(wrapper) => Ok(wrapper.display().to_string()),
        None => anyhow::bail!(
            "It has no mpicc. Install it (`sudo apt install {}`).",
            flavour.packages()
        ),
    }
}

fn real_gpu(host: &Host) -> Result<String> {
    match Choice::usual(host)? {
        Choice { gpu: Gpu::Virtual, note } => {
            anyhow::bail!(
                note.unwrap_or("None is in use, so kernels run on the virtual GPU.".into())
            )
        }
        Choice { gpu, .. } => Ok(format!("{}; `haloscope doctor --gpu` tests it", gpu.name())),
    }
}

fn attaching() -> Result<String> {
    match std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").as_deref().map(str::trim) {
        Err(_) => Ok("this Linux has no Yama to restrict it".into()),
        Ok(scope @ ("0" | "1")) => Ok(format!("kernel.yama.ptrace_scope is {scope}")),
        Ok(scope) => anyhow::bail!(
            "kernel.yama.ptrace_scope is {scope}. The debugger needs 0 or 1: `sudo sysctl kernel.yama.ptrace_scope=1`."
        ),
    }
}
