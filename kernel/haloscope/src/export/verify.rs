//! Replays an export in an empty folder, and compares.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::compare::Comparer;
use super::scrub::Scrubber;
use super::{SETUP_TAG, SITE_TAG, VERSION, environment};
use crate::notebook::{Notebook, has_tag, joined};
use crate::session::Session;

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

/// `session` must be new, and in an empty folder.
pub fn verify(
    notebook: &Notebook,
    session: &mut Session,
    tolerance: &Tolerance,
    with_site: bool,
) -> Result<Verdict> {
    let about = &notebook.0["metadata"]["haloscope"];
    let version = about["version"]
        .as_u64()
        .context("it was not written by %export, so it does not carry its files")?;
    ensure!(
        version <= VERSION,
        "it has format {version}, and this Haloscope reads format {VERSION}. Upgrade Haloscope."
    );
    session.confined_to = Some(session.host.directory.clone());
    let home = session.host.variable("HOME").map(std::path::PathBuf::from);
    // The first cell moves to a folder of its own.
    let scrubber = |session: &Session| {
        let places =
            session.confined_to.iter().map(|it| (it, ".")).chain(home.iter().map(|it| (it, "~")));
        places.fold(Scrubber::default(), |scrubber, (path, instead)| scrubber.path(path, instead))
    };

    let mut replays = Vec::new();
    let unrun = notebook.cells().filter(|cell| cell["cell_type"] == "raw").count();
    let mut verdict = Verdict { skipped: unrun, ..Verdict::default() };
    for (number, cell) in (1..).zip(notebook.cells().filter(|cell| cell["cell_type"] == "code")) {
        if has_tag(cell, "skip-execution") || (has_tag(cell, SITE_TAG) && !with_site) {
            verdict.skipped += 1;
            continue;
        }
        let code = joined(&cell["source"]);
        let outcome = session.run_cell(&code);
        session.output.check_interrupt()?;
        let mut outputs = session.output.recorded(number, &outcome);
        outputs.retain(|output| !has_tag(cell, SETUP_TAG) || output["output_type"] == "error");
        let outputs: Vec<_> = outputs.iter().map(|output| scrubber(session).json(output)).collect();
        replays.push((
            format!("cell {number} ({})", code.lines().next().unwrap_or_default()),
            cell,
            outputs,
        ));
        verdict.compared += usize::from(!has_tag(cell, SETUP_TAG));
    }

    // Last, because cells load modules and choose devices.
    let here = environment::record(&session.host);
    for (part, then) in about["environment"].as_object().into_iter().flatten() {
        let now = here.get(part).map_or("absent".into(), |now| scrubber(session).text(now));
        if *then != now {
            verdict.environment.push(format!("{part}: {}, but here {now}", joined(then)));
        }
    }
    let mut hosts: Vec<_> = about["hosts"].as_array().into_iter().flatten().map(joined).collect();
    hosts.push(nix::unistd::gethostname()?.to_string_lossy().into_owned());
    hosts
        .extend(session.job.iter().flat_map(|job| &job.ranks).filter_map(|rank| rank.host.clone()));
    let comparer = Comparer {
        relative: tolerance.relative,
        absolute: tolerance.absolute,
        hosts,
        same_environment: verdict.environment.is_empty(),
        ignored: Default::default(),
    };
    for (name, cell, outputs) in replays {
        let recorded: &[Value] = cell["outputs"]
            .as_array()
            .filter(|_| !has_tag(cell, SETUP_TAG))
            .map_or(&[], Vec::as_slice);
        let differences = comparer.cell(recorded, &outputs);
        verdict.results.extend((!differences.is_empty()).then_some((name, differences)));
    }
    verdict.ignored = comparer.ignored.into_inner();
    Ok(verdict)
}
