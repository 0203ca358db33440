//! Breakpoints that a front end keeps for the user. Unlike those of `%break`, they hold for every
//! launch, `%run` included.

use std::time::Instant;

use haloscope_inspection::{Action, Breakpoint, BreakpointId, Reason, Site};

use crate::Jobs;

#[derive(Default)]
pub struct Gutter {
    sites: Vec<Site>,
    /// The launch that they were last offered to.
    launch: Option<Instant>,
    /// The launch and the hits that `take_hit` last saw.
    seen: Option<(Instant, Vec<Reason>)>,
}

impl Gutter {
    pub fn is_empty(&self) -> bool {
        self.sites.is_empty()
    }

    pub fn set(&mut self, sites: Vec<Site>, jobs: &mut Jobs) {
        let launch = jobs.current().map(|job| job.started);
        if sites != self.sites || launch != self.launch {
            for id in self.numbers(jobs) {
                // A job that has died has no breakpoints either.
                let _ = jobs.delete_breakpoint(id);
            }
            (self.sites, self.launch) = (sites, launch);
            self.plant(jobs);
        }
    }

    /// In the open job, or else in the next.
    pub fn plant(&self, jobs: &mut Jobs) {
        for site in &self.sites {
            // The cell may belong to another program than this one.
            let _ = jobs.add_breakpoint(Breakpoint::new(0, site.clone(), Action::Stop));
        }
    }

    /// Whether a rank has come to one of them since the last call.
    pub fn take_hit(&mut self, jobs: &mut Jobs) -> bool {
        let ours = self.numbers(jobs);
        let Some(job) = jobs.current() else { return false };
        let mut hits =
            Vec::from_iter(job.living().iter().filter_map(|rank| job.debug.reason(rank).cloned()));
        hits.retain(|reason| matches!(reason, Reason::Breakpoint { id, .. } if ours.contains(id)));
        let any = !hits.is_empty();
        let now = Some((job.started, hits));
        any && std::mem::replace(&mut self.seen, now.clone()) != now
    }

    fn numbers(&self, jobs: &Jobs) -> Vec<BreakpointId> {
        let ours = jobs.breakpoints().into_iter().filter(|it| self.sites.contains(&it.site));
        ours.map(|breakpoint| breakpoint.id).collect()
    }
}
