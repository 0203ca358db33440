"""The kernel itself against ipykernel, both through jupyter_client."""

import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import psutil
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager

from bench import Comparison, seconds
from harness import HALOSCOPE

ROUNDS = 9
CELLS = 100


def one_life(argv: list[str], cell: str, folder: Path) -> tuple[float, float, float]:
    """Milliseconds to the first reply, milliseconds for a cell, and idle megabytes."""
    manager = KernelManager()
    manager._kernel_spec = KernelSpec(argv=[*argv, "{connection_file}"])
    start = time.perf_counter()
    manager.start_kernel(cwd=str(folder), stderr=subprocess.DEVNULL)
    client = manager.blocking_client()
    client.start_channels()
    client.kernel_info(reply=True, timeout=60)
    first_reply = time.perf_counter() - start

    client.wait_for_ready(timeout=60)
    memory = psutil.Process(getattr(manager.provisioner, "pid")).memory_info().rss  # noqa: B009

    def run_cell() -> None:
        reply = client.execute_interactive(cell, output_hook=lambda _: None, timeout=60)
        assert reply["content"]["status"] == "ok"

    cell_time = statistics.median(seconds(run_cell) for _ in range(CELLS))
    client.stop_channels()
    manager.shutdown_kernel()
    return first_reply * 1e3, cell_time * 1e3, memory / 1e6


def measure(folder: Path) -> Iterator[Comparison]:
    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours.append(one_life([str(HALOSCOPE), "kernel"], "%pwd", folder))
        theirs.append(one_life([sys.executable, "-m", "ipykernel_launcher", "-f"], "1", folder))
    goals = [
        ("Process start to first `kernel_info_reply`", "ms", 0.5),
        ("A trivial cell with a result", "ms", 0.5),
        ("Idle resident memory", "MB", 0.3),
    ]
    for column, (what, unit, goal) in enumerate(goals):
        our, peer = (statistics.median(life[column] for life in side) for side in (ours, theirs))
        yield Comparison(what, unit, our, "ipykernel", peer, goal)
