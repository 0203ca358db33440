use std::path::PathBuf;

use anyhow::{Context, Result};
use haloscope_host::{Host, files};

use crate::jupyter;

/// Register the kernel with Jupyter
#[derive(clap::Args)]
#[group(multiple = false)]
pub struct Install {
    /// For you alone (the default)
    #[arg(long)]
    user: bool,
    /// In the Python environment that is active
    #[arg(long)]
    sys_prefix: bool,
    /// In DIR/share/jupyter
    #[arg(long, value_name = "DIR")]
    prefix: Option<PathBuf>,
}

impl Install {
    pub fn run(self) -> Result<()> {
        let host = Host::current()?;
        let data = match self.prefix {
            Some(prefix) => host.path(prefix).join("share/jupyter"),
            None if self.sys_prefix => python_prefix(&host)?.join("share/jupyter"),
            None => user_data(&host)?,
        };
        let folder = data.join("kernels").join(haloscope_session::notebook::KERNEL_NAME);
        let spec = jupyter::kernelspec(&std::env::current_exe()?);
        files::write(&folder.join("kernel.json"), format!("{spec:#}\n"))?;
        files::write(&folder.join("logo-svg.svg"), include_str!("../../logo.svg"))?;
        super::terminal::say(&format!(
            "Registered the kernel {} in {}",
            haloscope_session::notebook::KERNEL_NAME,
            folder.display()
        ));
        Ok(())
    }
}

fn user_data(host: &Host) -> Result<PathBuf> {
    let places =
        [("JUPYTER_DATA_DIR", ""), ("XDG_DATA_HOME", "jupyter"), ("HOME", ".local/share/jupyter")];
    let found =
        places.iter().find_map(|(name, below)| Some(host.path(host.variable(name)?).join(below)));
    found.context("HOME is not set; name a folder with --prefix")
}

fn python_prefix(host: &Host) -> Result<PathBuf> {
    // Installed into an environment, we belong to that one, active or not.
    let beside =
        Some(std::env::current_exe()?.with_file_name("python3")).filter(|python| python.exists());
    let python = beside.map_or_else(|| host.require("python3", "python3"), Ok)?;
    let printed = host.command(python).args(["-c", "import sys; print(sys.prefix)"]).output()?;
    anyhow::ensure!(printed.status.success(), "python3 failed; name a folder with --prefix");
    Ok(String::from_utf8_lossy(&printed.stdout).trim_end().into())
}
