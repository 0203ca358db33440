//! Nodes: the site, and the allocation that launches go to.

mod modules;
mod obtain;

use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use haloscope_base::Stream;
use haloscope_host::Host;
use haloscope_report::Output;
use haloscope_scheduler::{Environment, variables};

use crate::{Allocation, Console, Profiles, Site, spoken};

/// With less time left than this, every cell warns.
const SHORT: Duration = Duration::from_secs(5 * 60);

/// The nodes, with the machine from which they are reached. A site changes its environment.
pub struct Cluster<'a> {
    pub nodes: &'a mut Nodes,
    pub host: &'a mut Host,
    pub output: &'a Output,
}

/// What a notebook keeps from one job to the next.
#[derive(Default)]
pub struct Nodes {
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

impl Nodes {
    pub fn held(&self) -> Option<Rc<Allocation>> {
        self.allocation.clone().filter(|allocation| !allocation.is_over())
    }
}

impl Cluster<'_> {
    /// Called before each cell.
    pub fn before_cell(&mut self) {
        let mut warning = self.settle_in().err().map(|error| format!("{error:#}"));
        if let Some(allocation) = self.nodes.held() {
            allocation.touch();
            let id = allocation.id();
            warning = allocation.time_left().filter(|&left| left < SHORT).map(|left| {
                match left.as_secs() {
                    0 => format!(
                        "The time of the allocation, job {id}, is up. %alloc asks for a new one."
                    ),
                    _ => format!("The allocation, job {id}, has only {} left.", spoken(left)),
                }
            });
        }
        if let Some(warning) = warning {
            self.output.write(Stream::Stderr, &format!("Warning: {warning}\n"));
        }
    }

    /// Once, takes on the configured site, so that the first build already has its compilers.
    pub fn settle_in(&mut self) -> Result<()> {
        if self.nodes.notebook.is_some() {
            return Ok(());
        }
        self.nodes.notebook = Some(self.host.directory.clone());
        // Not only from launches: a shell line can submit a job too.
        self.host.environment.retain(|name, _| !variables::is_the_hubs(name));
        let site = self.load_site(None)?;
        self.enter(&site)
    }

    pub fn notebook(&self) -> PathBuf {
        self.nodes.notebook.clone().unwrap_or_else(|| self.host.directory.clone())
    }

    pub fn console(&self) -> Console<'_> {
        Console { host: self.host, interrupt: self.output.interrupt_flag() }
    }

    pub fn load_site(&mut self, name: Option<&str>) -> Result<Site> {
        let name = name.or(self.host.variable("HALOSCOPE_SITE"));
        let (site, found) = Profiles::of(self.host, &self.notebook()).load(name)?;
        for (path, names) in found {
            let notice = format!(
                "Using the settings in {}: {}.\n",
                self.host.shorten(&path).display(),
                names.join(", ")
            );
            if self.nodes.announced.insert((path, names)) {
                self.output.write(Stream::Stderr, &notice);
            }
        }
        Ok(site)
    }

    /// Loads a site's modules and sets its variables, unless that has been done: the user may have
    /// changed them since.
    fn enter(&mut self, site: &Site) -> Result<()> {
        let brought = (site.modules.clone(), site.environment());
        if brought != self.nodes.entered {
            if !site.modules.is_empty() {
                self.module(&[&["load".to_owned()], &site.modules[..]].concat())
                    .context("the site profile's modules cannot be loaded")?;
            }
            self.host.environment.extend(brought.1.clone());
            self.nodes.entered = brought;
        }
        Ok(())
    }
}
