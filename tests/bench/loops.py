"""What %loops costs, and what the directives that %scope inserts gain, on the poisson lab."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from bench import Comparison, medians, seconds
from harness import ROOT, Kernel

ROUNDS, SHORT_ROUNDS = 3, 7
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
    two, one = medians(
        SHORT_ROUNDS,
        lambda: solver_seconds(folder, IN_CACHE, 2),
        lambda: solver_seconds(folder, IN_CACHE, 1),
    )
    what = "Poisson solver with the inserted directives, two threads"
    yield Comparison(what, "s", two, "one thread", one, 1 / 1.7)
