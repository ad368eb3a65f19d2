"""A small table with awkward values, and a job that reads it."""

from __future__ import annotations

import csv
import datetime
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from holdfast import _native

CITIES = ["a,b", 'say "hi"', "two\nlines", "NA", "Total", "Zürich"]
# They differ in their last bit, which a float64 lacks.
USERS = [2**62, 2**62 + 1, -5]


def job(**features: Any) -> dict[str, Any]:
    return {
        "features": {
            "x": {"type": "number", "from": ["price", "count", "is_new"], "on_missing": "skip"},
            "when": {"type": "number", "calendar": ["hour", "weekday"], "on_missing": 0},
            "ids": {"type": "id", "from": ["user", "shop", "city", "count"]},
            "label": {"type": "class"},
            "order": {"type": "passthrough"},
            **features,
        },
        "model": {
            "layers": [
                {"type": "embedding", "input": "ids", "dim": 2},
                {"type": "flatten", "name": "flat"},
                {"type": "concat", "input": ["flat", "x", "when"]},
                {"type": "dense", "name": "logits", "units": 3},
            ],
            "loss": {"type": "softmax_cross_entropy", "target": "label"},
        },
        "optimizer": {"learning_rate": 0.05},
        "train": {"epochs": 2, "batch_size": 64},
    }


def columns(rows: int = 600, seed: int = 0) -> dict[str, list[Any]]:
    """Plain Python values, with None for a missing one."""
    rng = np.random.default_rng(seed)
    start = datetime.datetime(2024, 1, 1)

    def some(values: list[Any]) -> list[Any]:
        return [values[place] for place in rng.integers(len(values), size=rows)]

    return {
        "order": list(range(rows)),
        "price": [None if row % 50 == 7 else float(rng.normal()) for row in range(rows)],
        "count": some([0, 1, 2]),
        "is_new": some([False, True]),
        "when": some([None, *(start + datetime.timedelta(hours=12 * n) for n in range(9))]),
        "user": some([*USERS, None]),
        "shop": some([7, 8, None]),
        "city": some([*CITIES, None]),
        "label": some([10, 20, 30]),
    }


def frame(table: dict[str, list[Any]]) -> pd.DataFrame:
    """As pandas would hold it: `shop` becomes floats."""
    typed = {"user": pd.array(table["user"], "Int64"), "city": pd.Categorical(table["city"])}
    return pd.DataFrame(table | typed).set_axis(range(len(table["user"]), 0, -1))


def write_csv(table: dict[str, list[Any]], path: Path) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([table, *zip(*table.values(), strict=True)])
    return path


def command(*arguments: object) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in (_native.COMMAND, *arguments)]
    return subprocess.run(words, capture_output=True, text=True, timeout=60, check=False)


def export(model_dir: Path) -> bytes:
    return (model_dir / "export/model.safetensors").read_bytes()
