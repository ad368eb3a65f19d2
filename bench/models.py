"""Speed and memory of an autoencoder, an LSTM and a convolutional network, against PyTorch DDP."""

import functools
import json
import os
import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench import holdfast
from bench.harness import Context, run, summary, verdict
from bench.peak_memory import peak_bytes
from bench.scored_jobs import JOBS, WORKERS, default_data

STEPS = {"autoencoder": 12, "forecaster": 550, "fashion": 200}
TARGET_RATIO = 1.0


@dataclass(frozen=True)
class Training:
    examples_per_second: float
    score: float


Trainer = Callable[[Path], Training]
"""Trains once, given an empty folder."""


def train_holdfast(name: str, data: Path, folder: Path) -> Training:
    run(JOBS[name].command(data, folder, [f"train.max_steps={STEPS[name]}"]))
    result = holdfast.read_result(folder)
    return Training(result["examples_per_second"], result["eval"][JOBS[name].metric])


def train_ddp(name: str, arrays: Path, folder: Path) -> Training:
    command: list[str | Path] = [sys.executable, "-m", "bench.peers.ddp_models", name, arrays]
    command += ["--steps", str(STEPS[name]), "--scratch", folder, "--ranks", str(WORKERS)]
    return Training(**json.loads(run(command).splitlines()[-1]))


def compare(name: str, data: Path, context: Context) -> bool:
    def once(train: Trainer) -> Training:
        with tempfile.TemporaryDirectory(dir=context.scratch) as folder:
            return train(Path(folder))

    arrays = context.scratch / f"{name}.npz"
    tensorflow = os.environ["HOLDFAST_TENSORFLOW_PYTHON"]
    run([tensorflow, "-P", "-m", "bench.peers.arrays", name, data, arrays])
    trainers: dict[str, Trainer] = {
        "Holdfast": functools.partial(train_holdfast, name, data),
        "PyTorch DDP": functools.partial(train_ddp, name, arrays),
    }
    peaks = {side: peak_bytes(functools.partial(once, train)) for side, train in trainers.items()}
    runs: dict[str, list[Training]] = {side: [] for side in trainers}
    for _ in range(context.rounds):
        for side, train in trainers.items():
            runs[side].append(once(train))

    medians = []
    for side, trainings in runs.items():
        speeds = [training.examples_per_second for training in trainings]
        score = statistics.median(training.score for training in trainings)
        medians.append(statistics.median(speeds))
        print(
            f"  {name}: {side:<12} {summary(speeds, ',.0f')} examples/s, "
            f"peak {peaks[side] / 1e6:,.0f} MB, {JOBS[name].metric} {score:.3g}"
        )
    ratio = medians[0] / medians[1]
    return verdict(f"{name}: {ratio:.2f} times, target {TARGET_RATIO:g}", ratio >= TARGET_RATIO)


def measure(context: Context) -> bool:
    data = default_data()
    verdicts = []
    for name in STEPS:
        if missing := JOBS[name].lacks(data):
            print(f"  {name}: not run, as there is no {missing[0]}; see HOLDFAST_SHARED")
        else:
            verdicts.append(compare(name, data, context))
    return all(verdicts)
