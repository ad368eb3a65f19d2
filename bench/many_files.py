"""From the command to the first step on 600 TFRecord files, and to a refusal."""

import os
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from bench import holdfast, number_records
from bench.harness import DEADLINE_SECONDS, BenchError, Context, summary, verdict

FILES = 600
BYTES = 10**10
STEPS = 200
FIRST_STEP_SECONDS = 2.0
REFUSAL_SECONDS = 1.0
LEVEL = 1.25
"""How much more time or memory ten times the data may take."""
SLACK_SECONDS = 0.05


@dataclass(frozen=True)
class Ending:
    status: int
    began: float
    seconds: float
    megabytes: float
    """The most memory that any one of its processes held."""
    output: str


def run_to_end(command: list[str | Path], log: Path) -> Ending:
    began = time.time()
    with log.open("w") as output:
        process = subprocess.Popen(
            ["timeout", str(DEADLINE_SECONDS), *command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    seconds = time.time() - began
    return Ending(process.returncode, began, seconds, usage.ru_maxrss / 1024, log.read_text())


def link_files(original: Path, folder: Path, count: int) -> Path:
    """Hard links stand for copies, so the data takes no room and is read from memory."""
    folder.mkdir()
    for index in range(count):
        (folder / f"part-{index:05}.tfrecord").hardlink_to(original)
    print(f"  {count} files, {count * original.stat().st_size / 1e9:.1f} GB")
    return number_records.write_job(folder.with_suffix(".toml"), folder)


def measure_start(job: Path, context: Context) -> tuple[float, float]:
    """The medians of the seconds to the first step, and of the megabytes."""
    seconds, megabytes = [], []
    for index in range(context.rounds):
        model_dir = context.scratch / f"{job.stem}-{index}"
        command: list[str | Path] = [holdfast.PROGRAM, "train", job, "--model-dir", model_dir]
        ending = run_to_end(
            [*command, "--set", f"train.max_steps={STEPS}"], context.scratch / "log"
        )
        if ending.status != 0:
            raise BenchError(f"{ending.output}{job} ended with status {ending.status}")
        seconds.append(holdfast.time_of_event(model_dir, "first_step") - ending.began)
        megabytes.append(ending.megabytes)
    print(f"    seconds to the first step: {summary(seconds, '.3f')}")
    print(f"    MiB of the largest process in {STEPS} steps: {summary(megabytes, '.0f')}")
    return statistics.median(seconds), statistics.median(megabytes)


def measure_refusal(job: Path, context: Context) -> float:
    absent = context.scratch / "no-such.tfrecord"
    command: list[str | Path] = [holdfast.PROGRAM, "train", job, "--set", f"data.eval={absent}"]
    command += ["--model-dir", context.scratch / "refused"]
    endings = [run_to_end(command, context.scratch / "log") for _ in range(context.rounds)]
    for ending in endings:
        if ending.status != 2 or absent.name not in ending.output:
            raise BenchError(f"{ending.output}a missing evaluation file was not refused")
    seconds = [ending.seconds for ending in endings]
    print(f"    seconds to refuse a missing evaluation file: {summary(seconds, '.3f')}")
    return statistics.median(seconds)


def measure(context: Context) -> bool:
    original = context.scratch / "original.tfrecord"
    number_records.write(original, 1)
    number_records.write(original, BYTES // FILES // original.stat().st_size + 1)
    small = link_files(original, context.scratch / "tenth", FILES // 10)
    small_seconds, small_megabytes = measure_start(small, context)
    large = link_files(original, context.scratch / "whole", FILES)
    seconds, megabytes = measure_start(large, context)
    refusal = measure_refusal(large, context)
    return all(
        [
            verdict(f"first step within {FIRST_STEP_SECONDS:g} s", seconds < FIRST_STEP_SECONDS),
            verdict("time level", seconds < LEVEL * small_seconds + SLACK_SECONDS),
            verdict("memory level", megabytes < LEVEL * small_megabytes),
            verdict(f"refusal within {REFUSAL_SECONDS:g} s", refusal < REFUSAL_SECONDS),
        ]
    )
