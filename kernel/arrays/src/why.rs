//! `%why`: the steps that brought a value to where it is.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, bail};
use haloscope_base::{Location, Rank, RankSet};
use haloscope_host::Host;
use haloscope_job::Job;
use haloscope_report::{Block, Entry, Excerpt, Report, Table, Tone};
use haloscope_trail::table::What;
use haloscope_wire::history::{Cell, Lack, Query, Reply, Value};
use serde_json::json;

/// A value that has gone round a ring of ranks is followed no further than this.
const MOST_MESSAGES: usize = 8;
const MOST_NAMES_TRIED: usize = 12;
const MOST_RANKS_SHOWN: usize = 4;

pub(crate) fn ask(job: &mut Job, query: Query) -> Result<Vec<(Rank, Reply)>> {
    let answers = job.ask(haloscope_wire::Query::History(query))?.into_iter();
    let mut replies = Vec::from_iter(answers.flat_map(|answer| match answer {
        haloscope_wire::Answer::History(replies) => replies,
        _ => Vec::new(),
    }));
    replies.sort_by_key(|it| it.0);
    Ok(replies)
}

/// The first rank's fields stand alone, and `results` has each one's.
pub fn why(job: &mut Job, ranks: &RankSet, expression: &str) -> Result<Report> {
    let shown: RankSet = ranks.iter().take(MOST_RANKS_SHOWN).collect();
    let mut parts = Vec::new();
    let mut failures = BTreeMap::<String, RankSet>::new();
    for (rank, reply) in
        ask(job, Query::Value { ranks: shown.clone(), expression: expression.into() })?
    {
        match reply {
            Reply::Value(value) => parts.push(Trail::follow(job, expression, value)?.report(
                rank,
                expression,
                &job.plan.host,
            )),
            Reply::Failed(why) => drop(failures.entry(why).or_default().insert(rank)),
            _ => {}
        }
    }
    let mut failures = failures
        .into_iter()
        .map(|(why, ranks)| format!("`{expression}` on {}: {why}", ranks.named()));
    let results = Vec::from_iter(parts.iter().map(Report::as_field));
    let mut parts = parts.into_iter();
    let Some(mut report) = parts.next() else { bail!(failures.next().unwrap_or_default()) };
    for part in parts {
        let (tone, rank) = part.headline.unwrap_or_default();
        report.blocks.extend([Block::Headline(tone, rank)].into_iter().chain(part.blocks));
    }
    report = failures.fold(report, Report::note);
    if shown != *ranks {
        report = report.note(format!("These are {}; --ranks chooses others.", shown.named()));
    }
    Ok(report.field("results", results))
}

/// Adds the steps that it took on other ranks.
pub(crate) fn follow_messages(job: &mut Job, value: &mut Value) -> Result<()> {
    for _ in 0..MOST_MESSAGES {
        let Some(ticket) = value.steps.last().and_then(|it| it.ticket) else { break };
        match ask(job, Query::Sent(vec![ticket]))?.pop() {
            Some((_, Reply::Sent(_, steps))) if !steps.is_empty() => value.steps.extend(steps),
            _ => break,
        }
    }
    Ok(())
}

struct Trail {
    value: Value,
    /// By step.
    cells: BTreeMap<usize, Cell>,
}

impl Trail {
    fn follow(job: &mut Job, expression: &str, mut value: Value) -> Result<Trail> {
        follow_messages(job, &mut value)?;
        let (steps, mut cells) = (&value.steps, BTreeMap::new());
        for rank in BTreeSet::from_iter(steps.iter().map(|it| it.rank)) {
            let placed =
                (1..steps.len()).filter(|&it| steps[it].rank == rank && steps[it].cell.is_some());
            let (indices, addresses): (Vec<_>, Vec<_>) =
                placed.filter_map(|it| Some((it, steps[it].cell?))).unzip();
            let lines = steps
                .iter()
                .filter(|it| it.rank == rank)
                .map(|it| source_line(it.line.as_ref(), &job.plan.host));
            let arrays = arrays_in([expression.to_owned()].into_iter().chain(lines));
            let query = Query::Names { rank, cells: addresses, size: value.size, arrays };
            if !indices.is_empty()
                && let Some((_, Reply::Cells(found))) = ask(job, query)?.pop()
            {
                cells.extend(indices.into_iter().zip(found));
            }
        }
        cells.insert(0, Cell { name: Some(expression.into()), ..Cell::default() });
        Ok(Trail { value, cells })
    }

    fn name(&self, step: usize) -> Option<&str> {
        self.cells.get(&step)?.name.as_deref()
    }

    fn is_on_device(&self, step: usize) -> Option<bool> {
        Some(haloscope_gpu_abi::ARENA.contains(&self.value.steps.get(step)?.cell?))
    }

    /// What a step did, as a sentence, and its kind in the JSON.
    fn describe(&self, index: usize) -> (String, &'static str) {
        let step = &self.value.steps[index];
        let into = match self.name(index) {
            Some(name) => format!(" into `{name}`"),
            None if step.is_passing => " into a local, an argument or a result".into(),
            None => String::new(),
        };
        let named = self.name(index).map_or("It".into(), |name| format!("`{name}`"));
        match step.what {
            What::Copied => {
                let place = |index: usize, word: &str| match (
                    self.name(index),
                    self.is_on_device(index) == Some(true),
                ) {
                    (Some(name), true) => format!(" {word} `{name}` on the device"),
                    (Some(name), false) => format!(" {word} `{name}`"),
                    (None, true) => format!(" {word} the device's memory"),
                    (None, false) => String::new(),
                };
                let into = if step.is_passing && index > 0 { into } else { place(index, "into") };
                (format!("Copied{into}{}", place(index + 1, "from")), "copied")
            }
            What::Gap => ("Copied again and again, in steps that are left out".into(), "copied"),
            What::Received => {
                let sender =
                    step.ticket.map_or("another rank".into(), |it| format!("rank {}", it.sender));
                (format!("Received{into} from {sender}"), "received")
            }
            What::Sent => (
                self.name(index + 1).map_or("Sent".into(), |name| format!("Sent from `{name}`")),
                "sent",
            ),
            What::Computed => (format!("Computed{into}"), "computed"),
            What::Assigned | What::Partial => {
                (format!("Set{into}").replace("Set into", "Stored in"), "computed")
            }
            What::Reduced => (format!("Reduced over the ranks{into}"), "computed"),
            What::Spread => {
                (format!("Computed{into}, from a value that was not finite either"), "computed")
            }
            What::Made => ("Made from finite values".into(), "computed"),
            What::Input => (format!("Read{into}"), "input"),
            What::NeverWritten if step.line.is_some() => {
                (format!("{named} was allocated, and never written"), "never-written")
            }
            What::NeverWritten => (format!("{named} was never written"), "never-written"),
            What::Passed => ("Passed in as an argument".into(), "unknown"),
            What::Unseen => {
                (format!("{named} has a value that no code with history stored"), "unknown")
            }
        }
    }

    /// Why the trail goes no further, unless that is where the value began.
    fn ending(&self) -> Option<&'static str> {
        Some(match self.value.steps.last()?.what {
            _ if matches!(self.value.lack, Some(Lack::Build)) => {
                "The trail ends here, as the program has no history. `%build` adds it to C, C++, Fortran and HIP, unless there is `--release`, `--no-check`, an `-O` flag or a sanitizer."
            }
            _ if matches!(self.value.lack, Some(Lack::RealGpu)) => {
                "The trail ends here, in a real GPU's memory, which keeps no history. The virtual GPU's does: `%build --gpu virtual`."
            }
            _ if matches!(self.value.lack, Some(Lack::Size)) => {
                "The trail ends here, as history is kept for numbers of four and eight bytes."
            }
            What::Unseen => {
                "The trail ends here. The value is an initial one, or was left by a library, a real GPU, the debugger, code that was built without history, or nothing at all."
            }
            What::Passed => {
                "The trail ends here, as an integer's history does not follow it into a call. `%frame up` leads to the caller, where `%why` can go on."
            }
            What::Received => {
                "The trail ends here: the sender has ended, has no history, or no longer remembers that message."
            }
            _ => return None,
        })
    }

    /// The cell that it was first copied from, which is a ghost's owner.
    fn owner(&self) -> Option<(usize, &Cell)> {
        let steps = &self.value.steps;
        let own = |name: &str| name.split(['(', '[']).next().map(str::to_lowercase);
        let known = || self.cells.iter().skip(1).filter(|(_, cell)| cell.bits.is_some());
        let is_namesake =
            |(_, cell): &(&usize, &Cell)| cell.name.as_deref().map(own) == self.name(0).map(own);
        let first = known()
            .find(is_namesake)
            .or_else(|| known().next_back().filter(|(index, _)| **index + 1 == steps.len()))?;
        Some((*first.0, first.1))
    }

    fn report(self, rank: Rank, expression: &str, host: &Host) -> Report {
        let Value { text, bits, steps, .. } = &self.value;
        let short = |place: &Location| host.shorten(Path::new(&place.file)).display().to_string();
        let mut table = Table::new(["rank", "pass", "step", "at", "source"]);
        let mut fields = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            let (sentence, what) = self.describe(index);
            let pass = step.pass.as_ref().map(|it| it.number);
            table.row([
                step.rank.to_string().into(),
                pass.map(|it| it.to_string()).unwrap_or_default().into(),
                Entry::sentence(sentence),
                step.line.as_ref().map(Location::to_string).unwrap_or_default().into(),
                Entry::code(shortened(source_line(step.line.as_ref(), host))),
            ]);
            let (file, line) = step.line.as_ref().map(|it| (short(it), it.line)).unzip();
            fields.push(json!({"what": what, "rank": step.rank, "file": file, "line": line, "pass": pass, "element": self.name(index)}));
        }
        let loops = BTreeSet::from_iter(
            steps.iter().filter_map(|it| Some(it.pass.as_ref()?.line.as_ref()?.to_string())),
        );
        if loops.is_empty() {
            table.take_if_constant("pass");
        }
        let value =
            serde_json::from_str::<serde_json::Number>(text).map_or(json!(text), Into::into);
        let mut report =
            Report::titled(Tone::Plain, format!("`{expression}` is {text} on rank {rank}."))
                .block(table)
                .field("rank", rank)
                .field("value", value)
                .field("steps", fields);
        if let Some((index, cell)) = self.owner() {
            let name = cell.name.as_ref().map_or("Its source".into(), |name| format!("`{name}`"));
            let (is_changed, rank) = (cell.bits != Some(*bits), steps[index].rank);
            let by =
                cell.stored_at.as_ref().map_or(String::new(), |line| format!(", last at {line}"));
            let state = if is_changed {
                format!("has changed since{by}")
            } else {
                "still holds this value".into()
            };
            report = report
                .block(Block::Text(format!("{name} on rank {rank} {state}.")))
                .field("changed", is_changed);
        }
        report.blocks.extend(self.ending().map(|it| Block::Text(it.into())));
        match loops.len() {
            0 => report,
            _ => report.note(format!(
                "Passes are those of the outermost loop, at {}.",
                Vec::from_iter(loops).join(" or ")
            )),
        }
    }
}

pub fn source_line(line: Option<&Location>, host: &Host) -> String {
    let lines = line.iter().flat_map(|line| Excerpt::around(line, 0, host).lines);
    lines.map(|(_, text)| text.trim().to_owned()).collect()
}

fn shortened(text: String) -> String {
    const LONGEST: usize = 80;
    text.char_indices().nth(LONGEST).map_or(text.clone(), |(at, _)| format!("{}…", &text[..at]))
}

/// What stands before a subscript in these lines, or is handed to a call, and so may be an array.
pub fn arrays_in(lines: impl Iterator<Item = String>) -> Vec<String> {
    let pattern = regex_lite::Regex::new(r"([A-Za-z_]\w*(?:(?:\.|->|%)[A-Za-z_]\w*)*)\s*([(\[,])")
        .expect("it is valid");
    let mut names: Vec<(bool, String)> = Vec::new();
    for (number, line) in lines.enumerate() {
        if number == 0 {
            names
                .extend(line.rfind(['(', '[']).map(|at| (false, line[..at].trim_end().to_owned())));
        }
        names.extend(
            pattern.captures_iter(&line).map(|found| (&found[2] == ",", found[1].to_owned())),
        );
    }
    names.sort_by_key(|it| it.0);
    let mut seen = BTreeSet::new();
    let names = names
        .into_iter()
        .map(|it| it.1)
        .filter(|it| !it.to_lowercase().starts_with("mpi_") && seen.insert(it.clone()));
    names.take(MOST_NAMES_TRIED).collect()
}

/// Those of these expressions that have this value on a rank, each as an element in the program's own
/// indices and with whether the value came in a message.
pub fn elements_holding(
    job: &mut Job,
    rank: Rank,
    expressions: &[String],
    bits: u64,
) -> Result<Vec<(String, bool)>> {
    let mut found = Vec::new();
    for expression in expressions {
        let query = Query::Value { ranks: rank.into(), expression: expression.clone() };
        let Some((_, Reply::Value(value))) = ask(job, query)?.pop() else { continue };
        if value.bits == bits {
            let (cells, arrays) = (
                Vec::from_iter(value.steps[0].cell),
                arrays_in([expression.clone(), expression.clone()].into_iter()),
            );
            let name = match ask(job, Query::Names { rank, cells, size: value.size, arrays })?.pop()
            {
                Some((_, Reply::Cells(mut cells))) => cells.pop().and_then(|it| it.name),
                _ => None,
            };
            found.push((
                name.unwrap_or(expression.clone()),
                value.steps.iter().any(|it| it.what == What::Received),
            ));
        }
    }
    found.sort();
    found.dedup();
    Ok(found)
}
