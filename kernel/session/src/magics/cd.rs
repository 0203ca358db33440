use std::path::PathBuf;

use anyhow::{Context, Result};
use haloscope_report::Report;

use super::Magic;
use super::pwd::Pwd;
use crate::session::Session;

/// Change the folder that later cells work in
#[derive(clap::Parser)]
#[command(name = "cd")]
pub struct Cd {
    /// The folder: by default your home, and `-` for the last one
    folder: Option<PathBuf>,
}

impl Magic for Cd {
    fn run(self, session: &mut Session) -> Result<Report> {
        let variable = |name| {
            session
                .host
                .variable(name)
                .map(PathBuf::from)
                .with_context(|| format!("{name} is not set"))
        };
        let folder = match self.folder {
            None => variable("HOME")?,
            Some(folder) if folder.as_os_str() == "-" => variable("OLDPWD")?,
            Some(folder) => folder,
        };
        session.enter(&folder)?;
        Pwd {}.run(session)
    }
}
