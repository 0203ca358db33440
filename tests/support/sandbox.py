"""A /dev/shm, a temporary folder and a small disk that only one test's kernels use.

Whatever is in them afterwards was left by those kernels, however busy the machine is.
"""

from __future__ import annotations

import contextlib
import errno
import os
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from harness import Kernel, role
from testbed import skip_loudly
from waiting import wait_until

# Selects the full version of the fault tests; its value seeds their moments.
SOAK = os.environ.get("HALOSCOPE_SOAK", "")
MOUNT = """mount -t tmpfs shm /dev/shm && mount -t tmpfs -o size=64m disk "$0" &&
mkdir "$0/tmp" && echo up && exec cat"""


class Sandbox:
    """Mount and IPC namespaces. The tests reach its disk as `disk`; kernels as `mount_point`."""

    def __init__(self, mount_point: Path) -> None:
        mount_point.mkdir(exist_ok=True)
        self.mount_point = mount_point
        ways = {
            (): (),
            ("--map-root-user",): ("--user", "--preserve-credentials"),
        }
        for making, entering in ways.items():
            self.holder = subprocess.Popen(
                ["unshare", *making, "--mount", "--ipc", "sh", "-c", MOUNT, mount_point],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            assert self.holder.stdout
            if self.holder.stdout.readline():
                self.enter = ["nsenter", f"--target={self.holder.pid}", "--mount", "--ipc"]
                self.enter += entering
                break
            said = self.holder.communicate()[1]
        else:
            skip_loudly(f"the fault tests need a mount namespace: {said}")
        self.root = Path(f"/proc/{self.holder.pid}/root")
        self.disk = self.root / mount_point.relative_to("/")
        self.namespace = os.readlink(f"/proc/{self.holder.pid}/ns/ipc")
        assert self.namespace != os.readlink("/proc/self/ns/ipc")

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, *_: object) -> None:
        # A failed test's orphans. Only its own kernels can have brought a process here.
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        self.holder.communicate()

    def kernel(self, env: dict[str, str] | None = None, through: Sequence[str] = ()) -> Kernel:
        """With its working folder and its temporary folder on the small disk."""
        (self.disk / "my work").mkdir(exist_ok=True)
        start = ["env", f"--chdir={self.mount_point}/my work", f"TMPDIR={self.mount_point}/tmp"]
        return Kernel(self.disk / "my work", env, prefix=[*self.enter, *start, *through])

    def processes(self) -> list[psutil.Process]:
        """All that live here, whoever their parent is now. A zombie is in no namespace."""
        found = []
        for pid in psutil.pids():
            with contextlib.suppress(OSError, psutil.Error):
                if pid != self.holder.pid and os.readlink(f"/proc/{pid}/ns/ipc") == self.namespace:
                    found.append(psutil.Process(pid))
        return found

    def leftovers(self, spared: Sequence[str]) -> list[str]:
        """Processes but for the `spared` roles, shared memory, and temporary files."""
        left = [f"{p.pid} {role(p)}" for p in self.processes() if role(p) not in spared]
        for folder in [self.root / "dev/shm", self.disk / "tmp"]:
            left += [f"{folder.name}/{name}" for name in os.listdir(folder)]
        for folder, folders, files in os.walk(self.disk / "my work"):
            hidden = [n for n in folders + files if n.startswith(".")]
            left += [f"{folder}/{name}" for name in hidden if name != ".haloscope"]
        segments = subprocess.check_output([*self.enter, "cat", "/proc/sysvipc/shm"], text=True)
        return left + segments.splitlines()[1:]

    def assert_clean(self, *spared: str) -> None:
        wait_until(lambda: not self.leftovers(spared), patience=20)
        assert not (left := self.leftovers(spared)), left

    @contextlib.contextmanager
    def full(self, pages_free: int = 0) -> Iterator[None]:
        """Fills the small disk, but for some pages."""
        filler = self.disk / "filler"
        disk = os.statvfs(self.disk)
        assert disk.f_blocks * disk.f_frsize == 64 << 20, "this is not the small disk"
        with open(filler, "wb", buffering=0) as file:
            os.posix_fallocate(file.fileno(), 0, disk.f_bavail * disk.f_frsize)
            try:
                os.pwrite(file.fileno(), b"x", disk.f_bavail * disk.f_frsize)
                raise AssertionError("the disk is not full")
            except OSError as error:
                assert error.errno == errno.ENOSPC
            file.truncate((disk.f_bavail - pages_free) * disk.f_frsize)
        try:
            yield
        finally:
            filler.unlink(missing_ok=True)


def contents(folder: Path) -> dict[str, bytes | None]:
    """Every file below `folder` with its bytes, and every folder with None."""
    return {
        str(path.relative_to(folder)): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
    }
