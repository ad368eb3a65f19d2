"""Records a second from TFRecord and CSV files, against a batched tf.data pipeline."""

import json
import os
import statistics
import time
from pathlib import Path

from bench import clicks, holdfast
from bench.harness import BenchError, Context, run, summary, verdict

REPEATS = 500
RECORDS = REPEATS * clicks.DISTINCT_RECORDS
TARGET_RATIO = 2.0


def holdfast_rate(job: Path, model_dir: Path) -> float:
    """The whole command counts: starting, shuffling, training a linear model and exporting it."""
    began = time.monotonic()
    run([holdfast.PROGRAM, "train", job, "--model-dir", model_dir])
    seconds = time.monotonic() - began
    if (examples := holdfast.read_result(model_dir)["examples"]) != RECORDS:
        raise BenchError(f"Holdfast read {examples} of {RECORDS} records")
    return RECORDS / seconds


def tensorflow_rate(file: Path) -> float:
    python = os.environ["HOLDFAST_TENSORFLOW_PYTHON"]
    result = json.loads(run([python, "-P", "-m", "bench.peers.tf_data", file]).splitlines()[-1])
    if result["records"] != RECORDS:
        raise BenchError(f"tf.data read {result['records']} of {RECORDS} records")
    return RECORDS / float(result["seconds"])


def compare(file: Path, context: Context) -> bool:
    clicks.write(file, REPEATS)
    job = clicks.write_job(context.scratch / "job.toml", file)
    ours, theirs = [], []
    for index in range(context.rounds):
        ours.append(holdfast_rate(job, context.scratch / f"{file.name}-{index}"))
        theirs.append(tensorflow_rate(file))
    ratio = statistics.median(ours) / statistics.median(theirs)
    print(f"  {file.name}: {RECORDS:,} records, {file.stat().st_size / 1e6:.0f} MB")
    print(f"    Holdfast: {summary(ours, ',.0f')}")
    print(f"    tf.data:  {summary(theirs, ',.0f')}")
    file.unlink()
    return verdict(f"{ratio:.2f} times, target {TARGET_RATIO:g}", ratio >= TARGET_RATIO)


def measure(context: Context) -> bool:
    verdicts = [
        compare(context.scratch / f"clicks.{kind}", context) for kind in ("tfrecord", "csv")
    ]
    return all(verdicts)
