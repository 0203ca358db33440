"""Runs the benchmarks named, or all of them, and prints Markdown tables."""

import importlib
import os
import pkgutil
import sys
import tempfile
from pathlib import Path

from bench import Comparison


def row(result: Comparison) -> str:
    ratio = result.ours / result.peer
    goal = ""
    if result.goal is not None:
        goal = f"{result.goal:.3g}" + ("" if ratio <= result.goal else " (missed)")
    ours, peer = (f"{value:.3g} {result.unit}" for value in (result.ours, result.peer))
    return f"| {result.what} | {ours} | {result.peer_name}: {peer} | {ratio:.3g} | {goal} |"


def main() -> None:
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    names = sys.argv[1:] or [module.name for module in modules if module.name[0] != "_"]
    os.environ |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    os.environ["HALOSCOPE_GPU"] = "virtual"
    for name in names:
        print(f"\n### {name}\n\n| | Haloscope | Peer | Ratio | Goal |\n|---|---|---|---|---|")
        with tempfile.TemporaryDirectory() as folder:
            for result in importlib.import_module(f"bench.{name}").measure(Path(folder)):
                print(row(result), flush=True)


main()
