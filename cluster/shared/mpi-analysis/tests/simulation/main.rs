//! The analysis against a simulator, on random programs and schedules.

mod world;

use std::collections::BTreeSet;

use haloscope_base::Rank;
use haloscope_mpi_analysis::{Checker, Liveness};
use haloscope_mpi_record::{ANY, Mode, Op, OpKind};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use world::{COMMS, Step, World};

const SIZE: usize = 4;

/// Steps for some ranks. Most sends come with their receive, or every program would hang at once.
fn exchange(wildcards: bool) -> impl Strategy<Value = Vec<(usize, Step)>> {
    let wait = prop_oneof![3 => Just(Some(Mode::All)), 1 => Just(Some(Mode::Any)), 4 => Just(None)];
    let envelope = (0..SIZE, 0..SIZE, 0..2, prop::bool::weighted(0.15));
    let wild = prop::bool::weighted(if wildcards { 0.35 } else { 0.0 });
    let send = prop::sample::select(vec![OpKind::Local, OpKind::SynchronousSend, OpKind::Send]);
    (envelope, [wild; 2], send, [wait.clone(), wait], 0..24).prop_map(
        |((from, to, tag, other_comm), [any_source, any_tag], send, waits, form)| {
            let comm = u64::from(other_comm) % COMMS;
            let send = Op { peer: to as i32, tag, ..Op::new(send, comm, 0) };
            let (peer, tag) =
                (if any_source { ANY } else { from as i32 }, if any_tag { ANY } else { tag });
            let receive = Op { peer, tag, ..Op::new(OpKind::Receive, comm, 0) };
            let barrier = |rank| (rank, Op::new(OpKind::Barrier, comm, 0));
            let ops: Vec<(usize, Op)> = match form {
                0 => vec![(from, send)],
                1 => vec![(to, receive)],
                2 => vec![barrier(from)],
                3..6 => (0..SIZE).map(barrier).collect(),
                _ => vec![(from, send), (to, receive)],
            };
            let steps = ops.into_iter().zip(waits.into_iter().cycle());
            steps
                .flat_map(|((rank, op), wait)| {
                    [Some(Step::Begin(op)), wait.map(Step::Wait)].map(|s| Some((rank, s?)))
                })
                .flatten()
                .collect()
        },
    )
}

fn programs(wildcards: bool) -> impl Strategy<Value = Vec<Vec<Step>>> {
    prop::collection::vec(exchange(wildcards), 1..14).prop_map(|exchanges| {
        let mut programs = vec![Vec::new(); SIZE];
        exchanges.into_iter().flatten().for_each(|(rank, step)| programs[rank].push(step));
        programs
    })
}

fn schedule() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(0..60usize, 1..40)
}

/// The ranks that wait in a deadlock. Ended ranks that they wait for are left out.
fn deadlocked(checker: &Checker) -> BTreeSet<Rank> {
    let links =
        checker.deadlock(&|_| Liveness::Running).into_iter().flat_map(|deadlock| deadlock.links);
    links.flat_map(|link| Vec::from_iter(link.ranks.iter())).collect()
}

fn run_out(world: &mut World, schedule: &[usize], frozen: Option<usize>) {
    for &choice in schedule.iter().cycle() {
        if !world.step(choice, frozen) {
            break;
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), cases: 600, ..Default::default() })]

    #[test]
    fn a_rank_called_stuck_never_moves_again(
        programs in programs(true),
        schedule in schedule(),
        futures in prop::collection::vec(schedule(), 3),
        stopped in 0..SIZE,
    ) {
        let (mut world, mut checker) = (World::new(programs), Checker::new(SIZE as u32));
        let liveness = |rank| if rank == stopped as Rank { Liveness::Stopped } else { Liveness::Running };
        for &choice in schedule.iter().cycle() {
            checker.absorb(world.news());
            let waiting = checker.waiting(&liveness).into_keys().collect();
            for (stuck, frozen) in [(deadlocked(&checker), None), (waiting, Some(stopped))] {
                for future in futures.iter().filter(|_| !stuck.is_empty()) {
                    let mut later = world.clone();
                    run_out(&mut later, future, frozen);
                    for &rank in &stuck {
                        prop_assert_eq!(later.steps_left()[rank as usize], world.steps_left()[rank as usize]);
                    }
                }
            }
            if !world.step(choice, None) {
                break;
            }
        }
    }

    #[test]
    fn without_wildcards_every_deadlock_is_proven(programs in programs(false), schedule in schedule()) {
        let (mut world, mut checker) = (World::new(programs), Checker::new(SIZE as u32));
        run_out(&mut world, &schedule, None);
        checker.absorb(world.news());
        let hung = (0..).zip(world.steps_left()).filter(|&(_, left)| left > 0).map(|(rank, _)| rank);
        prop_assert_eq!(deadlocked(&checker), hung.collect::<BTreeSet<_>>());
    }
}

/// What a wildcard has matched is not known until it is waited for, so a few stay unproven.
#[test]
fn with_wildcards_most_deadlocks_are_proven() {
    use proptest::strategy::ValueTree;
    let mut runner = proptest::test_runner::TestRunner::deterministic();
    let (mut hangs, mut proven) = (0, 0);
    for _ in 0..2000 {
        let (programs, schedule) =
            (programs(true), schedule()).new_tree(&mut runner).unwrap().current();
        let (mut world, mut checker) = (World::new(programs), Checker::new(SIZE as u32));
        run_out(&mut world, &schedule, None);
        checker.absorb(world.news());
        hangs += usize::from(world.steps_left().iter().any(|&left| left > 0));
        proven += usize::from(!deadlocked(&checker).is_empty());
    }
    assert!(hangs > 500 && proven * 100 >= hangs * 95, "{proven} of {hangs}");
}
