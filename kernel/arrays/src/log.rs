//! Rules over a file, or over what a job printed.

use std::path::Path;

use anyhow::{Context, Result};
use haloscope_base::Location;
use haloscope_grids::rules::{Log, Rule};
use haloscope_report::{Block, Report, counted};

use crate::history::{self, History};

/// `file` is where `text` comes from, and `name` is what the report calls it.
pub fn check<'r>(
    text: &str,
    name: &str,
    file: Option<&Path>,
    pattern: Option<&str>,
    rules: impl Iterator<Item = &'r Rule>,
) -> Result<Report> {
    let within = || format!("in {name}");
    let log = Log::new(text, pattern.unwrap_or_default()).with_context(within)?;
    let (mut histories, mut findings) = (Vec::new(), Vec::new());
    for rule in rules {
        let verdicts = log.verdicts(rule).with_context(within)?;
        let mut history = History::new(rule.clone());
        (1..).zip(&verdicts).for_each(|(pass, verdict)| history.record(pass, verdict));
        histories.push(history);
        let Some(index) = verdicts.iter().position(|verdict| !verdict.holds) else { continue };
        // A rule about the whole log can only be judged at its end.
        let by_line = verdicts.len() == log.passes();
        let pass = if by_line { index + 1 } else { log.passes() };
        let (line, _) = log.line(pass - 1);
        let when =
            if by_line { format!("at pass {pass}, line {line} of {name}") } else { within() };
        let place =
            file.map(|file| Location { file: file.display().to_string(), line: line as u32 });
        findings.push(
            verdicts[index].finding(rule, &when, |_| String::new()).with("pass", pass).at(place),
        );
    }
    let read = format!("Read from {} of {name}.", counted(log.passes(), "line"));
    Ok(history::report(&histories)?
        .findings(findings)
        .field("passes", log.passes())
        .block(Block::Note(read)))
}
