"""A local job that a benchmark watches while it runs."""

import contextlib
import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from bench.harness import DEADLINE_SECONDS, BenchError
from bench.usage import parent_of
from bench.weights_watch import WeightsWatch

LOOK_SECONDS = 0.001
STATUS_SECONDS = 0.01


class WatchedJob:
    def __init__(
        self, process: subprocess.Popen[bytes], model_dir: Path, output: Path, look_seconds: float
    ) -> None:
        self.process = process
        self.weights = WeightsWatch()
        self.status: dict[str, Any] = {"step": 0, "checkpoint": 0, "copies": 0, "replicas": []}
        self._status_file = model_dir / "control" / "status.json"
        self._output = output
        self._look_seconds = look_seconds
        self._status_due = 0.0

    def pids(self, role: str) -> list[int]:
        replicas = self.status["replicas"]
        return [each["pid"] for each in replicas if each["role"] == role and each["pid"] > 0]

    def watch_until(self, what: str, condition: Callable[[], object]) -> float:
        """Returns when `condition` was first seen to hold."""
        deadline = time.monotonic() + DEADLINE_SECONDS
        while not condition():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise BenchError(f"{self._output.read_text()}the job never got to {what}")
            time.sleep(self._look_seconds)
            self._look()
        return time.monotonic()

    def watch_for(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self.watch_until(f"run for another {seconds:.2f} s", lambda: time.monotonic() >= end)

    def kill(self, pid: int) -> float:
        """Kills one of the job's replicas, and returns when."""
        handle = os.pidfd_open(pid)
        try:
            # Under mpirun its supervisor is in between.
            if self.process.pid not in (parent_of(pid), parent_of(parent_of(pid))):
                raise BenchError(f"process {pid} is no longer the job's")
            moment = time.monotonic()
            signal.pidfd_send_signal(handle, signal.SIGKILL)
            return moment
        finally:
            os.close(handle)

    def finish(self) -> None:
        self.watch_until("its end", lambda: self.process.poll() is not None)
        if self.process.returncode != 0:
            raise BenchError(f"{self._output.read_text()}status {self.process.returncode}")

    def _look(self) -> None:
        self.weights.look()
        if time.monotonic() < self._status_due:
            return
        self._status_due = time.monotonic() + STATUS_SECONDS
        with contextlib.suppress(FileNotFoundError):
            status = json.loads(self._status_file.read_text())
            if status != self.status:
                self.status = status
                self.weights.follow(self.pids("ps"))


@contextlib.contextmanager
def watched_job(
    command: Sequence[str | Path], model_dir: Path, look_seconds: float = LOOK_SECONDS
) -> Iterator[WatchedJob]:
    """Starts the job, and stops it on the way out if it still runs."""
    output = model_dir.with_suffix(".txt")
    with (
        output.open("wb") as file,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file) as process,
    ):
        job = WatchedJob(process, model_dir, output, look_seconds)
        try:
            yield job
        finally:
            process.terminate()
            job.weights.close()
