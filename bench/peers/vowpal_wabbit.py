"""Logistic regression on the clicks with Vowpal Wabbit, from its own text format.

`write ARRAYS FOLDER` makes the text, and `train FOLDER` prints the outcome of one pass as JSON.
"""

import dataclasses
import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import vowpalwabbit

from bench.harness import Training
from bench.peers.workload import SPLITS, auc

OPTIONS = ["--adaptive", "-b", "24", "--loss_function", "logistic", "--learning_rate", "0.05"]
CHUNK_ROWS = 1 << 15


def as_text(ids: Any, counts: Any, labels: Any) -> bytes:
    """Lays cells out at full width, and then drops the zero bytes. Counts have had their log."""
    rows, fields = counts.shape
    hundredths = np.rint(np.abs(counts) * 100).astype(np.int32)
    numbers = np.tile(np.frombuffer(b" a:-00.00", np.uint8), (rows, fields, 1))
    numbers[..., 1] += np.arange(fields, dtype=np.uint8)
    numbers[..., 3] *= counts < 0
    for place, unit in zip((4, 5, 7, 8), (1000, 100, 10, 1), strict=True):
        numbers[..., place] += (hundredths // unit % 10).astype(np.uint8)
    numbers[..., 4] *= hundredths >= 1000
    numbers[hundredths == 0] = 0

    # Each field has ids of its own, so one namespace will do. They are as long as Holdfast's.
    digits = (ids.astype(np.int64) * 0x9E3779B1).astype(">u4").tobytes().hex().encode()
    names = np.full((*ids.shape, 9), ord(" "), np.uint8)
    names[..., 1:] = np.frombuffer(digits, np.uint8).reshape(*ids.shape, 8)

    starts = np.tile(np.frombuffer(b"-1 |", np.uint8), (rows, 1))
    starts[:, 0] *= labels.ravel() == 0
    ends = np.full(rows, ord("\n"), np.uint8)
    text = np.column_stack([starts, numbers.reshape(rows, -1), names.reshape(rows, -1), ends])
    return text.tobytes().replace(b"\0", b"")


def write(arrays: Path, folder: Path) -> None:
    with np.load(arrays) as loaded:
        for split in SPLITS:
            columns = [loaded[f"{split}_{number}"] for number in range(3)]
            np.save(folder / f"{split}.npy", columns[-1])
            with (folder / f"{split}.vw").open("wb") as file:
                for start in range(0, len(columns[0]), CHUNK_ROWS):
                    file.write(as_text(*(each[start : start + CHUNK_ROWS] for each in columns)))


def train(folder: Path) -> None:
    def seconds_to_learn(file: Path) -> tuple[float, Any]:
        began = time.monotonic()
        learner = vowpalwabbit.Workspace(arg_list=["--quiet", *OPTIONS, "--data", str(file)])
        return time.monotonic() - began, learner

    # Making the table of weights is left out, as Holdfast's check of its files is.
    (folder / "empty.vw").touch()
    start, _ = seconds_to_learn(folder / "empty.vw")
    seconds, learner = seconds_to_learn(folder / "train.vw")
    lines = (folder / "eval.vw").read_text().splitlines()
    scores = np.array([learner.predict(line) for line in lines])
    rate = len(np.load(folder / "train.npy")) / (seconds - start)
    training = Training(rate, float(auc(scores, np.load(folder / "eval.npy"))))
    print(json.dumps(dataclasses.asdict(training)), flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write(*map(Path, sys.argv[2:]))
    else:
        train(Path(sys.argv[2]))
