"""What a killed worker costs holdfast.fit, torchrun and torchft, by the model's own account."""

import contextlib
import itertools
import os
import random
import signal
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from bench.fit import step_log
from bench.fit.step_log import Entry
from bench.harness import BenchError, Context, summary, verdict
from bench.peers.contenders import MALLOC, NO_PREEMPTION, OWN_NETWORK
from bench.usage import parent_of

PROGRAM = (sys.executable, "-P", "-m", "bench.fit.logged_training")
PEER = ("env", MALLOC, *NO_PREEMPTION, *OWN_NETWORK, "--uts")
LAUNCHERS: dict[str, Sequence[str]] = {"holdfast": (), "torchrun": PEER, "torchft": PEER}
KILLS_A_ROUND = 2
SETTLED_STEPS = 20
"""A job has recovered when both workers have shared this many steps."""
LOOK_SECONDS, WAIT_SECONDS = 0.1, 120
TARGET_PAUSE_SECONDS, TARGET_RETURN_SECONDS = 0.1, 1.0


@dataclass(frozen=True)
class Kill:
    pause: float
    """The longest wait for weights with more updates than ever, until the job has recovered."""
    replaced: float
    """Seconds until a new process computed with such weights."""
    examples_lost: int
    """Those that the job went past, and that are not in its weights."""
    examples_repeated: int


def assess(entries: Sequence[Entry], moment: float) -> Kill:
    """`entries` run from the job's start until it has recovered from a kill at `moment`."""
    before = [entry for entry in entries if entry.time <= moment]
    after = [entry for entry in entries if entry.time > moment]
    newest = max(before, key=lambda entry: entry.updates)
    advances = [newest]
    for entry in after:
        if entry.updates > advances[-1].updates:
            advances.append(entry)
    pause = max(b.time - a.time for a, b in itertools.pairwise(advances))

    old_pids = {entry.pid for entry in before}
    back = next(e for e in after if e.pid not in old_pids and e.updates > newest.updates)
    learned = advances[-1].halves_learned - newest.halves_learned
    lost = 2 * (advances[-1].updates - newest.updates) - learned
    passes = Counter(entry.half for entry in entries)
    earlier = Counter(entry.half for entry in before)
    repeated = sum(count - (earlier[half] or 1) for half, count in passes.items())
    return Kill(
        pause, back.time - moment, step_log.HALF_BATCH * lost, step_log.HALF_BATCH * repeated
    )


class Job:
    def __init__(self, process: subprocess.Popen[bytes], log: BinaryIO, output: Path) -> None:
        self._process, self._log, self._output = process, log, output
        self._entries: list[Entry] = []

    def kill_worker(self, chance: random.Random, rank: int) -> Kill:
        self._wait_until("start", self._workers)
        # Out of phase with checkpoints and timers.
        time.sleep(chance.uniform(0.5, 1))
        victim = self._wait_until("go on", self._workers)[rank]
        handle = os.pidfd_open(victim)
        try:
            if self._process.pid not in (parent_of(victim), parent_of(parent_of(victim))):
                raise BenchError(f"process {victim} is no longer the job's")
            moment = time.monotonic()
            signal.pidfd_send_signal(handle, signal.SIGKILL)
        finally:
            os.close(handle)
        self._wait_until("recover", lambda: [] if victim in (pids := self._workers()) else pids)
        return assess(sorted(self._entries), moment)

    def _workers(self) -> list[int]:
        """The pids of both, if they have shared the latest steps, and those are no replay."""
        recent = self._entries[-2 * SETTLED_STEPS :]
        halves = {entry.half: entry.pid for entry in recent}
        shares = Counter(halves.values())
        if len(shares) != 2 or min(shares.values()) < SETTLED_STEPS - 1:
            return []
        if min(e.updates for e in recent) <= max(
            (e.updates for e in self._entries[: -4 * SETTLED_STEPS]), default=0
        ):
            return []
        return sorted(shares, key=lambda pid: [e.half % 2 for e in recent if e.pid == pid])

    def _wait_until(self, what: str, find: Callable[[], list[int]]) -> list[int]:
        deadline = time.monotonic() + WAIT_SECONDS
        while True:
            self._entries += step_log.read_new(self._log)
            if found := find():
                return found
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise BenchError(f"{self._output.read_text()[-4000:]}the job did not {what}")
            time.sleep(LOOK_SECONDS)


@contextlib.contextmanager
def running_job(trainer: str, data: Path, folder: Path) -> Iterator[Job]:
    folder.mkdir()
    command = [*LAUNCHERS[trainer], *PROGRAM, trainer, str(data), str(folder)]
    with (
        (folder / "steps").open("w+b", buffering=0) as log,
        (folder / "output").open("wb") as output,
        subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        ) as process,
    ):
        try:
            yield Job(process, log, folder / "output")
        finally:
            process.terminate()


def describe(trainer: str, kills: Sequence[Kill]) -> None:
    print(f"  {trainer}, {len(kills)} kills")
    print(f"    pause    {summary([1000 * kill.pause for kill in kills], ',.0f')} ms")
    print(f"    replaced {summary([1000 * kill.replaced for kill in kills], ',.0f')} ms")
    print(f"    lost     {summary([kill.examples_lost for kill in kills], ',.0f')} examples")
    print(f"    repeated {summary([kill.examples_repeated for kill in kills], ',.0f')} examples")


def measure(context: Context) -> bool:
    kills: dict[str, list[Kill]] = {trainer: [] for trainer in LAUNCHERS}
    for number, trainer in itertools.product(range(context.rounds), LAUNCHERS):
        chance, folder = random.Random(number), context.scratch / f"{trainer}-{number}"
        with running_job(trainer, context.data.folder, folder) as job:
            for rank in range(1 if context.is_quick else KILLS_A_ROUND):
                kills[trainer].append(job.kill_worker(chance, rank))
    for trainer, theirs in kills.items():
        describe(trainer, theirs)

    ours = kills["holdfast"]
    pause = statistics.median(kill.pause for kill in ours)
    replaced = statistics.median(kill.replaced for kill in ours)
    verdicts = [
        verdict(f"a pause under {1000 * TARGET_PAUSE_SECONDS:g} ms", pause < TARGET_PAUSE_SECONDS),
        verdict(f"replaced within {TARGET_RETURN_SECONDS:g} s", replaced < TARGET_RETURN_SECONDS),
        verdict("no example lost", not any(kill.examples_lost for kill in ours)),
    ]
    return all(verdicts)
