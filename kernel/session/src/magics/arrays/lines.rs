//! Cells that take one array or rule a line.

use anyhow::{Context, Result, anyhow, ensure};
use haloscope_arrays::checks::When;
use haloscope_host::Host;
use haloscope_report::Report;

use crate::magics::Magic;
use crate::syntax::{Role, pasted, words};

#[derive(clap::Args)]
pub struct Shared {
    /// Options of the line magic, for every line
    #[arg(value_name = "OPTION", allow_hyphen_values = true)]
    pub options: Vec<String>,
}

/// The lines of a cell's body that say something, without their comments.
pub fn meaningful(body: &str) -> Result<Vec<String>> {
    let uncommented = |line: &str| {
        let comment = line
            .match_indices('#')
            .find(|(at, _)| line[..*at].chars().last().is_none_or(char::is_whitespace));
        pasted::as_typed(&line[..comment.map_or(line.len(), |(at, _)| at)]).trim().to_owned()
    };
    let lines: Vec<String> =
        body.lines().map(uncommented).filter(|line| !line.is_empty()).collect();
    ensure!(
        !lines.is_empty(),
        "the cell is empty; write one array or rule on each line below the first"
    );
    Ok(lines)
}

/// Reads `line` as the arguments of the line magic `M`, after `options`.
pub fn parse<M: clap::Parser>(options: &[String], line: &str, host: &Host) -> Result<M> {
    let command = M::command().no_binary_name(true);
    let own = words::split_around_expression(line, &command, host)?;
    let matches = command.try_get_matches_from(options.iter().chain(&own)).map_err(|error| {
        let text = error.to_string();
        anyhow!(
            "{}",
            text.trim_start_matches("error: ").split("\n\nUsage").next().unwrap_or_default()
        )
    });
    Ok(M::from_arg_matches(&matches.with_context(|| format!("in `{line}`"))?)?)
}

pub fn role(when: &When) -> Role {
    match (when.go, &when.at) {
        (true, _) => Role::Moves,
        (_, Some(_)) => Role::Prepares,
        _ => Role::Looks,
    }
}

impl Shared {
    /// A cell that is mistyped does nothing but say so.
    pub fn role<M: Magic>(&self, body: &str, host: &Host) -> Role {
        let lines = self.each_line::<M>(body, host).unwrap_or_default();
        Role::looks_unless(lines.iter().any(|it| it.role() == Role::Moves))
    }

    pub fn each_line<M: clap::Parser>(&self, body: &str, host: &Host) -> Result<Vec<M>> {
        meaningful(body)?.iter().map(|line| parse(&self.options, line, host)).collect()
    }
}

/// One report from several. `results` lists the fields of each, and the last one's stand alone too.
pub fn joined(mut reports: Vec<Report>) -> Report {
    if reports.len() == 1 {
        return reports.remove(0);
    }
    let mut whole = Report::default();
    let results: Vec<_> = reports.iter().map(|report| report.as_field()).collect();
    for report in reports {
        whole.append(report);
    }
    whole.field("results", results)
}
