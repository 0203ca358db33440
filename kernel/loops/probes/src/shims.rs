//! Scripts that stand in for the compilers during a build of ours, whatever build system runs it.

use anyhow::Result;
use haloscope_host::Host;

/// Names the folder with the flags to add, which also gets a record of each command.
pub const FOLDER_VARIABLE: &str = "HALOSCOPE_LOOP_BUILD";
const COMPILERS: [&str; 9] =
    ["cc", "gcc", "c++", "g++", "gfortran", "f95", "clang", "clang++", "ftn"];
const COMPILER_VARIABLES: [&str; 9] =
    ["CC", "CXX", "FC", "OMPI_CC", "OMPI_CXX", "OMPI_FC", "MPICH_CC", "MPICH_CXX", "MPICH_FC"];

const SCRIPT: &str = r#"
folder=$HALOSCOPE_LOOP_BUILD link=@$folder/link builds=
for word; do
  case $word in
  -c | -S) link= ;;
  -E | -M | -MM | hip | cuda | --offload*) exec "$real" "$@" ;;
  *.[cCfFo] | *.cc | *.cpp | *.cxx | *.c++ | *.[fF][0-9][0-9] | *.for | *.FOR | *.ftn | *.fpp) builds=1 ;;
  esac
done
[ "$builds" ] || exec "$real" "$@"
record=$(mktemp "$folder/command.XXXXXX") || exit
printf '%s\0' "$PWD" "$real" "$@" >"$record"
echo "${record##*/}" >>"$folder/order"
"$real" "$@" "@$folder/$family" ${link:+"$link"} 2>"$record.said"
status=$?
grep -Ev ': (optimized|missed|remark):' "$record.said" >&2
exit $status
"#;

/// `further` are names that the build itself may call a compiler by.
pub fn put_on_path(host: &mut Host, further: &[String]) -> Result<()> {
    let chosen = COMPILER_VARIABLES.iter().filter_map(|name| host.variable(name));
    let given = further
        .iter()
        .map(String::as_str)
        .chain(chosen)
        .filter(|name| !name.contains(['/', ' ']) && !name.starts_with("mpi"));
    let script = |name: &str| {
        let real = host.find(name)?;
        let file = real.canonicalize().ok()?.file_name()?.to_string_lossy().into_owned();
        let family =
            ["clang", "fortran"].into_iter().find(|family| file.contains(family)).unwrap_or("gcc");
        let real = shell_words::quote(&real.to_string_lossy()).into_owned();
        Some((name.to_owned(), format!("#!/bin/sh\nreal={real} family={family}{SCRIPT}")))
    };
    let scripts: Vec<_> = COMPILERS.into_iter().chain(given).filter_map(script).collect();
    host.prepend("PATH", &haloscope_host::cache::scripts(&host.cache, "loop-compilers", &scripts)?);
    Ok(())
}
