//! Hands each call to the module that models it.

use std::cell::Cell;

use crate::call::Call;
use crate::spec::Model;
use crate::{
    THREAD, collective, comms, completion, datatypes, errors, files, lifecycle, one_sided,
    point_to_point, threads,
};

/// Puts a thread's `inside` back, also when an error handler throws.
struct Restore<'a>(&'a Cell<bool>, bool);

impl Drop for Restore<'_> {
    fn drop(&mut self) {
        self.0.set(self.1);
    }
}

#[inline]
pub fn dispatch(call: &mut Call) -> i32 {
    THREAD.with(|thread| {
        // These run the program's attribute callbacks, whose calls count as its own. And a handle
        // must be forgotten whoever frees it, since its number will be used again.
        let frees = matches!(call.spec.model, Model::Finalize | Model::FreeComm | Model::FreeType);
        let nested = thread.inside.get();
        if nested && !frees {
            return call.forward();
        }
        let _restore = Restore(&thread.inside, nested);
        thread.inside.set(nested || !frees);
        if !lifecycle::following() {
            return lifecycle::unfollowed(call);
        }
        call.thread = thread.place.get().unwrap_or_else(|| {
            let place = crate::lock().admit_thread();
            thread.place.set(Some(place));
            place
        });
        let _visitor = threads::visit(call);
        // Another thread may have ended MPI meanwhile.
        if !lifecycle::following() {
            return lifecycle::unfollowed(call);
        }
        // After the system calls of a wait, each return on the way out is mispredicted.
        let result = match call.spec.model {
            Model::Transfer(mode) => point_to_point::transfer(call, mode),
            _ => follow(call),
        };
        if one_sided::is_in_use() {
            crate::lock().advance_clocks(call);
        }
        result
    })
}

#[inline(never)]
fn follow(call: &mut Call) -> i32 {
    match call.spec.model {
        Model::Init => call.forward(),
        Model::Finalize => lifecycle::finalize(call),
        Model::Transfer(_) => unreachable!("`dispatch` makes transfers itself"),
        Model::Persistent(mode) => point_to_point::prepare(call, mode),
        Model::Start => point_to_point::start(call),
        Model::Probe => point_to_point::probe(call),
        Model::ReceiveProbed => point_to_point::receive_probed(call),
        Model::Wait(quantity) => completion::complete(call, quantity, true),
        Model::Test(quantity) => completion::complete(call, quantity, false),
        Model::Peek => completion::peek_at(call),
        Model::Cancel => completion::cancel(call),
        Model::FreeRequest => completion::free(call),
        Model::Collective(pattern) => collective::join(call, pattern),
        Model::Derive => comms::derive(call),
        Model::Assemble => comms::assemble(call),
        Model::FreeComm => comms::free(call),
        Model::MakeType => datatypes::make(call),
        Model::CommitType | Model::FreeType => datatypes::commit_or_free(call),
        Model::SetHandler => errors::set_handler(call),
        Model::GetHandler => errors::get_handler(call),
        Model::Window(epoch) => one_sided::synchronise(call, epoch),
        Model::File(filing) => files::follow(call, filing),
        Model::Local => {
            drop(crate::enter(call));
            call.forward()
        }
        Model::Untracked | Model::Apart => crate::pass(crate::enter(call), call),
    }
}
