"""Examples a second on the MNIST model with two ranks, against PyTorch DDP."""

import json
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

from bench import holdfast
from bench.harness import Context, Mnist, Training, run, summary, verdict

RANKS = 2
TARGET_RATIO = 1.5

Trainer = Callable[[Mnist, Path], Training]
"""Trains bench/mnist.toml's model once, given a folder that does not exist yet."""


def train_holdfast(data: Mnist, folder: Path) -> Training:
    run(["mpirun", "-np", str(RANKS), *holdfast.train_command(data, folder)])
    return holdfast.read_training(folder)


def train_ddp(data: Mnist, folder: Path) -> Training:
    folder.mkdir()
    command: list[str | Path] = [sys.executable, "-m", "bench.peers.ddp_mnist"]
    command += ["--data", data.folder, "--scratch", folder, "--ranks", str(RANKS)]
    return Training(**json.loads(run(command).splitlines()[-1]))


PEERS: dict[str, Trainer] = {"PyTorch DDP": train_ddp}


def measure(context: Context) -> bool:
    trainers: dict[str, Trainer] = {"Holdfast": train_holdfast, **PEERS}
    runs: dict[str, list[Training]] = {name: [] for name in trainers}
    # Taking turns spreads any drift in the machine's speed over all of them.
    for index in range(1, context.rounds + 1):
        for name, train in trainers.items():
            training = train(context.data, context.scratch / f"{name}-{index}")
            runs[name].append(training)
            print(f"  round {index}: {name:<12} {training.examples_per_second:9,.0f} examples/s")

    medians = {}
    for name, trainings in runs.items():
        speeds = [training.examples_per_second for training in trainings]
        accuracy = statistics.median(training.accuracy for training in trainings)
        medians[name] = statistics.median(speeds)
        print(f"  {name:<12} {summary(speeds, ',.0f')} examples/s, accuracy {accuracy:.4f}")

    ratios = {name: medians["Holdfast"] / medians[name] for name in PEERS}
    verdicts = [
        verdict(f"{ratio:.2f} times {name}, target {TARGET_RATIO}", ratio >= TARGET_RATIO)
        for name, ratio in ratios.items()
    ]
    return all(verdicts)
