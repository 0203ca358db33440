use std::rc::Rc;

use anyhow::Result;
use haloscope_allocation::spoken;
use haloscope_report::{Block, Report, Table, Tone, counted};
use haloscope_scheduler::State;
use serde_json::json;

use crate::magics::Magic;
use crate::session::Session;

/// Show your allocations, and the time that each has left
#[derive(clap::Parser)]
#[command(name = "jobs")]
pub struct Jobs {}

impl Magic for Jobs {
    fn run(self, session: &mut Session) -> Result<Report> {
        let held = session.nodes.held();
        let is_held = |id: &str| held.as_ref().is_some_and(|held| held.id() == id);
        let mut others = session.cluster().recorded()?;
        // A home can be shared with a machine that has no scheduler.
        others.retain(|other| !is_held(other.id()) && other.can_be_asked_about(&session.host));

        let mut table = Table::new(["job", "state", "nodes", "hosts", "time left", "used by"]);
        let (mut jobs, mut notes) = (Vec::new(), Vec::new());
        for allocation in held.clone().into_iter().chain(others.into_iter().map(Rc::new)) {
            let status = allocation.status(session.cluster().console())?;
            let state = match &status.state {
                State::Running => "running".to_owned(),
                State::Queued(reason) | State::Stuck(reason) => format!("waiting {reason}"),
                State::Ended(_) => {
                    let fate = allocation.fate(session.cluster().console(), false);
                    notes.extend(
                        fate.filter(|_| is_held(allocation.id()))
                            .map(|fate| Block::Text(format!("Note: {fate}"))),
                    );
                    continue;
                }
            };
            let (id, nodes, state) = (allocation.id(), allocation.site().nodes, state.trim());
            let left = status.left.map_or("no limit".into(), spoken);
            let user = if is_held(id) { "this notebook" } else { "" };
            table.row([id, state, &nodes.to_string(), &status.hosts, &left, user]);
            jobs.push(json!({
                "job": id, "scheduler": allocation.scheduler(), "state": state, "nodes": nodes,
                "hosts": status.hosts, "seconds_left": status.left.map(|left| left.as_secs()),
                "held": is_held(id),
            }));
        }
        let mut report = match jobs.len() {
            0 => Report::titled(Tone::Plain, "You have no allocation."),
            count => {
                Report::titled(Tone::Plain, format!("You have {}.", counted(count, "allocation")))
                    .block(table)
            }
        };
        report.blocks.extend(notes);
        Ok(report.field("jobs", jobs))
    }
}
