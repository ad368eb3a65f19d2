"""MNIST with a worker killed half-way must give the bytes of a calm run."""

import json
import os
import signal
import subprocess
import time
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


def check_recovery(rig: Rig, least_accuracy: float) -> bool:
    settings = [*holdfast.data_settings(Mnist.find(ROOT / "digits")), *holdfast.FAULT_SETTINGS]
    calm = rig.scratch / "calm"
    rig.run(rig.train_command(MNIST_JOB, calm, 1, 1, settings), MOST_SECONDS)
    result = holdfast.read_result(calm)
    accuracy = result["eval"]["accuracy"]
    claim = f"accuracy {accuracy:.4f}, target {least_accuracy}"
    verdicts = [verdict(claim, accuracy >= least_accuracy)]
    for strategy, servers in (("a server", 1), ("all-reduce", 0)):
        folder = rig.scratch / f"disturbed-{servers}"
        command = rig.train_command(MNIST_JOB, folder, 2, servers, settings)
        train_disturbed(rig, command, folder, result["steps"] // 3)
        causes = [recovery["cause"] for recovery in holdfast.read_result(folder)["recoveries"]]
        is_same = holdfast.read_weights(folder) == holdfast.read_weights(calm)
        claim = f"with {strategy}, the same bytes after {causes}"
        verdicts.append(verdict(claim, is_same and "was killed by signal 9" in causes))
    return all(verdicts)
