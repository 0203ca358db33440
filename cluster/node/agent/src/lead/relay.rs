//! Passes the kernel's requests to the nodes, and the nodes' notices to the kernel.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use haloscope_tunnel::Health;
use haloscope_wire::lead::FromLead;
use haloscope_wire::{Notice, Request, frame};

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
    ranks_started: u32,
    is_closing: bool,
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
        self.roster().ranks_started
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
                Notice::Started { .. } => {
                    let mut roster = self.roster();
                    roster.ranks_started += 1;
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

    /// Asks each node on which a rank has started.
    pub fn ask(&self, request: &Request) {
        let mut roster = self.roster();
        let asked = roster.nodes.iter().filter(|(_, node)| node.has_ranks);
        let (numbers, sockets): (BTreeSet<_>, Vec<_>) =
            asked.map(|(&number, node)| (number, node.socket.clone())).unzip();
        roster.awaited.extend((!numbers.is_empty()).then_some((request.id, numbers)));
        drop(roster);
        if sockets.is_empty() {
            self.tell(Notice::AllAnswered { id: request.id });
        }
        for socket in sockets {
            // A node that has gone is noticed by the thread that reads from it.
            let _ = frame::send(&mut &*socket, request);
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
