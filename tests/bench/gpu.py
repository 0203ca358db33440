"""The virtual GPU: release kernels against plain loops, and what the checks cost."""

import platform
import re
from collections.abc import Iterator
from pathlib import Path

from harness import Kernel

from bench import Comparison

GOALS = {"saxpy": 1.5, "stencil": 1.5, "reduction": 40}


def kernels(kernel: Kernel) -> Iterator[Comparison]:
    # The plain loops get the best instructions that this processor has.
    native = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
    kernel.build("gpu/speed.hip", options=f"--release -O3 {native}")
    printed = kernel.run("%env HALOSCOPE_GPU_WORKERS=1\n%run speed").stdout
    for name, goal in GOALS.items():
        ((ours, plain),) = re.findall(rf"{name} ([\d.]+) ([\d.]+)", printed)
        what = f"{name}, per element on one core"
        yield Comparison(what, "ns", float(ours), "plain loop", float(plain), goal)


def measure(folder: Path) -> Iterator[Comparison]:
    with Kernel(folder) as kernel:
        yield from kernels(kernel)
