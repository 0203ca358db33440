//! The run to compare with.

mod narrowing;
mod search;

use anyhow::{Context, Result};
use haloscope_allocation::Cluster;
use haloscope_base::counted;
use haloscope_flows::Setting;
use haloscope_job::{Launch, LaunchOptions};

use crate::Diagnose;
use crate::account::Doubt;
use crate::wording::Found;

pub struct Reference {
    /// Such as "the run on one rank".
    pub name: String,
    launch: Launch,
    setting: Setting,
    /// The user has said that it solves the same problem.
    is_given: bool,
}

pub enum Compared {
    Agree,
    Differ(Box<Found>),
    Unknown(Box<Doubt>),
    /// The fields agree so far, and a printed number does not.
    Misprint(Box<Doubt>),
}

fn unknown(why: impl Into<String>, needs: impl Into<String>) -> Compared {
    Compared::Unknown(Box::new(Doubt::new(why, needs)))
}

impl Reference {
    /// `None` if it would be the same run.
    pub fn of(
        options: &Diagnose,
        run: &Launch,
        cluster: &mut Cluster,
    ) -> Result<Option<Reference>> {
        let ranks = options.reference_np.unwrap_or(if options.against.is_some() {
            run.options.ranks
        } else {
            1
        });
        let mut command = run.options.command.clone();
        if let Some(arguments) = &options.reference {
            command.splice(
                1..,
                shell_words::split(arguments)
                    .context("--reference has a quote that does not end")?,
            );
        }
        command[0] = options.against.clone().unwrap_or(command[0].clone());
        let is_given = command != run.options.command;
        let has_fewer_threads = run.has_teams() && !is_given;
        if !is_given && !has_fewer_threads && ranks == run.options.ranks {
            return Ok(None);
        }
        // It has the run's nodes, if those are enough.
        let is_within = ranks <= run.options.ranks;
        let own = LaunchOptions {
            ranks,
            command,
            local: is_within || run.options.local,
            timeout: None,
            ..run.options.clone()
        };
        let mut launch = Launch::new(&own, &run.host.directory, cluster)?;
        launch.allocation = if is_within { run.allocation.clone() } else { launch.allocation };
        launch.variables.extend(has_fewer_threads.then(|| ("OMP_NUM_THREADS".into(), "1".into())));
        let who = if is_given { format!("`{}`", own.command.join(" ")) } else { "the run".into() };
        let count = if ranks == 1 { "one rank".into() } else { counted(ranks as usize, "rank") };
        let name =
            format!("{who} on {count}{}", if has_fewer_threads { " and one thread" } else { "" });
        let setting =
            Setting { is_other_build: launch.subject() != run.subject(), has_fewer_threads };
        Ok(Some(Reference { name, launch, setting, is_given }))
    }
}
