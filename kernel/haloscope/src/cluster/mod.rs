//! Nodes: the site, and the allocation that launches go to.

pub mod modules;
pub mod obtain;

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use haloscope_allocation::{Allocation, Console, Profiles, Site, spoken};
use haloscope_scheduler::{Environment, variables};

pub use obtain::nodes_for;

use crate::output::Stream;
use crate::session::Session;

/// With less time left than this, every cell warns.
const SHORT: Duration = Duration::from_secs(5 * 60);

/// What the session keeps from one job to the next.
#[derive(Default)]
pub struct Memory {
    pub allocation: Option<Rc<Allocation>>,
    /// The user has asked for this machine.
    pub is_local: bool,
    /// The folder that the kernel started in. Unset until the first cell.
    notebook: Option<PathBuf>,
    /// The modules and variables that a profile has brought.
    entered: (Vec<String>, Environment),
    /// The profiles in the work's folders that the user has been told of.
    announced: std::collections::BTreeSet<(PathBuf, Vec<String>)>,
}

impl Memory {
    pub fn held(&self) -> Option<Rc<Allocation>> {
        self.allocation.clone().filter(|allocation| !allocation.is_over())
    }
}

/// Called before each cell.
pub fn before_cell(session: &mut Session) {
    let mut warning = settle_in(session).err().map(|error| format!("{error:#}"));
    if let Some(allocation) = session.cluster.held() {
        allocation.touch();
        let id = allocation.id();
        warning =
            allocation.time_left().filter(|&left| left < SHORT).map(|left| match left.as_secs() {
                0 => format!(
                    "The time of the allocation, job {id}, is up. %alloc asks for a new one."
                ),
                _ => format!("The allocation, job {id}, has only {} left.", spoken(left)),
            });
    }
    if let Some(warning) = warning {
        session.output.write(Stream::Stderr, &format!("Warning: {warning}\n"));
    }
}

/// Once, takes on the configured site, so that the first build already has its compilers.
pub fn settle_in(session: &mut Session) -> Result<()> {
    if session.cluster.notebook.is_some() {
        return Ok(());
    }
    session.cluster.notebook = Some(session.host.directory.clone());
    // Not only from launches: a shell line can submit a job too.
    session.host.environment.retain(|name, _| !variables::is_the_hubs(name));
    let site = load_site(session, None)?;
    enter(session, &site)
}

pub fn notebook(session: &Session) -> PathBuf {
    session.cluster.notebook.clone().unwrap_or_else(|| session.host.directory.clone())
}

pub fn console(session: &Session) -> Console<'_> {
    Console { host: &session.host, interrupt: session.output.interrupt_flag() }
}

pub fn load_site(session: &mut Session, name: Option<&str>) -> Result<Site> {
    let name = name.or(session.host.variable("HALOSCOPE_SITE"));
    let (site, found) = Profiles::of(&session.host, &notebook(session)).load(name)?;
    for (path, names) in found {
        let notice = format!(
            "Using the settings in {}: {}.\n",
            session.host.shorten(&path).display(),
            names.join(", ")
        );
        if session.cluster.announced.insert((path, names)) {
            session.output.write(Stream::Stderr, &notice);
        }
    }
    Ok(site)
}

/// Loads a site's modules and sets its variables, unless that has been done: the user may have
/// changed them since.
fn enter(session: &mut Session, site: &Site) -> Result<()> {
    let brought = (site.modules.clone(), site.environment());
    if brought != session.cluster.entered {
        if !site.modules.is_empty() {
            modules::apply(session, &[&["load".to_owned()], &site.modules[..]].concat())
                .context("the site profile's modules cannot be loaded")?;
        }
        session.host.environment.extend(brought.1.clone());
        session.cluster.entered = brought;
    }
    Ok(())
}
