"""The two-node Slurm of tests/support/slurm, and kernels that run in it as ordinary users."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import psutil
import pytest

from harness import BIN, ROOT, Kernel, program

TESTBED = ROOT / "tests" / "support" / "slurm"
UNAVAILABLE = 77
USERS = {"alice": 61001, "bob": 61002}
PATH = "/usr/local/bin:/usr/bin:/bin"
# As tests/support/slurm/login sets them for its command.
MPI_SETTINGS = ["UCX_TLS=sysv,self", "OMPI_MCA_mpi_yield_when_idle=1"]


class Unavailable(Exception):
    """This machine cannot host the testbed."""


def skip_loudly(reason: str) -> None:
    if os.environ.get("CI"):
        pytest.fail(f"CI does not skip: {reason}")
    warnings.warn(f"SKIPPED TESTS: {reason}", stacklevel=2)
    pytest.skip(reason)


class Cluster:
    """Up until it is closed. `folder` is seen by every node and user."""

    def __init__(self) -> None:
        opened = ":".join(map(str, [sys.base_prefix, sys.prefix, ROOT, BIN]))
        self.folder = Path(tempfile.mkdtemp(prefix="testbed-"))
        self.folder.chmod(0o755)
        self.process = subprocess.Popen(
            [TESTBED / "run", "sh", "-c", "echo up; exec cat"],
            env={"PATH": PATH, "TESTBED_OPEN": f"{opened}:{self.folder}"},
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        assert self.process.stdout
        if not self.process.stdout.readline():
            said = self.process.communicate()[1]
            self.folder.rmdir()
            raise (Unavailable if self.process.returncode == UNAVAILABLE else RuntimeError)(said)
        (unshare,) = psutil.Process(self.process.pid).children()
        (self.first,) = unshare.children()

    @classmethod
    def or_skip(cls) -> Cluster:
        try:
            return cls()
        except Unavailable as reason:
            skip_loudly(str(reason))
            raise

    def __enter__(self) -> Cluster:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()
        shutil.rmtree(self.folder)

    def own(self, user: str, name: str) -> Path:
        """A folder of the user's."""
        folder = self.folder / user / name
        for part in [folder.parent, folder]:
            part.mkdir(mode=0o700, exist_ok=True)
            os.chown(part, USERS[user], USERS[user])
        return folder

    def prefix(self, user: str = "root", folder: Path = Path("/")) -> list[str]:
        """What goes before a command that is to run on the login node."""
        enter = ["nsenter", f"--target={self.first.pid}", "--net", "--uts", "--ipc", "--mount"]
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"]
        variables = [f"HOME={self.own(user, '.')}"] if user in USERS else []
        variables += [f"PATH={PATH}", f"USER={user}", *MPI_SETTINGS]
        return [*enter, "--pid", *become, "env", "-i", f"--chdir={folder}", *variables]

    def run(self, *words: str | Path, user: str = "root", check: bool = True) -> str:
        done = subprocess.run(
            [*self.prefix(user), *words], capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0 or not check, done.stdout + done.stderr
        return done.stdout.strip() if check else done.stdout + done.stderr

    def node(self, action: str, name: str, *words: str) -> str:
        return self.run(TESTBED / "node", action, name, *words)

    def jobs(self, columns: str = "%i") -> list[str]:
        return self.run("squeue", "-h", "-t", "PD,R", "-o", columns).splitlines()

    def processes(self, word: str) -> list[psutil.Process]:
        """Those in the testbed, on any node, with `word` among their first two."""
        found = []
        for process in self.first.children(recursive=True):
            try:
                if word in [Path(part).name for part in process.cmdline()[:2]]:
                    found.append(process)
            except psutil.Error:
                continue
        return found

    def kernel(
        self, user: str = "alice", profile: str = "", through: list[str] | None = None
    ) -> Kernel:
        """In a new folder, with `profile` as the notebook's. `through` goes before its command."""
        folder = self.own(user, f"my work {time.monotonic_ns()}")
        (folder / "haloscope.toml").write_text(profile)
        connection = folder / "connection.json"
        # The client writes that file as root.
        hand_over = ["sh", "-c", 'chown "$0" "$1" && shift && exec "$@"', str(USERS[user])]
        options: dict[str, Any] = {
            "transport": "ipc",
            "ip": str(folder / "socket"),
            "connection_file": str(connection),
        }
        prefix = [*hand_over, str(connection), *self.prefix(user, folder), *(through or [])]
        return Kernel(folder, prefix=prefix, **options)


def stand_ins(folder: Path, *more: str) -> dict[str, str]:
    """Writes stand-ins for PBS's commands and `more`, and returns the variables to find them."""
    folder.mkdir()
    script = shlex.join([sys.executable, "-S", str(program("cluster/stand_in.py"))])
    for name in ["qsub", "qstat", "qdel", "qselect", *more]:
        (folder / name).write_text(f'#!/bin/sh\nexec {script} {name} "$@"\n')
        (folder / name).chmod(0o755)
    (folder / "haloscope.toml").write_text("interface = 'lo'\n")
    places = dict.fromkeys(["STAND_IN", "HALOSCOPE_SYSTEM_CONFIG", "XDG_STATE_HOME"], str(folder))
    return places | {"PATH": f"{folder}:{os.environ['PATH']}"}
