"""The machine under test, and how the bundle's programs are run on it."""

import importlib.util
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.harness import ROOT, BenchError, run


def library_path() -> str:
    """The bundle's libraries, and then NVIDIA's: PyTorch's wheels bring cuDNN and NCCL."""
    folders = [ROOT / "lib"]
    if wheels := importlib.util.find_spec("nvidia"):
        for root in wheels.submodule_search_locations or []:
            folders += sorted(Path(root).glob("*/lib"))
    folders.append(Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "lib64"))
    return ":".join(filter(None, [*map(str, folders), os.environ.get("LD_LIBRARY_PATH")]))


@dataclass(frozen=True)
class Rig:
    gpus: int
    """0 in a rehearsal."""
    scratch: Path
    deadline: float
    """Of the whole check, by `time.monotonic`."""

    @property
    def device(self) -> str:
        return "cuda" if self.gpus else "cpu"

    def seconds_left(self, most: float) -> float:
        """One check that hangs must leave the others some time."""
        left = self.deadline - time.monotonic()
        if left < 1:
            raise BenchError("there is no time left")
        return round(min(most, left))

    def variables(self) -> list[str]:
        variables = [f"LD_LIBRARY_PATH={library_path()}", "HOLDFAST_HOST=127.0.0.1"]
        if self.gpus:
            variables += [f"HOLDFAST_TEST_GPUS={self.gpus}", "NCCL_SOCKET_IFNAME=lo"]
            variables.append("NCCL_IB_DISABLE=1")
        return variables

    def command(self, program: str, *arguments: str | Path) -> list[str | Path]:
        return ["env", *self.variables(), ROOT / "bin" / program, *arguments]

    def train_command(
        self, job: Path, folder: Path, workers: int, servers: int, settings: Sequence[str]
    ) -> list[str | Path]:
        command = self.command("holdfast", "train", job, "--model-dir", folder)
        command += ["--workers", str(workers), "--ps", str(servers)]
        return [*command, *self.flags_for(settings)]

    def flags_for(self, settings: Sequence[str]) -> list[str]:
        return [f"--set={setting}" for setting in (f"train.device={self.device}", *settings)]

    def run(self, command: Sequence[str | Path], most_seconds: float) -> str:
        return run(command, self.seconds_left(most_seconds))
