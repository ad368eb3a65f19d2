"""The most memory that a command's processes hold together."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from concurrent import futures
from pathlib import Path

from bench.usage import children_of

SAMPLE_SECONDS = 0.1


def descendants_of(parent: int) -> Iterator[int]:
    for child in children_of(parent):
        yield child
        yield from descendants_of(child)


def proportional_bytes(pid: int) -> int:
    """A page that n processes map counts 1/n for each. A process that has gone has none."""
    with contextlib.suppress(OSError):
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
        if found := re.search(r"^Pss: +(\d+) kB", rollup, re.MULTILINE):
            return int(found[1]) * 1024
    return 0


def peak_bytes(action: Callable[[], object]) -> int:
    """Of all that `action` starts. Sampling walks their page tables, so do not time it."""
    peak = 0
    with futures.ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(action)
        while futures.wait([outcome], SAMPLE_SECONDS).not_done:
            peak = max(peak, sum(map(proportional_bytes, descendants_of(os.getpid()))))
        outcome.result()
    return peak
