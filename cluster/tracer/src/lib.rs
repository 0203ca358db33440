//! The library preloaded into each rank, which follows its MPI calls.

mod call;
mod entry;
mod library;
mod ptracer;
mod table;

use haloscope_mpi_record::{hold, settings};
use haloscope_record::{Event, emit, rank_dir};

use call::Call;
use library::pmpi;

fn dispatch(call: &mut Call) -> i32 {
    library::look_from(call.caller);
    let _ = call.stack;
    let result = call.forward();
    if let (0, Some(world), Some(dir)) = (result, library::world_handle(), rank_dir()) {
        let (mut rank, mut size) = (0u32, 0u32);
        pmpi!(Comm_rank(world, &raw mut rank));
        pmpi!(Comm_size(world, &raw mut size));
        emit(&Event::World { rank, size });
        ptracer::admit_agent();
        if std::env::var_os(settings::HOLD).is_some() {
            let _ = hold::wait(&dir);
        }
    }
    result
}
