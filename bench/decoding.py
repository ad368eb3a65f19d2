"""Records a second from TFRecord and CSV files, against a batched tf.data pipeline."""

import json
import os
import statistics
import time
from pathlib import Path

from bench import holdfast, number_records
from bench.harness import BenchError, Context, run, summary, verdict

REPEATS = 500
RECORDS = REPEATS * number_records.DISTINCT_RECORDS
TARGET_RATIO = 2.0
DECODER = holdfast.PROGRAM.parent / "data" / "decoding_bench"


def decoding_rate(command: list[str | Path], records: int = RECORDS) -> float:
    """Of a program that times its own reading, from opening the file to the last batch."""
    result = json.loads(run(command).splitlines()[-1])
    if result["records"] != records:
        raise BenchError(f"{command[0]} read {result['records']} of {records} records")
    return records / float(result["seconds"])


def training_rate(job: Path, model_dir: Path) -> float:
    """The whole command counts: starting, checking, training a linear model and exporting it."""
    began = time.monotonic()
    run([holdfast.PROGRAM, "train", job, "--model-dir", model_dir])
    seconds = time.monotonic() - began
    if (examples := holdfast.read_result(model_dir)["examples"]) != RECORDS:
        raise BenchError(f"Holdfast trained on {examples} of {RECORDS} records")
    return RECORDS / seconds


def compare(file: Path, context: Context) -> bool:
    number_records.write(file, REPEATS)
    job = number_records.write_job(context.scratch / "job.toml", file)
    python = os.environ["HOLDFAST_TENSORFLOW_PYTHON"]
    ours, theirs, trained = [], [], []
    for index in range(context.rounds):
        ours.append(decoding_rate([DECODER, job]))
        theirs.append(decoding_rate([python, "-P", "-m", "bench.peers.tf_data", file]))
        trained.append(training_rate(job, context.scratch / f"{file.name}-{index}"))
    ratio = statistics.median(ours) / statistics.median(theirs)
    print(f"  {file.name}: {RECORDS:,} records, {file.stat().st_size / 1e6:.0f} MB")
    print(f"    Holdfast: {summary(ours, ',.0f')}")
    print(f"    tf.data:  {summary(theirs, ',.0f')}")
    print(f"    a whole `holdfast train`: {summary(trained, ',.0f')}")
    file.unlink()
    return verdict(f"{ratio:.2f} times, target {TARGET_RATIO:g}", ratio >= TARGET_RATIO)


def measure(context: Context) -> bool:
    verdicts = [
        compare(context.scratch / f"numbers.{kind}", context) for kind in ("tfrecord", "csv")
    ]
    return all(verdicts)
