//! The loop that is being looked at, and what it takes to run it.

use std::path::PathBuf;
use std::time::Duration;

use haloscope_loop_syntax::edit::Text;
use haloscope_scoping::program::{Loop, Program};

use crate::sources::Build;
use crate::workbench::Run;

pub struct Target<'a> {
    pub program: &'a Program,
    pub code: &'a Loop,
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

/// What it takes to run the loop.
pub struct Means {
    pub build: Build,
    pub run: Run,
    pub trace_limit: Duration,
}

impl Target<'_> {
    pub fn text(&self) -> Text<'_> {
        Text::new(&self.path, &self.bytes)
    }
}
