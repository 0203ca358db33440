//! MPI-IO. A file is a communicator of its own, for the calls that all its ranks must make.

use std::rc::Rc;

use haloscope_mpi_record::{OpKind, Record};
use rustc_hash::FxHashMap;

use crate::abi::abi;
use crate::call::{Call, Checked, Unusable};
use crate::comms::{Comm, described, digest};
use crate::library::Word;
use crate::spec::{Direction, Filing, Role};
use crate::{Locked, Tracer};

pub type Files = FxHashMap<Word, Rc<Comm>>;

impl Tracer {
    fn file(&mut self, call: &Call, handle: Word) -> Checked<Rc<Comm>> {
        let file = self.files.get(&handle).cloned().ok_or(Unusable)?;
        self.results(call)?;
        for direction in [Direction::Send, Direction::Receive]
            .into_iter()
            .filter(|it| call.has(it.roles().buffer))
        {
            let region = self.region(call, direction)?;
            self.use_buffer(call, &region);
        }
        Ok(file)
    }
}

pub fn follow(call: &mut Call, filing: Filing) -> i32 {
    let mut tracer = crate::enter(call);
    let handle = match filing {
        Filing::Open => return open(tracer, call),
        // A file's handle is a pointer in every MPI.
        Filing::Close if call.args[0] != 0 => crate::library::peek(call.args[0], 0),
        _ => call.word(Role::File),
    };
    let file = tracer.file(call, handle).ok().filter(|_| filing != Filing::Alone);
    let Some((id, op)) = file.map(|it| (it.id, tracer.join_plainly(call, &it, OpKind::Collective)))
    else {
        return crate::pass(tracer, call);
    };
    tracer.lose_history(call);
    let (mut tracer, result) = tracer.run(call, &[op]);
    if filing == Filing::Close && result == 0 {
        tracer.files.remove(&handle);
        tracer.note_freed(handle);
        tracer.record.record(&Record::Freed(id));
    }
    result
}

fn open(mut tracer: Locked, call: &Call) -> i32 {
    let checked = tracer.pointer(call, Role::New, "file");
    let Ok(parent) = checked.and_then(|()| tracer.comm(call)) else {
        return crate::pass(tracer, call);
    };
    let comm =
        Comm { cartesian: None, ..parent.twin(digest((parent.id, parent.collectives.get()))) };
    let op = tracer.join_plainly(call, &parent, OpKind::Collective);
    drop(parent);
    // All ranks have taken part even if there is no such file, which programs try for.
    let mut result = 0;
    let (mut tracer, _) = tracer.run_by(call, &[op], |call| {
        result = call.forward();
        if result != 0 && crate::errors::class_of(result) == abi().int("MPI_ERR_COMM") {
            result
        } else {
            0
        }
    });
    if result == 0 {
        let handle = crate::library::peek(call.word(Role::New), 0);
        tracer.record.record(&Record::Communicator(described(&comm, call.site)));
        tracer.files.insert(handle, Rc::new(comm));
        tracer.note_made(call, handle);
    }
    result
}
