"""Starts each peer on a job, in the environment that suits it."""

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.harness import Training, run
from bench.race import Contender
from bench.scored_jobs import WORKERS

# malloc keeps what is freed and asks for huge pages, so that no step faults its tensors in afresh.
MALLOC = "GLIBC_TUNABLES=" + ":".join(
    f"glibc.malloc.{setting}" for setting in ("mmap_max=0", f"trim_threshold={2**40}", "hugetlb=1")
)
# A network thread that wakes then waits its turn, and does not push a computing one off its core.
NO_PREEMPTION = ("chrt", "--batch", "0")
OWN_NETWORK = ("unshare", "--map-root-user", "--net")


def pytorch_program(ranks: int) -> list[str]:
    return [sys.executable, "-P", "-m", "bench.peers.torch_training", f"--ranks={ranks}"]


def tensorflow_python(module: str) -> list[str]:
    return [os.environ["HOLDFAST_TENSORFLOW_PYTHON"], "-P", "-m", f"bench.peers.{module}"]


def other_python(module: str) -> list[str]:
    """In the environment of this folder's requirements.txt."""
    return [os.environ["HOLDFAST_PEERS_PYTHON"], "-P", "-m", f"bench.peers.{module}"]


def last_training(output: str) -> Training:
    return Training(**json.loads(output.splitlines()[-1]))


@dataclass(frozen=True)
class Peers:
    job: Path
    arrays: Path

    @staticmethod
    def prepare(job: Path, data: Path, scratch: Path) -> "Peers":
        """Decodes the job's data once, for all of them."""
        arrays = scratch / f"{job.stem}.npz"
        run([*tensorflow_python("arrays"), job, data, arrays])
        return Peers(job, arrays)

    def ddp(self, steps: int, is_thrifty: bool = False) -> Contender:
        """A thrifty one has the usual malloc, which is slower and takes less memory."""
        launcher = [*(("env", "-u", "GLIBC_TUNABLES") if is_thrifty else ()), *NO_PREEMPTION]
        program = [*launcher, *OWN_NETWORK, *pytorch_program(WORKERS)]
        return self._contender("PyTorch DDP", program, steps)

    def one_process(self, steps: int) -> Contender:
        return self._contender("one PyTorch process", pytorch_program(1), steps)

    def compiled(self, steps: int) -> Contender:
        return self._contender("torch.compile", [*pytorch_program(1), "--compile"], steps)

    def jax(self, steps: int, has_long_steps: bool = False) -> list[Contender]:
        """With a call for each step and, unless a call's cost vanishes in one, for many."""
        program = other_python("jax_training")
        stepwise = self._contender("JAX", program, steps)
        scanned = self._contender("JAX with scan", [*program, "--scan"], steps)
        return [stepwise] if has_long_steps else [stepwise, scanned]

    def vowpal_wabbit(self, examples: int) -> Contender:
        """For the clicks. It makes one pass, with an update for each example."""
        program, folder = other_python("vowpal_wabbit"), self.arrays.parent
        run([*program, "write", self.arrays, folder])
        command: list[str | Path] = ["env", MALLOC, *program, "train", folder]
        return Contender("Vowpal Wabbit", lambda *_: last_training(run(command)), steps=examples)

    def tensorflow(self, steps: int) -> list[Contender]:
        """Both ways to use its parameter server."""
        modules = {"between-graph": "tf_between_graph", "ParameterServerStrategy": "tf_strategy"}
        # oneDNN's kernels are off by default on some processors where they are faster.
        launcher = ["env", "TF_ENABLE_ONEDNN_OPTS=1", *NO_PREEMPTION, *OWN_NETWORK]
        return [
            self._contender(
                f"TensorFlow {way}",
                [*launcher, *tensorflow_python(module)],
                steps,
                is_asynchronous=True,
            )
            for way, module in modules.items()
        ]

    def _contender(
        self, name: str, program: Sequence[str], steps: int, is_asynchronous: bool = False
    ) -> Contender:
        def train(folder: Path, steps: int) -> Training:
            options = [f"--steps={steps}", f"--scratch={folder}"]
            return last_training(run(["env", MALLOC, *program, self.job, self.arrays, *options]))

        return Contender(name, train, steps, is_asynchronous)
