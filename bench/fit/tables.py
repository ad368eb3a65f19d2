"""The click model on holdfast.Embedding against a sparse nn.Embedding, and a worker's memory."""

import json
import sys
from pathlib import Path

from bench.harness import Context, Training, run, verdict
from bench.peers.contenders import MALLOC
from bench.race import Contender, Race
from bench.tables import FIELDS, LOOK_SECONDS, rows_in
from bench.usage import memory_of
from bench.watched_job import WatchedJob, watched_job

PYTHON = (sys.executable, "-P", "-m")
STEPS, QUICK_STEPS = 500, 100
SMALL_ROWS, LARGE_ROWS, QUICK_LARGE_ROWS = 1_000_000, 20_000_000, 5_000_000
TARGET_RATIO, TARGET_GROWTH = 1.0, 1.02


def compare(tables: int, context: Context) -> bool:
    def contender(name: str, trainer: str, *launcher: str) -> Contender:
        def train(folder: Path, steps: int) -> Training:
            options = [f"--tables={tables}", f"--steps={steps}", f"--scratch={folder}"]
            output = run([*launcher, *PYTHON, "bench.fit.click_training", trainer, *options])
            return Training(**json.loads(output.splitlines()[-1]))

        return Contender(name, train, QUICK_STEPS if context.is_quick else STEPS)

    ours = contender("holdfast.Embedding", "holdfast")
    theirs = contender("one PyTorch process", "one-process", "env", MALLOC)
    race = Race(context, "loss", [ours, theirs])
    race.run()
    return race.is_faster(ours, [theirs], TARGET_RATIO)


def worker_memory_at(job: WatchedJob, rows: int) -> int:
    job.watch_until(f"{rows:,} rows", lambda: rows_in(job) >= rows)
    worker, server = (
        max(memory_of(pid, "VmHWM") for pid in job.pids(role)) for role in ("worker", "ps")
    )
    print(
        f"  {rows_in(job):,} rows: a worker has held at most {worker / 1e6:,.1f} MB, and the "
        f"server {server / 1e6:,.0f} MB"
    )
    return worker


def stays_level(context: Context) -> bool:
    model_dir = context.scratch / "growing"
    command = [*PYTHON, "bench.fit.growing_table", str(model_dir)]
    with watched_job(command, model_dir, LOOK_SECONDS) as job:
        small = worker_memory_at(job, SMALL_ROWS)
        large = worker_memory_at(job, QUICK_LARGE_ROWS if context.is_quick else LARGE_ROWS)
    claim = f"a worker's memory over the small table's: {large / small:.3f}"
    return verdict(f"{claim}, target at most {TARGET_GROWTH}", large / small <= TARGET_GROWTH)


def measure(context: Context) -> bool:
    verdicts = []
    for tables, title in ((1, "one table for all fields"), (FIELDS, "a table for each field")):
        print(f" {title}")
        verdicts.append(compare(tables, context))
    print(" a table that grows")
    return stays_level(context) and all(verdicts)
