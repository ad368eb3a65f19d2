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


def check_team(rig: Rig, settings: list[str], steps: int, least_accuracy: float) -> bool:
    """NCCL's sums are exempt from equal bytes, so the accuracy must do."""
    folder = rig.scratch / "team"
    workers = 4 if rig.gpus >= 4 else 2
    command = rig.train_command(MNIST_JOB, folder, workers, 1, [*settings, "cluster.transport=tcp"])
    train_disturbed(rig, command, folder, 2 * steps // 3)
    accuracy = holdfast.read_result(folder)["eval"]["accuracy"]
    log = (folder / "logs/worker-0.log").read_text()
    claim = f"a team of {workers} forms, and reaches {accuracy:.4f} though one is killed"
    return verdict(claim, "in a team of" in log and accuracy >= least_accuracy)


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
    if rig.gpus > 1:
        verdicts.append(check_team(rig, settings, result["steps"], least_accuracy))
    return all(verdicts)
