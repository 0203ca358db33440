"""A stand-in for an HPE Cray's programming environment. Nothing in it is Cray's.

`cc`, `CC` and `ftn` are clang 22 and flang 22, with the link line that Cray's wrappers add. MPI is
MPICH under Cray's name, with an empty GPU library that needs an empty ROCm runtime. There is no
`mpicc`, `mpiexec` or GCC on the PATH.
"""

import re
import shutil
import subprocess
from pathlib import Path

from harness import program

MPICH = Path("/usr/lib/x86_64-linux-gnu/libmpich.so.12")
HEADERS = "/usr/include/x86_64-linux-gnu/mpich"
COMPILERS = {"cc": "clang-22", "CC": "clang++-22", "ftn": "flang-22"}
ABSENT = re.compile(
    r"mpi|orte|ompi|hydra|(.*-)?(gcc|g\+\+|gfortran)(-\d+)?$|(cc|c\+\+|f77|f95|srun)$"
)
WRAPPER = """#!/bin/sh
compiling="-I{root}/include -I{headers}"
linking="-L{root}/lib -Wl,-rpath,{root}/lib -lmpifort_cray"
linking="$linking -Wl,--as-needed,-lmpi_cray,--no-as-needed -lmpi_gtl_hsa"
case " $* " in
*" --cray-print-opts=all "*) echo "$compiling $linking" && exit ;;
*" -c "* | *" -E "* | *" --version "*) linking= ;;
esac
exec /usr/bin/{compiler} "$@" $compiling $linking
"""
# Cray's MPI starts only under Slurm's plugin of this name. MPICH needs another.
SRUN = """#!/bin/sh
for word; do
  shift
  case $word in --mpi=cray_shasta) word=--mpi=pmi2 ;; --mpi=*) word=--mpi=none ;; esac
  set -- "$@" "$word"
done
exec /usr/bin/srun "$@"
"""


def mock_cray(root: Path) -> dict[str, str]:
    """Lays it out, and returns the variables of a login there."""
    for part in ["bin", "lib", "include"]:
        (root / part).mkdir(parents=True)

    def run(*words: str | Path) -> None:
        subprocess.run(words, cwd=root / "lib", check=True)

    def library(name: str, *inputs: str | Path, compiler: str = "clang-22") -> None:
        run(compiler, "-shared", "-fPIC", f"-Wl,-soname,{name},-rpath,$ORIGIN", *inputs, "-o", name)

    shutil.copy(MPICH, root / "lib/libmpi_cray.so.12")
    run("patchelf", "--set-soname", "libmpi_cray.so.12", "libmpi_cray.so.12")
    (root / "lib/libmpi_cray.so").symlink_to("libmpi_cray.so.12")
    library("libamdhip64.so.6", "-xc", "/dev/null")
    library("libmpi_gtl_hsa.so", "-Wl,--no-as-needed", "./libamdhip64.so.6")
    module = [program("cluster/cray/mpi_f08.f90"), "-J../include", "./libmpi_cray.so.12"]
    library("libmpifort_cray.so", *module, compiler="flang-22")

    scripts = {"srun": SRUN} | {
        name: WRAPPER.format(root=root, headers=HEADERS, compiler=compiler)
        for name, compiler in COMPILERS.items()
    }
    for name, text in scripts.items():
        (root / "bin" / name).write_text(text)
        (root / "bin" / name).chmod(0o755)
    for tool in Path("/usr/bin").iterdir():
        if not ABSENT.match(tool.name):
            (root / "bin" / tool.name).symlink_to(tool)
    return {
        "PATH": f"{root}/bin",
        "PE_ENV": "CRAY",
        "CRAY_MPICH_DIR": str(root),
        "MPICH_GPU_SUPPORT_ENABLED": "1",
    }
