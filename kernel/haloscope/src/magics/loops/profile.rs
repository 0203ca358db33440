use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use haloscope_loop_probes::commands::{Compilation, Tongue};
use haloscope_loop_probes::parse;
use haloscope_loop_probes::profile::{Timed, nests};
use haloscope_loop_probes::records::{self, Count, Lines};
use haloscope_loop_probes::variant::{self, Copies, MOST_LOOPS, Purpose};
use haloscope_loop_syntax::edit::Text;
use haloscope_loop_syntax::{c, resolve};
use haloscope_scoping::program::Program;

use super::ranking::{place, rows, share, source, table};
use super::runs::Run;
use super::sources::{self, Build, optional};
use crate::job::{self, LaunchOptions};
use crate::magics::Magic;
use crate::report::{Block, Report, Tone, counted};
use crate::session::Session;

/// The source of this many nests is shown open, and that of the others folded.
const NESTS_OPEN: usize = 2;
/// With less, shares are mostly chance.
const FEWEST_SAMPLES: usize = 50;

/// Run a program, and rank its loop nests by time
///
/// The program is timed as it was built, by sampling, which needs no privilege. It is then built with
/// counters and run again, for calls and trip counts. Beside each loop's source is what the compiler made
/// of it. Build with `%build --release`, or there is nothing to say about vectorising.
#[derive(clap::Parser)]
#[command(name = "loops")]
pub struct Loops {
    /// How many nests to show
    #[arg(long, value_name = "N", default_value_t = 6, value_parser = clap::value_parser!(u16).range(1..))]
    top: u16,
    /// Leave out the second run, and with it calls and trip counts
    #[arg(long)]
    no_counts: bool,
    #[command(flatten)]
    launch: LaunchOptions,
}

impl Magic for Loops {
    fn run(self, session: &mut Session) -> Result<Report> {
        let sampler = variant::sampler(&session.host, session.output.interrupt_flag())?;
        let folder = variant::scratch(&session.host)?;
        job::start(session, &self.launch, |plan| {
            let program = resolve(&plan.program.directory, plan.subject());
            Lines::of(&program, Copies::default())?;
            let settings =
                [(records::FOLDER_VARIABLE, folder.path()), (records::PROGRAM_VARIABLE, &program)];
            plan.program
                .variables
                .extend(settings.map(|(name, path)| (name.into(), path.display().to_string())));
            plan.program.preload.push(sampler);
            Ok(())
        })?;
        let ran = job::run_on(session)?;
        let job = session.job()?;
        let (run, succeeded, seconds) =
            (Run::of(&job.plan), job.succeeded(), job.started.elapsed().as_secs_f64());
        session.loops.runs.insert(run.program.clone(), run.clone());
        let samples =
            records::samples(folder.path(), &mut Lines::of(&run.program, Copies::default())?)?;
        let files: BTreeSet<_> =
            samples.iter().flat_map(|sample| &sample.stack).map(|spot| &spot.file).collect();
        let is_source =
            |file: &&PathBuf| file.exists() && c::is_users_source(&file.to_string_lossy());
        let files: Vec<_> = files.into_iter().filter(is_source).cloned().collect();

        let mut notes = Vec::new();
        let surveyed = match Build::of_program(session, &run.program) {
            Some(build) => optional(build.survey(session))?.map(|survey| (build, survey)),
            None => Err("it was not made by `%build` in this notebook".into()),
        };
        let compilations = match &surveyed {
            Ok((_, survey)) => survey.to_vec(),
            Err(why) => {
                notes.push(format!(
                    "There are no counts or remarks, which need a new build of the program: {why}."
                ));
                let known = files.iter().filter(|file| Tongue::of(file).is_some());
                known
                    .map(|file| parse::guess(file, &session.host))
                    .collect::<Result<Vec<_>>>()?
                    .concat()
            }
        };
        if compilations.is_empty() {
            session.show(ran);
            bail!(
                "no time was seen in a C, C++ or Fortran source of {}. Build it with %build, or with -g.",
                self.launch.command[0]
            );
        }
        let program = sources::read(session, &compilations, &files, surveyed.is_ok())?;
        let mut ranked = nests(&program, &samples, self.launch.ranks as usize);
        let all_nests = ranked.len();
        ranked.truncate(self.top.into());

        let mut counts = HashMap::new();
        if let (Ok((build, _)), true) = (&surveyed, succeeded && !self.no_counts && all_nests > 0) {
            match optional(count(session, build, &run, &program, &ranked))? {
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
                let place = place(&program, rows[0][0].timed, &session.host);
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
            ran.headline.filter(|_| !succeeded).map(|(tone, text)| Block::Headline(tone, text)),
        );
        report
            .blocks
            .extend((!rows.is_empty()).then(|| table(&program, &rows, cpu, &session.host).into()));
        for (at, nest) in rows.iter().enumerate() {
            let (summary, source) = (
                format!("`{}`", place(&program, nest[0].timed, &session.host)),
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
        report.fields = ran.fields;
        let timings: Vec<_> =
            rows.iter().flatten().map(|row| row.json(&program, &session.host)).collect();
        Ok(report.findings(ran.findings).field("seconds", seconds).field("timings", timings))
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
    session: &mut Session,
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
    let variant = build.variant(session, Purpose::Counts, &edits)?;
    let job = session.job.take();
    let finished =
        run.quietly(session, &variant.program(&run.program)?, 1, "Running again, to count trips");
    session.job = job;
    let finished = finished?;
    ensure!(finished.failure.is_none(), "{}", finished.failure.unwrap_or_default());
    let found = records::counts(finished.records.path())?;
    Ok(probed
        .into_iter()
        .map(|number| (number, found.get(&number).copied().unwrap_or_default()))
        .collect())
}
