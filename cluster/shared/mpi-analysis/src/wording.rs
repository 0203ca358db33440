//! Phrases that several kinds of report share.

use haloscope_base::RankSet;
use haloscope_mpi_record::{ANY, Op, OpKind};

use crate::Checker;
use crate::waits::Peers;

/// "tag 17 from rank 2".
pub fn expectation(receive: &Op) -> String {
    format!("{} from {}", any_or("tag", receive.tag), any_or("rank", receive.peer))
}

fn any_or(noun: &str, number: i32) -> String {
    if number == ANY { format!("any {noun}") } else { format!("{noun} {number}") }
}

pub fn capitalised(sentence: &str) -> String {
    let mut letters = sentence.chars();
    letters.next().map(|first| first.to_uppercase().chain(letters).collect()).unwrap_or_default()
}

/// "rank 2 waits" or "ranks 0-1 wait".
pub fn they(ranks: &RankSet, one: &str, several: &str) -> String {
    format!("{} {}", ranks.named(), if ranks.len() == 1 { one } else { several })
}

impl Checker {
    /// What an operation waits for, to follow "waits for".
    pub(crate) fn want(&self, op: &Op, peers: Peers) -> String {
        let comm = &self.comms[&op.comm];
        let peer = any_or("rank", op.peer);
        match (op.kind, peers) {
            (_, Peers::Absent(..)) => {
                format!("{} to join", RankSet::from_iter(self.expand(peers)).named())
            }
            (_, Peers::Quarrelling(_)) => "a collective that the others do not match".to_owned(),
            (OpKind::SharedLock | OpKind::ExclusiveLock, Peers::Rank(holder)) => {
                format!("a lock that rank {holder} holds")
            }
            (OpKind::Access, _) => format!("{peer} to call MPI_Win_post"),
            (OpKind::Receive, _) if comm.is_window => format!("{peer} to call MPI_Win_complete"),
            (OpKind::Receive | OpKind::Probe, _) => expectation(op),
            _ => format!("{peer} to receive tag {}", op.tag),
        }
    }
}
