//! Time against ranks and threads.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use haloscope_report::pictures::{LinePlot, Series};
use haloscope_report::{Block, Report, Table, counted};
use serde_json::json;

use crate::workbench::{Run, Workbench};

/// By default, no more threads than this are tried.
const MOST_THREADS: u32 = 16;
const PLOT_WIDTH: u32 = 720;

#[derive(clap::Args)]
#[group(id = "scaling")]
pub struct Options {
    /// The numbers of threads to time, such as `1,2,4`; by default powers of two, while there are cores
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..=1024))]
    threads: Vec<u32>,
    /// The numbers of ranks to time; by default the command's own, and the powers of two below it
    #[arg(long = "ranks", id = "ranks_timed", value_name = "LIST", value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..))]
    ranks: Vec<u32>,
    /// Time nothing
    #[arg(long, conflicts_with_all = ["threads", "ranks_timed"])]
    no_timing: bool,
}

fn powers_below(limit: u32) -> impl Iterator<Item = u32> {
    std::iter::successors(Some(1), |power| Some(power * 2)).take_while(move |&power| power < limit)
}

/// Adds a table and a plot to the report. `unthreaded` is the time of the run as the user gave it.
pub fn measure(
    bench: &mut Workbench,
    run: &Run,
    program: &Path,
    unthreaded: f64,
    options: &Options,
    mut report: Report,
) -> Result<Report> {
    if options.no_timing {
        return Ok(report);
    }
    let (given, cores) = (run.options.ranks, std::thread::available_parallelism()?.get() as u32);
    let chosen =
        |list: &[u32], usual: Vec<u32>| if list.is_empty() { usual } else { list.to_vec() };
    let mut table = Table::new(["Ranks", "Threads", "Time", "Speed-up", ""]);
    let (mut series, mut timings) = (Vec::new(), Vec::new());
    for ranks in chosen(&options.ranks, powers_below(given).chain([given]).collect()) {
        // A program that needs its own number of ranks may hang on another.
        let mut other =
            run.limited(Duration::from_secs_f64(10.0 + 4.0 * unthreaded * f64::from(given)));
        other.options.ranks = ranks;
        let mut points = Vec::new();
        for threads in chosen(
            &options.threads,
            powers_below((cores / ranks).clamp(2, MOST_THREADS) + 1).collect(),
        ) {
            let progress = format!(
                "Timing {} of {}",
                counted(ranks as usize, "rank"),
                counted(threads as usize, "thread")
            );
            let finished = other.quietly(bench, program, threads, &progress)?;
            let counts = [ranks, threads].map(|count| count.to_string());
            if let Some(why) = finished.failure {
                table.row(counts.into_iter().chain([String::new(), String::new(), why]));
                break;
            }
            let seconds = finished.seconds;
            let is_crowded = ranks * threads > cores;
            let note = if is_crowded {
                format!(
                    "more than the {} of the notebook's machine",
                    counted(cores as usize, "core")
                )
            } else {
                String::new()
            };
            table.row(counts.into_iter().chain([
                format!("{seconds:.2} s"),
                format!("{:.2}", unthreaded / seconds),
                note,
            ]));
            timings.push(json!({"ranks": ranks, "threads": threads, "seconds": seconds}));
            points.push((f64::from(threads), seconds));
        }
        series.extend(
            (!points.is_empty()).then(|| Series { name: counted(ranks as usize, "rank"), points }),
        );
    }
    report.blocks.push(table.into());
    let slowest = series.iter().flat_map(|each| &each.points).map(|point| point.1).reduce(f64::max);
    if let Some(slowest) = slowest {
        let title = "Time against ranks and threads".to_owned();
        let names = ["threads per rank", "seconds"].map(str::to_owned);
        let plot = LinePlot {
            title: title.clone(),
            names,
            series,
            range: Some((0.0, 1.1 * slowest)),
            ..LinePlot::default()
        };
        report.blocks.push(Block::Image {
            mime: "image/png",
            bytes: plot.draw()?.png()?,
            width: PLOT_WIDTH,
            description: title,
        });
    }
    let note = format!(
        "Each time is one whole run, with its start. Speed-ups are against {unthreaded:.2} s without threads, on {}.",
        counted(given as usize, "rank")
    );
    Ok(report.block(Block::Note(note)).field("timings", timings))
}
