"""Samples the memory and descriptors of a job's processes, and tells whether they stayed level."""

import contextlib
import os
import statistics
from collections import defaultdict
from dataclasses import dataclass

from bench.usage import memory_of

# Allocators keep some slack, and the master remembers its last 1,000 losses.
SLACK_BYTES = 2 << 20
SLACK_DESCRIPTORS = 4
LEAST_SAMPLES = 20


@dataclass(frozen=True)
class Footprint:
    resident_bytes: float
    descriptors: float


def typical(samples: list[Footprint]) -> Footprint:
    return Footprint(
        statistics.median(sample.resident_bytes for sample in samples),
        statistics.median(sample.descriptors for sample in samples),
    )


class Footprints:
    def __init__(self) -> None:
        self._samples: dict[str, list[Footprint]] = defaultdict(list)

    def sample(self, role: str, pid: int) -> None:
        """A process that has gone is skipped."""
        with contextlib.suppress(OSError):
            resident = memory_of(pid)
            descriptors = len(os.listdir(f"/proc/{pid}/fd"))
            self._samples[role].append(Footprint(resident, descriptors))

    def compare(self, role: str) -> tuple[str, bool]:
        """The second fifth of the samples, when all has warmed up, against the last."""
        samples = self._samples[role]
        if len(samples) < LEAST_SAMPLES:
            return f"{role}: only {len(samples)} samples", False
        fifth = len(samples) // 5
        early, late = typical(samples[fifth : 2 * fifth]), typical(samples[-fifth:])
        text = (
            f"{role}: {early.resident_bytes / 1e6:.1f} then {late.resident_bytes / 1e6:.1f} MB, "
            f"{early.descriptors:.0f} then {late.descriptors:.0f} descriptors"
        )
        return text, (
            late.resident_bytes <= early.resident_bytes + SLACK_BYTES
            and late.descriptors <= early.descriptors + SLACK_DESCRIPTORS
        )
