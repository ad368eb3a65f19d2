"""Scores saved weights with the user's step function."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator

from holdfast._torch import seeds
from holdfast._torch.source import Slice, Source
from holdfast._torch.step import StepRunner

# By score: the sum of its values times their weights, and the sum of those weights.
Sums = dict[str, list[float]]


def evaluate_part(
    runner: StepRunner, source: Source, part: int, parts: int, max_examples: int, sums: Sums
) -> Iterator[Slice]:
    """Adds each of a part's batches to `sums`, and then yields it."""
    for number, batch in enumerate(source.evaluation(part, parts, max_examples)):
        if batch.examples > 0:
            key = seeds.key_of("evaluation", part, number)
            weight, means = runner.evaluate(batch.load(), batch.examples, key)
            for name, mean in means.items():
                total = sums.setdefault(name, [0.0, 0.0])
                total[0] += mean * weight if weight > 0 else 0
                total[1] += weight
        yield batch


def score(texts: Iterable[str]) -> dict[str, float | None]:
    """The means over lists of the parts' sums, as JSON. None stands for one that is not finite."""
    totals: Sums = {"loss": [0.0, 0.0]}
    for text in texts:
        for part in json.loads(text):
            for name, (value, weight) in part.items():
                total = totals.setdefault(name, [0.0, 0.0])
                total[0] += value
                total[1] += weight
    return {
        name: value / weight if weight > 0 and math.isfinite(value) else None
        for name, (value, weight) in totals.items()
    }
