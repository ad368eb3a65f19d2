"""Examples a second on a click model, against JAX, PyTorch and TensorFlow."""

import functools
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from bench import holdfast
from bench.decoding import DECODER, decoding_rate
from bench.harness import ROOT, Context, run, summary
from bench.peers.contenders import Peers
from bench.race import Race
from bench.throughput import ASYNC

JOB = ROOT / "bench" / "clicks.toml"
WORKERS = 2
DAYS, DAY_ROWS, TEST_ROWS = 2, 512_000, 100_000
SIZES = (f"--days={DAYS}", f"--rows={DAY_ROWS}", f"--test-rows={TEST_ROWS}")
STEPS = 1000
"""The job's one epoch."""
PEER_STEPS = 400
"""A peer's table is made beforehand, so its rate is steady."""
TARGET_RATIO = 1.5


def write_files(folder: Path, options: Sequence[str]) -> list[str]:
    """Runs the generator, and returns the options with which the job reads its files."""
    run([sys.executable, ROOT / "examples" / "make_clicks.py", folder, *options])
    return ["--set", f"data.train={folder}/day_*.tsv", "--set", f"data.eval={folder}/test.tsv"]


def train_command(model_dir: Path, servers: int, options: Sequence[str]) -> list[str | Path]:
    cluster = ["--workers", str(WORKERS), "--ps", str(servers)]
    return [holdfast.PROGRAM, "train", JOB, "--model-dir", model_dir, *cluster, *options]


def measure(context: Context) -> bool:
    folder = context.scratch / "data"
    files = write_files(folder, SIZES)
    command = functools.partial(train_command, servers=1, options=files)
    ours = holdfast.contender("Holdfast", command, "auc", STEPS)
    command = functools.partial(train_command, servers=1, options=[*files, "--set", ASYNC])
    asynchronous = holdfast.contender("Holdfast, async", command, "auc", STEPS)
    peers = Peers.prepare(JOB, folder, context.scratch)
    theirs = [make(PEER_STEPS) for make in (peers.compiled, peers.one_process, peers.ddp)]
    theirs += peers.jax(PEER_STEPS)
    theirs += peers.tensorflow(PEER_STEPS)
    race = Race(context, "AUC", [ours, asynchronous, *theirs])
    race.run()

    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    decoded = [
        decoding_rate([*one_core, DECODER, JOB, files[1]], DAYS * DAY_ROWS)
        for _ in range(context.rounds)
    ]
    print(f"  Holdfast's reading alone, on one core: {summary(decoded, ',.0f')} rows/s")
    return race.is_faster(ours, theirs, TARGET_RATIO)
