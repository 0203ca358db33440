//! Breakpoints that a front end keeps for the user. Unlike those of `%break`, they hold for every
//! launch, `%run` included.

use haloscope_inspection::{Action, Breakpoint, Reason, Site};

use super::{add_breakpoint, breakpoints, delete_breakpoint};
use crate::session::Session;

#[derive(Default)]
pub struct Gutter {
    sites: Vec<Site>,
    /// The launch that they were last offered to.
    launch: Option<u64>,
    /// The launch and the hits that `take_hit` last saw.
    seen: Option<(u64, Vec<Reason>)>,
}

impl Gutter {
    pub fn is_empty(&self) -> bool {
        self.sites.is_empty()
    }
}

pub fn set(session: &mut Session, sites: Vec<Site>) {
    let launch = session.job.as_ref().map(|job| job.debug.launch);
    if sites != session.gutter.sites || launch != session.gutter.launch {
        let old = std::mem::replace(&mut session.gutter.sites, sites);
        session.gutter.launch = launch;
        for breakpoint in
            breakpoints(session).iter().filter(|breakpoint| old.contains(&breakpoint.site))
        {
            // A job that has died has no breakpoints either.
            let _ = delete_breakpoint(session, breakpoint.id);
        }
        plant(session);
    }
}

/// In the open job, or else in the next.
pub fn plant(session: &mut Session) {
    for site in session.gutter.sites.clone() {
        // The cell may belong to another program than this one.
        let _ = add_breakpoint(session, Breakpoint::new(0, site, Action::Stop));
    }
}

/// Whether a rank has come to one of them since the last call.
pub fn take_hit(session: &mut Session) -> bool {
    let mut ours = breakpoints(session);
    ours.retain(|breakpoint| session.gutter.sites.contains(&breakpoint.site));
    let Some(job) = &session.job else { return false };
    let is_hit = |reason: &&Reason| matches!(reason, Reason::Breakpoint { id, .. } if ours.iter().any(|it| it.id == *id));
    let hits: Vec<_> = job
        .living()
        .iter()
        .filter_map(|rank| job.debug.reason(rank))
        .filter(is_hit)
        .cloned()
        .collect();
    let any = !hits.is_empty();
    let now = Some((job.debug.launch, hits));
    any && std::mem::replace(&mut session.gutter.seen, now.clone()) != now
}
