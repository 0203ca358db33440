//! A notebook at work: its cells, the magics, labs and exports. It knows nothing of Jupyter's protocol.

pub mod export;
pub mod lab;
pub mod magics;
pub mod notebook;
mod session;
mod syntax;

use haloscope_host::Host;
use haloscope_report::Output;

pub use session::{Failure, Request, Session};

pub fn open(host: Host, output: Output) -> Session {
    Session::new(host, output, session::Dispatch { run: magics::run, role: magics::role })
}
