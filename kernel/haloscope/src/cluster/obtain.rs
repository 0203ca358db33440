//! The ways in which a session comes by nodes: it finds them again, adopts them, or asks for them.

use std::rc::Rc;

use anyhow::{Result, bail};
use haloscope_allocation::{Allocation, Console, Site, Unallocated};
use haloscope_scheduler::{Scheduler, variables};

use super::{console, enter, load_site, notebook};
use crate::output::Stream;
use crate::secrets::is_secret;
use crate::session::Session;

/// The allocation that a launch is to use, or none if it is to run on this machine.
pub fn nodes_for(session: &mut Session, ranks: u32) -> Result<Option<Rc<Allocation>>> {
    if session.cluster.is_local {
        return Ok(None);
    }
    if let Some(held) = session.cluster.held() {
        return Ok(Some(held));
    }
    let site = load_site(session, None)?;
    // Nodes that were held a moment ago show that this is a cluster, whatever the profile says.
    let former = session.cluster.allocation.as_ref().map(|former| former.scheduler());
    let Some(scheduler) = site.scheduler_on(&session.host).or(former) else { return Ok(None) };
    let nodes = site.nodes.max(ranks.div_ceil(site.ranks_per_node));
    let surrounding = Allocation::surrounding(scheduler);
    // A Hub's job is meant for the notebook server alone.
    let is_for_work = surrounding.is_some()
        && !std::env::vars_os().any(|(name, _)| variables::is_the_hubs(&name.to_string_lossy()));
    let allocation = match (find_again(session, |_| true)?, site.default) {
        (Some(found), _) => found,
        (None, Unallocated::Local) => return Ok(None),
        (None, Unallocated::Allocate) => submit(session, &Site { nodes, ..site }, scheduler)?,
        (None, Unallocated::Adopt) => adopt(session, &site, scheduler)?,
        (None, Unallocated::Ask) if is_for_work => adopt(session, &site, scheduler)?,
        (None, Unallocated::Ask) => {
            let inside = surrounding
                .map(|id| format!(" `%alloc --adopt` uses job {id}, which the kernel runs in."));
            bail!(
                "this is a {scheduler} cluster, and no nodes are held. `%alloc --nodes {nodes} --ranks-per-node {}` asks for some.{} To run on this machine, where the site allows it, type `%alloc --local`, or launch with `--local`.",
                ranks.div_ceil(nodes),
                inside.unwrap_or_default()
            )
        }
    };
    let held = hold(session, allocation)?;
    let note = format!("Using {} job {} on {}.\n", held.scheduler(), held.id(), held.hosts());
    session.output.write(Stream::Stderr, &note);
    Ok(Some(held))
}

/// The first of the user's living allocations that is `wanted`, whichever kernel asked for it.
pub fn find_again(
    session: &Session,
    wanted: impl Fn(&Allocation) -> bool,
) -> Result<Option<Allocation>> {
    for allocation in Allocation::recorded(console(session), &notebook(session))? {
        // Asked first, which also clears away the records of jobs that have ended.
        if allocation.can_be_asked_about(&session.host)
            && allocation.living_status(console(session))?.is_some()
            && allocation.is_open_to_us()
            && wanted(&allocation)
        {
            return Ok(Some(allocation));
        }
    }
    Ok(None)
}

pub fn adopt(session: &mut Session, site: &Site, scheduler: Scheduler) -> Result<Allocation> {
    Allocation::adopt(site, scheduler, &notebook(session), console(session))
}

pub fn submit(session: &mut Session, site: &Site, scheduler: Scheduler) -> Result<Allocation> {
    // First, since a module may bring the scheduler's commands, and a failure is cheap now.
    enter(session, site)?;
    // The scheduler keeps a job's environment. Ranks get theirs later, through the tunnel.
    let mut host = session.host.clone();
    host.environment.retain(|name, _| !is_secret(name));
    Allocation::submit(
        site,
        scheduler,
        &notebook(session),
        Console { host: &host, ..console(session) },
    )
}

/// Waits for the nodes, and makes them the session's.
pub fn hold(session: &mut Session, allocation: Allocation) -> Result<Rc<Allocation>> {
    enter(session, allocation.site())?;
    allocation.wait(console(session), &|line| session.output.progress(line))?;
    let workspace =
        allocation.workspace().map(|path| ("WORKSPACE".into(), path.display().to_string()));
    session.host.environment.extend(workspace);
    session.cluster.is_local = false;
    Ok(session.cluster.allocation.insert(Rc::new(allocation)).clone())
}
