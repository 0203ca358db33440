//! Collectives whose buffers have a part for each peer, wherever the program says.

use haloscope_mpi_record::{Amount, Share};

use crate::Tracer;
use crate::abi::abi;
use crate::buffers::Region;
use crate::call::{Call, Checked};
use crate::comms::Comm;
use crate::library::peek;
use crate::spec::{Direction, Model, Pattern, Role};

/// What a member gives or takes, and the memory for it.
#[derive(Default)]
pub struct Side {
    pub share: Share,
    pub regions: Vec<Region>,
}

impl Tracer {
    /// The part of a collective's buffer that is for one peer, or with none all of it.
    pub fn part(
        &mut self,
        call: &Call,
        direction: Direction,
        peer: Option<usize>,
    ) -> Checked<Region> {
        let roles = direction.roles();
        let (true, Some(peer)) = (call.has(roles.counts), peer) else {
            let region = self.region(call, direction)?;
            let offset = (peer.unwrap_or(0) as u64 * region.count) as i64 * region.datatype.extent;
            return Ok(Region { base: region.base.wrapping_add_signed(offset as isize), ..region });
        };
        self.pointer(call, roles.counts, "counts")?;
        self.pointer(call, roles.datatypes, "datatypes")?;
        self.pointer(call, roles.displacements, "displacements")?;
        let (count, is_in_bytes) = (
            self.count(call, "count", call.count_at(roles.counts, peer))?,
            call.has(roles.datatypes),
        );
        let handle = if is_in_bytes {
            call.handle_at(roles.datatypes, peer)
        } else {
            call.handle(roles.datatype)
        };
        // With nothing to carry, a null datatype is allowed.
        let datatype =
            self.datatype(call, if count == 0 { abi().named("MPI_BYTE") } else { handle })?;
        let offset = match call.spec.model {
            _ if !call.has(roles.displacements) => 0,
            Model::Collective(Pattern::Neighbours) if is_in_bytes => {
                peek(call.word(roles.displacements), peer)
            }
            _ => call.count_at(roles.displacements, peer),
        };
        let offset = offset.wrapping_mul(if is_in_bytes { 1 } else { datatype.extent });
        Ok(Region {
            base: call.word(roles.buffer).wrapping_add_signed(offset as isize),
            count,
            datatype,
            direction,
        })
    }

    pub fn uneven_side(
        &mut self,
        call: &Call,
        direction: Direction,
        peers: usize,
    ) -> Checked<Side> {
        let regions: Vec<_> =
            (0..peers).map(|it| self.part(call, direction, Some(it))).collect::<Checked<_>>()?;
        Ok(Side { share: Share::PerPeer(regions.iter().map(Region::amount).collect()), regions })
    }

    /// `peers` are in the order of the buffer.
    pub fn neighbours_side(
        &mut self,
        call: &Call,
        comm: &Comm,
        direction: Direction,
        peers: &[i32],
    ) -> Checked<Side> {
        let is_whole = direction == Direction::Send && call.spec.name.contains("allgather");
        let (mut amounts, mut regions) = (Vec::<(u32, Amount)>::new(), Vec::new());
        for (slot, &peer) in
            peers.iter().enumerate().filter(|it| (*it.1 as usize) < comm.local.len())
        {
            let region = self.part(call, direction, (!is_whole).then_some(slot))?;
            let amount = region.amount();
            // On a ring of two, one rank is both neighbours.
            match amounts.iter_mut().find(|it| it.0 == peer as u32) {
                Some((_, sum)) if sum.signature == amount.signature => sum.count += amount.count,
                Some((_, sum)) => *sum = Amount::default(),
                None => amounts.push((peer as u32, amount)),
            }
            regions.push(region);
        }
        regions.truncate(if is_whole { 1 } else { usize::MAX });
        Ok(Side { share: Share::Neighbours(amounts), regions })
    }

    /// Checks all parts of one buffer.
    pub fn use_parts(&mut self, call: &Call, parts: &mut Vec<Region>) {
        parts.retain(|it| it.bytes() > 0);
        parts.sort_by_key(|it| it.span().map(|it| it.start));
        let spans = Vec::from_iter(parts.iter().filter_map(Region::span));
        // Displacements in bytes may rightly lead to other variables.
        if let Some((first, end)) = parts.first().zip(spans.iter().map(|it| it.end).max())
            && self.judging
            && !call.has(Role::SendTypes)
            && let base @ 4096.. = call.word(first.direction.roles().buffer)
        {
            self.locate_buffer(call, &Region { base, ..first.clone() }, &(spans[0].start..end));
        }
        parts.iter().for_each(|it| self.use_buffer(call, it));
        if parts.first().is_some_and(|it| it.direction == Direction::Receive)
            && self.judging
            && parts.windows(2).any(|it| it[0].overlaps(&it[1]))
        {
            let remedy = "Each peer's part must begin where no other's lies. Displacements count elements, but bytes in the `w` calls.";
            self.refuse(call, "displacements by which the parts to receive overlap".into(), remedy);
        }
    }
}
