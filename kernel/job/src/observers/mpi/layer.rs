//! Fits the tracer to a site's MPI library.
//!
//! Only the tracer is preloaded, and it links no MPI. At a process's first MPI call it loads the C
//! layer, if the layer was built for the library that the process uses.

use std::collections::BTreeMap;
use std::fs;
use std::hash::Hash;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use haloscope_base::settings;
use haloscope_binary::Symbols;

const SOURCE: &str = include_str!("layer.c");
/// By this name it is known not to be the user's.
const LAYER: &str = "libhaloscope_mpi_layer.so";

/// The variables that make the tracer follow the calls of programs built with `mpicc`.
///
/// `env` is the whole environment for the compiler. `cache_dir` must be visible from the nodes.
pub fn layer(
    cache_dir: &Path,
    mpicc: &Path,
    env: &BTreeMap<String, String>,
) -> Result<Vec<(String, String)>> {
    let fill = |draft: &Path| compile(draft, mpicc, env);
    let path =
        haloscope_host::cache::folder(cache_dir, "mpi-layer", key(mpicc, env)?, fill)?.join(LAYER);
    let needs = Symbols::of(&path)
        .with_context(|| format!("{} is damaged; delete its folder", path.display()))?;
    Ok(vec![
        (settings::LAYER.to_owned(), path.to_string_lossy().into_owned()),
        (settings::LAYER_NEEDS.to_owned(), needs.libraries.join(":")),
    ])
}

/// Changes with the wrapper, and with what modules set to choose among libraries behind one wrapper.
fn key(mpicc: &Path, env: &BTreeMap<String, String>) -> Result<impl Hash> {
    let missing = || format!("cannot find the MPI compiler wrapper {}", mpicc.display());
    let wrapper = mpicc.canonicalize().with_context(missing)?;
    let choices = ["LOADEDMODULES", "LD_LIBRARY_PATH", "MPICH_DIR", "OPAL_PREFIX", "PE_ENV"];
    Ok((
        SOURCE,
        LAYER,
        fs::metadata(&wrapper)?.modified()?,
        wrapper,
        choices.map(|name| env.get(name)),
    ))
}

fn compile(folder: &Path, mpicc: &Path, env: &BTreeMap<String, String>) -> Result<()> {
    fs::write(folder.join("layer.c"), SOURCE)?;
    let output = Command::new(mpicc)
        .args(["-shared", "-fPIC", "layer.c", "-o", LAYER])
        .current_dir(folder)
        .env_clear()
        .envs(env)
        .output()
        .with_context(|| format!("cannot run {}", mpicc.display()))?;
    ensure!(
        output.status.success(),
        "{} cannot build the MPI checker's C layer; install that MPI's development files, or pass \
         --no-check\n{}",
        mpicc.display(),
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build(cache: &Path, wrapper: &str) -> Result<Vec<(String, String)>> {
        layer(cache, &Path::new("/usr/bin").join(wrapper), &std::env::vars().collect())
    }

    #[test]
    fn each_mpi_gets_a_layer_of_its_own_once() {
        let cache = tempfile::Builder::new().prefix("with space").tempdir().unwrap();
        let open_mpi = build(cache.path(), "mpicc.openmpi").unwrap();
        let mpich = build(cache.path(), "mpicc.mpich").unwrap();
        assert!(open_mpi[1].1.contains("libmpi.so") && mpich[1].1.contains("libmpich.so"));

        let built = || fs::metadata(&mpich[0].1).unwrap().modified().unwrap();
        let first = built();
        assert_eq!(build(cache.path(), "mpicc.mpich").unwrap(), mpich);
        assert_eq!(built(), first);
    }

    #[test]
    fn a_wrapper_that_fails_is_named_with_the_remedy() {
        let cache = tempfile::tempdir().unwrap();
        let message = build(cache.path(), "false").unwrap_err().to_string();
        assert!(message.contains("/usr/bin/false") && message.contains("--no-check"), "{message}");
    }
}
