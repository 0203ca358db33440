//! The ways in which a notebook comes by nodes: it finds them again, adopts them, or asks for them.

use std::rc::Rc;

use anyhow::{Result, bail};
use haloscope_base::Stream;
use haloscope_host::secrets::is_secret;
use haloscope_scheduler::{Scheduler, variables};

use super::Cluster;
use crate::{Allocation, Console, Site, Unallocated};

impl Cluster<'_> {
    /// The allocation that a launch is to use, or none if it is to run on this machine.
    pub fn nodes_for(&mut self, ranks: u32) -> Result<Option<Rc<Allocation>>> {
        if self.nodes.is_local {
            return Ok(None);
        }
        if let Some(held) = self.nodes.held() {
            return Ok(Some(held));
        }
        let site = self.load_site(None)?;
        // Nodes that were held a moment ago show that this is a cluster, whatever the profile says.
        let former = self.nodes.allocation.as_ref().map(|former| former.scheduler());
        let Some(scheduler) = site.scheduler_on(self.host).or(former) else { return Ok(None) };
        let nodes = site.nodes.max(ranks.div_ceil(site.ranks_per_node));
        let surrounding = Allocation::surrounding(scheduler);
        // A Hub's job is meant for the notebook server alone.
        let is_for_work = surrounding.is_some()
            && !std::env::vars_os()
                .any(|(name, _)| variables::is_the_hubs(&name.to_string_lossy()));
        let allocation = match (self.find_again(|_| true)?, site.default) {
            (Some(found), _) => found,
            (None, Unallocated::Local) => return Ok(None),
            (None, Unallocated::Allocate) => self.submit(&Site { nodes, ..site }, scheduler)?,
            (None, Unallocated::Adopt) => self.adopt(&site, scheduler)?,
            (None, Unallocated::Ask) if is_for_work => self.adopt(&site, scheduler)?,
            (None, Unallocated::Ask) => {
                let inside = surrounding.map(|id| {
                    format!(" `%alloc --adopt` uses job {id}, which the kernel runs in.")
                });
                bail!(
                    "this is a {scheduler} cluster, and no nodes are held. `%alloc --nodes {nodes} --ranks-per-node {}` asks for some.{} To run on this machine, where the site allows it, type `%alloc --local`, or launch with `--local`.",
                    ranks.div_ceil(nodes),
                    inside.unwrap_or_default()
                )
            }
        };
        let held = self.hold(allocation)?;
        let note = format!("Using {} job {} on {}.\n", held.scheduler(), held.id(), held.hosts());
        self.output.write(Stream::Stderr, &note);
        Ok(Some(held))
    }

    /// The user's allocations, whichever kernel asked for them. Some may have ended.
    pub fn recorded(&self) -> Result<Vec<Allocation>> {
        Allocation::recorded(self.console(), &self.notebook())
    }

    /// The first of the user's living allocations that is `wanted`.
    pub fn find_again(&self, wanted: impl Fn(&Allocation) -> bool) -> Result<Option<Allocation>> {
        for allocation in self.recorded()? {
            // Asked first, which also clears away the records of jobs that have ended.
            if allocation.can_be_asked_about(self.host)
                && allocation.living_status(self.console())?.is_some()
                && allocation.is_open_to_us()
                && wanted(&allocation)
            {
                return Ok(Some(allocation));
            }
        }
        Ok(None)
    }

    pub fn adopt(&mut self, site: &Site, scheduler: Scheduler) -> Result<Allocation> {
        Allocation::adopt(site, scheduler, &self.notebook(), self.console())
    }

    pub fn submit(&mut self, site: &Site, scheduler: Scheduler) -> Result<Allocation> {
        // First, since a module may bring the scheduler's commands, and a failure is cheap now.
        self.enter(site)?;
        // The scheduler keeps a job's environment. Ranks get theirs later, through the tunnel.
        let mut host = self.host.clone();
        host.environment.retain(|name, _| !is_secret(name));
        Allocation::submit(
            site,
            scheduler,
            &self.notebook(),
            Console { host: &host, ..self.console() },
        )
    }

    /// Waits for the nodes, and makes them the notebook's.
    pub fn hold(&mut self, allocation: Allocation) -> Result<Rc<Allocation>> {
        self.enter(allocation.site())?;
        allocation.wait(self.console(), &|line| self.output.progress(line))?;
        let workspace =
            allocation.workspace().map(|path| ("WORKSPACE".into(), path.display().to_string()));
        self.host.environment.extend(workspace);
        self.nodes.is_local = false;
        Ok(self.nodes.allocation.insert(Rc::new(allocation)).clone())
    }
}
