"""Examples a second on a click model, against TensorFlow's parameter server."""

import json
import os
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench import holdfast
from bench.decoding import DECODER, decoding_rate
from bench.harness import ROOT, Context, run, summary, verdict

JOB = ROOT / "bench" / "clicks.toml"
WORKERS = 2
DAY_ROWS = 512_000
"""There is a day for each of TensorFlow's workers."""
TEST_ROWS = 100_000
TARGET_RATIO = 2.0


@dataclass(frozen=True)
class Training:
    examples_per_second: float
    auc: float


def write_files(folder: Path, options: Sequence[str]) -> list[str]:
    """Runs the generator, and returns the options with which the job reads its files."""
    run([sys.executable, ROOT / "examples" / "make_clicks.py", folder, *options])
    return ["--set", f"data.train={folder}/day_*.tsv", "--set", f"data.eval={folder}/test.tsv"]


def train_command(model_dir: Path, servers: int, options: Sequence[str]) -> list[str | Path]:
    cluster = ["--workers", str(WORKERS), "--ps", str(servers)]
    return [holdfast.PROGRAM, "train", JOB, "--model-dir", model_dir, *cluster, *options]


def train_holdfast(model_dir: Path, files: Sequence[str]) -> Training:
    run(train_command(model_dir, 1, files))
    result = holdfast.read_result(model_dir)
    return Training(result["examples_per_second"], result["eval"]["auc"])


def train_tensorflow() -> Training:
    command = ["unshare", "--map-root-user", "--net", os.environ["HOLDFAST_TENSORFLOW_PYTHON"]]
    command += ["-P", "-m", "bench.peers.tf_clicks", f"--rows={DAY_ROWS}"]
    return Training(**json.loads(run([*command, f"--test-rows={TEST_ROWS}"]).splitlines()[-1]))


def measure(context: Context) -> bool:
    sizes = [f"--days={WORKERS}", f"--rows={DAY_ROWS}", f"--test-rows={TEST_ROWS}"]
    files = write_files(context.scratch / "data", sizes)
    ours, theirs, decoded = [], [], []
    one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    for index in range(context.rounds):
        ours.append(train_holdfast(context.scratch / f"job-{index}", files))
        theirs.append(train_tensorflow())
        decoded.append(decoding_rate([*one_core, DECODER, JOB, files[1]], WORKERS * DAY_ROWS))

    medians = []
    for name, trainings in (("Holdfast", ours), ("TensorFlow", theirs)):
        speeds = [training.examples_per_second for training in trainings]
        auc = statistics.median(training.auc for training in trainings)
        medians.append(statistics.median(speeds))
        print(f"  {name:<11} {summary(speeds, ',.0f')} examples/s, AUC {auc:.4f}")
    print(f"  Holdfast's reading alone, on one core: {summary(decoded, ',.0f')} rows/s")
    ratio = medians[0] / medians[1]
    return verdict(f"{ratio:.2f} times, target {TARGET_RATIO:g}", ratio >= TARGET_RATIO)
