//! From code addresses to lines of source.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use addr2line::Loader;
use haloscope_base::python::SCRIPT_LINE;
use haloscope_base::whose::{is_user_module, is_user_source};
use haloscope_base::{Address, Location};

/// Debug information, read once per module.
#[derive(Default)]
pub struct Lines(HashMap<PathBuf, Option<Loader>>);

impl Lines {
    /// Innermost first: one address stands for several lines where calls were inlined.
    pub fn at(&mut self, Address { module, offset }: &Address) -> Vec<Location> {
        // A script is its own source, and an address in it is a line.
        if offset & SCRIPT_LINE != 0 {
            return vec![Location { file: module.display().to_string(), line: *offset as u32 }];
        }
        // Unlike our own reader, it follows a link to debug information in another file.
        let loader = self.0.entry(module.clone()).or_insert_with(|| Loader::new(module).ok());
        // It adds one to the address.
        let frames =
            loader.as_ref().and_then(|it| it.find_frames(*offset.min(&(u64::MAX - 1))).ok());
        let Some(mut frames) = frames else { return Vec::new() };
        let places = std::iter::from_fn(|| frames.next().ok()?).filter_map(|frame| {
            let place = frame.location?;
            let file: PathBuf = Path::new(place.file?).components().collect();
            Some(Location { file: file.display().to_string(), line: place.line? })
        });
        places.collect()
    }

    /// The innermost line of `stack` that is in the user's code.
    pub fn user_line(&mut self, stack: &[Address]) -> Option<Location> {
        let own = stack.iter().filter(|address| is_user_module(&address.module));
        own.flat_map(|address| self.at(address)).find(|place| is_user_source(&place.file))
    }
}
