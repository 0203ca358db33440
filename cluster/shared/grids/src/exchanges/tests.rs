//! Random decompositions and exchanges, against the layouts that made them.

use super::*;
use crate::Region;

struct Made {
    extents: Vec<Extent>,
    links: Vec<Link>,
    truth: Layout,
}

fn made(random: &mut fastrand::Rng) -> Made {
    let (dims, width) = (random.usize(1..=3), random.i64(1..=2));
    let depth = random.i64(1..=width);
    let used =
        |axis: usize, value: i64, otherwise: i64| if axis < dims { value } else { otherwise };
    let counts: Index = from_fn(|axis| used(axis, random.i64(2..=3), 1));
    let lengths: [Vec<i64>; 3] =
        from_fn(|axis| (0..counts[axis]).map(|_| used(axis, random.i64(9..=12), 1)).collect());
    let (ghost, periodic): (Index, [bool; 3]) =
        (from_fn(|axis| used(axis, width, 0)), from_fn(|axis| axis < dims && random.bool()));
    let mut places = Vec::from_iter(Region::sized([0; 3], counts).cells());
    random.shuffle(&mut places[1..]);
    let cells = |place: Index| -> Index { from_fn(|axis| lengths[axis][place[axis] as usize]) };
    let blocks = Vec::from_iter(places.iter().map(|&place| Placed {
        origin: from_fn(|axis| lengths[axis][..place[axis] as usize].iter().sum()),
        cells: cells(place),
        shape: from_fn(|axis| cells(place)[axis] + 2 * ghost[axis]),
    }));
    let mut links = Vec::new();
    for (rank, &place) in (0..).zip(&places) {
        for (axis, way) in (0..dims).flat_map(|axis| [(axis, -1), (axis, 1)]) {
            let mut beside = place;
            beside[axis] += way;
            beside[axis] =
                if periodic[axis] { beside[axis].rem_euclid(counts[axis]) } else { beside[axis] };
            let Some(owner) = places.iter().position(|&it| it == beside) else { continue };
            let mut face = Region::sized(ghost, cells(place));
            face.start[axis] = if way < 0 { width - depth } else { face.end[axis] };
            face.end[axis] = face.start[axis] + depth;
            for at in face.cells() {
                let mut cell = at;
                cell[axis] += if way < 0 { cells(beside)[axis] } else { -cells(place)[axis] };
                links.push(Link { rank, ghost: at, owner: owner as Rank, cell });
            }
        }
    }
    let extents =
        blocks.iter().map(|it| Extent { dims, size: it.shape, before_one: [None; 3] }).collect();
    Made {
        extents,
        links,
        truth: Layout { dims, ghost, stagger: [false; 3], periodic, blocks, is_folded: false },
    }
}

#[test]
fn the_layout_is_the_one_that_made_the_links() {
    for seed in 0..200 {
        let Made { mut extents, mut links, truth } = made(&mut fastrand::Rng::with_seed(seed));
        assert_eq!(layout(&extents, &links), Ok(Some(truth.clone())), "seed {seed}");
        if truth.dims > 1 {
            let flat = |rank: Rank, cell: Index| {
                [Region::sized([0; 3], extents[rank as usize].size).offset(cell) as i64, 0, 0]
            };
            links.iter_mut().for_each(|it| {
                (it.ghost, it.cell) = (flat(it.rank, it.ghost), flat(it.owner, it.cell))
            });
            extents
                .iter_mut()
                .for_each(|it| (it.dims, it.size) = (1, [it.size.iter().product(), 1, 1]));
            assert_eq!(
                layout(&extents, &links),
                Ok(Some(Layout { is_folded: true, ..truth })),
                "flat, seed {seed}"
            );
        }
    }
}

#[test]
fn an_index_that_is_off_by_one_is_blamed_on_its_own_end() {
    for seed in 0..200 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let Made { extents, mut links, truth } = made(random);
        let (axis, is_high) = (random.usize(..truth.dims), random.bool());
        let end = if random.bool() { End::Packing } else { End::Unpacking };
        let inwards = if is_high { 1 } else { -1 };
        for link in
            links.iter_mut().filter(|it| (it.ghost[axis] - it.cell[axis]).signum() == inwards)
        {
            match end {
                End::Packing => link.cell[axis] += inwards,
                End::Unpacking => link.ghost[axis] -= inwards,
            }
        }
        assert_eq!(meant(&extents, &links), Some(truth), "seed {seed}");
        let dispute = layout(&extents, &links).expect_err("there is a fault");
        assert_eq!(
            (dispute.axis, dispute.is_high, dispute.end),
            (axis, is_high, Some(end)),
            "seed {seed}"
        );
    }
}

#[test]
fn lists_of_indices_are_not_taken_for_a_grid() {
    let extents = vec![Extent { dims: 1, size: [300, 1, 1], before_one: [None; 3] }; 2];
    let random = &mut fastrand::Rng::with_seed(1);
    let link = |at: i64| Link {
        rank: at as Rank % 2,
        ghost: [250 + at / 2, 0, 0],
        owner: 1 - at as Rank % 2,
        cell: [random.i64(0..250), 0, 0],
    };
    assert_eq!(layout(&extents, &Vec::from_iter((0..100).map(link))), Ok(None));
}
