//! The report of a deadlock.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use haloscope_base::{Rank, RankSet};
use haloscope_mpi_analysis::{Deadlock, Link, Part};
use haloscope_report::pictures::{WaitGraph, Waiter};
use haloscope_report::{Block, Entry, Report, Table, Tone};

const MOST_ROWS: usize = 24;

pub fn report(deadlock: Deadlock, strict: bool) -> Result<Report> {
    let Deadlock { roots, queued, links, .. } = &deadlock;
    let behind = match queued.is_empty() {
        true => String::new(),
        false => format!(", with {} queued behind", queued.named()),
    };
    let (tone, verdict) = if deadlock.is_proven {
        (Tone::Bad, "Deadlock")
    } else {
        (Tone::Warning, "Likely a deadlock")
    };
    let headline = format!("{verdict} at {}{behind}.", roots.named());
    let (bytes, width) = graph(&deadlock).png()?;
    let mut report = Report::titled(tone, headline)
        .block(Block::Image {
            mime: "image/png",
            bytes,
            width,
            description: "Who waits for whom; the table says the same.".into(),
        })
        .block(table(links));
    if links.len() > MOST_ROWS {
        report = report
            .block(Block::Note(format!("{} more waits are not shown.", links.len() - MOST_ROWS)));
    }
    if strict {
        let note = "With `--strict` no message is buffered and every collective waits for all its members.";
        report = report.block(Block::Note(note.into()));
    }
    let shown = &links[..links.len().min(MOST_ROWS)];
    let report = report.field("roots", roots).field("queued", queued).field("waits", shown);
    Ok(report.findings(deadlock.findings))
}

fn table(links: &[Link]) -> Table {
    let mut table = Table::new(["", "ranks", "in", "at", "waiting for"]);
    for link in links.iter().take(MOST_ROWS) {
        let part = match link.part {
            Part::Root => Entry::from("cause").toned(Tone::Bad),
            Part::Queued => Entry::from("queued"),
        };
        let place = link.location.as_ref().map(ToString::to_string).unwrap_or_default();
        let (call, wants) = (Entry::code(&link.call), link.wants.as_str().into());
        table.row([part, link.ranks.to_string().into(), call, place.into(), wants]);
    }
    table
}

fn graph(deadlock: &Deadlock) -> WaitGraph {
    let mut graph = WaitGraph::default();
    // Queued ranks that wait alike are one box.
    let mut box_of = HashMap::<Rank, usize>::new();
    for link in &deadlock.links {
        let fresh = link.ranks.iter().filter(|rank| !box_of.contains_key(rank));
        let boxes: Vec<RankSet> = match link.part {
            Part::Root => fresh.map(Into::into).collect(),
            Part::Queued => vec![fresh.collect()],
        };
        for ranks in boxes.into_iter().filter(|ranks| !ranks.is_empty()) {
            let kind = if link.part == Part::Root { Waiter::Root } else { Waiter::Queued };
            let place = graph.add(kind, ranks.named(), link.call.clone());
            box_of.extend(ranks.iter().map(|rank| (rank, place)));
        }
    }
    if !deadlock.ended.is_empty() {
        let place = graph.add(Waiter::Ended, deadlock.ended.named(), "finished".into());
        box_of.extend(deadlock.ended.iter().map(|rank| (rank, place)));
    }
    for link in &deadlock.links {
        let boxes = |ranks: &RankSet| -> BTreeSet<usize> {
            ranks.iter().filter_map(|rank| box_of.get(&rank).copied()).collect()
        };
        graph.connect(&boxes(&link.ranks), &boxes(&link.on));
    }
    graph
}
