"""Views and checks of arrays, against what gdb alone takes for a part of the work."""

import os
import re
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from bench import Comparison, medians, seconds
from harness import ROOT, Kernel

GRID = "%grid --cells nx,ny --origin 0,bottom --ghost 1"
COLUMNS = 4096
ROWS_IN_64_MIB = 2048
ROUNDS = 5
STEPS = 500
RANKS = 4
CHECKS = """%%invariant --at {line}
heat: conserved sum(u) within 1e-9
positive: min(u) > 0
sane: finite u
"""

DUMP = """
gdb.execute("break {line}")
gdb.execute("run")
for _ in range({rounds}):
    start = time.perf_counter()
    gdb.execute("dump binary memory dump u u+{cells}")
    print("seconds", time.perf_counter() - start)
    os.remove("dump")
"""

STOP_AND_CONTINUE = """
gdb.execute("break {line}")
gdb.execute("run")
start = time.perf_counter()
for _ in range({steps}):
    gdb.execute("continue", to_string=True)
print("seconds", time.perf_counter() - start)
gdb.execute("delete")
gdb.execute("continue")
"""


def in_gdb(folder: Path, script: str, ranks: int, arguments: str) -> float:
    """Runs the script in a gdb on each rank. Gives the median of the times that they print."""
    (folder / "peer.py").write_text("import os, time\n" + script)
    launcher = ["mpirun", "--oversubscribe", "--bind-to", "none", "-n", str(ranks)]
    gdb = ["gdb", "--nx", "--batch", "-x", "peer.py", "--args", "./heat", *arguments.split()]
    settings = ["ALLOW_RUN_AS_ROOT", "ALLOW_RUN_AS_ROOT_CONFIRM", "MCA_mpi_yield_when_idle"]
    environment = os.environ | {f"OMPI_{name}": "1" for name in settings}
    environment.pop("PYTHONUNBUFFERED", None)  # It would slow gdb's output.
    done = subprocess.run(
        launcher + gdb, cwd=folder, env=environment, capture_output=True, text=True, timeout=600
    )
    return statistics.median(map(float, re.findall(r"seconds ([\d.e-]+)", done.stdout)))


def view(folder: Path, line: str, rows: int) -> tuple[float, float]:
    """Seconds for a view, and the kernel's peak megabytes."""
    with Kernel(folder) as kernel:
        kernel.run(f"%debug ./heat {COLUMNS} {rows} 1\n%break {line}\n%continue\n{GRID}")
        (elapsed,) = medians(ROUNDS, lambda: seconds(lambda: kernel.run("%view u")))
        status = Path(f"/proc/{kernel.process.pid}/status").read_text()
        return elapsed, int(status.split("VmHWM:")[1].split()[0]) / 1e3


def checked_steps(kernel: Kernel, line: str) -> float:
    # As in gdb, the clock runs from the first pass to the last.
    end = f"heat.c:{kernel.line('heat.c', 'free(u)')}"
    kernel.run(f"%debug -n {RANKS} ./heat 128 128 {STEPS + 1}\n%break {line}\n%continue")
    kernel.run(f"%delete\n%break {end}\n{GRID}\n%halo u --at {line}")
    kernel.run(CHECKS.format(line=line))
    start = time.perf_counter()
    report = kernel.run("%continue").report
    elapsed = time.perf_counter() - start
    assert [check["result"]["passes"] for check in report["checks"]] == [STEPS + 1] * 2
    return elapsed


def made_up_blocks() -> Iterator[Comparison]:
    example = ["-p", "haloscope-grids", "--example", "made_up_blocks"]
    command = ["cargo", "run", "--quiet", "--release", *example, "100000"]
    times = subprocess.check_output(command, cwd=ROOT).split()
    for what, time_taken in zip(["whole", "with a gap"], times, strict=True):
        what = f"Checking 100,000 made-up blocks, {what}"
        yield Comparison(what, "s", float(time_taken), "a second", 1, 1)


def measure(folder: Path) -> Iterator[Comparison]:
    with Kernel(folder) as kernel:
        kernel.build("arrays/heat.c")
        line = f"heat.c:{kernel.line('heat.c', '// exchanged')}"
        script = STOP_AND_CONTINUE.format(line=line, steps=STEPS)
        ours, gdbs = medians(
            3,
            lambda: checked_steps(kernel, line),
            lambda: in_gdb(folder, script, RANKS, f"128 128 {STEPS + 1}"),
        )
    what = f"3 rules and a halo check at {STEPS} steps on {RANKS} ranks"
    yield Comparison(what, "s", ours, "gdb's stop and continue", gdbs, 0.5)

    script = DUMP.format(line=line, rounds=ROUNDS, cells=COLUMNS * ROWS_IN_64_MIB)
    dump = in_gdb(folder, script, 1, f"{COLUMNS} {ROWS_IN_64_MIB} 1")
    small, small_memory = view(folder, line, ROWS_IN_64_MIB)
    large, large_memory = view(folder, line, 10 * ROWS_IN_64_MIB)
    yield Comparison("%view of 64 MiB", "s", small, "gdb's dump binary memory", dump, 1)
    yield Comparison("%view of 640 MiB", "s", large, "ten views of 64 MiB", 10 * small, 1.1)
    what = "kernel's peak memory at 640 MiB"
    yield Comparison(what, "MB", large_memory, "at 64 MiB", small_memory, 1.1)
    yield from made_up_blocks()
