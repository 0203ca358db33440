//! How a finding is shown, and its public JSON form.

use std::collections::HashMap;
use std::path::Path;

use haloscope_base::{Finding, Location};
use haloscope_host::Host;
use serde_json::{Value, json};

use super::{View, counted};
use crate::block::{Block, Excerpt, Tone};

/// More would push a report's picture out of sight.
const MOST_SHOWN: usize = 6;
const MOST_RELATED: usize = 4;
/// A detail that only a panel has.
const NUMBERS: &str = "numbers";

pub fn blocks(findings: &[Finding], view: &View, is_unfolded: bool) -> Vec<Block> {
    // `%accept` takes these numbers, and in a lab it takes none.
    let has_numbers = findings.len() > 1 && view.lab.is_none();
    let numbered = |(number, it): (usize, &Finding)| {
        it.clone().with(NUMBERS, has_numbers.then(|| format!(" #{number}")))
    };
    let findings = Vec::from_iter((1..).zip(findings).map(numbered));
    let is_ahead =
        |finding: &&Finding| view.lab.iter().any(|lab| lab.ahead.contains(&finding.code));
    let (ahead, now): (Vec<_>, Vec<_>) = findings.iter().partition(is_ahead);
    let is_withheld = |finding: &&Finding| {
        !is_unfolded && view.lab.iter().any(|lab| lab.withheld.contains(&finding.code))
    };
    let (withheld, now): (Vec<_>, Vec<_>) = now.into_iter().partition(is_withheld);
    let mut blocks = panels(&now, view.host);
    blocks.extend((!withheld.is_empty()).then(|| Block::Spoiler {
        name: "Answer to this stage",
        blocks: panels(&withheld, view.host),
    }));
    blocks.extend((!ahead.is_empty()).then(|| Block::Fold {
        summary: format!("{} for a later stage", counted(ahead.len(), "finding")),
        blocks: panels(&ahead, view.host),
    }));
    blocks
}

fn panels(findings: &[&Finding], host: &Host) -> Vec<Block> {
    let findings = each_kind_first(joined_by_wording(findings));
    let shown = findings.iter().take(MOST_SHOWN).enumerate();
    let mut blocks: Vec<_> = shown.map(|(index, it)| panel(it, &findings[..index], host)).collect();
    if let Some(rest) = findings.get(MOST_SHOWN..).filter(|rest| !rest.is_empty()) {
        let line = |finding: &Finding| {
            let place =
                finding.location.as_ref().map(|place| format!("{place}: ")).unwrap_or_default();
            format!("{place}{}: {}", title(finding), finding.symptom)
        };
        let list = rest.iter().map(line).collect::<Vec<_>>().join("\n");
        blocks.push(Block::Fold {
            summary: counted(rest.len(), "more finding"),
            blocks: vec![Block::Code(list)],
        });
    }
    blocks
}

/// Where some must be folded, many errors of one code do not hide the only one of another.
fn each_kind_first(findings: Vec<Finding>) -> Vec<Finding> {
    if findings.len() <= MOST_SHOWN {
        return findings;
    }
    let mut counts = HashMap::<_, usize>::new();
    let mut key = |finding: &Finding| {
        let count = counts.entry(finding.code.clone()).or_default();
        *count += 1;
        (!finding.is_error(), *count)
    };
    let mut keyed: Vec<_> = findings.into_iter().map(|finding| (key(&finding), finding)).collect();
    keyed.sort_by_key(|&(key, _)| key);
    keyed.into_iter().map(|(_, finding)| finding).collect()
}

/// Findings that read alike at several lines share a panel. A compiler's keep to one line each.
fn joined_by_wording(findings: &[&Finding]) -> Vec<Finding> {
    let mut joined: Vec<Finding> = Vec::new();
    for &finding in findings {
        let has_room_for_it = |first: &&mut Finding| {
            (&first.code, &first.ranks, first.message())
                == (&finding.code, &finding.ranks, finding.message())
                && first.related.len() + finding.related.len() < MOST_RELATED
                && first.code != haloscope_base::DIAGNOSTIC
        };
        match joined.iter_mut().take(MOST_SHOWN).find(has_room_for_it) {
            Some(first) => {
                let both = format!("{}{}", numbers(first), numbers(finding));
                *first = first
                    .clone()
                    .see("the same here", finding.location.clone())
                    .with(NUMBERS, both);
                first.related.extend(finding.related.iter().cloned());
            }
            None => joined.push(finding.clone()),
        }
    }
    joined
}

fn title(finding: &Finding) -> String {
    let severity = if finding.is_error() { "error" } else { "warning" };
    let ranks = if finding.ranks.is_empty() {
        String::new()
    } else {
        format!(" on {}", finding.ranks.named())
    };
    format!("{severity} {}{ranks}{}", finding.code, numbers(finding))
}

fn numbers(finding: &Finding) -> &str {
    finding.details.get(NUMBERS).and_then(Value::as_str).unwrap_or_default()
}

/// What one of the findings `above` has shown is not shown again.
fn panel(finding: &Finding, above: &[Finding], host: &Host) -> Block {
    let tone = if finding.is_error() { Tone::Bad } else { Tone::Warning };
    let is_told = above.iter().any(|other| other.diagnosis == finding.diagnosis);
    let diagnosis =
        (!finding.diagnosis.is_empty() && !is_told).then(|| Block::Text(finding.diagnosis.clone()));
    let source = finding.location.iter().map(|place| {
        match above.iter().any(|other| other.location == finding.location) {
            true => Block::Note(format!("At {place}, as above.")),
            false => Excerpt::around(place, 2, host).into(),
        }
    });
    let related = finding.related.iter().take(MOST_RELATED);
    let related =
        related.map(|related| Excerpt::around(&related.location, 0, host).labelled(&related.label));
    let back = finding.details.get(haloscope_base::BACK).and_then(Value::as_str);
    let back = back.map(|cell| Block::Note(format!("`{cell}` goes back to just before it.")));
    let details: Vec<_> =
        diagnosis.into_iter().chain(source).chain(related.map(Block::Source)).chain(back).collect();

    let mut blocks =
        vec![Block::Headline(tone, title(finding)), Block::Text(finding.counted_symptom())];
    // A compiler's message is about the student's own edit, and gives no exercise away.
    if finding.code == haloscope_base::DIAGNOSTIC || details.is_empty() {
        blocks.extend(details);
    } else {
        blocks.push(Block::Spoiler { name: "Diagnosis", blocks: details });
    }
    Block::Panel(tone, blocks)
}

pub fn json(finding: &Finding, host: &Host) -> Value {
    let file = |place: &Location| host.shorten(Path::new(&place.file)).display().to_string();
    let related = finding.related.iter().map(|related| {
        json!({"label": related.label, "file": file(&related.location), "line": related.location.line})
    });
    let mut fields = finding.details.clone();
    fields.extend(
        [
            ("code", json!(finding.code)),
            ("severity", json!(finding.severity)),
            ("message", json!(finding.message())),
            ("symptom", json!(finding.symptom)),
            ("ranks", json!(finding.ranks)),
            ("file", json!(finding.location.as_ref().map(file))),
            ("line", json!(finding.location.as_ref().map(|place| place.line))),
            ("related", related.collect()),
        ]
        .map(|(name, value)| (name.to_owned(), value)),
    );
    fields.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lone_error_is_shown_before_the_repeats_of_another() {
        let order = |repeats| -> Vec<String> {
            let mut findings = vec![Finding::error("gpu.race", ""); repeats];
            findings
                .extend([Finding::error("halo.mismatch", ""), Finding::warning("mpi.leak", "")]);
            each_kind_first(findings).into_iter().map(|finding| finding.code).collect()
        };
        assert_eq!(order(9)[..3], ["gpu.race", "halo.mismatch", "gpu.race"]);
        assert_eq!(order(9)[10], "mpi.leak");
        assert_eq!(order(2), ["gpu.race", "gpu.race", "halo.mismatch", "mpi.leak"]);
    }
}
