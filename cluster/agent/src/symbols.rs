//! From code addresses to lines of the user's source.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use addr2line::Loader;
use haloscope_analysis::Location;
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
        if is_library(&address.module) {
            return None;
        }
        let loader = self.0.entry(address.module.clone());
        let loader = loader.or_insert_with(|| Loader::new(&address.module).ok()).as_ref()?;
        // One address stands for several frames where calls were inlined.
        let mut frames = loader.find_frames(address.offset).ok()?;
        std::iter::from_fn(|| frames.next().ok()?).find_map(|frame| {
            let place = frame.location?;
            let file: PathBuf = Path::new(place.file?).components().collect();
            let line = place.line.filter(|_| is_user_source(&file))?;
            Some(Location { file: file.display().to_string(), line })
        })
    }
}

fn is_library(module: &Path) -> bool {
    let name = module.file_name().unwrap_or_default().to_string_lossy();
    let ours = name.contains("libhaloscope") || name.starts_with("libamdhip64");
    ours || ["/lib", "/lib64", "/usr/lib", "/usr/lib64"].iter().any(|dir| module.starts_with(dir))
}

/// Headers of the compiler, the system and the GPU runtime are compiled into the user's program too.
pub fn is_user_source(file: &Path) -> bool {
    const SYSTEM: [&str; 4] = ["/usr/include/", "/usr/lib/", "/rustc/", "/opt/rocm"];
    const INSTALLED: [&str; 6] = [
        "/include/c++/",
        "/include/hip/",
        "/lib/gcc/",
        "/lib/clang/",
        "/haloscope/sdk",
        "/.cargo/registry/",
    ];
    let file = file.to_string_lossy();
    !SYSTEM.iter().any(|prefix| file.starts_with(prefix))
        && !INSTALLED.iter().any(|part| file.contains(part))
}
