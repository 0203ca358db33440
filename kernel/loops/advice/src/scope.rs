//! Whether a loop can run on threads.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use haloscope_job::LaunchOptions;
use haloscope_loop_probes::parse;
use haloscope_loop_syntax::edit::Text;
use haloscope_loop_syntax::resolve;
use haloscope_report::Report;
use haloscope_scoping::program::{Function, Loop, Program};

use crate::sources::{self, Build, optional};
use crate::target::{Means, Target};
use crate::workbench::{Run, Workbench};
use crate::{insert, trace, verdict};

#[derive(clap::Args)]
pub struct Question {
    /// A line of the loop, or a function, which stands for its first loop
    #[arg(value_name = "FILE:LINE|FILE:FUNCTION", value_hint = clap::ValueHint::FilePath)]
    place: String,
    /// Add the directive, if it passes the checks
    #[arg(long)]
    insert: bool,
    /// Make the checks of `--insert` on the directive that the loop has already
    #[arg(long, conflicts_with = "insert")]
    check: bool,
    /// Go by the source alone, and run nothing
    #[arg(long, conflicts_with_all = ["insert", "check", "command"])]
    no_trace: bool,
    /// Give up a traced run after this long
    #[arg(long, value_name = "T", default_value = "2m", value_parser = haloscope_job::duration)]
    timeout: Duration,
    #[command(flatten)]
    trial: insert::Options,
    /// How many ranks the command is to run on
    #[arg(short = 'n', long = "np", value_name = "N", requires = "command", value_parser = haloscope_job::rank_count)]
    ranks: Option<u32>,
    /// The program and its arguments, for the runs that are needed
    #[arg(trailing_var_arg = true, value_name = "PROGRAM", value_hint = clap::ValueHint::AnyPath)]
    command: Vec<String>,
}

impl Question {
    pub fn run(self, bench: &mut Workbench) -> Result<Report> {
        let (file, within) = self
            .place
            .rsplit_once(':')
            .filter(|(_, within)| !within.is_empty())
            .context("give the loop as FILE:LINE, such as solver.c:42")?;
        let path = resolve(&bench.cluster.host.directory, file);
        let bytes = haloscope_host::text::read(&path, file.as_ref())?;
        let build = Build::of_source(bench, &path);
        let survey = build
            .as_ref()
            .map(|build| optional(build.survey(bench)))
            .transpose()?
            .and_then(Result::ok);
        let wanted = std::slice::from_ref(&path);
        let from_build =
            survey.map(|survey| sources::read(bench, &survey, wanted, true)).transpose()?;
        let program = match from_build.filter(|program| program.files.contains(&path)) {
            Some(program) => program,
            None => sources::read(bench, &parse::guess(&path, bench.cluster.host)?, wanted, false)?,
        };
        let instances = self.find(&program, Text::new(&path, &bytes), &path, file, within)?;
        let shared: &Program = &program;
        let mut scope = sources::with_room(|| {
            let each = instances
                .iter()
                .map(|(function, code)| haloscope_scoping::scope(shared, function, code));
            each.reduce(|mut all, one| {
                all.absorb(one);
                all
            })
        })?
        .expect("there is an instance");
        let (_, code) = instances[0];
        let target = Target { program: shared, code, path, bytes };

        let means = self.means(bench, build)?;
        let has_directive = target.text().directive_of(code).is_some();
        if self.check || (self.insert && has_directive) {
            ensure!(
                has_directive,
                "the loop at line {} has no OpenMP directive to check. `--insert` adds one.",
                code.line.number
            );
            return insert::check(
                bench,
                &target,
                &scope,
                &means.map_err(anyhow::Error::msg)?,
                &self.trial,
            );
        }
        let evidence = match &means {
            _ if !scope.wants_a_trace() => trace::Evidence::default(),
            _ if self.no_trace => trace::Evidence::lacking("A traced run could settle it.".into()),
            Err(why) => {
                trace::Evidence::lacking(format!("A traced run could settle it, but {why}"))
            }
            Ok(means) => trace::settle(bench, &target, &mut scope, means)?,
        };
        let report = verdict::report(&target, &scope, &evidence, bench.cluster.host);
        match means {
            _ if !self.insert => Ok(report),
            _ if !scope.is_parallel() => Ok(insert::unchanged(report)),
            Ok(means) => {
                insert::insert(bench, &target, &scope, &evidence, &means, &self.trial, report)
            }
            Err(why) => {
                Err(report
                    .fail(format!("a directive is inserted only once it is checked, and {why}")))
            }
        }
    }
}

impl Question {
    /// The loop, in each instance of its function.
    fn find<'a>(
        &self,
        program: &'a Program,
        text: Text,
        path: &Path,
        file: &str,
        within: &str,
    ) -> Result<Vec<(&'a Function, &'a Loop)>> {
        let with_loops = program.functions.iter().flat_map(|function| {
            haloscope_scoping::loops(&function.body).into_iter().map(move |code| (function, code))
        });
        let mut all: Vec<_> =
            with_loops.filter(|(_, code)| program.files[code.line.file] == *path).collect();
        let chosen = match within.parse::<u32>() {
            Ok(line) => {
                let above = |code: &Loop| {
                    text.directive_of(code).is_some_and(|own| own.lines.contains(&line))
                };
                let starts = all.iter().find(|(_, code)| {
                    code.line.number == line || (code.line.number > line && above(code))
                });
                starts.or(all
                    .iter()
                    .rfind(|(_, code)| (code.line.number..=code.last_line).contains(&line)))
            }
            Err(_) => {
                let mut own =
                    all.iter().filter(|(function, _)| function.name.eq_ignore_ascii_case(within));
                own.clone().find(|(_, code)| text.directive_of(code).is_some()).or(own.next())
            }
        };
        let Some(&(home, code)) = chosen else {
            let mut lines: Vec<_> = all.iter().map(|(_, code)| code.line.number).collect();
            lines.sort_by_key(|line| (line.abs_diff(within.parse().unwrap_or(0)), *line));
            lines.dedup();
            let nearest: Vec<_> = lines.iter().take(5).map(u32::to_string).collect();
            ensure!(
                !nearest.is_empty(),
                "no loop is compiled from {file}. A template's loops count once it is used."
            );
            bail!(
                "there is no loop at {file}:{within}. Loops start on lines {}.",
                nearest.join(", ")
            );
        };
        all.retain(|(function, other)| other.line == code.line && function.name == home.name);
        // Of several loops on the line, the outermost.
        all.dedup_by(|(a, _), (b, _)| std::ptr::eq(*a, *b));
        Ok(all)
    }

    /// Or else why the loop cannot be run.
    fn means(&self, bench: &mut Workbench, build: Option<Build>) -> Result<Result<Means, String>> {
        let Some(build) = build else {
            return Ok(Err("that needs a program that `%build` has made from this file.".into()));
        };
        let last = Run::last(bench, &build);
        // The checks cannot do without a run, so a lone program is tried with no arguments.
        let command = match &build.programs[..] {
            [only] if self.command.is_empty() && last.is_none() && (self.insert || self.check) => {
                vec![Path::new(".").join(bench.cluster.host.shorten(only)).display().to_string()]
            }
            _ => self.command.clone(),
        };
        let run = match command.first() {
            None => last,
            Some(name) => {
                let ranks = self.ranks.unwrap_or(1);
                let options =
                    LaunchOptions { ranks, command: command.clone(), ..LaunchOptions::default() };
                let run = Run::new(options, &bench.cluster.host.directory, Path::new(name));
                ensure!(
                    build.programs.contains(&run.program),
                    "{name} is not what `%build` last made from this file"
                );
                Some(run)
            }
        };
        bench.memory.runs.extend(run.clone().map(|run| (run.program.clone(), run)));
        if let Some(run) =
            run.as_ref().filter(|_| !command.is_empty() && bench.jobs.open().is_none())
        {
            bench.jobs.remember(&run.options, &run.directory);
        }
        let how = "that needs a command to run. Give one after the place, or use `%loops` or `%run` first.";
        Ok(run.map(|run| Means { build, run, trace_limit: self.timeout }).ok_or(how.into()))
    }
}
