"""The virtual GPU: release kernels against plain loops, and what the checks cost."""

import platform
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from bench import Comparison
from harness import ROOT, Kernel

GOALS = {"saxpy": 1.5, "stencil": 1.5, "reduction": 8, "filter": 1, "narrow": 1.5}


def kernels(kernel: Kernel) -> Iterator[Comparison]:
    # The plain loops get the best instructions that this processor has.
    native = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
    kernel.build("gpu/speed.hip", options=f"--release -O3 {native}")
    printed = kernel.run("%env HALOSCOPE_GPU_WORKERS=1\n%run speed").stdout
    for name, goal in GOALS.items():
        ((ours, plain),) = re.findall(rf"{name} ([\d.]+) ([\d.]+)", printed)
        what = f"{name}, per element on one core"
        yield Comparison(what, "ns", float(ours), "plain loop", float(plain), goal)


def checks(kernel: Kernel) -> Iterator[Comparison]:
    """Processor time of the solved hydro lab on one rank, start-up included."""
    folder = shutil.copytree(ROOT / "exercises" / "hydro", kernel.folder / "hydro")
    for patch in sorted(folder.glob("solutions/*.patch")):
        subprocess.run(["git", "apply", patch], cwd=folder, check=True)
    kernel.run("%cd hydro")

    def time_of(options: str) -> float:
        timed = "bash -c 'TIMEFORMAT=\"took %U %S\"; time ./hydro hydro.in'"
        cell = kernel.run(f"%run {options} {timed}", timeout=600)
        assert cell.report["exit_codes"] == {"0": 0}, cell.text
        ((user, system),) = re.findall(r"took ([\d.]+) ([\d.]+)", cell.stderr)
        return float(user) + float(system)

    kernel.run("%build . ARCH=gfx942", timeout=600)
    # The same debuggable program: it still calls the checkers, which return at once.
    checked, unchecked = time_of(""), time_of("--no-check")
    yield Comparison("hydro with every check", "s", checked, "`--no-check`", unchecked, 5)
    kernel.run("%build . ARCH=gfx942 --release", timeout=600)
    yield Comparison("hydro with every check", "s", checked, "`--release`", time_of(""), 8)


def measure(folder: Path) -> Iterator[Comparison]:
    with Kernel(folder) as kernel:
        yield from kernels(kernel)
        yield from checks(kernel)
