"""The job of the scaling benchmarks, at any size."""

import math
from collections.abc import Sequence
from pathlib import Path

from bench import holdfast
from bench.harness import ROOT
from bench.watched_job import WatchedJob

JOB = ROOT / "bench" / "scaling.toml"
FILES = 64
"""Equally long, and a multiple of every number of slices, so that no lane is dry before another."""
ROWS_IN_FILE = 4096
EXAMPLES_IN_SLICE = 4
LOOK_SECONDS = 0.02


def write_rows(scratch: Path) -> None:
    rows = "".join(f"{row / 1000},{math.sin(row / 1000):.4f}\n" for row in range(ROWS_IN_FILE))
    for index in range(FILES):
        (scratch / f"rows-{index}.csv").write_text("x,y\n" + rows)


def gradient_bytes(width: int) -> int:
    return 4 * (width * width + 4 * width + 1)


def command(model_dir: Path, slices: int, settings: Sequence[str]) -> list[str | Path]:
    """Trains on the rows beside `model_dir`, until it is stopped."""
    words: list[str | Path] = [holdfast.PROGRAM, "train", JOB, "--model-dir", model_dir]
    for setting in (
        f"data.train={model_dir.parent}/rows-*.csv",
        f"train.slices={slices}",
        f"train.batch_size={slices * EXAMPLES_IN_SLICE}",
        *settings,
    ):
        words += ["--set", setting]
    return words


def await_next_step(job: WatchedJob) -> float:
    """Returns when the status has just shown a new step."""
    step = job.status["step"]
    return job.watch_until("another step", lambda: job.status["step"] > step)


def await_steady_state(job: WatchedJob, holders: int, spares: int = 0) -> None:
    def is_staffed() -> bool:
        states = [each["state"] for each in job.status["replicas"] if each["role"] == "worker"]
        return (states.count("running"), states.count("spare")) == (holders, spares)

    job.watch_until(f"{holders} workers with slices", is_staffed)
    await_next_step(job)
    await_next_step(job)
