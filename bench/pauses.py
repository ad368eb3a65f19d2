"""How long training pauses when a worker, a server or the master is killed."""

import random
import statistics
from dataclasses import dataclass
from pathlib import Path

from bench import holdfast
from bench.harness import BenchError, Context, run, summary, verdict
from bench.watched_job import watched_job

CLUSTER = ("--workers", "2")


@dataclass(frozen=True)
class Case:
    title: str
    role: str
    copies: int
    target_seconds: float


CASES = (
    Case("worker", "worker", copies=1, target_seconds=0.1),
    Case("server, two copies", "ps", copies=2, target_seconds=0.5),
    Case("server, one copy", "ps", copies=1, target_seconds=1.0),
    Case("master", "master", copies=1, target_seconds=1.0),
)


@dataclass(frozen=True)
class Kill:
    watched: float
    """Seconds from the signal until the weights were seen to be changing again."""
    reported: float
    """The pause in result.json."""
    replaced: float
    """Seconds until the status showed the replica's new process at work, and every copy whole."""
    steps_replayed: int


def kill_once(context: Context, case: Case, model_dir: Path, steps: int, seed: int) -> Kill:
    chance = random.Random(seed)
    settings = [*holdfast.FAULT_SETTINGS, f"cluster.ps_copies={case.copies}"]
    command = [*holdfast.train_command(context.data, model_dir, settings), *CLUSTER]
    with watched_job(command, model_dir) as job:

        def is_whole() -> bool:
            at_work = all(replica["state"] == "running" for replica in job.status["replicas"])
            return at_work and job.status["copies"] == case.copies

        step = chance.uniform(0.2, 0.5) * steps
        job.watch_until("its moment", lambda: job.status["step"] >= step and is_whole())
        # Out of phase with the master's timers.
        job.watch_for(chance.uniform(0, 0.2))
        victim = chance.choice(job.pids(case.role))
        killed = job.kill(victim)
        replaced = job.watch_until(
            f"a new {case.role}", lambda: victim not in job.pids(case.role) and is_whole()
        )
        job.finish()
        resumed = job.weights.trains_again_at(killed)

    recoveries = holdfast.read_result(model_dir)["recoveries"]
    if resumed is None or [recovery["role"] for recovery in recoveries] != [case.role]:
        raise BenchError(f"no single recovery of a {case.role} was seen, but {recoveries}")
    reported, replayed = recoveries[0]["paused_seconds"], recoveries[0]["steps_replayed"]
    return Kill(resumed - killed, reported, replaced - killed, replayed)


def judge(case: Case, kills: list[Kill]) -> bool:
    watched = [kill.watched for kill in kills]
    reported = [kill.reported for kill in kills]
    replaced = [kill.replaced for kill in kills]
    print(f"  killed {case.title}")
    for label, seconds in (("watched", watched), ("reported", reported), ("replaced", replaced)):
        print(f"    {label:<9}{summary([1000 * each for each in seconds], '.0f')} ms")
    print(f"    replayed {summary([kill.steps_replayed for kill in kills], '.0f')} steps")
    # Training does not need the master, so its pause alone would say nothing.
    measures = [watched, reported, replaced] if case.role == "master" else [watched, reported]
    worst = max(map(statistics.median, measures))
    return verdict(f"  target under {1000 * case.target_seconds:g} ms", worst < case.target_seconds)


def measure(context: Context) -> bool:
    calm = context.scratch / "calm"
    run([*holdfast.train_command(context.data, calm, holdfast.FAULT_SETTINGS), *CLUSTER])
    steps = holdfast.read_result(calm)["steps"]
    verdicts = []
    for number, case in enumerate(CASES):
        kills = []
        for index in range(context.rounds):
            model_dir = context.scratch / f"{number}-{index}"
            kills.append(kill_once(context, case, model_dir, steps, seed=index))
            if holdfast.read_weights(model_dir) != holdfast.read_weights(calm):
                raise BenchError(f"the weights differ after a killed {case.title}")
        verdicts.append(judge(case, kills))
    return all(verdicts)
