"""The debugger against mdb, on a Fortran halo exchange that runs without end."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from bench import Comparison, medians, seconds
from bench.mpi import bare, defaults
from harness import ROOT, Kernel

MDB = "mdb-debugger==1.0.7"
PAUSES = 5
MANY = 64
# Both sides let the program run this long before each pause.
RUN_SECONDS = 0.3


class Figures(NamedTuple):
    launch: float
    pause: float
    megabytes: float


def megabytes(family: list[psutil.Process]) -> float:
    """The proportional set size, which counts shared pages once, of all but ranks and launcher."""
    others = {"heat", "mpirun", "mpiexec", "orterun"}
    tools = [process for process in family if process.name() not in others]
    return float(sum(process.memory_full_info().pss for process in tools)) / 1e6


def with_haloscope(kernel: Kernel, ranks: int) -> Figures:
    launch = seconds(lambda: kernel.run(f"%debug -n {ranks} ./heat forever"))

    def pause() -> float:
        request = kernel.start("%continue")
        # Many ranks take longer to get going.
        time.sleep(RUN_SECONDS * max(1, ranks / 16))
        start = time.perf_counter()
        kernel.interrupt()
        groups = kernel.finish(request).report["groups"]
        elapsed = time.perf_counter() - start
        assert sum(len(group["ranks"]) for group in groups) == ranks
        assert all(group["frames"][-1]["function"] == "diffuse" for group in groups)
        return elapsed

    (paused,) = medians(PAUSES, pause)
    memory = megabytes([kernel.process, *kernel.process.children(recursive=True)])
    kernel.run("%kill")
    return Figures(launch, paused, memory / ranks)


def install_mdb() -> Path:
    """It pins old versions of common packages, so it gets an environment of its own."""
    home = ROOT / "target" / "peers" / "mdb"
    if not (home / "bin" / "mdb").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin" / "pip", "install", "--quiet", MDB], check=True)
    return home / "bin"


class MdbShell:
    """mdb's server and its shell, on the loopback interface, with `folder` as their home."""

    def __init__(self, folder: Path, ranks: int) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = ["-h", "127.0.0.1", "-p", str(probe.getsockname()[1])]
        environment = os.environ | {
            "HOME": str(folder),
            "PATH": f"{install_mdb()}:{os.environ['PATH']}",
            "PYTHONUNBUFFERED": "1",
            "TERM": "dumb",
            # What Haloscope sets for its own launches.
            "OMPI_MCA_rmaps_base_oversubscribe": "1",
            "OMPI_MCA_hwloc_base_binding_policy": "none",
            "OMPI_MCA_mpi_yield_when_idle": "1",
        }

        def start(*words: str) -> subprocess.Popen[bytes]:
            pipe, both = subprocess.PIPE, subprocess.STDOUT
            return subprocess.Popen(
                ["mdb", *words], cwd=folder, env=environment, stdin=pipe, stdout=pipe, stderr=both
            )

        self.server = start("launch", "-n", str(ranks), *address, "-t", "./heat", "forever")
        # The shell would try again only after a whole second.
        while not any(
            it.status == psutil.CONN_LISTEN
            for it in psutil.Process(self.server.pid).net_connections()
        ):
            assert self.server.poll() is None, "mdb's server did not start"
            time.sleep(0.05)
        self.shell = start("attach", *address, "--connection-attempts", "600")

    def prompt(self) -> str:
        return read_until(self.shell, "(mdb ")

    def send(self, command: str) -> None:
        assert self.shell.stdin
        os.write(self.shell.stdin.fileno(), f"command {command}\n".encode())

    def ask(self, command: str) -> str:
        self.send(command)
        return self.prompt()

    def family(self) -> list[psutil.Process]:
        roots = [psutil.Process(process.pid) for process in (self.server, self.shell)]
        return [member for root in roots for member in (root, *root.children(recursive=True))]

    def close(self) -> None:
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.server.wait()
        self.shell.wait()


def read_until(process: subprocess.Popen[bytes], wanted: str) -> str:
    assert process.stdout
    text = ""
    while wanted not in text:
        more = os.read(process.stdout.fileno(), 1 << 16)
        assert more, f"mdb ended after saying:\n{text}"
        text += more.decode(errors="replace")
    return text


def with_mdb(folder: Path, ranks: int, first_line: int) -> Figures:
    start = time.perf_counter()
    mdb = MdbShell(folder, ranks)
    try:
        mdb.prompt()
        # It stops before MPI_Init; this brings it to where %debug stops.
        mdb.ask(f"tbreak heat.f90:{first_line}")
        assert mdb.ask("continue").count("Temporary breakpoint") == ranks
        launch = time.perf_counter() - start

        def pause() -> float:
            mdb.send("continue")
            time.sleep(RUN_SECONDS)
            start = time.perf_counter()
            mdb.shell.send_signal(signal.SIGINT)
            mdb.prompt()
            stacks = mdb.ask("backtrace")
            elapsed = time.perf_counter() - start
            assert stacks.count("diffuse ()") == ranks, stacks
            return elapsed

        (paused,) = medians(PAUSES, pause)
        return Figures(launch, paused, megabytes(mdb.family()) / ranks)
    finally:
        mdb.close()


def many_ranks(kernel: Kernel) -> Iterator[Comparison]:
    kernel.write("empty.f90", "use mpi\ncall MPI_Init(i)\ncall MPI_Finalize(i)\nend\n")
    kernel.run("%build empty.f90 --mpi openmpi --release")
    env = defaults(kernel, MANY)
    (peer,) = medians(3, lambda: seconds(lambda: bare(kernel.folder, env, MANY, "./empty")))
    ours = with_haloscope(kernel, MANY)
    yield Comparison(f"Launch to stopped, {MANY} ranks", "s", ours.launch, "mpirun", peer, 1.5)
    yield Comparison(f"Pause to merged stacks, {MANY} ranks", "s", ours.pause, "a second", 1, 1)


def merge_microseconds(ranks: int) -> float:
    """For each rank."""
    command = ["cargo", "run", "-q", "--release", "-p", "haloscope-inspection"]
    command += ["--example", "merge_stacks", str(ranks)]
    return float(subprocess.check_output(command, cwd=ROOT)) / ranks * 1e6


def measure(folder: Path) -> Iterator[Comparison]:
    install_mdb()
    rows = [
        ("Launch to stopped", "s", 0.12),
        ("Pause to merged stacks", "s", 0.5),
        ("Debugger memory per rank", "MB", 0.15),
    ]
    with Kernel(folder) as kernel:
        kernel.build("debug/heat.f90", options="--mpi openmpi")
        first_line = kernel.line("heat.f90", "MPI_Comm_rank")
        # The first launch ever compiles the tracer's layer for this MPI.
        kernel.run("%run ./heat")
        for ranks in (4, 16):
            ours, peer = with_haloscope(kernel, ranks), with_mdb(folder, ranks, first_line)
            for (what, unit, goal), our, their in zip(rows, ours, peer, strict=True):
                yield Comparison(f"{what}, {ranks} ranks", unit, our, "mdb", their, goal)
        yield from many_ranks(kernel)

    large, small = medians(
        5, lambda: merge_microseconds(100_000), lambda: merge_microseconds(10_000)
    )
    yield Comparison("Merging 100,000 made-up stacks, each", "µs", large, "10,000", small, 2)
