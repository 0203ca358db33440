"""Rust cells against evcxr's own kernel, and %%mpi against cargo and mpirun by hand.

The peer is `evcxr_jupyter` on PATH. Without one it is built once, which takes about ten minutes.
"""

import itertools
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager

from bench import Comparison, medians, seconds
from harness import HALOSCOPE, ROOT, Kernel

ROUNDS = 3
PEERS = ROOT / "target" / "peers"
FIRST = "let values: Vec<f64> = (0..100).map(f64::from).collect(); values.len()"
LATER = ["let total{0} = values.iter().sum::<f64>() + {0}.0;", "total{0} / 2.0"]
SUM = """let mut sum = 0;
world.all_reduce_into(&{}, &mut sum, mpi::collective::SystemOperation::sum());
println!("{{sum}}");"""
MAIN = """use mpi::traits::*;
fn main() {{ let universe = mpi::initialize().unwrap(); let world = universe.world(); {} }}"""
MANIFEST = """[package]
name = "peer"
edition = "2024"
[dependencies]
mpi = { version = "0.8", default-features = false }
[workspace]
"""


def peer() -> str:
    found = shutil.which("evcxr_jupyter") or shutil.which(PEERS / "bin" / "evcxr_jupyter")
    if not found:
        install = ["cargo", "install", "--locked", "--root", str(PEERS), "evcxr_jupyter@0.22.0"]
        subprocess.run(install, check=True)
    return str(found or PEERS / "bin" / "evcxr_jupyter")


def library_source() -> dict[str, str]:
    """The peer gets the copy that set-up may have fetched."""
    fetched = Path.home().glob(".local/share/haloscope/rust-src-*/lib/rustlib/src/rust/library")
    newest = max(fetched, default=None)
    return {"RUST_SRC_PATH": str(newest)} if newest else {}


def one_life(argv: list[str], folder: Path) -> tuple[float, float]:
    """Seconds from launch to the first cell's reply, and the mean for a later cell."""
    manager = KernelManager()
    manager._kernel_spec = KernelSpec(argv=[*argv, "{connection_file}"])
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    manager.start_kernel(cwd=str(folder), env=library_source() | os.environ, stdout=quiet)
    client = manager.blocking_client()
    client.start_channels()

    def run(code: str) -> None:
        assert client.execute(code, reply=True, timeout=300)["content"]["status"] == "ok"

    run(FIRST)
    first = time.perf_counter() - start
    cells = [cell.format(number) for number in range(3) for cell in LATER]
    later = statistics.mean(seconds(partial(run, cell)) for cell in cells)
    client.stop_channels()
    manager.shutdown_kernel()
    return first, later


def cells(folder: Path) -> Iterator[Comparison]:
    kernels = [[str(HALOSCOPE), "kernel"], [peer(), "--control_file"]]
    rounds = [[one_life(argv, folder) for argv in kernels] for _ in range(ROUNDS)]
    for column, what in enumerate(["Launch to the first Rust cell's result", "A later Rust cell"]):
        ours, theirs = (statistics.median(r[side][column] for r in rounds) for side in (0, 1))
        yield Comparison(what, "s", ours, "evcxr_jupyter", theirs, 1.0)


def ranks(folder: Path) -> Comparison:
    (folder / "src").mkdir()
    (folder / "Cargo.toml").write_text(MANIFEST)
    numbers = itertools.count()
    build = ["cargo", "build", "--offline", f"--target-dir={PEERS / 'mpi'}"]
    launch = ["mpirun", "--oversubscribe", "-n", "2", str(PEERS / "mpi" / "debug" / "peer")]

    def by_hand() -> None:
        (folder / "src" / "main.rs").write_text(MAIN.format(SUM.format(next(numbers))))
        for command in (build, launch):
            subprocess.run(command, cwd=folder, check=True, capture_output=True)

    with Kernel(folder) as kernel:

        def by_cell() -> None:
            kernel.run("%%mpi -n 2\n" + SUM.format(next(numbers)), timeout=900)

        by_cell()
        by_hand()
        ours, theirs = medians(3 * ROUNDS, lambda: seconds(by_cell), lambda: seconds(by_hand))
    what = "A changed `%%mpi` cell on 2 ranks"
    return Comparison(what, "s", ours, "cargo build and mpirun", theirs, 1.2)


def measure(folder: Path) -> Iterator[Comparison]:
    yield from cells(folder)
    yield ranks(folder)
