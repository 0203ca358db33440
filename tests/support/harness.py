"""Drives a real Haloscope kernel through jupyter_client, for tests and benchmarks."""

from __future__ import annotations

import itertools
import os
import shlex
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import pytest
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("HALOSCOPE_BIN", ROOT / "target" / "release")).resolve()
HALOSCOPE = BIN / "haloscope"
REPORT = "application/vnd.haloscope+json"
MPIS = ["openmpi", "mpich"]
PORTS = ["shell_port", "iopub_port", "stdin_port", "hb_port", "control_port"]
PORTS_TRIED = itertools.count()

Json = dict[str, Any]
DATA = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share")
HAS_DPCPP = bool(shutil.which("icpx")) or (DATA / "haloscope/dpcpp/bin/icpx").exists()
needs_dpcpp = pytest.mark.skipif(
    not HAS_DPCPP and not os.environ.get("CI"),
    reason="SYCL IS NOT TESTED: DPC++ is missing. Install it with setup/optional/dpcpp.sh",
)
needs_rocprim = pytest.mark.skipif(
    not (DATA / "haloscope/libraries/include/rocprim").exists() and not os.environ.get("CI"),
    reason="rocPRIM IS NOT TESTED: it is missing. Install it with setup/optional/rocprim.sh",
)


def program(name: str) -> Path:
    """`mpi/ring.c` is `ring.c` among the programs of the area `mpi`."""
    area, *rest = name.split("/")
    return ROOT.joinpath("tests", area, "programs", *rest)


def haloscope(
    *words: str | Path, status: int | None = 0, **options: Any
) -> subprocess.CompletedProcess[str]:
    """Runs the command line, which must exit with `status` unless that is None."""
    result = subprocess.run([HALOSCOPE, *words], capture_output=True, text=True, **options)
    assert status in (None, result.returncode), result.stdout + result.stderr
    return result


def free_ports() -> Iterator[int]:
    """Below those that the system hands out, which another test could take before the kernel."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw15")[2:]) % 16
    for count in PORTS_TRIED:
        port = 16000 + 1000 * worker + count % 1000
        with socket.socket() as probe:
            is_free = probe.connect_ex(("127.0.0.1", port)) != 0
        if is_free:
            yield port


@dataclass
class Cell:
    """A cell that has run: its reply, and what it published."""

    reply: Json
    messages: list[Json]

    def of_type(self, *types: str) -> list[Json]:
        return [message["content"] for message in self.messages if message["msg_type"] in types]

    def stream(self, name: str) -> str:
        return "".join(part["text"] for part in self.of_type("stream") if part["name"] == name)

    @property
    def stdout(self) -> str:
        return self.stream("stdout")

    @property
    def stderr(self) -> str:
        return self.stream("stderr")

    @property
    def bundles(self) -> list[Json]:
        shown = self.of_type("display_data", "execute_result")
        return [content["data"] for content in shown if REPORT in content["data"]]

    @property
    def report(self) -> Json:
        """The JSON of the last report."""
        report: Json = self.bundles[-1][REPORT]
        return report

    @property
    def text(self) -> str:
        return "\n".join(bundle["text/plain"] for bundle in self.bundles)

    @property
    def html(self) -> str:
        return "\n".join(bundle["text/html"] for bundle in self.bundles)

    @property
    def codes(self) -> list[str]:
        return [finding["code"] for finding in self.report["findings"]]

    def finding(self, code: str) -> Json:
        """The last report's only finding with this code."""
        found: list[Json] = [f for f in self.report["findings"] if f["code"] == code]
        assert len(found) == 1, f"expected one {code}:\n{self.text}"
        return found[0]


class Kernel:
    """A kernel that works in `folder`. `prefix` goes before its command."""

    def __init__(
        self,
        folder: Path,
        env: dict[str, str] | None = None,
        prefix: Sequence[str] = (),
        **options: Any,
    ) -> None:
        self.folder = folder
        ports = dict(zip(PORTS, free_ports(), strict=False))
        self.manager = KernelManager(cache_ports=False, **ports, **options)
        self.manager._kernel_spec = KernelSpec(
            argv=[*prefix, str(HALOSCOPE), "kernel", "{connection_file}"], interrupt_mode="message"
        )
        self.manager.start_kernel(cwd=str(folder), env={**os.environ, **(env or {})})
        self.client = self.manager.blocking_client()
        self.client.start_channels()
        self.client.wait_for_ready(timeout=60)

    def __enter__(self) -> Kernel:
        return self

    def __exit__(self, *_: object) -> None:
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=not self.manager.is_alive())

    @property
    def process(self) -> psutil.Process:
        return psutil.Process(getattr(self.manager.provisioner, "pid"))  # noqa: B009

    def family(self) -> list[psutil.Process]:
        """Its descendants, but for the sweeper, which stays as long as the kernel does."""
        return [p for p in self.process.children(recursive=True) if role(p) != "sweep"]

    def copy(self, *names: str) -> None:
        """Copies the programs or folders of these names into the kernel's folder."""
        for source in map(program, names):
            if source.is_dir():
                shutil.copytree(source, self.folder / source.name)
            else:
                shutil.copy(source, self.folder)

    def write(self, name: str, text: str) -> None:
        """Saves a file as an editor would. One that starts with `#!` is made executable."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        if text.startswith("#!"):
            path.chmod(0o755)

    def read(self, name: str) -> str:
        return (self.folder / name).read_text()

    def edit(self, name: str, old: str, new: str) -> None:
        text = self.read(name)
        assert old in text, f"{name} has no {old!r}"
        (self.folder / name).write_text(text.replace(old, new))

    def restart(self) -> None:
        self.manager.restart_kernel()
        self.client.wait_for_ready(timeout=60)

    def build(self, *names: str, options: str = "") -> None:
        """Builds one program from the files of these names."""
        self.copy(*names)
        self.run(f"%build {shlex.join(Path(name).name for name in names)} {options}")

    def line(self, file: str, marker: str) -> int:
        """The number of the only line of `file` that has `marker` in it."""
        lines = (self.folder / file).read_text().splitlines()
        (number,) = [number for number, line in enumerate(lines, 1) if marker in line]
        return number

    def start(self, code: str, **options: Any) -> str:
        """Sends a cell without waiting; `finish` takes the id returned."""
        request: str = self.client.execute(code, **options)
        return request

    def follow(self, request: str, done: Callable[[Json], bool], timeout: float) -> list[Json]:
        messages: list[Json] = []
        deadline = time.monotonic() + timeout
        while not (messages and done(messages[-1])):
            message = self.client.get_iopub_msg(timeout=max(deadline - time.monotonic(), 0))
            if message["parent_header"].get("msg_id") == request:
                messages.append(message)
        return messages

    def await_output(self, request: str, text: str, timeout: float = 60) -> None:
        """Consumes the running cell's messages until it prints `text`."""
        self.follow(request, lambda message: text in message["content"].get("text", ""), timeout)

    def finish(self, request: str, timeout: float = 180) -> Cell:
        def idle(message: Json) -> bool:
            return bool(message["content"].get("execution_state") == "idle")

        messages = self.follow(request, idle, timeout)
        while True:
            reply = self.client.get_shell_msg(timeout=timeout)
            if reply["parent_header"]["msg_id"] == request:
                return Cell(reply["content"], messages)

    def execute(self, code: str, timeout: float = 180) -> Cell:
        """Runs a cell, whatever comes of it."""
        return self.finish(self.start(code), timeout)

    def run(self, code: str, timeout: float = 180) -> Cell:
        """Runs a cell that must succeed."""
        cell = self.execute(code, timeout)
        said = f"{cell.reply.get('evalue')}\n{cell.text}\n{cell.stderr[-2000:]}"
        assert cell.reply["status"] == "ok", f"{code}\n{said}"
        return cell

    def error(self, code: str) -> str:
        """Runs a cell that must fail, and returns its message."""
        cell = self.execute(code)
        assert cell.reply["status"] == "error", f"{code} did not fail:\n{cell.text}"
        return str(cell.reply["evalue"])

    def interrupt(self) -> None:
        self.manager.interrupt_kernel()

    def run_for(self, code: str, seconds: float) -> Cell:
        """Interrupts a cell so long after it has begun."""
        request = self.start(code)
        self.follow(request, lambda message: message["msg_type"] == "execute_input", 60)
        time.sleep(seconds)
        self.interrupt()
        return self.finish(request)


def role(process: psutil.Process) -> str:
    """A program's name, or what one of Haloscope's own executables is acting as."""
    try:
        program, first, *_ = [*process.cmdline(), "", ""]
    except psutil.Error:
        return ""
    name = Path(program).name
    return first if name in ("haloscope", "haloscope-agent") else name


def still_alive(processes: list[psutil.Process], patience: float = 10) -> list[psutil.Process]:
    """Those of `processes` that have not ended in time. A zombie has ended."""

    def alive(process: psutil.Process) -> bool:
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + patience
    while (left := [p for p in processes if alive(p)]) and time.monotonic() < deadline:
        time.sleep(0.05)
    return left
