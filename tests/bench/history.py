"""What history costs a stencil, in time and peak memory, against the plain `-O0` build."""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from bench import Comparison, medians
from harness import BIN, Kernel

ROUNDS = 5
CELLS, STEPS = 1000, 60
KEEPER = {"LD_PRELOAD": str(BIN / "libhaloscope_history.so")}
MEMCHECK = ["valgrind", "--quiet", "--track-origins=yes"]


def usage(command: list[str], steps: int, variables: dict[str, str]) -> tuple[float, float]:
    """Seconds and megabytes, as `time` gives them."""
    words = ["/usr/bin/time", "-f", "%U %S %M", *command, str(CELLS), str(steps)]
    done = subprocess.run(words, env=os.environ | variables, capture_output=True, check=True)
    user, system, peak = map(float, done.stderr.split()[-3:])
    return user + system, peak / 1000


def compare(kernel: Kernel, name: str, source: str) -> Iterator[Comparison]:
    kernel.build(f"history/{source}", options="-o kept")
    kernel.run(f"%build {source} --no-check -o plain")
    kept, plain = ([str(kernel.folder / program)] for program in ["kept", "plain"])
    ours, peer = medians(
        ROUNDS, lambda: usage(kept, STEPS, KEEPER)[0], lambda: usage(plain, STEPS, {})[0]
    )
    yield Comparison(f"{name}: time", "s", ours, "plain", peer, 3)
    checked = usage(MEMCHECK + plain, STEPS, {})[0]
    yield Comparison(f"{name}: time", "s", ours, "memcheck with origins", checked, 1 / 15)
    memory = usage(kept, STEPS, KEEPER)[1]
    yield Comparison(f"{name}: memory", "MB", memory, "plain", usage(plain, STEPS, {})[1], 4)
    longer = usage(kept, 4 * STEPS, KEEPER)[1]
    yield Comparison(f"{name}: memory, {4 * STEPS} steps", "MB", longer, f"{STEPS}", memory, 1.02)


def measure(folder: Path) -> Iterator[Comparison]:
    with Kernel(folder) as kernel:
        yield from compare(kernel, "Fortran", "stencil.f90")
        yield from compare(kernel, "C++", "stencil.cpp")
