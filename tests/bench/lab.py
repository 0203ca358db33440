"""The hydro lab's cycle of edit, rebuild and rerun, against the same typed in a shell."""

import itertools
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from bench import Comparison, medians, seconds
from harness import Kernel

ROUNDS = 3
STAGES = 4
MPIRUN = "mpirun --oversubscribe --bind-to none --mca pml ob1 --mca btl self,vader"


def build_environment(kernel: Kernel) -> dict[str, str]:
    """What `%build` gives to make, so that the shell has the same compilers."""
    kernel.run("%%writefile ../probe/Makefile\nall:\n\tenv -0 > environment")
    kernel.run("%build ../probe")
    entries = (kernel.folder / "probe/environment").read_text().split("\0")
    variables = dict(entry.split("=", 1) for entry in entries if entry)
    del variables["TMPDIR"]  # It went with the build.
    return os.environ | {name: value for name, value in variables.items() if "MAKE" not in name}


def measure(folder: Path) -> Iterator[Comparison]:
    lab = folder / "hydro"
    edits = itertools.count()
    with Kernel(folder) as kernel:
        kernel.run("%lab start hydro")
        for _ in range(STAGES):
            assert kernel.run("%solution --apply\n%check", timeout=1200).report["passed"]
        environment = build_environment(kernel)

        def edit() -> None:
            with (lab / "pack.hip").open("a") as source:
                source.write(f"int edit_{next(edits)};\n")

        def in_notebook(run: str) -> None:
            edit()
            assert kernel.run(f"%build .\n%run {run}", timeout=1200).report["state"] == "exited"

        def in_shell(run: str) -> None:
            edit()
            command = ["sh", "-c", f"make && {MPIRUN} {run}"]
            subprocess.run(command, cwd=lab, env=environment, check=True, capture_output=True)

        def compare(what: str, run: str) -> Comparison:
            ours, peer = medians(
                ROUNDS,
                lambda: seconds(lambda: in_notebook(run)),
                lambda: seconds(lambda: in_shell(run)),
            )
            return Comparison(f"Edit, rebuild and run {what}", "s", ours, "shell", peer, 1.15)

        yield compare("30 steps", "-n 4 ./hydro short.in")
        yield compare("all 535 steps", "-n 4 ./hydro")
