//! Passes the kernel's requests to the nodes, and the nodes' notices to the kernel.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use haloscope_base::Rank;
use haloscope_tunnel::Health;
use haloscope_wire::lead::FromLead;
use haloscope_wire::{Notice, Query, Request, arrays, frame};

pub struct Relay {
    kernel: Mutex<UnixStream>,
    roster: Mutex<Roster>,
    node_left: Condvar,
}

#[derive(Default)]
struct Roster {
    nodes: BTreeMap<usize, Node>,
    admitted: usize,
    /// By request, the nodes that have yet to answer.
    awaited: BTreeMap<u64, BTreeSet<usize>>,
    /// The node of each rank that has started.
    homes: BTreeMap<Rank, usize>,
    is_closing: bool,
}

impl Roster {
    /// A request is for each node on which a rank has started, but a node hears only of its own blocks.
    fn parts<'a>(&self, request: &'a Request) -> BTreeMap<usize, Cow<'a, Request>> {
        let Query::Arrays(arrays::Query::Work { batches, visit }) = &request.query else {
            let asked = self.nodes.iter().filter(|(_, node)| node.has_ranks);
            return asked.map(|(&number, _)| (number, Cow::Borrowed(request))).collect();
        };
        let home = |rank| self.homes.get(&rank).copied().filter(|it| self.nodes.contains_key(it));
        let part = |(number, batches)| {
            let query = Query::Arrays(arrays::Query::Work { batches, visit: *visit });
            (number, Cow::Owned(Request { id: request.id, query }))
        };
        arrays::deal(batches, home).into_iter().map(part).collect()
    }
}

struct Node {
    socket: Arc<UnixStream>,
    has_ranks: bool,
}

/// A node's number in the roster, and its connection.
pub struct Seat(usize, Arc<UnixStream>);

impl Relay {
    pub fn new(kernel: UnixStream) -> Relay {
        Relay { kernel: Mutex::new(kernel), roster: Mutex::default(), node_left: Condvar::new() }
    }

    fn roster(&self) -> MutexGuard<'_, Roster> {
        self.roster.lock().expect("the relay does not panic")
    }

    fn kernel(&self) -> MutexGuard<'_, UnixStream> {
        self.kernel.lock().expect("the relay does not panic")
    }

    /// A kernel that has gone is noticed by the thread that reads from it.
    pub fn send(&self, message: &FromLead) {
        let _ = frame::send(&mut *self.kernel(), message);
    }

    pub fn tell(&self, notice: Notice) {
        self.send(&FromLead::Notice(notice));
    }

    pub fn report(&self, error: &anyhow::Error) {
        self.tell(Notice::Broken { cause: format!("{error:#}") });
    }

    pub fn ranks_started(&self) -> u32 {
        self.roster().homes.len() as u32
    }

    pub fn is_closing(&self) -> bool {
        self.roster().is_closing
    }

    pub fn admit(&self, socket: UnixStream) -> Seat {
        let (mut roster, socket) = (self.roster(), Arc::new(socket));
        if roster.is_closing {
            let _ = socket.shutdown(Shutdown::Write);
        }
        roster.admitted += 1;
        let number = roster.admitted;
        roster.nodes.insert(number, Node { socket: socket.clone(), has_ranks: false });
        Seat(number, socket)
    }

    /// Passes on all that a node says, until it goes.
    pub fn attend(&self, Seat(number, socket): Seat, host: &str, health: &Health) {
        for notice in frame::incoming::<Notice>(&*socket) {
            match notice {
                // Noted first: a kernel that knows of a rank expects its node to answer.
                Notice::Started { rank, .. } => {
                    let mut roster = self.roster();
                    roster.homes.insert(rank, number);
                    roster.nodes.entry(number).and_modify(|node| node.has_ranks = true);
                }
                Notice::Answer { id, .. } => {
                    self.tell(notice);
                    self.note_answer(id, number);
                    continue;
                }
                _ => {}
            }
            self.tell(notice);
        }
        self.roster().nodes.remove(&number);
        self.node_left.notify_all();
        match health.silent_for().map(|time| time.as_secs()) {
            _ if self.is_closing() => {}
            Some(seconds) => self.send(&FromLead::Unreachable {
                cause: format!(
                    "the node {host} has not answered for {seconds} s: it is down, or the network to it is cut"
                ),
            }),
            None => self.tell(Notice::Broken { cause: format!("the node's agent has died on {host}") }),
        }
    }

    fn note_answer(&self, id: u64, node: usize) {
        let mut roster = self.roster();
        if roster.awaited.get_mut(&id).is_some_and(|nodes| nodes.remove(&node) && nodes.is_empty())
        {
            roster.awaited.remove(&id);
            drop(roster);
            self.tell(Notice::AllAnswered { id });
        }
    }

    pub fn ask(&self, request: &Request) {
        let mut roster = self.roster();
        let parts = roster.parts(request);
        let socket = |number| roster.nodes[number].socket.clone();
        let sockets = Vec::from_iter(parts.keys().map(socket));
        let numbers = BTreeSet::from_iter(parts.keys().copied());
        roster.awaited.extend((!numbers.is_empty()).then_some((request.id, numbers)));
        drop(roster);
        if sockets.is_empty() {
            self.tell(Notice::AllAnswered { id: request.id });
        }
        for (socket, part) in sockets.into_iter().zip(parts.values()) {
            // A node that has gone is noticed by the thread that reads from it.
            let _ = frame::send(&mut &*socket, part);
        }
    }

    /// Tells the nodes to end their ranks and go.
    pub fn close(&self) {
        let mut roster = self.roster();
        roster.is_closing = true;
        for node in roster.nodes.values() {
            let _ = node.socket.shutdown(Shutdown::Write);
        }
    }

    pub fn await_nodes(&self, patience: Duration) {
        let are_left = |roster: &mut Roster| !roster.nodes.is_empty();
        drop(self.node_left.wait_timeout_while(self.roster(), patience, are_left));
    }

    pub fn hang_up(&self) {
        let _ = self.kernel().shutdown(Shutdown::Write);
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use haloscope_grids::expression::Expr;
    use haloscope_grids::task::{Goal, Memory, Outcome, Task};
    use haloscope_grids::{Block, Patch, Region};
    use haloscope_wire::Answer;
    use haloscope_wire::arrays::{Batch, Reply};
    use nix::sys::resource::{Resource, getrlimit, setrlimit};

    use super::*;

    const SIDE: i64 = 8;

    /// Stands in for a rank's memory. Each cell holds its rank.
    struct MadeUp(Block);

    impl Memory for MadeUp {
        type Error = Infallible;

        fn stored(&mut self, _: &str) -> Result<Region, Infallible> {
            Ok(self.0.held())
        }

        fn read(&mut self, _: &str, region: &Region) -> Result<Patch, Infallible> {
            Ok(Patch::of_doubles(*region, region.cells().map(|_| self.0.rank.into())))
        }
    }

    /// Stands in for a node's agent. Returns the bytes that it was sent.
    fn node(rank: Rank, mut lead: UnixStream) -> usize {
        frame::send(&mut lead, &Notice::Started { rank, host: "n".into(), pid: 1 }).unwrap();
        let request: Request = frame::receive(&mut lead).unwrap().unwrap();
        let Query::Arrays(arrays::Query::Work { batches, .. }) = &request.query else { panic!() };
        let ([block], [task]) = (&batches[0].blocks[..], &batches[0].tasks[..]) else { panic!() };
        assert_eq!(block.rank, rank);
        let done = vec![(0, block.id(), task.run(block, &mut MadeUp(*block)).unwrap())];
        let answer = Ok(Answer::Arrays(vec![(rank, Reply::Done(done))]));
        frame::send(&mut lead, &Notice::Answer { id: request.id, answer }).unwrap();
        let mut bytes = Vec::new();
        frame::send(&mut bytes, &request).unwrap();
        bytes.len()
    }

    /// The picture, with a bin for each node, and the most bytes that any node was sent.
    fn view(nodes: u32) -> (Outcome, usize) {
        let (kernel, far) = UnixStream::pair().unwrap();
        let (relay, mut heard) = (&Relay::new(far), frame::incoming::<FromLead>(kernel));
        let block =
            |rank| Block::new(rank, [SIDE * i64::from(rank), 0, 0], [SIDE, SIDE, 1], [0; 3]);
        let whole = block(0).owned().hull(&block(nodes - 1).owned());
        let task = Task::new(Expr::Operand("u".into()), whole, Goal::Bins([SIDE, SIDE, 1]));
        std::thread::scope(|scope| {
            let agents = Vec::from_iter((0..nodes).map(|rank| {
                let (near, far) = UnixStream::pair().unwrap();
                let seat = relay.admit(near);
                scope.spawn(|| relay.attend(seat, "n", &Health::default()));
                let agent = scope.spawn(move || node(rank, far));
                heard.next().unwrap();
                agent
            }));
            let blocks = (0..nodes).map(block).collect();
            let batches = vec![Batch { dims: 2, blocks, tasks: vec![task.clone()] }];
            let query = Query::Arrays(arrays::Query::Work { batches, visit: None });
            scope.spawn(|| relay.ask(&Request { id: 1, query }));
            let mut parts = Vec::new();
            loop {
                match heard.next().unwrap() {
                    FromLead::Notice(Notice::AllAnswered { id: 1 }) => break,
                    FromLead::Notice(Notice::Answer {
                        answer: Ok(Answer::Arrays(all)), ..
                    }) => {
                        let [(_, Reply::Done(done))] = &all[..] else { panic!() };
                        parts.push(done[0].2.clone());
                    }
                    _ => {}
                }
            }
            // The relay has yet to say of some nodes that they have gone.
            drop(heard);
            let most = agents.into_iter().map(|it| it.join().unwrap()).max().unwrap();
            (task.merge(parts), most)
        })
    }

    #[test]
    fn two_thousand_made_up_nodes_take_a_view_and_each_hears_only_of_its_block() {
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
        setrlimit(Resource::RLIMIT_NOFILE, most, most).unwrap();
        let ((_, few), (picture, many)) = (view(20), view(2000));
        let expected = Vec::from_iter((0..2000).map(|rank| Some(f64::from(rank))));
        assert_eq!(picture.bins.unwrap().values(), expected);
        // Larger numbers take a few more bytes.
        assert!(many <= few + 8, "{many} bytes against {few}");
    }
}
