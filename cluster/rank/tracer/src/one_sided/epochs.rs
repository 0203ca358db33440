//! Which calls a window's state allows.

use haloscope_mpi_record::{ANY, Cover, OpKind};

use super::Window;
use crate::abi::abi;
use crate::call::Call;
use crate::library::Word;
use crate::spec::{Epoch, Role};
use crate::{INVALID, Tracer, fault};

pub fn asserts(call: &Call, name: &str) -> bool {
    call.int(Role::Assertion) & abi().int(name) != 0
}

impl Tracer {
    /// What allows this rank to access a target, or with [`ANY`] some target.
    pub(super) fn cover(&self, window: &Window, target: i32) -> Cover {
        let find = |places: &[usize]| {
            let mut ops = places.iter().map(|&it| self.pending[it].op);
            ops.find(|it| target == ANY || it.peer == ANY || it.peer == target)
        };
        match (find(&window.locks), find(&window.access)) {
            (Some(lock), _) if lock.kind == OpKind::ExclusiveLock => Cover::ExclusiveLock,
            (Some(_), _) => Cover::SharedLock,
            (_, Some(start)) => Cover::Exposure(window.starts[&(start.peer as u32)] - 1),
            _ if window.is_fenced && !window.is_started && window.locks.is_empty() => Cover::Fence,
            _ => Cover::None,
        }
    }

    /// `target` is `None` for `MPI_PROC_NULL`.
    pub(super) fn check_epoch(
        &mut self,
        call: &Call,
        epoch: Epoch,
        handle: Word,
        target: Option<i32>,
    ) {
        let (window, name) = (&self.windows[&handle], call.spec.name);
        let cover = target.map(|it| self.cover(window, it));
        let is_locked = cover.map(|it| matches!(it, Cover::SharedLock | Cover::ExclusiveLock));
        let is_in_epoch = window.is_started || !window.locks.is_empty();
        let whom = if call.has(Role::Dest) {
            format!(" on rank {}", call.int(Role::Dest))
        } else {
            String::new()
        };
        let fenced = window.unfinished.values().next().copied().filter(|_| !is_in_epoch);
        let (what, remedy) = match epoch {
            Epoch::Access if cover == Some(Cover::None) => (
                format!("outside any epoch{whom}"),
                "Open one first: with MPI_Win_fence, with MPI_Win_start for that target, or with a lock on it.",
            ),
            Epoch::Unlock | Epoch::Flush if is_locked == Some(false) => (
                format!("with no lock{whom}"),
                "It belongs after MPI_Win_lock for that rank, or MPI_Win_lock_all.",
            ),
            Epoch::Lock if is_locked == Some(true) => {
                (format!("with a lock{whom} held already"), "Unlock first.")
            }
            Epoch::Complete if !window.is_started => {
                ("with no MPI_Win_start before it".into(), "Each ends one epoch.")
            }
            Epoch::Wait if !window.is_posted => {
                ("with no MPI_Win_post before it".into(), "Each ends one epoch.")
            }
            Epoch::Post if window.is_posted => {
                ("while the window is exposed already".into(), "Call MPI_Win_wait first.")
            }
            Epoch::Lock if window.is_started => {
                ("between MPI_Win_start and MPI_Win_complete".into(), "End that epoch first.")
            }
            Epoch::Start | Epoch::Fence | Epoch::Free if is_in_epoch => (
                "while another epoch is open".into(),
                "End that first, with an unlock or MPI_Win_complete.",
            ),
            Epoch::Free if window.is_posted => {
                ("while the window is exposed".into(), "Call MPI_Win_wait first.")
            }
            Epoch::Lock | Epoch::Start | Epoch::Free if fenced.is_some() => (
                "before a fence has completed the last access".into(),
                "Call MPI_Win_fence on all ranks first.",
            ),
            Epoch::Fence if fenced.is_some() && asserts(call, "MPI_MODE_NOPRECEDE") => (
                "with MPI_MODE_NOPRECEDE, though it has an access to complete".into(),
                "Leave that assertion out here.",
            ),
            _ => return,
        };
        let misplaced = fault(INVALID, call.site, format!("{name} was called {what}."), remedy);
        self.report("epoch", misplaced.see("the access that is not complete", fenced));
    }
}
