"""The jobs on real data that have a score to reach."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench.harness import ROOT
from bench.holdfast import PROGRAM

WORKERS = 2


@dataclass(frozen=True)
class ScoredJob:
    file: Path
    metric: str
    target: float
    paths: Mapping[str, str] = field(default_factory=dict)
    """By the job's key, a pattern within the data folder."""
    servers: int = 1
    examples: int | None = None
    """How many it must train on, over all epochs."""
    most_seconds: float | None = None
    pretrained: str | None = None
    """The model on Hugging Face's hub that it starts from."""

    @property
    def is_error(self) -> bool:
        """Whether a lower score is better."""
        return self.metric in ("mae", "mse")

    def command(self, data: Path, model_dir: Path, settings: Sequence[str]) -> list[str | Path]:
        command: list[str | Path] = [PROGRAM, "train", self.file, "--model-dir", model_dir]
        command += ["--workers", str(WORKERS), "--ps", str(self.servers)]
        for setting in (*(f"{key}={data / path}" for key, path in self.paths.items()), *settings):
            command += ["--set", setting]
        return command

    def lacks(self, data: Path) -> list[Path]:
        return [data / path for path in self.paths.values() if not any(data.glob(path))]


CELLS = {"data.train": "cells/train", "data.eval": "cells/eval"}
CENSUS_FILES = {"data.train": "adult/adult.data", "data.eval": "adult/adult.test"}
JOBS = {
    "autoencoder": ScoredJob(ROOT / "bench/autoencoder.toml", "mse", 0.0077, CELLS, servers=2),
    "forecaster": ScoredJob(
        ROOT / "bench/forecaster.toml",
        "mae",
        0.35,
        {"data.train": "rentals/train-*.tfrecord", "data.eval": "rentals/eval-*.tfrecord"},
        examples=10 * 13_968,
    ),
    "fashion": ScoredJob(ROOT / "examples/fashion-cnn.toml", "accuracy", 0.90),
    "cells": ScoredJob(
        ROOT / "examples/resnet18.toml", "accuracy", 0.95, CELLS, pretrained="timm/resnet18.a1_in1k"
    ),
    "detector": ScoredJob(
        ROOT / "examples/ssd.toml",
        "map50",
        0.70,
        {
            "data.train": "blood/train_*.tfrecord",
            "data.eval": "blood/eval_00.tfrecord",
            "features.boxes.label_map": "blood/label_map.pbtxt",
        },
        most_seconds=20 * 60,
    ),
}


def default_data() -> Path:
    return Path(os.environ.get("HOLDFAST_SHARED", ".")).resolve() / "data"
