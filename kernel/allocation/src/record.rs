//! What is kept on disk of an allocation, so that it outlives the kernel that asked for it.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use haloscope_host::Host;
use haloscope_scheduler::{Commands, Scheduler};
use haloscope_tunnel::Access;
use haloscope_wire::lead::Folder;
use serde::{Deserialize, Serialize};

use crate::Site;

#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    /// Also the job's name. Slurm reuses ids, so the two together identify it.
    pub name: String,
    pub id: String,
    pub scheduler: Scheduler,
    pub site: Site,
    /// The kernel runs inside the job, which is not ours to cancel.
    pub is_adopted: bool,
    pub folder: Folder,
    /// The folder of the notebook that asked.
    pub notebook: PathBuf,
    pub made: SystemTime,
    path: PathBuf,
}

/// Haloscope's folder under one of the XDG base directories.
pub fn user_folder(host: &Host, variable: &str, in_home: &str) -> Result<PathBuf> {
    let base = host.variable(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let base = base.or_else(|| Some(Path::new(host.variable("HOME")?).join(in_home)));
    let base = base.or_else(|| Some(std::env::home_dir()?.join(in_home)));
    Ok(base.with_context(|| format!("there is no home folder; set {variable}"))?.join("haloscope"))
}

fn records(host: &Host) -> Result<PathBuf> {
    user_folder(host, "XDG_STATE_HOME", ".local/state")
}

fn make_private(folder: &Path) -> Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    made.with_context(|| format!("cannot make the folder {}", folder.display()))
}

/// The path of the site's workspace, which is made if need be.
pub fn workspace(site: &Site, commands: &dyn Commands) -> Result<Option<PathBuf>> {
    let Some(name) = &site.workspace else { return Ok(None) };
    ensure!(!name.starts_with('-'), "`{name}` is not a name for a workspace");
    let mut reply = commands.run(&["ws_find", name])?;
    if reply.code != 0 || reply.stdout.trim().is_empty() {
        reply = commands.run(&["ws_allocate", name, &site.workspace_days.to_string()])?;
    }
    let path = PathBuf::from(reply.stdout.trim());
    ensure!(
        reply.code == 0 && path.is_dir(),
        "there is no workspace {name} to be had: {}",
        reply.said()
    );
    Ok(Some(path))
}

impl Record {
    /// Nothing is written yet.
    pub fn draft(
        site: &Site,
        scheduler: Scheduler,
        workspace: Option<&Path>,
        notebook: &Path,
        host: &Host,
    ) -> Result<Record> {
        let name = format!("haloscope-{:08x}", uuid::Uuid::new_v4().as_fields().0);
        let records = records(host)?;
        let folder = workspace.map_or(records.join(&name), |place| place.join(format!(".{name}")));
        Ok(Record {
            path: records.join(&name).with_extension("json"),
            name,
            id: String::new(),
            scheduler,
            site: site.clone(),
            is_adopted: false,
            folder: Folder(folder),
            notebook: notebook.to_owned(),
            made: SystemTime::now(),
        })
    }

    /// The user's, newest first. One that cannot be read ends by itself when it has been idle.
    pub fn all(host: &Host) -> Result<Vec<Record>> {
        let files = fs::read_dir(records(host)?).into_iter().flatten().flatten();
        let read = |file: fs::DirEntry| serde_json::from_slice(&fs::read(file.path()).ok()?).ok();
        let mut all: Vec<Record> = files.filter_map(read).collect();
        all.sort_by_key(|record| std::cmp::Reverse(record.made));
        Ok(all)
    }

    pub fn make_folder(&self) -> Result<()> {
        make_private(&self.folder.callers())?;
        Access::create(&self.folder.key(), self.site.network())
    }

    pub fn save(&self) -> Result<()> {
        self.path.parent().map(make_private).transpose()?;
        let written = fs::write(&self.path, serde_json::to_vec_pretty(self)?);
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }

    /// A batch job that still runs sees its key go, and ends.
    pub fn erase(&self) {
        let _ = fs::remove_dir_all(&self.folder.0);
        let _ = fs::remove_file(&self.path);
    }

    pub fn log(&self) -> PathBuf {
        self.folder.0.join("log")
    }

    /// The last lines of the job's output, as the end of a message.
    pub fn quote_log(&self) -> String {
        let log = String::from_utf8_lossy(&fs::read(self.log()).unwrap_or_default()).into_owned();
        let lines: Vec<_> = log.trim().lines().collect();
        match lines.len() {
            0 => String::new(),
            count => format!("\nIts log ends:\n{}", lines[count.saturating_sub(8)..].join("\n")),
        }
    }
}
