//! Shell commands, with their output streamed to the cell.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;

use anyhow::{Result, bail};
use haloscope_base::Stream;
use haloscope_host::Host;
use haloscope_host::process::{self, Pipe};

use crate::output::Output;

/// `arguments` become `$1` and so on.
pub fn shell(script: &str, arguments: &[String], host: &Host, output: &Output) -> Result<()> {
    // A file, because one argument holds at most 128 KiB. On no disk, so that `!rm` can make room.
    let (mut file, path) = haloscope_host::file_in_memory()?;
    file.write_all(script.as_bytes())?;
    let mut bash = host.command("/bin/bash");
    bash.args(["-c", r#"eval "$(<"$HALOSCOPE_SCRIPT")""#, "bash"])
        .args(arguments)
        .env("HALOSCOPE_SCRIPT", path);
    host.observe(&mut bash)?;

    let write = |pipe: Pipe, bytes: &[u8]| {
        let stream = if pipe == Pipe::Stdout { Stream::Stdout } else { Stream::Stderr };
        output.write(stream, &String::from_utf8_lossy(bytes));
    };
    let mut unsent = [Vec::new(), Vec::new()];
    let status = process::run(&mut bash, output.interrupt_flag(), |pipe, bytes| {
        let unsent = &mut unsent[pipe as usize];
        unsent.extend(bytes);
        // A read may end inside a character.
        let partial = unsent.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        write(pipe, unsent.drain(..unsent.len() - partial).as_slice());
        output.tick();
    })?;
    [Pipe::Stdout, Pipe::Stderr].into_iter().for_each(|pipe| write(pipe, &unsent[pipe as usize]));
    match (status.code(), status.signal()) {
        (Some(0), _) => Ok(()),
        (Some(code), _) => {
            let mut lines = (1..).zip(script.lines());
            let pasted = lines.find_map(|(number, line)| {
                Some(format!(". Line {number} {}", haloscope_host::text::blame_pasting(line)?))
            });
            bail!("the shell exited with status {code}{}", pasted.unwrap_or_default())
        }
        (_, signal) => bail!("the shell was killed by signal {}", signal.unwrap_or_default()),
    }
}
