//! From code addresses to lines of the user's source.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use addr2line::Loader;
use haloscope_analysis::Location;
use haloscope_debugger::{is_runtime_library, is_user_source};
use haloscope_record::Address;

/// Debug information, read once per module.
#[derive(Default)]
pub struct Symbols(HashMap<PathBuf, Option<Loader>>);

impl Symbols {
    /// The innermost line of `stack` that is in the user's code.
    pub fn user_line(&mut self, stack: &[Address]) -> Option<Location> {
        stack.iter().find_map(|address| self.user_line_at(address))
    }

    fn user_line_at(&mut self, address: &Address) -> Option<Location> {
        if is_runtime_library(&address.module.to_string_lossy()) {
            return None;
        }
        let loader = self.0.entry(address.module.clone());
        let loader = loader.or_insert_with(|| Loader::new(&address.module).ok()).as_ref()?;
        // One address stands for several frames where calls were inlined.
        let mut frames = loader.find_frames(address.offset).ok()?;
        std::iter::from_fn(|| frames.next().ok()?).find_map(|frame| {
            let place = frame.location?;
            let file: PathBuf = Path::new(place.file?).components().collect();
            let line = place.line.filter(|_| is_user_source(&file.to_string_lossy()))?;
            Some(Location { file: file.display().to_string(), line })
        })
    }
}
