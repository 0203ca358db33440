"""What the record costs, and how long it takes to go back."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

from bench import Comparison, medians, seconds
from harness import Kernel

ROUNDS = 9
POLLS = 1_000_000


def recording(kernel: Kernel) -> Iterator[Comparison]:
    """By the program's own clock, since a launch varies by more than the goal allows."""
    kernel.build("back/relax.c")

    def run(options: str) -> float:
        return float(kernel.run(f"%run -n 2 {options} ./relax 64 25000").stdout.split()[-2])

    ours, peer = medians(ROUNDS, lambda: run(""), lambda: run("--no-record"))
    yield Comparison("A small solver with wildcards and polls", "s", ours, "no record", peer, 1.02)


def record_size(kernel: Kernel) -> Iterator[Comparison]:
    kernel.run(f"%run -n 2 ./relax 64 10 {POLLS}")
    size = kernel.run("%back").report["record_bytes"]
    yield Comparison(f"The record of {POLLS:,} polls", "B", size, "a byte each", 2 * POLLS, 0.01)


def going_back(kernel: Kernel) -> Iterator[Comparison]:
    end, cell = (f"relax.c:{kernel.line('relax.c', it)}" for it in ["/* END", "/* CELL"])
    launch = f"%debug -n 2 ./relax 500 600\n%break {end}\n%continue"
    wishes = {"a line": "--step", "a cell's pass": f"--at {cell} --hit {500 * 500 * 600 - 5}"}
    for name, wish in wishes.items():
        peer, ours = medians(
            5,
            lambda: seconds(lambda: kernel.run(launch)),
            lambda wish=wish: seconds(lambda: kernel.run(f"%back {wish}")),  # type: ignore[misc]
        )
        yield Comparison(f"Going back to {name}", "s", ours, "running there", peer, 1.2)


def against_gdb(kernel: Kernel) -> Iterator[Comparison]:
    """Each runs to the end of the loop, and goes back a line."""
    kernel.build("history/stencil.cpp", options="-o kept")
    kernel.run("%build stencil.cpp --no-check -o plain")
    first, last = (kernel.line("stencil.cpp", it) for it in ["int step = 0", "accumulate"])
    size = ["40", "16"]
    cell = f"%debug ./kept {' '.join(size)}\n%break stencil.cpp:{last}\n%continue\n%back --step"
    commands = [f"tbreak {first}", "run", "set record full insn-number-max unlimited"]
    commands += ["record full", f"tbreak {last}", "continue", "reverse-step"]
    gdb = ["gdb", "-nx", "-batch", *(f"-ex={it}" for it in commands), "--args", "./plain", *size]
    peer = seconds(lambda: subprocess.run(gdb, cwd=kernel.folder, capture_output=True, check=True))
    (ours,) = medians(ROUNDS, lambda: seconds(lambda: kernel.run(cell)))
    yield Comparison("One rank, there and back", "s", ours, "gdb's record full", peer, 0.01)


def measure(folder: Path) -> Iterator[Comparison]:
    with Kernel(folder) as kernel:
        for part in (recording, record_size, going_back, against_gdb):
            yield from part(kernel)
