"""All-reduce: its speed beside a server's, and a large job's steps after a worker is killed."""

import statistics
import time
from collections.abc import Sequence
from pathlib import Path

from bench import holdfast
from bench.checkpoint import step_times, watch_steps
from bench.harness import BenchError, Context, run, summary, verdict
from bench.race import Race
from bench.random_images import AUTOENCODER, write_job
from bench.throughput import ALL_REDUCE, holdfast_contender
from bench.usage import parent_of
from bench.watched_job import WatchedJob, watched_job
from bench.weights_watch import buffers_of

TARGET_SPEED = 0.9
TARGET_LONGEST_STEP = 3
QUIET_STEPS = 10
TRANSPORTS = {"shared memory": [], "MPI": ["cluster.transport=mpi"]}
"""On one host the first is the default."""


def race_a_server(context: Context) -> bool:
    served = holdfast_contender("a server", context.data, under_mpirun=True)
    contenders = [
        holdfast_contender(
            f"all-reduce over {name}", context.data, [ALL_REDUCE, *settings], under_mpirun=True
        )
        for name, settings in TRANSPORTS.items()
    ]
    race = Race(context, "accuracy", [served, *contenders])
    race.run()
    verdicts = [race.is_faster(each, [served], TARGET_SPEED) for each in contenders]
    return all(verdicts)


def is_whole(job: WatchedJob) -> bool:
    running = [each for each in job.status["replicas"] if each["state"] == "running"]
    return sum(each["role"] == "worker" for each in running) == 2 and job.status["copies"] == 2


def follow_first_worker(job: WatchedJob) -> None:
    """Of the buffers that it writes beside a peer, all but its weights are read by others."""
    first, second = job.pids("worker")
    job.weights.follow([first], buffers_of(second) | buffers_of(parent_of(first)))
    watch_steps(job, 3)
    job.weights.drop_unchanged()


def kill_once(job: WatchedJob) -> float:
    """The longest step from the kill until the newcomer trains too, in usual steps."""
    began = time.monotonic()
    watch_steps(job, QUIET_STEPS)
    usual = statistics.median(step_times(job, began))
    victim, first_step = job.pids("worker")[1], job.status["step"]
    killed = job.kill(victim)
    back = job.watch_until(
        "a new worker", lambda: victim not in job.pids("worker") and is_whole(job)
    )
    watch_steps(job, 3)
    steps, reported = step_times(job, killed), job.status["step"] - first_step
    if abs(len(steps) - reported) > 2:
        raise BenchError(f"{len(steps)} steps were seen, and the job reports {reported}")
    print(
        f"  a step takes {usual:.2f} s; the longest of {len(steps)} after the kill took "
        f"{max(steps):.2f} s, and the newcomer trained after {back - killed:.1f} s"
    )
    return max(steps) / usual


def kill_workers(context: Context, job_file: Path, name: str, settings: Sequence[str]) -> bool:
    model_dir = context.scratch / name.replace(" ", "-")
    command: list[str | Path] = ["mpirun", "-np", "2", holdfast.PROGRAM, "train", job_file]
    command += ["--model-dir", model_dir]
    for setting in (ALL_REDUCE, "checkpoint.every_seconds=100000", *settings):
        command += ["--set", setting]
    with watched_job(command, model_dir) as job:
        job.watch_until("two workers", lambda: is_whole(job))
        settled = job.status["step"] + 3
        job.watch_until("its first steps", lambda: job.status["step"] >= settled)
        follow_first_worker(job)
        ratios = [kill_once(job) for _ in range(context.rounds)]
        run([holdfast.PROGRAM, "stop", model_dir])
        job.watch_until("its end", lambda: job.process.poll() is not None)
    return verdict(
        f"over {name}, the longest step is {summary(ratios, '.2f')} usual ones, "
        f"target under {TARGET_LONGEST_STEP}",
        statistics.median(ratios) < TARGET_LONGEST_STEP,
    )


def measure(context: Context) -> bool:
    verdicts = [race_a_server(context)]
    job_file = write_job(AUTOENCODER, context.scratch / "images", ["slices = 2"])
    verdicts += [kill_workers(context, job_file, *transport) for transport in TRANSPORTS.items()]
    return all(verdicts)
