"""What another process has used, by the kernel's account."""

import re
import time
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    """Of all its threads, to the nanosecond: the clock that clock_getcpuclockid(3) names."""
    return time.clock_gettime(~pid << 3 | 2)


def _status_number(pid: int, field: str) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(rf"^{field}:\s*(\d+)", status, re.MULTILINE)[0])


def resident_bytes(pid: int) -> int:
    """With the shared memory that it reads, whoever owns that."""
    return 1024 * _status_number(pid, "VmRSS")


def parent_of(pid: int) -> int:
    return _status_number(pid, "PPid")
