"""Waiting for what another process brings about."""

import time
from collections.abc import Callable

# What takes longer has hung. It is long because the machine may be busy.
PATIENCE = 60


def wait_until(holds: Callable[[], object], patience: float = PATIENCE) -> bool:
    started = time.monotonic()
    while not holds():
        if (waited := time.monotonic() - started) > patience:
            return False
        time.sleep(min(0.001 + waited / 20, 0.2))
    return True


def eventually(holds: Callable[[], object], patience: float = PATIENCE) -> None:
    assert wait_until(holds, patience), f"still not so after {patience} s"
