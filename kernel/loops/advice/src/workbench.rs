//! What advice on loops has to work with.

use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use haloscope_allocation::Cluster;
use haloscope_job::{Jobs, LaunchOptions};
use haloscope_loop_probes::commands::Compilation;
use haloscope_scoping::program::Program;
use haloscope_toolchain::Builds;

pub struct Workbench<'a> {
    pub cluster: Cluster<'a>,
    pub jobs: &'a mut Jobs,
    pub builds: &'a mut Builds,
    pub memory: &'a mut Memory,
}

/// What a notebook keeps from one cell to the next.
#[derive(Default)]
pub struct Memory {
    /// How each program was last run, which is how `%scope` runs it again.
    pub(crate) runs: HashMap<PathBuf, Run>,
    /// Each with the fingerprint of what it was made from.
    pub(crate) survey: Option<(u64, Rc<[Compilation]>)>,
    pub(crate) program: Option<(u64, Rc<Program>)>,
}

/// A command, as the user gave it.
#[derive(Clone)]
pub struct Run {
    pub options: LaunchOptions,
    pub directory: PathBuf,
    pub program: PathBuf,
}
