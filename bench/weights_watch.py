"""Times a job's steps from outside, by watching the weights change in its replicas' shared memory.

It believes nothing that the job says of itself, and asks nothing of it.
"""

import contextlib
import mmap
import os
import time
from collections import Counter
from collections.abc import Iterable, Set
from dataclasses import dataclass
from pathlib import Path

# The end of a buffer is the last part that an update writes.
TAIL_BYTES = 4096


@dataclass(frozen=True)
class Change:
    time: float
    """By `time.monotonic`."""
    buffer: int


def buffers_of(pid: int, access: str = "") -> set[int]:
    """The inodes of the shared buffers that a process maps with this `access`, or with any."""
    return {
        int(fields[4])
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines()
        if "/memfd:holdfast" in line and (fields := line.split())[1].startswith(access)
    }


class WeightsWatch:
    def __init__(self) -> None:
        self.changes: list[Change] = []
        self._buffers: dict[int, mmap.mmap] = {}
        self._tails: dict[int, bytes] = {}

    def close(self) -> None:
        for buffer in self._buffers.values():
            buffer.close()

    def follow(self, holders: Iterable[int], ignored: Set[int] = frozenset()) -> None:
        """Also watches whatever these processes now write to, but for the `ignored` buffers."""
        for pid in holders:
            # It may die at any moment.
            with contextlib.suppress(FileNotFoundError, ProcessLookupError, PermissionError):
                self._map_buffers(pid, ignored)

    def drop_unchanged(self) -> None:
        """Stops watching the buffers that have not been written so far."""
        for inode in self._buffers.keys() - {change.buffer for change in self.changes}:
            self._buffers.pop(inode).close()

    def look(self) -> None:
        now = time.monotonic()
        for inode, buffer in self._buffers.items():
            tail = buffer[-TAIL_BYTES:]
            if self._tails.setdefault(inode, tail) != tail:
                self._tails[inode] = tail
                self.changes.append(Change(now, inode))

    def trains_again_at(self, moment: float) -> float | None:
        """When, after `moment`, some buffer had been written for the third time.

        A step that was under way, or loading a checkpoint, accounts for fewer. Buffers take turns,
        so this is about five steps later than the first new one: it errs against the job.
        """
        writes: Counter[int] = Counter()
        for change in self.changes:
            if change.time > moment:
                writes[change.buffer] += 1
                if writes[change.buffer] == 3:
                    return change.time
        return None

    def _map_buffers(self, pid: int, ignored: Set[int]) -> None:
        # Workers' gradients are mapped too, but read-only.
        new = buffers_of(pid, "rw") - self._buffers.keys() - ignored
        for link in Path(f"/proc/{pid}/fd").iterdir() if new else ():
            if link.stat().st_ino in new and "/memfd:" in os.readlink(link):
                with link.open("rb") as file:
                    inode = os.fstat(file.fileno()).st_ino
                    self._buffers[inode] = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
