//! The host's placeholders for device variables, which a debugger would show as zeros.

use std::io::Write;

use haloscope_gpu_abi::real::SHADOWS_FILE;

pub fn note(address: usize, bytes: usize) {
    let Some(folder) = haloscope_runtime::rank_dir() else { return };
    let file = std::fs::File::options().create(true).append(true).open(folder.join(SHADOWS_FILE));
    let line = format!("{} {address} {bytes}\n", std::process::id());
    // The program must run on, whatever becomes of its folder.
    let _ = file.and_then(|mut file| file.write_all(line.as_bytes()));
}
