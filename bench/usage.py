"""What another process has used, by the kernel's account."""

import contextlib
import re
import time
from collections.abc import Iterator
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    """Of all its threads, to the nanosecond: the clock that clock_getcpuclockid(3) names."""
    return time.clock_gettime(~pid << 3 | 2)


def _status_number(pid: int, field: str) -> int:
    found = re.search(rf"^{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)
    return int(found[1]) if found else 0


def memory_of(pid: int, measure: str = "VmRSS") -> int:
    """Bytes, with the shared memory that it reads: VmRSS for now, and VmHWM at the most."""
    return 1024 * _status_number(pid, measure)


def parent_of(pid: int) -> int:
    return _status_number(pid, "PPid")


def children_of(parent: int) -> Iterator[int]:
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_text().rpartition(")")[2].split()[1]) == parent:
                yield int(stat.parent.name)
