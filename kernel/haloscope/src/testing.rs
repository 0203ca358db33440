//! What several modules' tests need.

use std::path::Path;

use haloscope_toolchain::Host;

/// With no variables, and so with no tools.
pub fn host(directory: &Path) -> Host {
    Host {
        directory: directory.into(),
        environment: Default::default(),
        cache: "/".into(),
        installation: "/".into(),
        witness: Default::default(),
    }
}
