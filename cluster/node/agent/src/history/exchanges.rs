//! A rank's exchanges of any form, by addresses alone.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use haloscope_base::Rank;
use haloscope_grids::exchanges::reciprocity::{Verdict, judge};
use haloscope_memory::{Records, Rows};
use haloscope_trail::cells::{self, Cell, Header, MOST_CELLS, MOST_WORDS, USED};
use haloscope_trail::journal::{Entry, Journal};
use haloscope_trail::record::{REMOTE, WIDE};
use haloscope_trail::service::NOBODY;
use haloscope_trail::table::What;
use haloscope_trail::{Head, Hop, Memory, hops, source_at};
use haloscope_wire::history::{Arrival, Border, Departure, Spot, Ticket, Usage};

use super::Trails;

/// What the rank has noted of its ghosts.
pub struct Book {
    header: Header,
    ghosts: BTreeMap<u64, Cell>,
    computed: Vec<Cell>,
    /// The ends of the arrays that those lie in, by their starts.
    arrays: BTreeMap<u64, u64>,
    /// The starts of those that are computed in, and so are no buffers.
    fields: HashSet<u64>,
}

impl Book {
    pub fn read(records: &Records) -> Option<Book> {
        let (header, all) = cells::read(records)?;
        let (ghosts, computed): (Vec<Cell>, Vec<Cell>) = all.iter().partition(|it| it.pc == 0);
        let ghosts = ghosts.into_iter().map(|it| (it.address, it)).collect();
        let mut book =
            Book { header, ghosts, computed, arrays: BTreeMap::new(), fields: HashSet::new() };
        for Cell { address, within: [start, end], .. } in all {
            if book.array_of(address).is_none() {
                let found = (start < end).then_some(start..end).or_else(|| records.around(address));
                book.arrays.extend(found.map(|it| (it.start, it.end)));
            }
        }
        let worked =
            book.computed.iter().chain(book.ghosts.values().filter(|it| it.fate & USED != 0));
        book.fields = worked.filter_map(|it| Some(book.array_of(it.address)?[0])).collect();
        Some(book)
    }

    fn array_of(&self, address: u64) -> Option<[u64; 2]> {
        let (&start, &end) = self.arrays.range(..=address).next_back()?;
        (address < end).then_some([start, end])
    }

    /// The arrays whose ghosts come after so many bytes. The operand of a sparse product is such, and
    /// numbers its cells as the result does.
    fn vectors_of(&self, bytes: u64) -> impl Iterator<Item = [u64; 2]> {
        let all = self.arrays.iter().map(|(&start, &end)| [start, end]);
        all.filter(move |&[start, end]| {
            self.ghosts.range(start..end).next().is_some_and(|it| *it.0 == start + bytes)
        })
    }

    fn is_in_field(&self, address: u64) -> bool {
        self.array_of(address).is_some_and(|it| self.fields.contains(&it[0]))
    }

    fn spot(&self, address: u64, size: u64, rows: Option<&Rows>) -> Spot {
        let is_named = rows.is_some_and(|it| it.index_of(address).is_some());
        Spot { address, size, array: self.array_of(address), is_named }
    }

    pub fn usage(&self, address: u64) -> Usage {
        match self.ghosts.get(&address) {
            Some(cell) if cell.fate & USED != 0 => Usage::Used,
            Some(cell) if cell.fate != 0 => Usage::PassedOn,
            Some(cell) if cell.fills > 1 && self.header.count < MOST_CELLS => Usage::Idle,
            _ => Usage::Unknown,
        }
    }
}

/// A value in a message that the rank has sent.
struct Sent {
    entry: Entry,
    size: u64,
    hops: Vec<Hop>,
}

/// The rank's latest messages.
pub struct Outbox {
    journal: Journal,
    values: Vec<Sent>,
    /// The copies that carry on in step beyond what is sent, and so do not pack.
    fillers: HashSet<u64>,
    /// Those that have been seen to read a field, or to gather scattered cells into one message.
    packers: HashSet<u64>,
}

impl Outbox {
    pub fn read(records: &Records, book: &Book) -> Outbox {
        let (journal, mut seen, mut values) = (Journal::open(records), HashSet::new(), Vec::new());
        for entry in
            journal.entries().filter(|it| it.peer != u64::from(NOBODY) && it.words <= MOST_WORDS)
        {
            let all = Vec::from_iter(entry.values(records));
            let new = all.iter().filter(|(_, it)| seen.insert((entry.peer, it.path, it.cells)));
            if new.count() > 0 {
                values.extend(all.iter().map(|&(size, head)| Sent {
                    entry,
                    size,
                    hops: hops(records, &head),
                }));
            }
        }
        let places = || values.iter().flat_map(|it| it.hops.iter().map(|hop| (hop, it.size)));
        let sent: HashSet<u64> = places().filter_map(|it| it.0.cell).collect();
        let copy_at = |address| {
            let source = source_at(records, address)?;
            Some((records.node(source.record.path()).pc, source.from().wrapping_sub(address)))
        };
        let fills_more = |(hop, size): &(&Hop, u64)| {
            let Some(cell) = hop.cell else { return false };
            let own = copy_at(cell).filter(|it| it.0 == hop.node.pc);
            own.is_some()
                && [cell - size, cell + size]
                    .iter()
                    .any(|it| !sent.contains(it) && copy_at(*it) == own)
        };
        let fillers = places().filter(fills_more).map(|it| it.0.node.pc).collect();
        let mut outbox = Outbox { journal, values, fillers, packers: HashSet::new() };
        let origins = outbox.values.iter().map(|it| outbox.origin(book, it));
        let readers = origins.filter(|it| book.is_in_field(it.0)).map(|it| it.1);
        outbox.packers = readers.chain(gatherers(&outbox.values)).collect();
        outbox
    }

    /// The element that a value was sent from, and the instruction that took it from there.
    fn origin(&self, book: &Book, sent: &Sent) -> (u64, u64) {
        let (mut found, mut reader) = ((0, sent.entry.pc), sent.entry.pc);
        for hop in &sent.hops {
            if let Some(cell) = hop.cell {
                found = (cell, reader);
                let is_field = book.is_in_field(cell) || self.packers.contains(&reader);
                if is_field
                    || hop.node.what() != What::Copied
                    || self.fillers.contains(&hop.node.pc)
                {
                    break;
                }
            }
            reader = hop.node.pc;
        }
        found
    }
}

/// The copies that move a message's values by different distances, other than off the GPU.
fn gatherers(values: &[Sent]) -> HashSet<u64> {
    let (mut distances, mut found) = (HashMap::new(), HashSet::new());
    let is_on_device = |address| haloscope_gpu_abi::ARENA.contains(&address);
    for value in values {
        let placed =
            Vec::from_iter(value.hops.iter().filter_map(|it| Some((it.node.pc, it.cell?))));
        for (&(pc, to), &(_, from)) in placed.iter().zip(placed.iter().skip(1)) {
            let distance = to.wrapping_sub(from);
            let usual = *distances.entry((value.entry.ticket, pc)).or_insert(distance);
            found.extend(
                (usual != distance && is_on_device(to) == is_on_device(from)).then_some(pc),
            );
        }
    }
    found
}

/// Whether a message has room for all the `needed` cells, and only the `sent` ones come to it directly.
/// An index that slips along a face takes a row of ghosts in place of the rest.
fn has_strays(outbox: &Outbox, own: &[(&u64, &&Sent)], sent: usize, needed: usize) -> bool {
    let Some(direct) = own.iter().map(|it| it.1).min_by_key(|it| it.hops.len()) else {
        return false;
    };
    let lines = |value: &Sent| Vec::from_iter(value.hops.iter().map(|it| it.node.pc));
    let way = lines(direct);
    let messages = outbox.values.chunk_by(|a, b| a.entry == b.entry);
    sent < needed
        && messages.filter(|it| it[0].entry.peer == direct.entry.peer).any(|all| {
            let alike = all.iter().filter(|it| lines(it) == way).count();
            // Those of another field have come by a way of the same length.
            let has_others = all.iter().any(|it| it.hops.len() == way.len() && lines(it) != way);
            !has_others && alike * needed == all.len() * sent
        })
}

impl Trails<'_> {
    /// Each ghost that is still as it came, wherever it has been copied to.
    pub fn arrivals(&mut self, book: &Book, rows: Option<&Rows>) -> Vec<Arrival> {
        let arrival = |address: u64| {
            let source = source_at(&self.records, address).filter(|it| it.record.has(REMOTE))?;
            let array = book.array_of(address);
            (array.is_none() || book.array_of(source.from()) != array).then_some(())?;
            let trail = hops(&self.records, &Head::at(&self.records, address));
            let ticket =
                Ticket { sender: trail.last()?.node.detail as Rank, number: source.stamp() };
            let size = if source.record.has(WIDE) { 8 } else { 4 };
            Some(Arrival {
                ticket,
                spot: book.spot(address, size, rows),
                copies: trail.len(),
                line: self.line(trail[0].node.pc),
                usage: book.usage(address),
                bits: self.records.value(address, size)?,
            })
        };
        book.ghosts.keys().copied().filter_map(arrival).collect()
    }

    pub fn departures(
        &mut self,
        book: &Book,
        rows: Option<&Rows>,
        tickets: &[Ticket],
    ) -> Vec<Departure> {
        let (outbox, rank) = (Outbox::read(&self.records, book), self.rank);
        let departure = |&ticket: &Ticket| {
            let (entry, size, head) = outbox.journal.find(&self.records, ticket.number)?;
            let sent = Sent { entry, size, hops: hops(&self.records, &head) };
            let (address, pc) = outbox.origin(book, &sent);
            let mut spot = book.spot(address, size, rows);
            spot.is_named |= head.cells.iter().any(|&it| book.spot(it, size, rows).is_named);
            let bits = self.records.value(address, size);
            let was_stored = sent
                .hops
                .last()
                .is_some_and(|it| !matches!(it.node.what(), What::Unseen | What::NeverWritten));
            Some(Departure { ticket, spot, line: self.line(pc), was_stored, bits })
        };
        tickets.iter().filter(|it| it.sender == rank).filter_map(departure).collect()
    }

    pub fn borders(&mut self, book: &Book) -> Vec<Border> {
        let outbox = Outbox::read(&self.records, book);
        let peers = BTreeSet::from_iter(outbox.values.iter().map(|it| it.entry.peer as Rank));
        let mut borders = Vec::new();
        for peer in peers {
            let values = outbox.values.iter().filter(|it| it.entry.peer == u64::from(peer));
            let mut sent = BTreeMap::new();
            let (mut count, mut echoes) = (0, 0);
            for value in values {
                sent.extend(value.hops.iter().filter_map(|hop| Some((hop.cell?, value))));
                let is_echo =
                    |it: &Hop| it.node.what() == What::Received && it.node.detail as Rank == peer;
                echoes += usize::from(value.hops.last().is_some_and(is_echo));
                count += 1;
            }
            let Some(bit) = book.header.peers.iter().position(|&it| it == peer) else { continue };
            let mut groups = BTreeMap::<_, Vec<u64>>::new();
            for cell in book.computed.iter().filter(|it| it.peers >> bit & 1 == 1) {
                // What an exchange overwrites was computed in vain.
                if !book.ghosts.contains_key(&cell.address) {
                    let array = book.array_of(cell.address);
                    groups.entry((cell.pc, array)).or_default().push(cell.address);
                }
            }
            let known = borders.len();
            for ((pc, array), computed) in groups {
                borders.extend(self.border(book, &outbox, &sent, (peer, pc, array), &computed));
                let Some([start, end]) =
                    array.filter(|it| sent.range(it[0]..it[1]).next().is_none())
                else {
                    continue;
                };
                for vector in book.vectors_of(end - start) {
                    let alike = Vec::from_iter(computed.iter().map(|it| it - start + vector[0]));
                    borders.extend(self.border(
                        book,
                        &outbox,
                        &sent,
                        (peer, pc, Some(vector)),
                        &alike,
                    ));
                }
            }
            if borders.len() == known && 2 * echoes > count {
                borders.push(Border { peer, verdict: Verdict::Echo, ..Border::default() });
            }
        }
        borders
    }

    /// `computed` is what the line at `pc` has stored in one array from the ghosts of `peer`.
    fn border(
        &mut self,
        book: &Book,
        outbox: &Outbox,
        sent: &BTreeMap<u64, &Sent>,
        (peer, pc, array): (Rank, u64, Option<[u64; 2]>),
        computed: &[u64],
    ) -> Option<Border> {
        // Where the array's ends are not known, what the same line has computed is taken to be in it.
        let is_home = |(at, value): &(&u64, &&Sent)| {
            value.hops.last().is_some_and(|it| it.node.pc == pc)
                && value.hops.iter().rev().find_map(|it| it.cell) == Some(**at)
        };
        let own = match array {
            Some([start, end]) => Vec::from_iter(sent.range(start..end)),
            None => Vec::from_iter(sent.iter().filter(is_home)),
        };
        let (size, base) = (own.first()?.1.size as i64, array.map_or(0, |it| it[0] as i64));
        let index = |address: u64| (address as i64 - base).div_euclid(size);
        let address =
            |index: i64| (base + index * size + (computed[0] as i64 - base) % size) as u64;
        let computed = BTreeSet::from_iter(computed.iter().map(|&it| index(it)));
        let cells = BTreeSet::from_iter(own.iter().map(|it| index(*it.0)));
        let (mut verdict, example) =
            judge(&computed, &cells, |it| sent.contains_key(&address(it)))?;
        let mut array = array;
        if cells.is_subset(&computed) && has_strays(outbox, &own, cells.len(), computed.len()) {
            (verdict, array) = (Verdict::Scattered, None);
        }
        let value = sent.get(&address(example[1])).filter(|_| verdict != Verdict::Exact);
        let value = value.copied().unwrap_or(own[0].1);
        // Where ghosts are added to the cells that were sent, the right ones reach an end of the array.
        let ends = array.map(|[start, end]| [index(start), index(end) - 1]);
        let touches =
            |set: &BTreeSet<i64>| ends.is_some_and(|it| it.iter().any(|it| set.contains(it)));
        let is_sum = value
            .hops
            .last()
            .is_some_and(|it| it.node.what() == What::Computed && it.node.pc != pc);
        Some(Border {
            peer,
            verdict,
            packed: self.line(outbox.origin(book, value).1),
            computed: self.line(pc),
            cells: computed.len(),
            example: array.map(|_| example),
            is_use_astray: is_sum
                && cells.len() == computed.len()
                && touches(&cells)
                && !touches(&computed),
        })
    }
}
