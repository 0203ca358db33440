//! Prints the seconds that the analysis of a made-up deadlock takes, for a given number of ranks.
//!
//! All ranks have exchanged with their neighbours and reduced. Then one sends the wrong tag: half of
//! the others queue up behind it in a chain, and the rest wait in a barrier.

use std::time::{Duration, Instant};

use haloscope_base::RankSet;
use haloscope_mpi_analysis::{Checker, Liveness, News};
use haloscope_mpi_record::{
    Amount, Basic, Channel, Class, Collective, Communicator, Entry, Group, InCall, Mode, Op,
    OpKind, Phase, Record, Share, Signature, Standing, Transfer,
};

const STEPS: u64 = 1000;

fn news(rank: u32, size: u32, everyone: &Group) -> News {
    let amount = Amount { signature: 1, count: 64 };
    let transfer = |peer, tag| Transfer {
        channel: Channel { comm: 0, peer, tag },
        amount,
        site: 1,
        in_order: true,
    };
    let run = |entry, count| Record::Run { entry, ticket: 0, count };
    let collective = |share: Share| {
        Entry::Collective(Box::new(Collective {
            site: 1,
            gives: share.clone(),
            takes: share,
            ..Collective::default()
        }))
    };
    let double = Basic { name: "MPI_DOUBLE".into(), class: Class::Real, size: 8 };
    let (name, local, remote) = (Some("MPI_COMM_WORLD".into()), everyone.clone(), Group::default());
    let mut records = vec![
        Record::Site {
            id: 1,
            call: "MPI_Call".into(),
            stack: Vec::new(),
            parameters: 0,
            is_unwinding: false,
        },
        Record::Signature(1, Signature(vec![(double, 1)])),
        Record::Communicator(Communicator {
            id: 0,
            site: 1,
            name,
            local,
            remote,
            is_window: false,
            cartesian: None,
        }),
        run(Entry::Send(transfer((rank + 1) % size, 0)), STEPS),
        run(Entry::Receive(transfer((rank + size - 1) % size, 0)), STEPS),
        run(collective(Share::Each(amount)), STEPS),
    ];
    records.extend((rank == 0).then(|| run(Entry::Send(transfer(1, 71)), 1)));
    let op = if (1..size / 2).contains(&rank) {
        Op { peer: rank as i32 - 1, tag: 17, ..Op::new(OpKind::Receive, 0, 1) }
    } else {
        records.push(run(collective(Share::Nothing), 1));
        Op { position: STEPS, ..Op::new(OpKind::Barrier, 0, 1) }
    };
    let standing = Standing {
        phase: Phase::Running,
        calls: vec![InCall { serial: 0, site: 1, mode: Mode::All }],
        pending: vec![op],
        steady: true,
        waited: Duration::from_secs(1),
        ..Standing::default()
    };
    News { rank, records, places: Vec::new(), standing }
}

fn main() {
    let size =
        std::env::args().nth(1).and_then(|size| size.parse().ok()).expect("a number of ranks");
    let everyone = (0..size).collect();
    let round: Vec<News> = (0..size).map(|rank| news(rank, size, &everyone)).collect();

    let start = Instant::now();
    let mut checker = Checker::new(size);
    checker.absorb(round);
    let deadlock = checker.deadlock(&|_| Liveness::Running).expect("a deadlock");
    let seconds = start.elapsed().as_secs_f64();
    assert_eq!((deadlock.roots, deadlock.queued.len()), (RankSet::all(2), size as usize - 2));
    println!("{seconds}");
}
