"""MNIST with a worker killed half-way must give the bytes of a calm run."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench import holdfast
from bench.gpu.rig import Rig
from bench.harness import MNIST_JOB, ROOT, BenchError, Mnist, verdict

MOST_SECONDS = 45


def kill_a_worker(rig: Rig, job: subprocess.Popen[bytes], folder: Path, step: int) -> None:
    """Once the job has reached `step`, and the worker takes part."""
    deadline = time.monotonic() + rig.seconds_left(MOST_SECONDS)
    while job.poll() is None and time.monotonic() < deadline:
        # There is no status in the job's first moments.
        asked = subprocess.run(
            rig.command("holdfast", "status", folder, "--json"), capture_output=True, timeout=10
        )
        status = json.loads(asked.stdout) if asked.returncode == 0 else {}
        if status.get("state") == "running" and status["step"] >= step:
            for replica in status["replicas"]:
                if (replica["role"], replica["state"]) == ("worker", "running"):
                    os.kill(replica["pid"], signal.SIGKILL)
                    return
        time.sleep(0.02)
    raise BenchError("no worker could be killed")


def train_disturbed(rig: Rig, command: list[str | Path], folder: Path, step: int) -> None:
    log = folder.with_suffix(".log")
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as job:
        try:
            kill_a_worker(rig, job, folder, step)
            job.wait(rig.seconds_left(MOST_SECONDS))
        except (BenchError, subprocess.TimeoutExpired) as error:
            raise BenchError(f"{log.read_text()}{error}") from error
        finally:
            job.terminate()
    if job.returncode != 0:
        raise BenchError(f"{log.read_text()}the job ended with status {job.returncode}")


@contextmanager
def second_host(rig: Rig, folder: Path) -> Iterator[None]:
    """A worker that joins the job. NCCL shares a GPU with one that it takes for another host's."""
    command = rig.command("holdfast", "train", MNIST_JOB, "--role", "worker", "--model-dir", folder)
    command += rig.flags_for(job_settings())
    environment = {**os.environ, "NCCL_HOSTID": "second"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as worker:
        try:
            yield
        finally:
            worker.terminate()


def job_settings() -> list[str]:
    return [*holdfast.data_settings(Mnist.find(ROOT / "digits")), *holdfast.FAULT_SETTINGS]


def has_calm_bytes(name: str, folder: Path, calm: Path) -> bool:
    causes = [recovery["cause"] for recovery in holdfast.read_result(folder)["recoveries"]]
    is_same = holdfast.read_weights(folder) == holdfast.read_weights(calm)
    claim = f"with {name}, the same bytes after {causes}"
    return verdict(claim, is_same and "was killed by signal 9" in causes)


def check_recovery(rig: Rig, least_accuracy: float) -> bool:
    calm = rig.scratch / "calm"
    rig.run(rig.train_command(MNIST_JOB, calm, 1, 0, job_settings()), MOST_SECONDS)
    result = holdfast.read_result(calm)
    accuracy, step = result["eval"]["accuracy"], result["steps"] // 2
    claim = f"accuracy {accuracy:.4f}, target {least_accuracy}"
    verdicts = [verdict(claim, accuracy >= least_accuracy)]
    for name, servers in (("all-reduce", 0), ("a server", 1)):
        folder = rig.scratch / f"disturbed-{servers}"
        command = rig.train_command(MNIST_JOB, folder, 2, servers, job_settings())
        train_disturbed(rig, command, folder, step)
        verdicts.append(has_calm_bytes(name, folder, calm))

    folder = rig.scratch / "joined"
    workers = max(min(rig.gpus, 4) - 1, 1)
    command = rig.train_command(MNIST_JOB, folder, workers, 0, job_settings())
    with second_host(rig, folder):
        train_disturbed(rig, command, folder, step)
    verdicts.append(has_calm_bytes("a worker that joins", folder, calm))
    if rig.gpus:
        logs = "".join(log.read_text() for log in folder.glob("logs/worker-*.log"))
        verdicts.append(verdict("its blocks went over NCCL", "exchanges blocks over NCCL" in logs))
    return all(verdicts)
