#!/usr/bin/env python3
"""Writes made-up clicks in Criteo's layout: a label, 13 counts and 26 ids, between tabs.

Whether a row is a click depends on hidden effects of its counts, of each id and of each pair of
ids, so a model that sees pairs can beat one that does not. All days share those effects,
unless they --drift. With --segments it writes one file after another, for a job that follows its
folder. The same arguments give the same files. It needs NumPy.
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

COUNTS = 13
FIELDS = 26
DEFAULT_IDS = 100_000
ZIPF_EXPONENT = 1.1
EMPTY_SHARE = 0.2
COUNT_DIGITS = 5
CHUNK_ROWS = 1 << 15

# The logit is BIAS plus three parts, each with about this standard deviation.
BIAS = -1.6
COUNT_SPREAD, SINGLE_SPREAD, PAIR_SPREAD = 0.5, 1.0, 1.5
PAIR_RANK = 2
MOST_EFFECTS = 100_000
"""Rarer ids reuse the effects of commoner ones, which bounds the memory."""


@dataclass(frozen=True)
class Clicks:
    labels: NDArray[np.bool_]
    counts: NDArray[np.int64]
    """[rows, COUNTS], with 0 where `is_empty`."""
    is_empty: NDArray[np.bool_]
    ranks: NDArray[np.int64]
    """[rows, FIELDS]: which id of its field each is, from 0 for the commonest."""


class World:
    """The hidden effects, and the rows that follow from them."""

    def __init__(self, seed: int = 1, ids: int = DEFAULT_IDS, evenly: bool = False) -> None:
        self._seed, self._ids, self._evenly = seed, ids, evenly
        self._drift_random = np.random.default_rng([seed, 2])
        first = self._draw_effects(np.random.default_rng([seed, 0]))
        self._count_weights, self._singles, self._vectors = first

    def _draw_effects(self, random: np.random.Generator) -> tuple[NDArray[np.float64], ...]:
        effects = (FIELDS, min(self._ids, MOST_EFFECTS))
        products = PAIR_RANK * FIELDS * (FIELDS - 1) / 2
        return (
            random.normal(0, COUNT_SPREAD / COUNTS**0.5, COUNTS),
            random.normal(0, SINGLE_SPREAD / FIELDS**0.5, effects),
            random.normal(0, (PAIR_SPREAD**2 / products) ** 0.25, (PAIR_RANK, *effects)),
        )

    def drift(self, share: float) -> None:
        """Replaces this share of every effect's variance, so that their spread stays the same."""
        if share == 0:
            return
        effects = (self._count_weights, self._singles, self._vectors)
        for effect, fresh in zip(effects, self._draw_effects(self._drift_random), strict=True):
            effect *= (1 - share) ** 0.5
            effect += share**0.5 * fresh

    def day(self, day: int, rows: int) -> Iterator[Clicks]:
        random = np.random.default_rng([self._seed, 1, day])
        for ranks in (self._dealt if self._evenly else self._drawn)(random, rows):
            logs = random.normal(size=(len(ranks), COUNTS))
            is_empty = random.random(logs.shape) < EMPTY_SHARE
            # As in Criteo's files, most counts are small, and a few are below zero.
            counts = np.minimum(np.exp(2 + 2 * logs), 10**COUNT_DIGITS).astype(np.int64) - 1
            counts[is_empty] = 0
            logits = BIAS + (logs * ~is_empty) @ self._count_weights + self._effects_of(ranks)
            yield Clicks(random.logistic(size=len(ranks)) < logits, counts, is_empty, ranks)

    def _drawn(self, random: np.random.Generator, rows: int) -> Iterator[NDArray[np.int64]]:
        edges = np.cumsum(np.arange(1.0, self._ids + 1) ** -ZIPF_EXPONENT)
        for start in range(0, rows, CHUNK_ROWS):
            lots = random.random((min(CHUNK_ROWS, rows - start), FIELDS))
            yield np.searchsorted(edges, lots * edges[-1])

    def _dealt(self, random: np.random.Generator, rows: int) -> Iterator[NDArray[np.int64]]:
        for start in range(0, rows, self._ids):
            decks = [random.permutation(self._ids)[: rows - start] for _ in range(FIELDS)]
            for at in range(0, len(decks[0]), CHUNK_ROWS):
                yield np.stack([deck[at : at + CHUNK_ROWS] for deck in decks], axis=1)

    def _effects_of(self, ranks: NDArray[np.int64]) -> NDArray[np.float64]:
        known = self._singles.shape[1]
        places = ranks % known + known * np.arange(FIELDS)
        effects: NDArray[np.float64] = self._singles.take(places).sum(axis=1)
        for axis in self._vectors:
            values = axis.take(places)
            effects += (values.sum(axis=1) ** 2 - (values**2).sum(axis=1)) / 2
        return effects


def as_text(clicks: Clicks) -> bytes:
    """Lays every cell out at its full width, with zero bytes for padding, and then drops those."""
    rows = len(clicks.labels)
    counts = np.zeros((rows, COUNTS, 2 + COUNT_DIGITS), np.uint8)
    counts[..., 1] = (clicks.counts < 0) * ord("-")
    sizes = np.abs(clicks.counts).astype(np.int32)
    for place in range(COUNT_DIGITS):
        is_shown = sizes >= 10**place if place > 0 else ~clicks.is_empty
        counts[..., -1 - place] = (sizes // 10**place % 10 + ord("0")) * is_shown

    # An odd factor scrambles the ranks and keeps them distinct.
    names = (clicks.ranks * 0x9E3779B1 + np.arange(1, FIELDS + 1) * 0x85EBCA6B).astype(">u4")
    ids = np.zeros((rows, FIELDS, 9), np.uint8)
    ids[..., 1:] = np.frombuffer(names.tobytes().hex().encode(), np.uint8).reshape(rows, FIELDS, 8)

    counts[..., 0] = ids[..., 0] = ord("\t")
    labels = clicks.labels.astype(np.uint8) + np.uint8(ord("0"))
    ends = np.full(rows, ord("\n"), np.uint8)
    text = np.column_stack([labels, counts.reshape(rows, -1), ids.reshape(rows, -1), ends])
    return text.tobytes().replace(b"\0", b"")


def write_segments(world: World, args: argparse.Namespace) -> None:
    """Leaves those that are there, so that a second run goes on after the first."""
    pause = 0.0
    for number in range(1, args.segments + 1):
        path = args.folder / f"segment_{number:06}.tsv"
        if not path.exists():
            # A job passes over a hidden file, so it never sees a part of a segment.
            draft = path.with_name(f".{path.name}")
            with draft.open("wb") as file:
                file.writelines(map(as_text, world.day(number, args.rows)))
            time.sleep(pause)
            draft.rename(path)
            pause = args.every
        world.drift(args.drift)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="gets day_0.tsv, day_1.tsv... and test.tsv")
    parser.add_argument("--days", type=int, default=2, help="files to train on")
    parser.add_argument("--rows", type=int, default=500_000, help="in each day or segment")
    parser.add_argument("--test-rows", type=int, default=100_000, help="in test.tsv")
    parser.add_argument("--ids", type=int, default=DEFAULT_IDS, help="in each field")
    parser.add_argument("--seed", type=int, default=1, help="decides the effects and the rows")
    parser.add_argument(
        "--evenly", action="store_true", help="use every id in turn, instead of Zipf(1.1)"
    )
    parser.add_argument(
        "--segments", type=int, default=0, help="write segment_000001.tsv... instead, so many"
    )
    parser.add_argument("--every", type=float, default=0, help="seconds between segments")
    parser.add_argument(
        "--drift",
        type=float,
        default=0,
        help="the share of the effects that is new in each day or segment, from 0 to 1",
    )
    args = parser.parse_args()
    if args.segments < 0 or not args.every >= 0 or not 0 <= args.drift <= 1:
        parser.error("--segments and --every cannot be negative, and --drift is from 0 to 1")
    if min(args.days, args.rows, args.test_rows, args.ids) < 1 or args.seed < 0:
        parser.error("the seed cannot be negative, and the other numbers must be at least 1")

    world = World(args.seed, args.ids, args.evenly)
    args.folder.mkdir(parents=True, exist_ok=True)
    if args.segments > 0:
        write_segments(world, args)
        return
    # The test day is number 0, so that it stays the same when days are added. It is written last,
    # so that it has drifted the furthest.
    days = [(f"day_{day}.tsv", day + 1, args.rows) for day in range(args.days)]
    for name, day, rows in (*days, ("test.tsv", 0, args.test_rows)):
        with (args.folder / name).open("wb") as file:
            file.writelines(map(as_text, world.day(day, rows)))
        world.drift(args.drift)


if __name__ == "__main__":
    main()
