//! Runs of the user's command with a program that was built for the purpose.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use haloscope_job::{Job, Launch, LaunchOptions, Plan};
use haloscope_loop_probes::compare::Results;
use haloscope_loop_probes::{records, variant};
use haloscope_loop_syntax::resolve;
use haloscope_report::counted;
use tempfile::TempDir;

use crate::sources::Build;
use crate::workbench::{Run, Workbench};

/// Each rank's output goes to a file of its own, so that it can be compared.
const REDIRECT: &str = r#"exec "$0" "$@" >"$HALOSCOPE_LOOP_RECORDS/${HALOSCOPE_RANK_DIR##*/}.out""#;
const LARGEST_COMPARED: u64 = 256 << 20;

pub struct Finished {
    /// What the ranks' probes wrote.
    pub records: TempDir,
    /// What went wrong, if anything did.
    pub failure: Option<String>,
    pub timed_out: bool,
    pub seconds: f64,
    written: Vec<PathBuf>,
}

impl Run {
    pub fn new(options: LaunchOptions, directory: &Path, program: &Path) -> Run {
        let program = resolve(directory, program);
        Run { options, directory: directory.to_owned(), program }
    }

    pub fn of(plan: &Plan) -> Run {
        Run::new(plan.launch.options.clone(), &plan.program.directory, &plan.program.path)
    }

    /// The last run of one of the build's programs.
    pub fn last(bench: &mut Workbench, build: &Build) -> Option<Run> {
        let latest = bench.jobs.current().map(|job| Run::of(&job.plan));
        bench.memory.runs.extend(latest.clone().map(|run| (run.program.clone(), run)));
        let is_its = |run: &Run| build.programs.contains(&run.program);
        latest
            .filter(is_its)
            .or_else(|| bench.memory.runs.values().find(|run| is_its(run)).cloned())
    }

    pub fn describe(&self) -> String {
        format!(
            "`{}` on {}",
            self.options.command.join(" "),
            counted(self.options.ranks as usize, "rank")
        )
    }

    pub fn limited(&self, limit: Duration) -> Run {
        Run {
            options: LaunchOptions { timeout: Some(limit), ..self.options.clone() },
            ..self.clone()
        }
    }

    /// Runs `program` in place of the user's, showing nothing but `progress`.
    pub fn quietly(
        &self,
        bench: &mut Workbench,
        program: &Path,
        threads: u32,
        progress: &str,
    ) -> Result<Finished> {
        ensure!(
            bench.jobs.open().is_none(),
            "this needs a run of the program, and a job is still open. End it with %kill"
        );
        let records = variant::scratch(bench.cluster.host)?;
        let before = files_in(&self.directory);
        let cores = std::thread::available_parallelism()?.get() as u32;
        let mut launch = Launch::new(&self.options, &self.directory, &mut bench.cluster)?;
        launch.substitute =
            ["/bin/sh", "-c", REDIRECT, &program.to_string_lossy()].map(str::to_owned).into();
        let variables = &mut launch.variables;
        variables.insert(records::FOLDER_VARIABLE.into(), records.path().display().to_string());
        variables.extend(
            ["OMP_NUM_THREADS", "OMP_THREAD_LIMIT"].map(|name| (name.into(), threads.to_string())),
        );
        // Threads that spin would keep each other from the cores.
        variables.extend(
            (threads * self.options.ranks > cores)
                .then(|| ("OMP_WAIT_POLICY".into(), "passive".into())),
        );
        let output = bench.cluster.output;
        output.progress(progress);
        let (ran, _) = output.capture(|| {
            let mut job = Job::start(launch, output, || {})?;
            job.run_on().map(|report| (report, job))
        });
        let (report, job) = ran?;
        output.check_interrupt()?;
        let symptom = report
            .findings
            .iter()
            .find(|finding| finding.is_error())
            .map(|finding| finding.symptom.clone());
        let failure = (!job.succeeded())
            .then(|| symptom.or(report.headline.map(|(_, text)| text)).unwrap_or_default());
        let seconds = job.started.elapsed().as_secs_f64();
        let written = files_in(&self.directory)
            .into_iter()
            .filter(|file| !before.contains(file))
            .map(|(path, _)| path)
            .collect();
        Ok(Finished {
            records,
            failure,
            timed_out: report.halt.is_some_and(|halt| halt.timed_out),
            seconds,
            written,
        })
    }
}

impl Finished {
    /// To be asked before the next run writes the same files.
    pub fn results(&self) -> Result<Results> {
        let printed = records::of_kind(self.records.path(), "out")?.into_iter();
        let mut results: Results =
            printed.map(|(rank, text)| (format!("the output of rank {rank}"), text)).collect();
        for path in &self.written {
            let name = format!("`{}`", path.file_name().unwrap_or_default().display());
            results.extend(std::fs::read(path).map(|content| (name, content)));
        }
        Ok(results)
    }
}

/// With when each was written. Jupyter may save the notebook at any time.
fn files_in(folder: &Path) -> Vec<(PathBuf, std::time::SystemTime)> {
    let entries = folder.read_dir().into_iter().flatten().flatten().filter_map(|entry| {
        let (path, about) = (entry.path(), entry.metadata().ok()?);
        let is_result = about.is_file()
            && about.len() <= LARGEST_COMPARED
            && path.extension().is_none_or(|ending| ending != "ipynb");
        Some((path, about.modified().ok().filter(|_| is_result)?))
    });
    entries.collect()
}
