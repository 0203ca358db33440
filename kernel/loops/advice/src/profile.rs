//! Times a program, and ranks its loop nests.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use haloscope_job::{Launch, LaunchOptions};
use haloscope_loop_probes::commands::{Compilation, Copies, readable};
use haloscope_loop_probes::parse;
use haloscope_loop_probes::profile::{Timed, nests};
use haloscope_loop_probes::records::{self, Count, Lines};
use haloscope_loop_probes::variant::{self, MOST_LOOPS, Purpose};
use haloscope_loop_syntax::edit::Text;
use haloscope_loop_syntax::resolve;
use haloscope_report::{Block, Report, Tone, counted};
use haloscope_scoping::program::Program;

use crate::ranking::{place, rows, share, source, table};
use crate::sources::{self, Build, optional};
use crate::workbench::{Run, Workbench};

/// The source of this many nests is shown open, and that of the others folded.
const NESTS_OPEN: usize = 2;
/// With less, shares are mostly chance.
const FEWEST_SAMPLES: usize = 50;

#[derive(clap::Args)]
pub struct Profile {
    /// How many nests to show
    #[arg(long, value_name = "N", default_value_t = 6, value_parser = clap::value_parser!(u16).range(1..))]
    top: u16,
    /// Leave out the second run, and with it calls and trip counts
    #[arg(long)]
    no_counts: bool,
    #[command(flatten)]
    launch: LaunchOptions,
}

impl Profile {
    pub fn run(self, bench: &mut Workbench) -> Result<Report> {
        let sampler = variant::sampler(bench.cluster.host, bench.cluster.output.interrupt_flag())?;
        let folder = variant::scratch(bench.cluster.host)?;
        let directory = bench.cluster.host.directory.clone();
        let mut launch = Launch::new(&self.launch, &directory, &mut bench.cluster)?;
        let program = resolve(&directory, launch.subject());
        Lines::of(&program, Copies::default())?;
        let settings =
            [(records::FOLDER_VARIABLE, folder.path()), (records::PROGRAM_VARIABLE, &program)];
        launch
            .variables
            .extend(settings.map(|(name, path)| (name.into(), path.display().to_string())));
        launch.preload.push(sampler);
        let mut ran = bench.jobs.launch(launch, bench.cluster.output)?;
        let job = bench.jobs.job()?;
        let (run, succeeded, seconds) =
            (Run::of(&job.plan), job.succeeded(), job.started.elapsed().as_secs_f64());
        bench.memory.runs.insert(run.program.clone(), run.clone());
        let samples =
            records::samples(folder.path(), &mut Lines::of(&run.program, Copies::default())?)?;
        let files: BTreeSet<_> =
            samples.iter().flat_map(|sample| &sample.stack).map(|spot| &spot.file).collect();
        let is_source =
            |file: &&PathBuf| file.exists() && haloscope_base::whose::is_user_source(file);
        let files: Vec<_> = files.into_iter().filter(is_source).cloned().collect();

        let mut notes = Vec::new();
        let surveyed = match Build::of_program(bench, &run.program) {
            Some(build) => optional(build.survey(bench))?.map(|survey| (build, survey)),
            None => Err("it was not made by `%build` in this notebook".into()),
        };
        let compilations = match &surveyed {
            Ok((_, survey)) => survey.to_vec(),
            Err(why) => {
                notes.push(format!(
                    "There are no counts or remarks, which need a new build of the program: {why}."
                ));
                let known = files.iter().filter(|file| readable(file).is_some());
                known
                    .map(|file| parse::guess(file, bench.cluster.host))
                    .collect::<Result<Vec<_>>>()?
                    .concat()
            }
        };
        if compilations.is_empty() {
            return Err(ran.fail(format!(
                "no time was seen in a C, C++ or Fortran source of {}. Build it with %build, or with -g.",
                self.launch.command[0]
            )));
        }
        let program = sources::read(bench, &compilations, &files, surveyed.is_ok())?;
        let mut ranked = nests(&program, &samples, self.launch.ranks as usize);
        let all_nests = ranked.len();
        ranked.truncate(self.top.into());

        let mut counts = HashMap::new();
        if let (Ok((build, _)), true) = (&surveyed, succeeded && !self.no_counts && all_nests > 0) {
            match optional(count(bench, build, &run, &program, &ranked))? {
                Ok(found) => counts = found,
                Err(why) => notes.push(format!("There are no counts: {why}")),
            }
        }
        let cpu: f64 = samples.iter().map(|sample| sample.seconds).sum();
        let in_mpi: f64 =
            samples.iter().filter(|sample| sample.is_in_mpi).map(|sample| sample.seconds).sum();
        notes.extend(caveats(&compilations, surveyed.is_ok(), samples.len(), &run));
        notes.push(format!(
            "Times are CPU seconds of a rank, from {}; {} of all went to MPI. Own is the share that is in no inner loop and no MPI call. Calls are summed over ranks.",
            counted(samples.len(), "sample"),
            share(in_mpi, cpu)
        ));
        let rows = rows(&program, &ranked, &counts, &compilations);
        let mut report = match rows.first().map(|nest| nest.iter().map(|row| row.timed.own).sum()) {
            None => Report::titled(Tone::Plain, "The program's sources have no loops."),
            Some(0.0) => Report::titled(
                Tone::Plain,
                format!("Ran for {seconds:.2} s, with no time to speak of in loops."),
            ),
            Some(own) => {
                let place = place(&program, rows[0][0].timed, bench.cluster.host);
                Report::titled(
                    Tone::Plain,
                    format!(
                        "Ran for {seconds:.2} s. The nest at `{place}` takes {} of the CPU time.",
                        share(own, cpu)
                    ),
                )
            }
        };
        report.blocks.extend(
            ran.headline
                .take()
                .filter(|_| !succeeded)
                .map(|(tone, text)| Block::Headline(tone, text)),
        );
        report.blocks.extend(
            (!rows.is_empty()).then(|| table(&program, &rows, cpu, bench.cluster.host).into()),
        );
        for (at, nest) in rows.iter().enumerate() {
            let (summary, source) = (
                format!("`{}`", place(&program, nest[0].timed, bench.cluster.host)),
                source(&program, nest),
            );
            match at < NESTS_OPEN {
                true => report.blocks.extend([Block::Text(summary), source]),
                false => report.blocks.push(Block::Fold { summary, blocks: vec![source] }),
            }
        }
        notes.extend(
            (all_nests > rows.len()).then(|| format!("`--top {all_nests}` shows all nests.")),
        );
        report.blocks.extend(notes.into_iter().map(Block::Note));
        (ran.headline, ran.blocks) = (report.headline, report.blocks);
        let timings: Vec<_> =
            rows.iter().flatten().map(|row| row.json(&program, bench.cluster.host)).collect();
        Ok(ran.field("seconds", seconds).field("timings", timings))
    }
}

fn caveats(compilations: &[Compilation], are_real: bool, samples: usize, run: &Run) -> Vec<String> {
    let written = |path: &PathBuf| path.metadata().and_then(|about| about.modified()).ok();
    let is_stale = compilations.iter().any(|each| written(&each.source) > written(&run.program));
    let is_plain = are_real && compilations.iter().all(|each| each.optimisation() == "0");
    let notes = [
        (
            is_stale,
            "A source is newer than the program, so times may be on the wrong lines. Build it again.",
        ),
        (
            is_plain,
            "The program is not optimised, so nothing is vectorised and the times mislead. Use `%build --release`.",
        ),
        (samples < FEWEST_SAMPLES, "The run is too short for its times to be trusted."),
    ];
    notes.into_iter().filter(|(holds, _)| *holds).map(|(_, note)| note.to_owned()).collect()
}

/// By each loop's place among all those of the nests.
fn count(
    bench: &mut Workbench,
    build: &Build,
    run: &Run,
    program: &Program,
    nests: &[Vec<Timed>],
) -> Result<HashMap<usize, Count>> {
    let loops: Vec<_> = nests.iter().flatten().map(|timed| timed.code).take(MOST_LOOPS).collect();
    let (mut edits, mut probed) = (Vec::new(), Vec::new());
    for file in loops.iter().map(|code| code.line.file).collect::<BTreeSet<_>>() {
        let path = &program.files[file];
        let bytes = std::fs::read(path)?;
        let mut text = Text::new(path, &bytes);
        let mut bound = 0..0;
        for (number, code) in loops.iter().enumerate().filter(|(_, code)| code.line.file == file) {
            // Nothing may stand between loops that a directive binds together.
            let collapsed = text.directive_of(code).map_or(1, |directive| directive.collapse());
            if collapsed > 1 {
                bound = number..number + collapsed;
            }
            if code.anchors.is_some() && !bound.contains(&number) {
                text.add_counter(code, number);
                probed.push(number);
            }
        }
        edits.push((path.clone(), text.finish()));
    }
    let variant = build.variant(bench, Purpose::Counts, &edits)?;
    let finished =
        run.quietly(bench, &variant.program(&run.program)?, 1, "Running again, to count trips")?;
    ensure!(finished.failure.is_none(), "{}", finished.failure.unwrap_or_default());
    let found = records::counts(finished.records.path())?;
    Ok(probed
        .into_iter()
        .map(|number| (number, found.get(&number).copied().unwrap_or_default()))
        .collect())
}
