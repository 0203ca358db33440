"""How many planted faults `%diagnose` names, and how long it takes."""

import sys
from collections.abc import Iterator
from pathlib import Path

from bench import Comparison, medians, seconds
from harness import Kernel
from mutants import PROGRAMS, Bed, place, shuffled

FAULTS = 240
ROUNDS = 3


def planted(kernel: Kernel) -> Iterator[Comparison]:
    bed, missed, first, count = Bed(kernel), 0, 0, 0
    accused = sum(
        kernel.run(f"%diagnose -n {ranks} ./{bed.right(file)}").report["verdict"] == "fault"
        for file in PROGRAMS
        for ranks in (2, 4)
    )
    yield Comparison("Right programs that are accused", "", accused, "runs", 2 * len(PROGRAMS), 0)
    for mutant in shuffled(seed=1):
        if count < FAULTS and bed.plant(mutant):
            nth = place(bed.diagnose(mutant), mutant)
            count, first = count + 1, first + (nth == 1)
            if nth is None or nth > 3:
                missed += 1
                print(f"Missed: {mutant}", file=sys.stderr)
    yield Comparison("Faults not among the first three lines", "", missed, "planted", count, 0.1)
    yield Comparison("Faults that are the first line", "", first, "planted", count, None)


def speed(kernel: Kernel) -> Iterator[Comparison]:
    kernel.build("diagnose/plate.c")
    skipping = "    if (step != 31) exchange(k);"
    kernel.write("stale.c", kernel.read("plate.c").replace("    exchange(k);", skipping))
    kernel.run("%build stale.c")
    for what, name in {"A right program": "plate", "A stale ghost in step 31": "stale"}.items():
        run = f"-n 2 ./{name} 4000 160"
        ours, peer = medians(
            ROUNDS,
            lambda run=run: seconds(lambda: kernel.run(f"%diagnose {run}")),  # type: ignore[misc]
            lambda run=run: seconds(lambda: kernel.run(f"%run {run}")),  # type: ignore[misc]
        )
        yield Comparison(what, "s", ours, "one checked run", peer, 5)


def measure(folder: Path) -> Iterator[Comparison]:
    with Kernel(folder) as kernel:
        yield from speed(kernel)
        yield from planted(kernel)
