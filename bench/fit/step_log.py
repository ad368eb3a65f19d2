"""A file in which the processes of a job note each forward pass, whatever trainer calls it."""

import struct
from typing import BinaryIO, NamedTuple

HALF_BATCH = 128

_ENTRY = struct.Struct("d4q")


class Entry(NamedTuple):
    time: float
    """By `time.monotonic`, when the pass began."""
    pid: int
    half: int
    """Which examples: halves 2n and 2n + 1 make the batch of step n."""
    updates: int
    """How many the weights have had."""
    halves_learned: int
    """How many halves have left their mark on the weights."""


def append(log: BinaryIO, entry: Entry) -> None:
    """`log` must be unbuffered and open for appending, so that an entry is one atomic write."""
    log.write(_ENTRY.pack(*entry))


def read_new(log: BinaryIO) -> list[Entry]:
    data = log.read()
    whole, begun = divmod(len(data), _ENTRY.size)
    log.seek(-begun, 1)
    return [Entry(*fields) for fields in _ENTRY.iter_unpack(data[: whole * _ENTRY.size])]
