use anyhow::{Result, ensure};
use haloscope_base::{Location, Rank, RankSet};
use haloscope_job::observers::mpi;
use haloscope_mpi_analysis::{Checker, Message, Pending};
use haloscope_report::{Block, Entry, Report, Table, Tone, counted};
use serde_json::json;

use crate::magics::Magic;
use crate::session::Session;
use crate::syntax::Role;

const MOST_ROWS: usize = 40;
/// The JSON holds more than a reader wants to see, but not without end.
const MOST_LISTED: usize = 10_000;

/// Show pending sends and receives, unmatched messages, and the traffic between ranks
///
/// An operation is pending from its start until the program sees it complete. A message is unmatched if it
/// has been sent and no receive is posted for it. Ranks are numbered as in MPI_COMM_WORLD. It works on a job
/// that is stopped, deadlocked or over.
#[derive(clap::Parser)]
#[command(name = "queues")]
pub struct Queues {
    /// Only what concerns these ranks, such as `0,2-3`
    #[arg(long, value_name = "R")]
    ranks: Option<RankSet>,
}

impl Magic for Queues {
    fn role(&self) -> Role {
        Role::Looks
    }

    fn run(self, session: &mut Session) -> Result<Report> {
        let job = session.job()?;
        let size = job.ranks.len() as u32;
        let ranks = self.ranks.unwrap_or_else(|| RankSet::all(size));
        ensure!(
            ranks.iter().all(|rank| rank < size),
            "the job has only {}",
            RankSet::all(size).named()
        );
        mpi::with_calls(job, |checker| report(checker, size, &ranks))?
    }
}

fn report(checker: &Checker, size: u32, ranks: &RankSet) -> Result<Report> {
    ensure!(
        (0..size).any(|rank| checker.follows(rank)),
        "no MPI calls are on record: the program has not called MPI_Init, or its MPI's `mpicc` is not on PATH"
    );
    let concerns = |from: Rank, to: Rank| ranks.contains(from) || ranks.contains(to);
    let (mut pending, mut unmatched) = (checker.pending(), checker.unmatched());
    pending.retain(|op| ranks.contains(op.rank));
    unmatched.retain(|message| concerns(message.from, message.to));
    let mut traffic: Vec<_> =
        checker.traffic().filter(|&(from, to, _)| concerns(from, to)).collect();
    traffic.sort_unstable_by_key(|&(from, to, _)| (from, to));

    let messages = unmatched.iter().map(|message| message.count as usize).sum();
    let headline = format!(
        "{} and {}.",
        counted(pending.len(), "pending operation"),
        counted(messages, "unmatched message")
    );
    let mut report = Report::titled(Tone::Plain, headline);
    report.blocks.extend(section("Pending", &pending, PENDING, pending_row));
    report.blocks.extend(section(
        "Sent, with no receive posted",
        &unmatched,
        UNMATCHED,
        unmatched_row,
    ));
    if !traffic.is_empty() {
        let bytes = traffic.iter().map(|&(from, to, sent)| (from, to, sent.bytes as f64));
        let picture =
            haloscope_report::pictures::rank_matrix("Bytes sent point to point", size, bytes)?;
        let total = |part: fn(&haloscope_mpi_analysis::Traffic) -> u64| {
            traffic.iter().map(|(_, _, sent)| part(sent)).sum::<u64>() as usize
        };
        let description = format!(
            "Sent so far: {} in {}.",
            counted(total(|sent| sent.bytes), "byte"),
            counted(total(|sent| sent.messages), "message")
        );
        report = report.block(Block::Image {
            mime: "image/png",
            bytes: picture,
            width: 520,
            description,
        });
    }
    pending.truncate(MOST_LISTED);
    unmatched.truncate(MOST_LISTED);
    let traffic = traffic.iter().take(MOST_LISTED).map(|(from, to, sent)| {
            json!({"from": from, "to": to, "messages": sent.messages, "bytes": sent.bytes})
        });
    let report = report.field("pending", pending).field("unmatched", unmatched);
    Ok(report.field("traffic", Vec::from_iter(traffic)))
}

const PENDING: [&str; 7] = ["rank", "call", "peer", "tag", "data", "communicator", "at"];
const UNMATCHED: [&str; 7] = ["from", "to", "tag", "messages", "data", "communicator", "sent at"];

fn section<T>(
    title: &str,
    items: &[T],
    header: [&str; 7],
    row: fn(&T) -> [Entry; 7],
) -> Vec<Block> {
    if items.is_empty() {
        return Vec::new();
    }
    let mut table = Table::new(header);
    items.iter().take(MOST_ROWS).for_each(|item| table.row(row(item)));
    // A made communicator's name is a phrase, too long to repeat on every row.
    let on = table.take_if_constant("communicator").map(|name| format!(", on {name}"));
    let mut blocks = vec![Block::Text(format!("{title}{}:", on.unwrap_or_default())), table.into()];
    if items.len() > MOST_ROWS {
        blocks.push(Block::Note(format!(
            "{} more; `--ranks` narrows the list.",
            items.len() - MOST_ROWS
        )));
    }
    blocks
}

fn place(location: &Option<Location>) -> Entry {
    location.as_ref().map(ToString::to_string).unwrap_or_default().into()
}

fn pending_row(op: &Pending) -> [Entry; 7] {
    let open = if matches!(op.kind, "receive" | "probe") { "any" } else { "" };
    let or_open = |number: Option<String>| Entry::from(number.unwrap_or_else(|| open.to_owned()));
    let waiting = if op.awaited { " (waiting)" } else { "" };
    [
        format!("{}{waiting}", op.rank).into(),
        Entry::code(&op.call),
        or_open(op.peer.map(|peer| peer.to_string())),
        or_open(op.tag.map(|tag| tag.to_string())),
        op.data.as_str().into(),
        op.communicator.as_str().into(),
        place(&op.location),
    ]
}

fn unmatched_row(message: &Message) -> [Entry; 7] {
    [
        message.from.to_string().into(),
        message.to.to_string().into(),
        message.tag.to_string().into(),
        message.count.to_string().into(),
        message.data.as_str().into(),
        message.communicator.as_str().into(),
        place(&message.location),
    ]
}
