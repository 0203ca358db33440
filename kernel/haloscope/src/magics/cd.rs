use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::Magic;
use super::pwd::Pwd;
use crate::report::Report;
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
        enter(session, &folder)?;
        Pwd {}.run(session)
    }
}

pub fn enter(session: &mut Session, folder: &std::path::Path) -> Result<()> {
    let host = &mut session.host;
    let real = host
        .path(folder)
        .canonicalize()
        .with_context(|| format!("cannot enter {}", folder.display()))?;
    ensure!(real.is_dir(), "{} is not a folder", folder.display());
    host.environment.insert("OLDPWD".into(), host.directory.display().to_string());
    host.environment.insert("PWD".into(), real.display().to_string());
    host.directory.clone_from(&real);
    session.journal.moved_to(real);
    Ok(())
}
