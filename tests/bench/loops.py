"""What %loops costs, and what the directives that %scope inserts gain, on the poisson lab."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from bench import Comparison, medians, seconds
from harness import ROOT, Kernel

ROUNDS, SHORT_ROUNDS = 3, 15
# The first takes some seconds; the second has 1.4 MB of arrays.
TIMED = ["./poisson", "600", "3000"]
IN_CACHE = ["./poisson", "240"]


def solver_seconds(folder: Path, command: list[str], threads: int) -> float:
    """The solver's own figure, which leaves out the start of MPI."""
    env = {**os.environ, "OMP_NUM_THREADS": str(threads), "OMP_PROC_BIND": "true"}
    done = subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True, text=True)
    (figure,) = re.findall(r"([\d.]+) seconds", done.stdout)
    return float(figure)


def measure(folder: Path) -> Iterator[Comparison]:
    shutil.copy(ROOT / "exercises" / "poisson" / "poisson.c", folder)
    with Kernel(folder) as kernel:
        kernel.run("%build poisson.c --release")

        def cell(options: str) -> float:
            return seconds(lambda: kernel.run(f"%loops {options} {' '.join(TIMED)}", timeout=600))

        timed, bare = medians(
            ROUNDS,
            lambda: cell("--no-counts"),
            lambda: seconds(lambda: solver_seconds(folder, TIMED, 1)),
        )
        yield Comparison("Timing loops: `%loops --no-counts`", "s", timed, "bare run", bare, 1.1)
        yield Comparison("`%loops` with its counting run", "s", cell(""), "bare run", bare, None)

        for function in ["sweep", "change"]:
            insert = f"%scope poisson.c:{function} --insert --no-timing ./poisson 40 50"
            assert kernel.run(insert).report["inserted"]
    rounds = [[solver_seconds(folder, IN_CACHE, n) for n in (2, 1)] for _ in range(SHORT_ROUNDS)]
    two, one = zip(*rounds, strict=True)
    # Threads wait for each other at every step, so whatever slows one core slows both. On a shared
    # host only the best runs show what the directives gain.
    what = "Poisson solver with the inserted directives on two threads"
    yield Comparison(f"{what}, best", "s", min(two), "one thread", min(one), 1 / 1.7)
    yield Comparison(f"{what}, median", "s", median(two), "one thread", median(one), None)
