//! Fills a field's ghost cells from the neighbouring ranks, by way of the host.

use mpi::point_to_point::send_receive_into;
use mpi::topology::CartesianCommunicator;
use mpi::traits::*;

use crate::gpu::{Field, Pinned, Stream, Strip};

/// The communicator's dimensions.
const Y: i32 = 0;
const X: i32 = 1;

/// Each rank sends its `edge` one way, and gets its `ghosts` from the other.
struct Shift {
    edge: Strip,
    ghosts: Strip,
    to: i32,
    from: i32,
    outgoing: Pinned,
    incoming: Pinned,
}

pub struct Halo<'a> {
    ranks: &'a CartesianCommunicator,
    shifts: Vec<Shift>,
}

impl Halo<'_> {
    pub fn new(ranks: &CartesianCommunicator, nx: usize, ny: usize) -> Halo<'_> {
        let column = |x| Strip { x, y: 1, width: 1, height: ny };
        let row = |y| Strip { x: 1, y, width: nx, height: 1 };
        let shift = |dimension, direction, edge: Strip, ghosts| {
            let (from, to) = ranks.shift(dimension, direction);
            let (from, to) = from.zip(to).expect("the plate is periodic");
            let buffer = || Pinned::zeros(edge.width * edge.height);
            Shift { edge, ghosts, to, from, outgoing: buffer(), incoming: buffer() }
        };
        let shifts = vec![
            shift(X, 1, column(nx), column(0)),
            shift(X, -1, column(1), column(nx + 1)),
            shift(Y, 1, row(ny), row(0)),
            shift(Y, -1, row(1), row(ny + 1)),
        ];
        Halo { ranks, shifts }
    }

    pub fn exchange(&mut self, field: &mut Field, stream: &Stream) {
        for shift in &mut self.shifts {
            let to = self.ranks.process_at_rank(shift.to);
            let from = self.ranks.process_at_rank(shift.from);
            stream.download(field, shift.edge, &mut shift.outgoing);
            send_receive_into(shift.outgoing.values(), &to, shift.incoming.values(), &from);
            stream.upload(&shift.incoming, field, shift.ghosts);
        }
        stream.synchronize();
    }
}
