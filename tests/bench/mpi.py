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

AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
# On a shared host one run varies by a quarter, and the solver's goal is a twentieth.
RUNS = 100


def printed_seconds(output: str) -> float:
    (seconds,) = re.findall(r"seconds (\S+)", output)
    return float(seconds)


def checked(kernel: Kernel, case: str) -> float:
    cell = kernel.run(f"%run -n 2 timed {case}")
    assert not cell.codes and "unchecked" not in cell.report, cell.text
    return printed_seconds(cell.stdout)


def bare(folder: Path, case: str) -> float:
    command = ["mpirun", "-n", "2", "--oversubscribe", "--bind-to", "none", "./timed", case]
    env = {**os.environ, **AS_ROOT}
    return printed_seconds(subprocess.check_output(command, cwd=folder, env=env, text=True))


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
    # The bare launcher would not yield, and that alone slows a ping-pong several times over.
    with Kernel(folder, env={"OMPI_MCA_mpi_yield_when_idle": "0"}) as kernel:
        kernel.copy("mpi/cases.h")
        kernel.build("mpi/timed.c", options="--release")
        for case, what, goal in [
            ("halo_exchange", "halo-exchange solver, checked", 1.05),
            ("ping_pong", "8-byte ping-pong, checked", 1.5),
        ]:
            ours, peer = medians(RUNS, partial(checked, kernel, case), partial(bare, folder, case))
            yield Comparison(what, "s", ours, "bare mpirun", peer, goal)
        delay = statistics.median(verdict_delay(kernel) for _ in range(5))
        yield Comparison("last rank blocks to deadlock report", "s", delay, "one second", 1, 1)

    many, few = medians(5, partial(analysis_per_rank, 100_000), partial(analysis_per_rank, 10_000))
    # Quadratic growth would give 10. Caches alone give up to about 2.
    yield Comparison("analysis per rank, 100,000 ranks", "µs", many, "10,000 ranks", few, 2.5)
