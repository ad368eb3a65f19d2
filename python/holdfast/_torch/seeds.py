"""Random numbers that depend on what they are for, and never on who draws them."""

from __future__ import annotations

import hashlib
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

Seeder = Callable[[int], object]

# PyTorch's and NumPy's global generators take 32 bits of a seed.
_SEED_MASK = 0xFFFF_FFFF
_FEISTEL_ROUNDS = 6

# `torch.manual_seed` also visits every kind of device, and takes a hundred times as long.
SEEDERS: tuple[Seeder, ...] = (torch.default_generator.manual_seed, np.random.seed, random.seed)


def key_of(*parts: object) -> int:
    """64 bits from a few numbers and words."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest(), "little")


def seed(key: int, seeders: Sequence[Seeder] = SEEDERS) -> None:
    for seeder in seeders:
        seeder(key & _SEED_MASK)


def seeders_used_by(work: Callable[[], object]) -> list[Seeder]:
    """The seeders of the global generators that `work` draws from."""

    def states() -> tuple[Any, ...]:
        numpy_state: Any = np.random.get_state()
        return (
            torch.get_rng_state().numpy().tobytes(),
            (numpy_state[1].tobytes(), numpy_state[2]),
            random.getstate(),
        )

    before = states()
    work()
    return [
        seeder for seeder, old, new in zip(SEEDERS, before, states(), strict=True) if old != new
    ]


def mix(key: int, values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's outputs number `values`, of the stream that `key` begins."""
    x = values * np.uint64(0x9E3779B97F4A7C15) + np.uint64(key)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    mixed: NDArray[np.uint64] = x ^ (x >> np.uint64(31))
    return mixed


def permute(key: int, size: int, places: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """What a random permutation of `range(size)` has at `places`.

    It is a Feistel network with cycle walking, so it takes no memory, and a new worker can begin
    anywhere in a large dataset at once.
    """
    half = np.uint64(max((size - 1).bit_length() + 1, 8) // 2)
    mask = (np.uint64(1) << half) - np.uint64(1)
    round_keys = [key_of(key, number) for number in range(_FEISTEL_ROUNDS)]
    values: NDArray[np.uint64] = places.copy()
    outside = np.arange(len(values))
    while len(outside) > 0:
        left, right = values[outside] >> half, values[outside] & mask
        for round_key in round_keys:
            left, right = right, left ^ (mix(round_key, right) & mask)
        values[outside] = (left << half) | right
        outside = outside[values[outside] >= size]
    return values
