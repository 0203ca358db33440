//! A tree like ROCm's, so that Makefiles and CMake projects find what they look for.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use haloscope_base::offload;

use crate::tools::succeeds;
use crate::{LIBRARIES, headers, hip_version};

/// Reports know by this name that a folder is not the user's.
const KIND: &str = "sdk";
const DRIVER: &str = "haloscope-hipcc";
const RUNTIME: &str = "libamdhip64.so";
/// Each script, and the tool that it is. CMake refuses a HIP compiler whose name has `hipcc` in it.
const TOOLS: [(&str, &str); 12] = [
    ("bin/hipcc", "hipcc"),
    ("bin/nvcc", "nvcc"),
    ("bin/hipconfig", "hipconfig"),
    ("bin/amdclang", "clang"),
    ("bin/amdclang++", "clang++"),
    ("bin/amdflang", "flang"),
    ("llvm/bin/clang", "clang"),
    ("llvm/bin/clang++", "clang++"),
    ("llvm/bin/flang", "flang"),
    ("bin/rocm_agent_enumerator", "devices"),
    ("bin/amdgpu-arch", "devices"),
    ("bin/offload-arch", "devices"),
];
/// All are the runtime. What the others stand for is in headers, and needs only a name to link.
const RUNTIMES: &str = "amdhip64 cudart cudart_static cudadevrt cuda hsa-runtime64 hiprand rocrand \
    curand roctx64 roctracer64 rocprofiler-sdk-roctx nvToolsExt";
/// The packages of CMake that need no library's headers, and their targets.
const OWN_PACKAGES: [(&str, &str); 3] = [
    ("hiprand", "hip::hiprand"),
    ("rocrand", "roc::rocrand"),
    ("rocprofiler-sdk-roctx", "rocprofiler-sdk-roctx::rocprofiler-sdk-roctx"),
];
/// The source of a library that only the tree for NVIDIA has.
const BY_NAME: &str = "lib/hip_by_name.c";
const PACKAGE: &str = include_str!("../cmake/hip-config.cmake");
const PACKAGE_VERSION: &str = include_str!("../cmake/hip-config-version.cmake");
const LIBRARY_PACKAGE: &str = include_str!("../cmake/library-config.cmake");
const FIND_MODULE: &str = include_str!("../cmake/FindHIP.cmake");

#[derive(Clone, Debug)]
pub struct Sdk {
    root: PathBuf,
    platform: &'static str,
}

/// What a tree holds.
#[derive(Debug, Hash)]
struct Layout {
    files: Vec<(String, String)>,
    tools: &'static [(&'static str, &'static str)],
    libraries: &'static str,
    /// Folders of headers that are elsewhere.
    links: Vec<(&'static str, PathBuf)>,
}

impl Sdk {
    /// Lays the tree out under `cache_dir` unless it is there. `bin_dir` holds the driver and the
    /// runtime library. Many processes may do this at once.
    pub fn prepare(
        cache_dir: &Path,
        bin_dir: &Path,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Sdk> {
        let found =
            Vec::from_iter(LIBRARIES.iter().filter_map(|it| Some((it, it.find(&variable)?))));
        let packages = found.iter().map(|(it, _)| (it.name, it.targets)).chain(OWN_PACKAGES);
        let version = hip_version(&variable);
        let dated = |(path, text): (String, String)| {
            (path, text.replace("@VERSION@", &version).replace("@MAJOR@", &version[..1]))
        };
        let files = text_files().into_iter().chain(packages.flat_map(package)).map(dated).collect();
        let links = found.into_iter().map(|(it, folder)| (it.folder, folder)).collect();
        let layout = Layout { files, tools: &TOOLS, libraries: RUNTIMES, links };
        Sdk::of(&layout, "amd", cache_dir, bin_dir)
    }

    /// A tree whose `hipcc` and headers turn HIP into CUDA, for the `nvcc` on the `PATH`.
    pub fn prepare_for_nvidia(cache_dir: &Path, bin_dir: &Path) -> Result<Sdk> {
        let mut files = in_include(headers::for_nvidia());
        files.push((format!("lib/{RUNTIME}"), "INPUT(-lhip_by_name -lcudart)\n".into()));
        files.push((BY_NAME.into(), include_str!("../nvidia/by_name.c").into()));
        let tools = &[("bin/hipcc", "hipcc-nvidia"), ("bin/hipconfig", "hipconfig")];
        Sdk::of(
            &Layout { files, tools, libraries: "", links: Vec::new() },
            "nvidia",
            cache_dir,
            bin_dir,
        )
    }

    fn of(
        layout: &Layout,
        platform: &'static str,
        cache_dir: &Path,
        bin_dir: &Path,
    ) -> Result<Sdk> {
        let bin_dir = std::path::absolute(bin_dir)?;
        for name in [DRIVER, RUNTIME] {
            ensure!(
                bin_dir.join(name).is_file(),
                "the virtual GPU needs {name} in {}: build it with `cargo build --workspace`",
                bin_dir.display()
            );
        }
        let (cache, content) = (std::path::absolute(cache_dir)?, (layout, &bin_dir));
        let root = haloscope_host::cache::place(&cache, KIND, content);
        haloscope_host::cache::folder(&cache, KIND, content, |draft| {
            lay_out(draft, &root, &bin_dir, layout)
        })?;
        Ok(Sdk { root, platform })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The variables for builds and runs, on top of those that `current` knows.
    pub fn environment(&self, current: impl Fn(&str) -> Option<String>) -> Vec<(String, String)> {
        let cuda: &[_] = if self.platform == "amd" { &["CUDA_PATH", "CUDA_HOME"] } else { &[] };
        let roots = ["ROCM_PATH", "HIP_PATH"].iter().chain(cuda);
        let roots = roots.map(|&name| (name.to_owned(), self.root.display().to_string()));
        let lists = [
            ("PATH", "bin"),
            ("CPLUS_INCLUDE_PATH", "include"),
            ("C_INCLUDE_PATH", "include"),
            ("LIBRARY_PATH", "lib"),
            ("LD_RUN_PATH", "lib"),
            ("LD_LIBRARY_PATH", "lib"),
            ("CMAKE_PREFIX_PATH", ""),
        ];
        let lists = lists.map(|(name, folder)| {
            let rest = current(name).filter(|rest| !rest.is_empty()).map(|rest| format!(":{rest}"));
            (
                name.to_owned(),
                format!("{}{}", self.root.join(folder).display(), rest.unwrap_or_default()),
            )
        });
        roots.chain(lists).chain([("HIP_PLATFORM".into(), self.platform.into())]).collect()
    }

    /// What `cmake` needs for `enable_language(HIP)`, with code built for `arch`.
    pub fn cmake_arguments(&self, arch: &str) -> Vec<OsString> {
        let path = |name: &str, path: &str| {
            OsString::from_iter([name.as_ref(), self.root.join(path).as_os_str()])
        };
        vec![
            path("-DCMAKE_HIP_COMPILER=", "llvm/bin/clang++"),
            path("-DCMAKE_HIP_COMPILER_ROCM_ROOT=", ""),
            format!("-DCMAKE_HIP_ARCHITECTURES={arch}").into(),
            "--no-warn-unused-cli".into(),
        ]
    }
}

fn in_include(headers: Vec<(String, String)>) -> Vec<(String, String)> {
    headers.into_iter().map(|(path, text)| (format!("include/{path}"), text)).collect()
}

/// CMake finds it under any spelling of its name.
fn package((name, targets): (&str, &str)) -> [(String, String); 2] {
    let start = format!("lib/cmake/{0}/{0}-config", name.to_lowercase());
    let text = LIBRARY_PACKAGE.replace("@TARGETS@", targets);
    [(format!("{start}.cmake"), text), (format!("{start}-version.cmake"), PACKAGE_VERSION.into())]
}

fn text_files() -> Vec<(String, String)> {
    let headers = in_include(headers::all()).into_iter();
    let others = [
        ("lib/cmake/hip/hip-config.cmake", PACKAGE),
        ("lib/cmake/hip/hip-config-version.cmake", PACKAGE_VERSION),
        ("lib/cmake/hip/FindHIP.cmake", FIND_MODULE),
        ("lib/cmake/hip-lang/hip-lang-config.cmake", PACKAGE),
        ("openmp/omp.h", crate::openmp::HEADER),
        (".info/version", "@VERSION@"),
        ("include/hip/detail/version.h", "#define HIP_VERSION_MAJOR @MAJOR@\n"),
    ];
    headers.chain(others.map(|(path, text)| (path.into(), text.into()))).collect()
}

/// Writes in `draft` the tree that is to stand at `root`.
fn lay_out(draft: &Path, root: &Path, bin_dir: &Path, layout: &Layout) -> Result<()> {
    let room_for = |path: &str| {
        let path = draft.join(path);
        fs::create_dir_all(path.parent().expect("it is in the draft")).map(|()| path)
    };
    for (path, text) in &layout.files {
        fs::write(room_for(path)?, text)?;
    }
    if draft.join(BY_NAME).exists() {
        archive(&draft.join("lib"))?;
    }
    let driver = bin_dir.join(DRIVER);
    for (path, tool) in layout.tools {
        let words = [driver.as_os_str(), root.as_os_str(), tool.as_ref()];
        let command = shell_words::join(words.map(|word| word.to_string_lossy()));
        let script = format!("#!/bin/sh\nexec {command} \"$@\"\n");
        haloscope_host::cache::write_script(&room_for(path)?, script)?;
    }
    for name in layout.libraries.split_whitespace() {
        symlink(bin_dir.join(RUNTIME), draft.join(format!("lib/lib{name}.so")))?;
    }
    symlink(bin_dir.join(offload::LIBRARY), draft.join("lib").join(offload::LIBRARY))?;
    for (name, folder) in &layout.links {
        symlink(folder, draft.join("include").join(name))?;
    }
    for (link, target) in [("lib64", "lib"), ("hip", "."), ("cmake", "lib/cmake/hip")] {
        symlink(target, draft.join(link))?;
    }
    Ok(())
}

/// As an archive, it adds nothing to a program that does not call it, and no file to find at run time.
fn archive(folder: &Path) -> Result<()> {
    for line in ["cc -O2 -fPIC -c hip_by_name.c", "ar rcs libhip_by_name.a hip_by_name.o"] {
        let (tool, arguments) = line.split_once(' ').expect("it has arguments");
        let done = succeeds(Command::new(tool).args(arguments.split(' ')).current_dir(folder))?;
        ensure!(done, "`{line}` failed");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_at_once_get_one_whole_tree() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, bin) = (folder.path().join("my cache"), folder.path());
        let missing = Sdk::prepare(&cache, bin, |_| None).unwrap_err().to_string();
        assert!(missing.contains(DRIVER) && missing.contains("cargo build"), "{missing}");
        [DRIVER, RUNTIME].into_iter().for_each(|name| fs::write(bin.join(name), "").unwrap());
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    let sdk = Sdk::prepare(&cache, bin, |_| None).unwrap();
                    assert!(sdk.root().join("lib64/libcudart.so").is_file());
                });
            }
        });
        assert_eq!(fs::read_dir(&cache).unwrap().count(), 1);
    }
}
