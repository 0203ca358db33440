//! AMD's libraries of templates, which run on the virtual GPU from their own headers.

use std::path::{Path, PathBuf};

#[derive(Debug, Hash)]
pub struct Library {
    /// As its repository is called. In lower case it is the package of CMake and of Debian.
    pub name: &'static str,
    /// Under `include`.
    pub folder: &'static str,
    /// Its targets in CMake.
    pub targets: &'static str,
}

pub const LIBRARIES: [Library; 3] = [
    Library { name: "rocPRIM", folder: "rocprim", targets: "roc::rocprim roc::rocprim_hip" },
    Library { name: "hipCUB", folder: "hipcub", targets: "hip::hipcub" },
    Library { name: "rocThrust", folder: "thrust", targets: "roc::rocthrust" },
];

/// Where a user without root installs them, in the folder of data.
const OWN_PREFIX: &str = "haloscope/libraries";
const RELEASE: &str = "rocm-6.2.2";

impl Library {
    /// The folder of its headers.
    pub fn find(&self, variable: impl Fn(&str) -> Option<String>) -> Option<PathBuf> {
        let data = variable("XDG_DATA_HOME").or_else(|| Some(variable("HOME")? + "/.local/share"));
        let own = data.map(|data| Path::new(&data).join(OWN_PREFIX));
        let named = variable("HALOSCOPE_GPU_LIBRARIES").map(PathBuf::from);
        let usual = [variable("ROCM_PATH").unwrap_or_else(|| "/opt/rocm".into()), "/usr".into()];
        // NVIDIA's Thrust has the same folder, and no such file.
        let mark = format!("{}_version.hpp", self.name.to_lowercase());
        let prefixes = named.into_iter().chain(own).chain(usual.map(PathBuf::from));
        let mut folders = prefixes.map(|prefix| prefix.join("include").join(self.folder));
        folders.find(|folder| folder.join(&mark).is_file())?.canonicalize().ok()
    }

    pub fn how_to_get(&self) -> String {
        let (name, package) = (self.name, self.name.to_lowercase());
        format!(
            "Install `lib{package}-dev`, if your distribution has it. Or run `git clone -b {RELEASE} https://github.com/ROCm/{name}`, and `%build {name} install CMAKE_INSTALL_PREFIX=$HOME/.local/share/{OWN_PREFIX} CMAKE_CXX_COMPILER=hipcc`."
        )
    }
}
