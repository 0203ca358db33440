"""MPI checking: what it costs a program, and how soon its verdict comes."""

import os
import re
import statistics
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench import Comparison, medians
from harness import ROOT, Kernel

# On a shared host one run varies by a quarter, and the solver's goal is a thirtieth.
RUNS = 30


def printed_seconds(output: str) -> float:
    (seconds,) = re.findall(r"seconds (\S+)", output)
    return float(seconds)


def checked(kernel: Kernel, case: str) -> float:
    cell = kernel.run(f"%run -n 2 timed {case}")
    assert not cell.codes and "unchecked" not in cell.report, cell.text
    return printed_seconds(cell.stdout)


def defaults(kernel: Kernel, ranks: int) -> dict[str, str]:
    """An environment in which a bare `mpirun` picks transports and yields as `%run` has it do."""
    names = [f"OMPI_MCA_{it}" for it in ["pml", "btl", "mpi_yield_when_idle"]]
    said = kernel.run(f"%run -n {ranks} env").stdout
    return os.environ | {it: re.findall(rf"{it}=(\S+)", said)[0] for it in names}


def bare(folder: Path, env: dict[str, str], ranks: int, *words: str) -> str:
    command = ["mpirun", "-n", str(ranks), "--oversubscribe", "--bind-to", "none", *words]
    return subprocess.check_output(command, cwd=folder, env=env, text=True)


def verdict_delay(kernel: Kernel) -> float:
    cell = kernel.run("%run -n 2 timed late_deadlock")
    delay = time.time() - printed_seconds(cell.stdout)
    assert cell.codes == ["mpi.deadlock"], cell.text
    kernel.run("%kill")
    return delay


def analysis_per_rank(ranks: int) -> float:
    example = ["-p", "haloscope-mpi-analysis", "--example", "made_up_ranks"]
    command = ["cargo", "run", "--quiet", "--release", *example, str(ranks)]
    return float(subprocess.check_output(command, cwd=ROOT)) / ranks * 1e6


def measure(folder: Path) -> Iterator[Comparison]:
    with Kernel(folder) as kernel:
        kernel.copy("mpi/cases.h")
        kernel.build("mpi/timed.c", options="--release")
        env = defaults(kernel, 2)

        def alone(case: str) -> float:
            return printed_seconds(bare(folder, env, 2, "./timed", case))

        for case, what, goal in [
            ("halo_exchange", "halo-exchange solver, checked", 1.03),
            ("ping_pong", "8-byte ping-pong, checked", 1.3),
        ]:
            ours, peer = medians(RUNS, partial(checked, kernel, case), partial(alone, case))
            yield Comparison(what, "s", ours, "bare mpirun", peer, goal)
        delay = statistics.median(verdict_delay(kernel) for _ in range(5))
        yield Comparison("last rank blocks to deadlock report", "s", delay, "one second", 1, 1)

    many, few = medians(5, partial(analysis_per_rank, 100_000), partial(analysis_per_rank, 10_000))
    # Quadratic growth would give 10. Caches alone give up to about 2.
    yield Comparison("analysis per rank, 100,000 ranks", "µs", many, "10,000 ranks", few, 2.5)
