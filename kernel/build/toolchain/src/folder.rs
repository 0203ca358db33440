//! What a project's folder holds.

use std::path::{Path, PathBuf};

use crate::product;

pub const CMAKE_LISTS: &str = "CMakeLists.txt";
pub const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];

/// A Makefile comes first, unless it lies beside CMakeCache.txt as CMake's own product.
pub fn uses_cmake(folder: &Path) -> bool {
    let has = |name: &str| folder.join(name).is_file();
    has(CMAKE_LISTS) && (has("CMakeCache.txt") || !MAKEFILES.into_iter().any(has))
}

/// The files in `folder` and down to `depth` below it, leaving out hidden and CMake's own folders.
pub fn files(folder: &Path, depth: u32) -> Vec<PathBuf> {
    walk(folder, depth, &|inner| !inner.ends_with("CMakeFiles"))
}

pub fn walk(folder: &Path, depth: u32, enters: &dyn Fn(&Path) -> bool) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let (path, is_hidden) =
            (entry.path(), entry.file_name().to_string_lossy().starts_with('.'));
        if !path.is_dir() {
            found.push(path);
        } else if depth > 0 && !is_hidden && !path.is_symlink() && enters(&path) {
            found.extend(walk(&path, depth - 1, enters));
        }
    }
    found.sort();
    found
}

pub fn programs(folder: &Path, depth: u32) -> Vec<PathBuf> {
    files(folder, depth).into_iter().filter(|path| product::is_program(path)).collect()
}
