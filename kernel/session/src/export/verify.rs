//! Compares a replay of an export with what the export recorded.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use haloscope_host::Host;
use serde_json::Value;

use super::compare::Comparer;
use super::scrub::Scrubber;
use super::{SETUP_TAG, SITE_TAG, VERSION, environment};
use crate::notebook::{Notebook, has_tag, joined};

#[derive(clap::Args)]
pub struct Tolerance {
    /// The relative difference allowed between two real numbers
    #[arg(long = "tolerance", default_value_t = 1e-6, value_name = "R")]
    relative: f64,
    /// The absolute difference allowed on top of that
    #[arg(long = "absolute", default_value_t = 1e-12, value_name = "A")]
    absolute: f64,
}

#[derive(Default)]
pub struct Verdict {
    pub compared: usize,
    pub skipped: usize,
    /// By the cell's number and first line.
    pub results: Vec<(String, Vec<String>)>,
    pub environment: Vec<String>,
    /// Lines that differ only in times, addresses, hosts or what the export has hidden.
    pub ignored: Vec<String>,
}

/// A replay in progress: each cell that it ran, with what came of it.
pub struct Replay<'a> {
    notebook: &'a Notebook,
    with_site: bool,
    results: Vec<(String, &'a Value, Vec<Value>)>,
}

fn scrubber(host: &Host) -> Scrubber {
    let home = host.variable("HOME").map(PathBuf::from);
    let places = host.confined_to.iter().map(|it| (it, ".")).chain(home.iter().map(|it| (it, "~")));
    places.fold(Scrubber::default(), |scrubber, (path, instead)| scrubber.path(path, instead))
}

impl<'a> Replay<'a> {
    pub fn of(notebook: &'a Notebook, with_site: bool) -> Result<Replay<'a>> {
        let about = &notebook.0["metadata"]["haloscope"];
        let version = about["version"]
            .as_u64()
            .context("it was not written by %export, so it does not carry its files")?;
        ensure!(
            version <= VERSION,
            "it has format {version}, and this Haloscope reads format {VERSION}. Upgrade Haloscope."
        );
        Ok(Replay { notebook, with_site, results: Vec::new() })
    }

    /// Those that are to be run, each with its number.
    pub fn cells(&self) -> Vec<(usize, &'a Value)> {
        let code = (1..).zip(self.notebook.cells().filter(|cell| cell["cell_type"] == "code"));
        let is_left_out =
            |cell| has_tag(cell, "skip-execution") || (has_tag(cell, SITE_TAG) && !self.with_site);
        code.filter(|(_, cell)| !is_left_out(cell)).collect()
    }

    pub fn record(&mut self, number: usize, cell: &'a Value, mut outputs: Vec<Value>, host: &Host) {
        outputs.retain(|output| !has_tag(cell, SETUP_TAG) || output["output_type"] == "error");
        let outputs = outputs.iter().map(|output| scrubber(host).json(output)).collect();
        let name = format!(
            "cell {number} ({})",
            joined(&cell["source"]).lines().next().unwrap_or_default()
        );
        self.results.push((name, cell, outputs));
    }

    /// `host` is as the last cell left it, because cells load modules and choose devices.
    pub fn verdict(self, tolerance: &Tolerance, host: &Host, mut hosts: Vec<String>) -> Verdict {
        let about = &self.notebook.0["metadata"]["haloscope"];
        let runnable = self.notebook.cells().filter(|cell| cell["cell_type"] != "markdown");
        let mut verdict = Verdict {
            skipped: runnable.count() - self.results.len(),
            compared: self.results.iter().filter(|(_, cell, _)| !has_tag(cell, SETUP_TAG)).count(),
            ..Verdict::default()
        };
        let here = environment::record(host);
        for (part, then) in about["environment"].as_object().into_iter().flatten() {
            let now = here.get(part).map_or("absent".into(), |now| scrubber(host).text(now));
            if *then != now {
                verdict.environment.push(format!("{part}: {}, but here {now}", joined(then)));
            }
        }
        hosts.extend(about["hosts"].as_array().into_iter().flatten().map(joined));
        let comparer = Comparer {
            relative: tolerance.relative,
            absolute: tolerance.absolute,
            hosts,
            same_environment: verdict.environment.is_empty(),
            ignored: Default::default(),
        };
        for (name, cell, outputs) in self.results {
            let recorded: &[Value] = cell["outputs"]
                .as_array()
                .filter(|_| !has_tag(cell, SETUP_TAG))
                .map_or(&[], Vec::as_slice);
            let differences = comparer.cell(recorded, &outputs);
            verdict.results.extend((!differences.is_empty()).then_some((name, differences)));
        }
        verdict.ignored = comparer.ignored.into_inner();
        verdict
    }
}
