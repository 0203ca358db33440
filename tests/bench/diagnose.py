"""How many planted faults `%diagnose` names, and how long it takes."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path

from bench import Comparison, medians, seconds
from harness import Kernel
from mutants import PROGRAMS, Bed, place, shuffled

FAULTS = 210
WORKERS = 3
ROUNDS = 3


def right_programs(kernel: Kernel) -> Comparison:
    bed = Bed(kernel)
    accused = sum(
        kernel.run(f"%diagnose -n {ranks} ./{bed.right(file)}").report["verdict"] == "fault"
        for file in PROGRAMS
        for ranks in (2, 4)
    )
    return Comparison("Right programs that are accused", "", accused, "runs", 2 * len(PROGRAMS), 0)


def places(folder: Path, share: int) -> list[int | None]:
    """For one worker's share of the faults."""
    found: list[int | None] = []
    (folder / str(share)).mkdir()
    with Kernel(folder / str(share)) as kernel:
        bed = Bed(kernel)
        for mutant in shuffled(seed=1)[share::WORKERS]:
            if len(found) < FAULTS // WORKERS and bed.plant(mutant):
                found.append(place(bed.diagnose(mutant), mutant))
                if found[-1] not in (1, 2, 3):
                    print(f"Missed: {mutant}", file=sys.stderr)
    return found


def planted(folder: Path) -> Iterator[Comparison]:
    with ThreadPoolExecutor(WORKERS) as pool:
        found = [*chain.from_iterable(pool.map(partial(places, folder), range(WORKERS)))]
    missed, count = sum(it not in (1, 2, 3) for it in found), len(found)
    yield Comparison("Faults not among the first three lines", "", missed, "planted", count, 0.1)
    yield Comparison("Faults that are the first line", "", found.count(1), "planted", count, None)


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
        yield right_programs(kernel)
    yield from planted(folder)
