"""Speed goals, each a ratio against a peer measured in the same run.

Every module here has a `measure(folder)` that yields comparisons; `folder` is empty and its own.
"""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Comparison:
    what: str
    unit: str
    ours: float
    peer_name: str
    peer: float
    goal: float | None
    """The largest ratio of ours to the peer's that meets the goal, if there is one."""


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def medians(repeats: int, *measures: Callable[[], float]) -> list[float]:
    """Takes the measures in turn, so that a change in the machine's load meets them all."""
    rounds = [[measure() for measure in measures] for _ in range(repeats)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]
