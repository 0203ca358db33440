//! A small MPI: messages travel in order between two ranks, and take their time.

use std::collections::VecDeque;
use std::time::Duration;

use haloscope_mpi_analysis::News;
use haloscope_mpi_record::{
    Amount, Channel, Collective, Communicator, Entry, Group, InCall, Mode, Op, OpKind, Phase,
    Record, Standing, Transfer,
};

pub const COMMS: u64 = 2;

#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// Begins a send, a receive or a barrier.
    Begin(Op),
    Wait(Mode),
}

#[derive(Clone, Copy)]
struct Message {
    from: usize,
    op: Op,
}

#[derive(Clone)]
struct Request {
    op: Op,
    done: bool,
    received: Option<Message>,
}

#[derive(Clone, Default)]
struct Process {
    program: VecDeque<Step>,
    requests: Vec<Request>,
    /// On their way here, by sender.
    travelling: Vec<VecDeque<Message>>,
    unexpected: Vec<Message>,
    barriers: [u64; COMMS as usize],
    ledger: Vec<Record>,
}

#[derive(Clone)]
pub struct World {
    ranks: Vec<Process>,
    clock: u64,
}

#[derive(Clone, Copy)]
enum Move {
    Advance(usize),
    Deliver { to: usize, from: usize },
}

impl World {
    pub fn new(programs: Vec<Vec<Step>>) -> World {
        let size = programs.len();
        let comm = |id| {
            let (local, remote) = ((0..size as u32).collect(), Group::default());
            let (name, is_window, cartesian) = (None, false, None);
            Record::Communicator(Communicator {
                id,
                site: 0,
                name,
                local,
                remote,
                is_window,
                cartesian,
            })
        };
        let process = |program: Vec<Step>| Process {
            program: program.into_iter().chain([Step::Wait(Mode::All)]).collect(),
            travelling: vec![VecDeque::new(); size],
            ledger: (0..COMMS).map(comm).collect(),
            ..Process::default()
        };
        World { ranks: programs.into_iter().map(process).collect(), clock: 0 }
    }

    /// How many steps each rank has yet to make.
    pub fn steps_left(&self) -> Vec<usize> {
        self.ranks.iter().map(|process| process.program.len()).collect()
    }

    /// Makes one of the possible moves of ranks that are not `frozen`, if there is any.
    pub fn step(&mut self, choice: usize, frozen: Option<usize>) -> bool {
        let mut moves = Vec::new();
        for (rank, process) in self.ranks.iter().enumerate() {
            let mut done = process.requests.iter().map(|request| self.is_done(request));
            let ready = match process.program.front() {
                None => false,
                Some(Step::Wait(Mode::Any)) => process.requests.is_empty() || done.any(|done| done),
                Some(Step::Wait(_)) => done.all(|done| done),
                Some(Step::Begin(_)) => true,
            };
            moves.extend((ready && frozen != Some(rank)).then_some(Move::Advance(rank)));
            let senders =
                (0..self.ranks.len()).filter(|&from| !process.travelling[from].is_empty());
            moves.extend(senders.map(|from| Move::Deliver { to: rank, from }));
        }
        match moves.get(choice % moves.len().max(1)) {
            Some(&Move::Advance(rank)) => self.advance(rank),
            Some(&Move::Deliver { to, from }) => {
                let message = self.ranks[to].travelling[from].pop_front();
                self.ranks[to].unexpected.extend(message);
            }
            None => return false,
        }
        (0..self.ranks.len()).for_each(|rank| self.match_messages(rank));
        true
    }

    fn is_done(&self, request: &Request) -> bool {
        let Op { kind, comm, position, .. } = request.op;
        let all_came =
            || self.ranks.iter().all(|process| process.barriers[comm as usize] > position);
        request.done || (kind == OpKind::Barrier && all_came())
    }

    fn advance(&mut self, rank: usize) {
        match self.ranks[rank].program.pop_front() {
            Some(Step::Begin(op)) => self.begin(rank, op),
            _ => {
                let requests = std::mem::take(&mut self.ranks[rank].requests);
                let (done, left): (Vec<_>, _) = requests.into_iter().partition(|r| self.is_done(r));
                self.ranks[rank].requests = left;
                for Message { from, op } in done.iter().filter_map(|request| request.received) {
                    self.enter(rank, Entry::Receive(transfer(Op { peer: from as i32, ..op })));
                }
            }
        }
    }

    fn begin(&mut self, rank: usize, mut op: Op) {
        self.clock += 1;
        op.order = self.clock;
        match op.kind {
            OpKind::Receive => {}
            OpKind::Barrier => {
                op.position = self.ranks[rank].barriers[op.comm as usize];
                self.ranks[rank].barriers[op.comm as usize] += 1;
                self.enter(
                    rank,
                    Entry::Collective(Box::new(Collective {
                        comm: op.comm,
                        ..Collective::default()
                    })),
                );
            }
            _ => {
                op.position = self.clock;
                self.enter(rank, Entry::Send(transfer(op)));
                self.ranks[op.peer as usize].travelling[rank].push_back(Message { from: rank, op });
            }
        }
        self.ranks[rank].requests.push(Request {
            op,
            done: op.kind == OpKind::Local,
            received: None,
        });
    }

    fn enter(&mut self, rank: usize, entry: Entry) {
        self.ranks[rank].ledger.push(Record::Run { entry, ticket: self.clock, count: 1 });
    }

    fn match_messages(&mut self, rank: usize) {
        let Process { requests, unexpected, .. } = &mut self.ranks[rank];
        let mut taken = Vec::new();
        for request in requests.iter_mut().filter(|r| r.op.kind == OpKind::Receive && !r.done) {
            let fits = |m: &Message| {
                m.op.comm == request.op.comm && request.op.accepts(m.from as u32, m.op.tag)
            };
            request.received =
                unexpected.iter().position(fits).map(|place| unexpected.remove(place));
            request.done = request.received.is_some();
            taken.extend(request.received);
        }
        for Message { from, op } in taken {
            let sends =
                self.ranks[from].requests.iter_mut().filter(|send| send.op.order == op.order);
            sends.for_each(|send| send.done = true);
        }
    }

    /// What the tracer would have recorded since this was last called. It knows nothing of matches.
    pub fn news(&mut self) -> Vec<News> {
        let news = |(rank, process): (u32, &mut Process)| {
            let (phase, calls) = match process.program.front() {
                None => (Phase::Finalized, Vec::new()),
                Some(&Step::Wait(mode)) => {
                    (Phase::Running, vec![InCall { serial: 0, site: 0, mode }])
                }
                Some(Step::Begin(_)) => (Phase::Running, Vec::new()),
            };
            let pending = process.requests.iter().map(|request| request.op).collect();
            let (steady, settled, waited) = (true, true, Duration::from_secs(1));
            let standing =
                Standing { phase, calls, pending, steady, settled, waited, ..Standing::default() };
            News {
                rank,
                records: std::mem::take(&mut process.ledger),
                places: Vec::new(),
                standing,
            }
        };
        (0..).zip(&mut self.ranks).map(news).collect()
    }
}

fn transfer(op: Op) -> Transfer {
    let channel = Channel { comm: op.comm, peer: op.peer as u32, tag: op.tag };
    Transfer { channel, amount: Amount::default(), site: 0, in_order: true }
}
