"""The processor time of replicas that have nothing to do, under mpirun."""

import os
import signal
import time

from bench import holdfast, scaling_job, usage
from bench.harness import Context, run, verdict
from bench.watched_job import WatchedJob, watched_job

RANKS = 4
SLICES = 2
WINDOW_SECONDS = 2
FROZEN_SECONDS = 0.6
"""Too short for the job to go on without the frozen worker."""
MOST_CORES = 0.02
"""For one process. Five that spun on two cores would each still get a fifth or more."""


def busiest(kinds: dict[str, list[int]], seconds: float) -> dict[str, float]:
    """For each kind, the most cores that one of its processes uses."""
    began = time.monotonic()
    before = {pid: usage.cpu_seconds(pid) for pids in kinds.values() for pid in pids}
    time.sleep(seconds)
    used = {pid: usage.cpu_seconds(pid) - earlier for pid, earlier in before.items()}
    length = time.monotonic() - began
    return {kind: max(used[pid] for pid in pids) / length for kind, pids in kinds.items()}


def workers(job: WatchedJob, state: str) -> list[int]:
    replicas = job.status["replicas"]
    return [each["pid"] for each in replicas if (each["role"], each["state"]) == ("worker", state)]


def ranks(job: WatchedJob) -> list[int]:
    return [usage.parent_of(pid) for pid in job.pids("worker")]


def beside_training(job: WatchedJob) -> dict[str, float]:
    kinds = {
        "a spare worker": workers(job, "spare"),
        "an evaluator between evaluations": job.pids("evaluator"),
        "a supervisor, which is an MPI rank": ranks(job),
    }
    return busiest(kinds, WINDOW_SECONDS)


def behind_frozen_worker(job: WatchedJob, strategy: str) -> dict[str, float]:
    frozen, *others = workers(job, "running")
    waiting = {"worker": others, "server": job.pids("ps"), "supervisor": ranks(job)}
    kinds = {
        f"a {kind} while a worker is frozen, {strategy}": pids
        for kind, pids in waiting.items()
        if pids
    }
    os.kill(frozen, signal.SIGSTOP)
    try:
        time.sleep(0.1)  # The step under way gets as far as it can.
        return busiest(kinds, FROZEN_SECONDS)
    finally:
        os.kill(frozen, signal.SIGCONT)


def idle_cores(strategy: str, context: Context) -> dict[str, float]:
    model_dir = context.scratch / strategy
    settings = [
        f"train.strategy={strategy}",
        f"data.eval={context.scratch}/rows-0.csv",
        "data.allow_leaks=true",
        "eval.every_steps=1000000000",
    ]
    if strategy == "allreduce":
        settings.append("cluster.transport=mpi")
    command = ["mpirun", "-np", str(RANKS), *scaling_job.command(model_dir, SLICES, settings)]
    with watched_job(command, model_dir, scaling_job.LOOK_SECONDS) as job:
        scaling_job.await_steady_state(job, SLICES, spares=RANKS - SLICES)
        # An all-reduce job's spares keep a copy of the weights, and its supervisors carry them.
        cores = beside_training(job) if strategy == "parameter_server" else {}
        cores |= behind_frozen_worker(job, strategy)
        # A signalled mpirun leaves its ranks unreaped, and their time to "other processes".
        run([holdfast.PROGRAM, "stop", model_dir])
        job.watch_until("its end", lambda: job.process.poll() is not None)
        return cores


def measure(context: Context) -> bool:
    scaling_job.write_rows(context.scratch)
    cores = idle_cores("parameter_server", context) | idle_cores("allreduce", context)
    for kind, share in cores.items():
        print(f"  {share:7.2%} of a core: {kind}")
    most = max(cores.values())
    return verdict(f"at most {most:.2%} of a core, target {MOST_CORES:.0%}", most <= MOST_CORES)
