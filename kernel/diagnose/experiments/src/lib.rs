//! `%diagnose`: makes experiments on a program, the cheapest first, until one names a line.
//!
//! Only the first run is the user's own. The others are rehearsals beside it, and a long job is cut
//! short at a *horizon*, which moves out for as long as nothing is found.

mod account;
mod design;
mod inquiry;
mod orders;
mod picture;
mod reference;
mod runs;
mod source;
mod suspects;
mod wording;

use std::time::Duration;

use anyhow::{Result, ensure};
use haloscope_allocation::Cluster;
use haloscope_arrays::Arrays;
use haloscope_job::{Jobs, LaunchOptions, rank_count};
use haloscope_report::Report;

pub use account::Verdict;

/// Each run starts afresh, so few long steps waste less than many short ones.
const HORIZONS: [Duration; 4] =
    [Duration::from_secs(2), Duration::from_secs(60), Duration::from_secs(1800), Duration::MAX];

#[derive(Clone, clap::Args)]
#[group(id = "inquiry")]
pub struct Diagnose {
    /// The arguments of the run to compare with, in quotes [default: the same]
    #[arg(long, value_name = "'ARG…'", allow_hyphen_values = true)]
    reference: Option<String>,
    /// How many ranks that run has [default: 1, or as many as the program with --against]
    #[arg(long, value_name = "K", value_parser = rank_count)]
    reference_np: Option<u32>,
    /// Another build, which gives the right answer, to make that run with
    #[arg(long, value_name = "PROGRAM", value_hint = clap::ValueHint::AnyPath)]
    against: Option<String>,
    #[command(flatten)]
    launch: LaunchOptions,
}

impl Diagnose {
    pub fn run(
        self,
        arrays: &Arrays,
        jobs: &mut Jobs,
        cluster: &mut Cluster,
    ) -> Result<(Verdict, Report)> {
        ensure!(
            !self.launch.no_check && !self.launch.no_record,
            "it needs the checks and the record. Leave out --no-check and --no-record."
        );
        inquiry::Inquiry::new(&self, arrays, jobs, cluster)?.hold(jobs, cluster)
    }
}
