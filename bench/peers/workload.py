"""What a peer is asked to train, in any framework, and how it answers."""

import argparse
import dataclasses
import itertools
import json
import math
import os
import tomllib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bench.harness import Training
from examples.make_clicks import DEFAULT_IDS, FIELDS

Job = dict[str, Any]

SPLITS = ("train", "eval")
WARM_UP_SHARE = 0.25
TABLE_ROWS = FIELDS * DEFAULT_IDS

# Holdfast's defaults, which are Keras's.
EPSILON = 1e-7
ADAM_BETAS = (0.9, 0.999)
FIRST_ACCUMULATOR = 1e-6
EMBEDDING_LIMIT = 0.05


def accuracy(logits: Any, labels: Any) -> Any:
    return np.mean((logits > 0 if logits.shape[1] == 1 else logits.argmax(1)) == labels)


def auc(scores: Any, labels: Any) -> Any:
    ranks = np.flatnonzero(labels.ravel()[np.argsort(scores.ravel())])
    return (ranks.mean() - (len(ranks) - 1) / 2) / (len(labels) - len(ranks))


METRICS: dict[str, Callable[[Any, Any], Any]] = {
    "accuracy": accuracy,
    "auc": auc,
    "mae": lambda outputs, targets: np.mean(np.abs(outputs - targets)),
    "mse": lambda outputs, targets: np.mean(np.square(outputs - targets)),
}


def take_cores(index: int, processes: int) -> int:
    """Keeps this process to its own share of the cores, and returns how many that is."""
    cores = sorted(os.sched_getaffinity(0))
    share = cores[index % len(cores) :: processes]
    os.sched_setaffinity(0, share)
    return len(share)


@dataclasses.dataclass(frozen=True)
class Workload:
    name: str
    job: Job
    train: list[Any]
    """Arrays with a row for each example: the inputs, and last the target."""
    eval: list[Any]
    steps: int
    scratch: Path

    @staticmethod
    def make_parser(about: str | None) -> argparse.ArgumentParser:
        parser = argparse.ArgumentParser(description=about)
        parser.add_argument("job", type=Path)
        parser.add_argument("arrays", type=Path, help="what bench.peers.arrays wrote")
        parser.add_argument("--steps", type=int, required=True, help="with those of the warm-up")
        parser.add_argument("--scratch", type=Path, required=True, help="an empty folder")
        return parser

    @staticmethod
    def load(args: argparse.Namespace) -> "Workload":
        with np.load(args.arrays) as arrays:
            train, test = (
                [arrays[name] for name in sorted(arrays) if name.startswith(split)]
                for split in SPLITS
            )
        job = tomllib.loads(args.job.read_text())
        return Workload(args.job.stem, job, train, test, args.steps, args.scratch)

    @property
    def batch_size(self) -> int:
        return int(self.job["train"]["batch_size"])

    @property
    def warm_up_steps(self) -> int:
        """How many come before the clock starts."""
        return math.ceil(WARM_UP_SHARE * self.steps)

    def batches(self) -> list[Any]:
        """The rows of each step, the same in every process. An epoch's last may be fewer."""
        return list(itertools.islice(self._endless_batches(), self.steps))

    def report(self, seconds: float, outputs: Any) -> None:
        """Takes the time of the steps after the warm-up, and the model's outputs for `eval`."""
        examples = sum(map(len, self.batches()[self.warm_up_steps :]))
        score = METRICS[self.job["model"]["metrics"][0]](outputs, self.eval[-1])
        training = Training(examples / seconds, float(score))
        print(json.dumps(dataclasses.asdict(training)), flush=True)

    def _endless_batches(self) -> Iterator[Any]:
        random = np.random.default_rng(self.job["seed"])
        while True:
            order = random.permutation(len(self.train[0]))
            yield from np.split(order, range(self.batch_size, len(order), self.batch_size))
