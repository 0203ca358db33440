//! `hipcc` for a real NVIDIA GPU: the same command line, put to `nvcc`.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::command_line::{CommandLine, Goal, Input, Language};
use crate::compile::platform_macros;
use crate::tools::{setting, succeeds};

pub fn run(root: &Path, line: &CommandLine, checked: bool) -> Result<bool> {
    let default = setting("HALOSCOPE_ARCH").unwrap_or_else(|| "native".into());
    let mut nvcc = Command::new("nvcc");
    nvcc.arg("-I").arg(root.join("include")).args(arguments(line, checked, &default)?);
    if line.goal == Goal::Link && !line.inputs.is_empty() {
        nvcc.arg("-L").arg(root.join("lib")).arg("-lhip_by_name");
    }
    succeeds(&mut nvcc)
}

fn arguments(line: &CommandLine, checked: bool, default: &str) -> Result<Vec<String>> {
    let mut words = vec!["-forward-unknown-to-host-compiler", "-g"];
    words.extend(platform_macros(true));
    // With a shared runtime, failed launches can be seen from outside.
    words.extend(["--extended-lambda", "--expt-relaxed-constexpr", "-cudart", "shared"]);
    words.extend(if checked { ["-G", "-O0"] } else { ["-lineinfo", "-O3"] });
    words.extend(line.relocatable.then_some("-rdc=true"));
    words.extend((line.goal == Goal::Objects).then_some("-c"));
    words.extend(line.output.iter().flat_map(|output| ["-o", output]));
    let flags = [&line.flags, &line.host_flags, &line.dependency_flags];
    words.extend(flags.into_iter().flatten().map(String::as_str));
    let mut words: Vec<_> = words.into_iter().map(String::from).collect();

    let default = [default.to_owned()];
    for target in if line.targets.is_empty() { &default[..] } else { &line.targets } {
        ensure!(
            !target.starts_with("gfx"),
            "{target} is an AMD architecture, and this build is for NVIDIA's. Name one such as sm_90, or build with `--gpu virtual`."
        );
        // Like AMD's, the code is for the named devices only: PTX would run on later ones.
        words.push(match target.strip_prefix("sm_") {
            Some(version) => format!("-gencode=arch=compute_{version},code={target}"),
            None => format!("-arch={target}"),
        });
    }
    // nvcc's -x holds for every input, so objects go past it to the linker.
    let has_gpu_source = line.sources().any(|(_, language)| *language == Language::Gpu);
    words.extend(has_gpu_source.then(|| "-x=cu".into()));
    for input in &line.inputs {
        let (Input::Source(word, _) | Input::Linker(word)) = input;
        let is_object = matches!(input, Input::Linker(_))
            && [".o", ".a", ".so"].iter().any(|end| word.ends_with(end));
        words.extend((is_object && has_gpu_source).then(|| "-Xlinker".into()));
        words.push(word.clone());
    }
    Ok(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn translated(text: &str) -> Result<String> {
        let line = CommandLine::parse(&shell_words::split(text).unwrap(), false)?;
        Ok(arguments(&line, true, "sm_90")?.join(" "))
    }

    #[test]
    fn a_named_architecture_gets_no_ptx() {
        let words = translated("-O3 --offload-arch=sm_80 -c k.hip").unwrap();
        assert!(
            words.ends_with("-G -O0 -c -gencode=arch=compute_80,code=sm_80 -x=cu k.hip"),
            "{words}"
        );
        assert!(
            translated("--offload-arch=gfx90a k.hip").unwrap_err().to_string().contains("gfx90a")
        );
    }
}
