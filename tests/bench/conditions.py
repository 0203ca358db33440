"""What a pass that does not stop costs, against a conditional breakpoint in gdb alone.

Our time is that of the whole run, the program's own work included.
"""

import re
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench import Comparison, medians, seconds
from harness import Kernel

ROUNDS = 3
GDBS_PASSES = 10_000
PASSES = 1_000_000
STEPS, THREADS = 250, 4096
SCRIPT = """
import time
gdb.execute("tbreak main")
gdb.execute("run")
gdb.execute("break {line} if i < 0")
start = time.perf_counter()
gdb.execute("continue")
print("seconds", time.perf_counter() - start)
"""


def in_gdb(folder: Path, line: str) -> float:
    """Microseconds a pass."""
    (folder / "peer.py").write_text(SCRIPT.format(line=line))
    command = ["gdb", "--nx", "--batch", "-x", "peer.py", "--args", "./plain", str(GDBS_PASSES)]
    (said,) = re.findall(r"seconds (\S+)", subprocess.check_output(command, cwd=folder, text=True))
    return float(said) / GDBS_PASSES * 1e6


def in_rank(kernel: Kernel, command: str, magic: str, passes: int) -> float:
    kernel.run(f"%debug {command}\n%delete\n{magic}")
    return seconds(lambda: kernel.run("%continue")) / passes * 1e6


def measure(folder: Path) -> Iterator[Comparison]:
    with Kernel(folder) as kernel:
        kernel.build("debug/passes.cpp", options="-o host")
        kernel.build("debug/passes.hip", options="-o device")
        kernel.run("%build passes.cpp --no-check -o plain")
        line, inside = (f"{it}:{kernel.line(it, 'PASS')}" for it in ["passes.cpp", "passes.hip"])
        host, device = f"./host {PASSES}", f"./device {STEPS}"
        for_nan = f"%break {inside} if u[i] != u[i]"
        for what, command, magic, passes in [
            ("A false condition", host, f"%break {line} if i < 0", PASSES),
            ("A skipped hit", host, f"%break {line} --hit {PASSES}", PASSES),
            ("A tracepoint", host, f"%trace {line} i, x", PASSES),
            ("A test for NaN in a kernel", device, for_nan, STEPS * THREADS),
        ]:
            ours = partial(in_rank, kernel, command, magic, passes)
            our, peer = medians(ROUNDS, ours, partial(in_gdb, folder, line))
            yield Comparison(what, "µs", our, "gdb's condition", peer, 0.01)
