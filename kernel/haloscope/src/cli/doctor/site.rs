//! `doctor --site`: takes two nodes for a few minutes, and tries what a profile cannot know.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use haloscope_allocation::{Connect, Site};
use haloscope_toolchain::mpi::Mpi;
use haloscope_toolchain::{Choice, Gpu};
use serde_json::json;

use super::gpu;
use super::trial::{LAUNCH, Outcome, Step, Test, line};
use crate::cli::terminal::say;

const PROBE: &str = include_str!("probe.c");
const FORTRAN: &str =
    "program probe\n  use mpi_f08\n  call mpi_init()\n  call mpi_finalize()\nend\n";
const TIME: Duration = Duration::from_secs(10 * 60);

/// Each is needed by all that follow it.
const BASICS: [(&str, Step); 4] =
    [("Modules", modules), ("C with MPI", build), ("Nodes", allocate), ("Two steps", launch)];
const FEATURES: [(&str, Step); 4] = [
    ("Fortran with MPI", fortran),
    ("MPI checks", deadlock),
    ("Debugger", debugger),
    ("GPU binding", binding),
];
/// The step that settles a doubt, by the words that a profile has for it.
const SETTLED_BY: [(&str, &[&str]); 5] = [
    ("Modules", &["module"]),
    ("Nodes", &["account", "partition", "qos", "queue", "submit", "connect", "file system"]),
    ("Two steps", &["side by side", "has been run", "was run", "ssh between"]),
    ("Debugger", &["gdb"]),
    ("GPU binding", &["bind"]),
];

/// Whether no step failed.
pub fn run(name: Option<&str>, choices: [Option<String>; 2]) -> Result<bool> {
    let mut test =
        Test::new(name, &[("probe.c", PROBE), ("probe.f90", FORTRAN), ("probe.hip", gpu::PROBE)])?;
    test.is_discreet = true;
    test.choices = choices;
    let profile = test.session.cluster().load_site(None)?;
    say(&format!(
        "Haloscope {}. Nothing on standard output names a person, an account or a machine.",
        env!("CARGO_PKG_VERSION")
    ));
    let steps = [&BASICS[..], &FEATURES].concat();
    let outcome = test.take_all(&steps, BASICS.len()).and_then(|is_well| {
        Ok(test.passed.contains(&"Two steps")
            && test.take_all(&gpu::STEPS, gpu::NEEDED)?
            && is_well)
    });
    let held = test.session.nodes.allocation.as_ref().map(|it| it.site().clone());
    let released = if held.is_some() { test.cell("%release").map(drop) } else { Ok(()) };
    let is_well = outcome?;
    released?;
    say(&format!(
        "\n# For /etc/haloscope/haloscope.toml\n{}",
        settings(&test, held.unwrap_or(profile))
    ));
    Ok(is_well)
}

/// Only what has been learned, which is nothing private.
fn settings(test: &Test, mut site: Site) -> toml::Table {
    site.unconfirmed.retain(|doubt| {
        let doubt = doubt.to_lowercase();
        let steps = Vec::from_iter(
            SETTLED_BY.iter().filter(|it| it.1.iter().any(|word| doubt.contains(word))),
        );
        steps.is_empty() || !steps.iter().all(|it| test.passed.contains(&it.0))
    });
    site.scheduler = site.scheduler_on(&test.session.host);
    if test.gpu != Gpu::Virtual && !test.arch.is_empty() {
        (site.gpu, site.arch) = (Some(test.gpu.name().into()), Some(test.arch.clone()));
    }
    let mut all = toml::Table::try_from(site).expect("a site is plain data");
    all.retain(|name, _| {
        ["site", "unconfirmed", "scheduler", "connect", "launcher", "pmi", "gpu", "arch"]
            .contains(&name)
    });
    all
}

fn modules(test: &mut Test) -> Result<Outcome> {
    test.settle_in()?;
    test.gpu = Choice::usual(&test.session.host)?.gpu;
    let count = test.session.cluster().load_site(None)?.modules.len();
    Ok(Outcome::Passed(format!("{count} loaded; builds are for `--gpu {}`", test.gpu.name())))
}

fn build(test: &mut Test) -> Result<Outcome> {
    let mpi = Mpi::choose(&test.session.host, None)?.context("no MPI is on PATH")?;
    test.cell("%build probe.c -o ranks")?;
    Ok(Outcome::Passed(if mpi.is_crays { "Cray's MPI".into() } else { mpi.flavour.to_string() }))
}

fn fortran(test: &mut Test) -> Result<Outcome> {
    let report = test.cell(&format!("%build probe.f90 -o fortran\n%run -n 2 {LAUNCH} fortran"))?;
    ensure!(report["exit_codes"] == json!({"0": 0, "1": 0}), "it did not end well: {report}");
    Ok(Outcome::Passed("it builds and runs, with mpi_f08".into()))
}

/// A firewall may let connections through one way only.
fn allocate(test: &mut Test) -> Result<Outcome> {
    let site = test.session.cluster().load_site(None)?;
    let scheduler =
        site.scheduler_on(&test.session.host).context("this machine has neither Slurm nor PBS")?;
    let [account, queue] = test.choices.clone();
    let (account, queue) = (account.or(site.account.clone()), queue.or(site.queue.clone()));
    let mut site = Site { nodes: 2, time: TIME, account, queue, ..site };
    loop {
        let mut cluster = test.session.cluster();
        let allocation = cluster.submit(&site, scheduler)?;
        match cluster.hold(allocation).map(|it| it.answers(cluster.console())) {
            Ok(true) => {
                return Ok(Outcome::Passed(format!(
                    "{scheduler} gave two, with connect = {}",
                    json!(site.connect)
                )));
            }
            Err(error)
                if site.connect != Connect::Direct
                    || error.is::<haloscope_host::process::Interrupted>() =>
            {
                return Err(error);
            }
            _ => ensure!(site.connect == Connect::Direct, "the job does not answer"),
        }
        if test.session.nodes.held().is_some() {
            test.cell("%release")?;
        }
        site.connect = Connect::Reverse;
    }
}

fn launch(test: &mut Test) -> Result<Outcome> {
    let report = test.cell(&format!("%run -n 2 {LAUNCH} ranks"))?;
    ensure!(
        test.printed.borrow().contains("sum 3") && report["findings"] == json!([]),
        "the ranks do not make one world; try another `pmi` or `launcher`: {report}"
    );
    Ok(Outcome::Passed("agents and ranks run side by side, and MPI works across nodes".into()))
}

fn deadlock(test: &mut Test) -> Result<Outcome> {
    let finding = test.finding(&format!("%run -n 2 {LAUNCH} ranks deadlock"), "mpi.deadlock")?;
    ensure!(finding["line"] == line(PROBE, "waits"), "it has the wrong line: {finding}");
    Ok(Outcome::Passed("a deadlock is reported, with its line".into()))
}

fn debugger(test: &mut Test) -> Result<Outcome> {
    let place = line(PROBE, "summed");
    let report = test.cell(&format!(
        "%debug -n 2 {LAUNCH} ranks\n%break probe.c:{place}\n%continue\n%delete\n%print own"
    ))?;
    ensure!(report["values"] == json!({"0": "1", "1": "2"}), "the values are wrong: {report}");
    Ok(Outcome::Passed("gdb attaches on both nodes".into()))
}

fn binding(test: &mut Test) -> Result<Outcome> {
    let site = test.session.cluster().load_site(None)?;
    if site.ranks_per_node < 2 || site.gpus_per_node == Some(1) {
        return Ok(Outcome::Skipped("a node has one rank or one GPU".into()));
    }
    let report = test.cell(&format!("%build probe.hip\n%run -n 4 --gpu-bind {LAUNCH} probe"))?;
    ensure!(
        report["findings"] == json!([]) && !report["device"].is_null(),
        "ranks share a GPU, or have none: {report}"
    );
    Ok(Outcome::Passed("each rank has its own".into()))
}
