//! Follows values back through the records of the node's ranks.

mod exchanges;

use std::collections::HashMap;

use anyhow::Result;
use haloscope_base::moment::Tick;
use haloscope_base::{Location, Rank};
use haloscope_binary::Lines;
use haloscope_grids::{Declared, Home};
use haloscope_memory::{Reader, Recipes, Records, Rows};
use haloscope_trail::dial::{CANDIDATES, MOST_CANDIDATES};
use haloscope_trail::journal::Journal;
use haloscope_trail::table::{UNSET_LOCAL, What};
use haloscope_trail::{Head, Memory, hops, source_at};
use haloscope_wire::history::{
    self as wire, Answer, Cell, Lack, Pass, Query, Reply, Step, Ticket, Usage, Value,
};

use crate::rank::{LocalRank, Ranks};
use crate::{arrays, debug};
use exchanges::Book;

const MOST_GHOSTS: usize = 100_000;

pub fn answer(
    all: &Ranks,
    debug: &mut debug::State,
    known: &mut arrays::State,
    lines: &mut Lines,
    query: Query,
) -> Answer {
    let mut replies = Vec::new();
    for local in all.values().filter(|it| it.ending.is_none()) {
        let rank = local.rank;
        let mut recipes = Recipes::default();
        match &query {
            Query::Value { ranks, expression } if ranks.contains(rank) => {
                let found = debug.debugger(all, rank).and_then(|debugger| {
                    value(
                        local,
                        lines,
                        Reader::new(debugger, rank, &local.folder, &mut recipes),
                        expression,
                    )
                });
                replies.push((rank, found.map_or_else(failed, Reply::Value)));
            }
            Query::Sent(tickets) if tickets.iter().any(|it| it.sender == rank) => {
                let Some(mut trails) = Trails::of(local, lines) else { continue };
                let journal = Journal::open(&trails.records);
                for &ticket in tickets.iter().filter(|it| it.sender == rank) {
                    replies.push((rank, Reply::Sent(ticket, trails.sent(&journal, ticket.number))));
                }
            }
            &Query::Candidate { rank: wanted, stamp: stamp @ 1..MOST_CANDIDATES }
                if wanted == rank =>
            {
                let records = Records::of(local.process());
                let tick =
                    records.and_then(|it| it.read(CANDIDATES + stamp * size_of::<Tick>() as u64));
                replies.extend(
                    tick.filter(|it: &Tick| it.lines != 0).map(|it| (rank, Reply::Candidate(it))),
                );
            }
            Query::Names { rank: wanted, cells, size, arrays } if *wanted == rank => {
                let Some(mut trails) = Trails::of(local, lines) else { continue };
                let mut cells =
                    Vec::from_iter(cells.iter().map(|&at| (at, trails.cell(at, *size))));
                if let Ok(debugger) = debug.debugger(all, rank) {
                    let mut reader = Reader::new(debugger, rank, &local.folder, &mut recipes);
                    for array in arrays {
                        let Ok((declared, rows)) = reader.rows(array) else { continue };
                        for (at, cell) in cells.iter_mut().filter(|it| it.1.name.is_none()) {
                            cell.name =
                                rows.index_of(*at).map(|index| declared.subscripted(array, index));
                        }
                    }
                }
                replies.push((rank, Reply::Cells(cells.into_iter().map(|it| it.1).collect())));
            }
            Query::Ghosts { array, visit } | Query::Owners { array, visit, .. } => {
                let Some(mut trails) = Trails::of(local, lines) else { continue };
                let found = debug
                    .debugger(all, rank)
                    .and_then(|it| known.read(it, local, *visit, |reader| reader.rows(array)));
                let reply = found.map(|(declared, rows)| match &query {
                    Query::Owners { tickets, .. } => Reply::Owners(trails.owners(&rows, tickets)),
                    _ => trails.ghosts(declared, &rows),
                });
                replies.push((rank, reply.unwrap_or_else(failed)));
            }
            Query::Arrivals(array) | Query::Departures { array, .. } => {
                let Some(mut trails) = Trails::of(local, lines) else { continue };
                let Some(book) = Book::read(&trails.records) else { continue };
                let rows = array.as_ref().map(|array| {
                    Reader::new(debug.debugger(all, rank)?, rank, &local.folder, &mut recipes)
                        .rows(array)
                });
                let reply = rows.transpose().map(|rows| {
                    let rows = rows.as_ref().map(|it| &it.1);
                    match &query {
                        Query::Departures { tickets, .. } => {
                            Reply::Departures(trails.departures(&book, rows, tickets))
                        }
                        _ => Reply::Arrivals(trails.arrivals(&book, rows), trails.borders(&book)),
                    }
                });
                replies.push((rank, reply.unwrap_or_else(failed)));
            }
            _ => {}
        }
    }
    replies
}

fn failed(error: anyhow::Error) -> Reply {
    Reply::Failed(format!("{error:#}"))
}

fn value(
    local: &LocalRank,
    lines: &mut Lines,
    mut reader: Reader,
    expression: &str,
) -> Result<Value> {
    let (address, element, home) = reader.place(expression)?;
    let (size, bits) = (element.size() as u64, reader.bits(address, element.size())?);
    let text = element.number(&bits.to_le_bytes()[..size as usize]).to_string();
    let (steps, lack) = match Trails::of(local, lines) {
        _ if home == Home::RealGpu => (Vec::new(), Some(Lack::RealGpu)),
        None => (Vec::new(), Some(Lack::Build)),
        _ if size < 4 => (Vec::new(), Some(Lack::Size)),
        Some(mut trails) => {
            let mut head = Head::at(&trails.records, address);
            let is_whole = size == 4 || source_at(&trails.records, address + 4).is_some();
            if !is_whole && head.path != u64::from(UNSET_LOCAL) {
                head.path = 0;
            }
            (trails.steps(&head), None)
        }
    };
    let steps = if steps.is_empty() { vec![Step::new(What::Unseen, local.rank)] } else { steps };
    Ok(Value { text, bits, size, steps, lack })
}

struct Trails<'a> {
    rank: Rank,
    records: Records,
    lines: &'a mut Lines,
    known: HashMap<u64, Option<Location>>,
}

impl<'a> Trails<'a> {
    fn of(local: &LocalRank, lines: &'a mut Lines) -> Option<Trails<'a>> {
        Some(Trails {
            rank: local.rank,
            records: Records::of(local.process())?,
            lines,
            known: HashMap::new(),
        })
    }

    /// A library's header where the user's code has no line.
    fn line(&mut self, pc: u64) -> Option<Location> {
        let find = || {
            let address = self.records.locate(pc)?;
            let own = self.lines.user_line(std::slice::from_ref(&address));
            own.or_else(|| self.lines.at(&address).pop()).filter(|it| it.line != 0)
        };
        self.known.entry(pc).or_insert_with(find).clone()
    }

    fn step(&mut self, what: What, pc: u64, clock: Option<u64>) -> Step {
        let pass = clock.and_then(|clock| self.records.pass(clock));
        let pass = pass.map(|(pc, number)| Pass { number, line: self.line(pc) });
        Step { line: self.line(pc), pass, ..Step::new(what, self.rank) }
    }

    /// Never empty.
    fn steps(&mut self, head: &Head) -> Vec<Step> {
        let mut steps = Vec::new();
        for hop in hops(&self.records, head) {
            let (what, is_passing) = (hop.node.what(), hop.node.is_passing != 0);
            let is_own = !steps.iter().any(|it: &Step| it.what == What::Spread);
            let ticket = Ticket { sender: hop.node.detail as Rank, number: head.stamp };
            let ticket = (what == What::Received && is_own).then_some(ticket);
            steps.push(Step {
                cell: hop.cell,
                store: self
                    .records
                    .in_file(hop.node.pc)
                    .filter(|_| is_own)
                    .map(|it| (it, head.stamp)),
                is_passing,
                ticket,
                ..self.step(what, hop.node.pc, hop.clock)
            });
        }
        if steps.is_empty() {
            steps.push(Step {
                cell: Some(head.cells[0]).filter(|&it| it != 0),
                ..self.step(What::Unseen, 0, None)
            });
        }
        steps
    }

    fn sent(&mut self, journal: &Journal, ticket: u64) -> Vec<Step> {
        let Some((entry, _, head)) = journal.find(&self.records, ticket) else { return Vec::new() };
        [vec![self.step(What::Sent, entry.pc, Some(entry.clock))], self.steps(&head)].concat()
    }

    fn ghosts(&mut self, declared: Declared, rows: &Rows) -> Reply {
        let (mut remote, last) = self.records.scan(rows);
        let mut region = rows.region;
        // `malloc` rounds up, and the records say how far the program's own part goes.
        let slack = (region.end[0] - 1 - last[0]) * rows.stride;
        let rounding = if region.size()[0] * rows.stride < 128 << 10 { 32 } else { 4096 };
        if declared.axes.len() == 1
            && declared.axes[0].extent.is_none()
            && declared.home == Home::Host
            && slack < rounding
        {
            region.end[0] = last[0] + 1;
        }
        // So many are data that was dealt out, and no halo.
        remote.truncate(if remote.len() > MOST_GHOSTS { 0 } else { MOST_GHOSTS });
        let book = Book::read(&self.records).filter(|_| !remote.is_empty());
        let middle = rows.firsts.keys().nth(rows.firsts.len() / 2);
        let middle = middle.map(|it| it + (region.size()[0] / 2 * rows.stride) as u64);
        let trail = middle.map(|it| hops(&self.records, &Head::at(&self.records, it)));
        let stored_at = trail.iter().flatten().filter_map(|it| self.line(it.node.pc)).collect();
        let ghosts = remote.into_iter().filter_map(|(address, index)| {
            // A wall's rule copies some into the corners.
            let source = source_at(&self.records, address)
                .filter(|it| rows.index_of(it.from()).is_none())?;
            let last = self.records.node(source.record.path());
            let ticket = Ticket {
                sender: self.records.node(last.root).detail as Rank,
                number: source.stamp(),
            };
            let usage = book.as_ref().map_or(Usage::Unknown, |it| it.usage(address));
            Some(wire::Element { ticket, index, line: self.line(last.pc), usage })
        });
        Reply::Ghosts { declared, region, ghosts: ghosts.collect(), stored_at }
    }

    fn owners(&mut self, rows: &Rows, tickets: &[Ticket]) -> Vec<wire::Element> {
        let (journal, rank) = (Journal::open(&self.records), self.rank);
        let owner = |&ticket: &Ticket| {
            let (entry, _, head) = journal.find(&self.records, ticket.number)?;
            let hops = hops(&self.records, &head);
            let (place, index) = hops
                .iter()
                .enumerate()
                .find_map(|(place, it)| Some((place, rows.index_of(it.cell?)?)))?;
            let reader = place.checked_sub(1).map_or(entry.pc, |newer| hops[newer].node.pc);
            Some(wire::Element { ticket, index, line: self.line(reader), usage: Usage::Unknown })
        };
        tickets.iter().filter(|it| it.sender == rank).filter_map(owner).collect()
    }

    fn cell(&mut self, address: u64, size: u64) -> Cell {
        let last =
            source_at(&self.records, address).map(|it| self.records.node(it.record.path()).pc);
        Cell {
            name: None,
            bits: self.records.value(address, size),
            stored_at: last.and_then(|pc| self.line(pc)),
        }
    }
}
