"""What the benchmarks share: their data, running a command, and reporting figures."""

import statistics
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MNIST_JOB = ROOT / "bench" / "mnist.toml"
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
DEADLINE_SECONDS = 900


class BenchError(Exception):
    """A benchmark could not be run. The message is for the user."""


@dataclass(frozen=True)
class Split:
    """IDX files, plain or gzipped."""

    images: Path
    labels: Path


@dataclass(frozen=True)
class Mnist:
    folder: Path
    train: Split
    eval: Split

    @staticmethod
    def find(folder: Path) -> "Mnist":
        def file(name: str) -> Path:
            for path in (folder / f"{name}.gz", folder / name):
                if path.is_file():
                    return path.resolve()
            raise BenchError(f"{folder} has neither {name}.gz nor {name}")

        def split(prefix: str) -> Split:
            return Split(file(f"{prefix}-images-idx3-ubyte"), file(f"{prefix}-labels-idx1-ubyte"))

        return Mnist(folder.resolve(), split("train"), split("t10k"))


@dataclass(frozen=True)
class Context:
    data: Mnist
    rounds: int
    scratch: Path
    """An empty folder for this benchmark alone."""
    is_quick: bool
    """Whether to show only that it runs, where a benchmark has a short form."""
    table_rows: int | None = None
    """The smaller table of `freshness`, if the user has chosen it."""


@dataclass(frozen=True)
class Training:
    """What one run of any trainer achieved."""

    examples_per_second: float
    score: float


def run(command: Sequence[str | Path], deadline_seconds: float = DEADLINE_SECONDS) -> str:
    """Runs a command to its end and returns what it printed to its standard output."""
    text = " ".join(map(str, command))
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
    except OSError as error:
        raise BenchError(f"cannot start {command[0]}: {error.strerror}") from error
    with process:
        try:
            output, errors = process.communicate(timeout=deadline_seconds)
        except subprocess.TimeoutExpired as error:
            raise BenchError(f"{text} did not end in {deadline_seconds} s") from error
        finally:
            # Not SIGKILL: a launcher must get the chance to end its own children.
            process.terminate()
    if process.returncode != 0:
        raise BenchError(f"{output}{errors}{text} ended with status {process.returncode}")
    return output


def summary(samples: Sequence[float], style: str) -> str:
    """The median and the range, with each number in the format `style`."""
    median, low, high = statistics.median(samples), min(samples), max(samples)
    return f"median {median:{style}} ({low:{style}} to {high:{style}})"


def verdict(claim: str, met: bool) -> bool:
    print(f"  {claim}: {'met' if met else 'MISSED'}")
    return met
