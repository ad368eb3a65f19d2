"""How long a checkpoint of 1 GB of dense state holds training up."""

import itertools
import signal
import statistics
import time

from bench import holdfast
from bench.harness import BenchError, Context, summary, verdict
from bench.watched_job import WatchedJob, watched_job

TARGET_SECONDS = 0.2
LEAST_BYTES = 10**9
QUIET_STEPS = 10
# 84 million weights, and Adam's two moments of each.
SETTINGS = (
    "model.layers.hidden.units=106000",
    "optimizer.learning_rate=0.00001",
    "train.batch_size=16",
    "checkpoint.every_seconds=100000",
    "checkpoint.keep=1",
)


def watch_steps(job: WatchedJob, count: int) -> None:
    wanted = len(job.weights.changes) + count
    job.watch_until(f"{count} more steps", lambda: len(job.weights.changes) >= wanted)


def step_times(job: WatchedJob, since: float) -> list[float]:
    """Of every step that has ended after `since`."""
    ends = (change.time for change in job.weights.changes)
    return [end - start for start, end in itertools.pairwise(ends) if end > since]


def checkpoint_once(job: WatchedJob) -> tuple[float, list[float]]:
    """The usual step's time, and that of each step from the request until after the checkpoint."""
    began = time.monotonic()
    watch_steps(job, QUIET_STEPS)
    usual = statistics.median(step_times(job, began))

    before, asked = job.status["checkpoint"], time.monotonic()
    job.process.send_signal(signal.SIGUSR1)
    job.watch_until("a checkpoint", lambda: job.status["checkpoint"] > before)
    # The old one is removed now.
    watch_steps(job, 3)
    return usual, step_times(job, asked)


def measure(context: Context) -> bool:
    model_dir = context.scratch / "job"
    command = [*holdfast.train_command(context.data, model_dir, SETTINGS), "--workers", "2"]
    pauses, losses = [], []
    with watched_job(command, model_dir) as job:
        watch_steps(job, QUIET_STEPS)
        for index in range(1, context.rounds + 1):
            usual, steps = checkpoint_once(job)
            newest = model_dir / "checkpoints" / f"step-{job.status['checkpoint']}"
            size = sum(file.stat().st_size for file in newest.iterdir())
            if size < LEAST_BYTES:
                raise BenchError(f"{newest} holds only {size:,} bytes")
            pauses.append(max(steps) - usual)
            losses.append(sum(steps) - usual * len(steps))
            print(
                f"  round {index}: a step takes {usual:.3f} s; the longest of {len(steps)} "
                f"around a checkpoint of {size / 1e9:.2f} GB took {max(steps):.3f} s"
            )
    print(f"  pause, the longest step less the usual: {summary(pauses, '.3f')} s")
    print(f"  time lost over all of those steps: {summary(losses, '.3f')} s")
    return verdict(
        f"target a pause under {TARGET_SECONDS:g} s", statistics.median(pauses) < TARGET_SECONDS
    )
