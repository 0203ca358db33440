//! A check of halos that needs no grid: the cells that a rank computes from a neighbour's ghosts are
//! the ones that the neighbour needs in return. Cells are numbers, which count elements.

use std::collections::BTreeSet;

use haloscope_base::Severity;
use serde::{Deserialize, Serialize};

const DEEPEST: usize = 4;

/// How what one rank sends to another compares with what it computes from that one's ghosts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    #[default]
    Exact,
    /// It sends the cells that lie `by` further on. Far ones are those of the opposite edge.
    Shifted { by: i64, is_far: bool },
    /// It sends as many, but others.
    Scattered,
    /// It sends back the neighbour's own values.
    Echo,
}

/// `own` are the cells sent from the array that holds `computed`, and `sent` all that are sent.
/// With a fault come a cell that is not sent, and one that is sent in its place.
pub fn judge(
    computed: &BTreeSet<i64>,
    own: &BTreeSet<i64>,
    sent: impl Fn(i64) -> bool,
) -> Option<(Verdict, [i64; 2])> {
    let missed = Vec::from_iter(computed.difference(own).copied());
    let spare = Vec::from_iter(own.difference(computed).copied());
    let Some((&first, &instead)) = missed.first().zip(spare.first()) else {
        return (!computed.is_disjoint(own)).then_some((Verdict::Exact, [0; 2]));
    };
    // A few cells, such as a corner's, can be shifted into any face.
    (own.len() <= DEEPEST * computed.len()).then_some(())?;
    let shifted = |cells: &[i64], among: &[i64]| {
        let ends = [cells[0], cells[cells.len() - 1]];
        let candidates = among.iter().flat_map(|to| ends.map(|from| to - from));
        let fitting = candidates.filter(|by| cells.iter().all(|cell| sent(cell + by)));
        let by = fitting.min_by_key(|by| by.abs())?;
        Some((Verdict::Shifted { by, is_far: is_far(cells, by.abs()) }, [first, first + by]))
    };
    // Two borders with one neighbour may share an array, and only one of them be wrong.
    let (is_even, is_a_border) =
        (missed.len() == spare.len(), missed.len() > 1 || computed.len() <= 2);
    shifted(&Vec::from_iter(computed.iter().copied()), &Vec::from_iter(own.iter().copied()))
        .or_else(|| shifted(&missed, &spare).filter(|_| is_even && is_a_border))
        .or(is_even.then_some((Verdict::Scattered, [first, instead])))
}

/// Whether `distance` crosses most of a block, going by the steps between the cells of its face.
fn is_far(face: &[i64], distance: i64) -> bool {
    match face.windows(2).map(|it| it[1] - it[0]).filter(|&step| step >= distance).min() {
        Some(step) => distance > 1 && 2 * distance > step,
        None => distance > 2 * (face[face.len() - 1] - face[0] + 1),
    }
}

/// What is to be made of `own`, given the verdict on the other way across the same border.
pub fn accuse(own: Verdict, other: Verdict) -> Option<Severity> {
    use Verdict::*;
    match (own, other) {
        (Exact | Echo, _) => None,
        (_, Exact | Echo) => Some(Severity::Error),
        (Shifted { by, is_far }, Shifted { by: back, is_far: is_other_far }) => {
            // Blocks may share a layer of nodes, and an upwind scheme on a ring of two sends one way.
            let is_overlap = by.signum() != back.signum() && !(is_far && is_other_far);
            let is_ring = by.signum() == back.signum() && (is_far || is_other_far);
            (!is_overlap && !is_ring).then_some(Severity::Error)
        }
        // A matrix need not be symmetric.
        _ => Some(Severity::Warning),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In a block of 8 × 6 cells.
    fn columns(all: &[i64]) -> BTreeSet<i64> {
        all.iter().flat_map(|x| (0..6).map(move |y| 8 * y + x)).collect()
    }

    fn verdict(computed: &[i64], sent: &[i64]) -> Verdict {
        let sent = columns(sent);
        judge(&columns(computed), &sent, |it| sent.contains(&it)).unwrap().0
    }

    #[test]
    fn correct_schemes_are_not_accused() {
        let deep = [verdict(&[0], &[0, 1]), verdict(&[7], &[6, 7])];
        let shared_nodes = [verdict(&[0], &[1]), verdict(&[7], &[6])];
        let upwind_ring = [verdict(&[0], &[7]); 2];
        for [one, other] in [deep, shared_nodes, upwind_ring] {
            assert_eq!([accuse(one, other), accuse(other, one)], [None; 2], "{one:?}");
        }
    }

    #[test]
    fn a_corner_says_nothing_of_a_face() {
        let sent = columns(&[1]);
        assert_eq!(judge(&BTreeSet::from([0]), &sent, |it| sent.contains(&it)), None);
    }

    #[test]
    fn wrong_cells_are() {
        let one_side = [verdict(&[0], &[1]), Verdict::Exact];
        let one_of_two = [verdict(&[0, 7], &[1, 7]), Verdict::Exact];
        let one_line_for_both = [verdict(&[0], &[1]), verdict(&[7], &[8])];
        let opposite_edges = [verdict(&[0], &[7]), verdict(&[7], &[0])];
        for [one, other] in [one_side, one_of_two, one_line_for_both, opposite_edges] {
            assert_eq!(accuse(one, other), Some(Severity::Error), "{one:?}");
        }
    }
}
