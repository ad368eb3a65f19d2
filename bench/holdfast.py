"""Runs build/holdfast as a user would, and reads what it leaves in the model directory."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from bench.harness import MNIST_JOB, ROOT, BenchError, Mnist, Training, run
from bench.race import Contender

PROGRAM = ROOT / "build" / "holdfast"
FAULT_SETTINGS = ("train.batch_size=128", "train.slices=4", "checkpoint.every_steps=500")
"""What the fault benchmarks change in the job, so that a survivor has several slices to take."""


def train_command(
    data: Mnist, model_dir: Path | str, settings: Sequence[str] = ()
) -> list[str | Path]:
    return job_command("train", data, model_dir, settings)


def data_settings(data: Mnist) -> list[str]:
    return [
        f"data.train.image={data.train.images}",
        f"data.train.label={data.train.labels}",
        f"data.eval.image={data.eval.images}",
        f"data.eval.label={data.eval.labels}",
    ]


def job_command(
    verb: str, data: Mnist, model_dir: Path | str, settings: Sequence[str]
) -> list[str | Path]:
    command: list[str | Path] = [PROGRAM, verb, MNIST_JOB]
    command += ["--model-dir", model_dir]
    for setting in (*data_settings(data), *settings):
        command += ["--set", setting]
    return command


def read_result(model_dir: Path) -> dict[str, Any]:
    """result.json of a job that must have finished."""
    result: dict[str, Any] = json.loads((model_dir / "result.json").read_text())
    if result["status"] != "finished":
        raise BenchError(f"the job in {model_dir} is {result['status']}: {result.get('error')}")
    return result


def contender(
    name: str,
    command: Callable[[Path], Sequence[str | Path]],
    metric: str,
    steps: int,
    counts_start: bool = False,
) -> Contender:
    """`command` trains in the model directory that it is given, and saves once half way.

    The clock starts at the first step or, if it `counts_start`, before the shuffle buffers fill.
    """

    def train(model_dir: Path, steps: int) -> Training:
        length = ["--set", f"train.max_steps={steps}"]
        run([*command(model_dir), *length, "--set", f"checkpoint.every_steps={steps // 2 + 1}"])
        result = read_result(model_dir)
        if result["steps"] != steps:
            raise BenchError(f"{name} ended after {result['steps']:,} of {steps:,} steps")
        seconds = result["examples"] / result["examples_per_second"]
        if counts_start:
            seconds += time_of_event(model_dir, "first_step") - time_of_event(model_dir, "joined")
        return Training(result["examples"] / seconds, result["eval"][metric])

    return Contender(name, train, steps)


def read_weights(model_dir: Path) -> bytes:
    return (model_dir / "export" / "model.safetensors").read_bytes()


def time_of_event(model_dir: Path, name: str) -> float:
    """When the first event called `name` happened, in Unix seconds."""
    events = model_dir / "events.jsonl"
    for event in map(json.loads, events.read_text().splitlines()):
        if event["event"] == name:
            return float(event["time"])
    raise BenchError(f"{events} has no {name} event")
