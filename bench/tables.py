"""The memory, the steps and the checkpoints of a table of 50 million rows on two servers."""

import contextlib
import itertools
import json
import shutil
import signal
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

from bench import clicks, holdfast
from bench.harness import BenchError, Context, summary, verdict
from bench.usage import memory_of
from bench.watched_job import WatchedJob, watched_job

LARGE_ROWS, SMALL_ROWS = 50_000_000, 5_000_000
FIELDS = 26
ROW_BYTES = 2 * 16 * 4
"""Sixteen floats, and Adagrad's accumulator for each."""
EXAMPLES = -(-LARGE_ROWS // FIELDS)
"""Enough to hold every id of the large table once. The small one's file is as long."""
SERVERS = 2
STEPS_IN_ROUND = 200
LOOK_SECONDS = 0.02
NEEDED_DISK_BYTES = 25 * 10**9
TARGET_MEMORY, TARGET_BALANCE, TARGET_SLOWDOWN = 1.3, 1.05, 1.5
SETTINGS = ["--set=train.epochs=1000", "--set=checkpoint.every_seconds=100000"]


@dataclass(frozen=True)
class Table:
    """The job that makes a table of some size."""

    rows: int
    model_dir: Path
    command: list[str | Path]

    @staticmethod
    def prepare(folder: Path, least_rows: int) -> "Table":
        ids = -(-least_rows // FIELDS)
        options = ["--evenly", "--days=1", f"--rows={EXAMPLES}", f"--ids={ids}"]
        files = clicks.write_files(folder / "data", options)
        command = clicks.train_command(folder / "job", SERVERS, [*files, *SETTINGS])
        return Table(ids * FIELDS, folder / "job", command)


def rows_in(job: WatchedJob) -> int:
    return sum(each["rows"] for each in job.status["replicas"] if each["role"] == "ps")


def advance(job: WatchedJob, steps: int) -> tuple[int, float]:
    """Returns the step that the status then shows, and when it began to."""
    wanted = job.status["step"] + steps
    moment = job.watch_until(f"step {wanted}", lambda: job.status["step"] >= wanted)
    return job.status["step"], moment


def time_steps(job: WatchedJob, table: Table, rounds: int) -> float:
    """Fills the table, and returns the median milliseconds of a step from then on."""
    job.watch_until(f"{table.rows:,} rows", lambda: rows_in(job) >= table.rows)
    marks = [advance(job, STEPS_IN_ROUND) for _ in range(rounds + 1)]
    times = [1000 * (to[1] - at[1]) / (to[0] - at[0]) for at, to in itertools.pairwise(marks)]
    if rows_in(job) != table.rows:
        raise BenchError(f"the table has {rows_in(job):,} rows, and not {table.rows:,}")
    print(f"  {table.rows:,} rows: a step takes {summary(times, '.2f')} ms")
    return statistics.median(times)


def report_memory(job: WatchedJob, table: Table, measure: str, when: str) -> list[int]:
    sizes = [memory_of(pid, measure) for pid in job.pids("ps")]
    shown = " and ".join(f"{size / 1e9:.3f}" for size in sizes)
    ratio = sum(sizes) / (table.rows * ROW_BYTES)
    print(f"  the servers hold {shown} GB {when}: {ratio:.2f} times the rows and their state")
    return sizes


def checkpoint(job: WatchedJob, table: Table, kind: str) -> None:
    folder = table.model_dir / "checkpoints"
    old_files = set(folder.rglob("*"))
    before, step, asked = job.status["checkpoint"], job.status["step"], time.monotonic()
    job.process.send_signal(signal.SIGUSR1)
    seconds = job.watch_until("a checkpoint", lambda: job.status["checkpoint"] > before) - asked
    size = sum(file.stat().st_size for file in set(folder.rglob("*")) - old_files)
    print(
        f"  {kind} checkpoint, {job.status['checkpoint'] - before:,} steps after the last: "
        f"{size / 1e9:.2f} GB in {seconds:.1f} s, beside {job.status['step'] - step:,} steps"
    )


def finish(table: Table, step: int) -> None:
    """Resumes the stopped job for a few steps, and watches it evaluate and export."""
    peaks = {"master": 0, "worker": 0}
    command = [*table.command, f"--set=train.max_steps={step + 10}"]
    (table.model_dir / "control" / "status.json").unlink()
    began = time.monotonic()
    with watched_job(command, table.model_dir, LOOK_SECONDS) as job:

        def note_peaks() -> bool:
            for role in peaks:
                for pid in job.pids(role):
                    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                        peaks[role] = max(peaks[role], memory_of(pid, "VmHWM"))
            return job.process.poll() is not None

        resumed = job.watch_until("a further step", lambda: job.status["step"] > step)
        ended = job.watch_until("its end", note_peaks)
        job.finish()
    holdfast.read_result(table.model_dir)
    size = (table.model_dir / "export" / "model.safetensors").stat().st_size
    print(f"  resuming takes {resumed - began:.1f} s")
    print(f"  saving, evaluating and exporting {size / 1e9:.2f} GB take {ended - resumed:.1f} s")
    for role, peak in peaks.items():
        print(f"    a {role} holds at most {peak / 1e6:.0f} MB")


def measure(context: Context) -> bool:
    if shutil.disk_usage(context.scratch).free < NEEDED_DISK_BYTES:
        raise BenchError(f"{context.scratch} needs {NEEDED_DISK_BYTES / 1e9:.0f} GB of room")
    small = Table.prepare(context.scratch / "small", SMALL_ROWS)
    with watched_job(small.command, small.model_dir, LOOK_SECONDS) as job:
        small_step = time_steps(job, small, context.rounds)
    shutil.rmtree(context.scratch / "small")

    large = Table.prepare(context.scratch / "large", LARGE_ROWS)
    with watched_job(large.command, large.model_dir, LOOK_SECONDS) as job:
        slowdown = time_steps(job, large, context.rounds) / small_step
        sizes = report_memory(job, large, "VmRSS", "in training")
        checkpoint(job, large, "a full")
        checkpoint(job, large, "an incremental")
        report_memory(job, large, "VmHWM", "at their peaks")
    finish(large, json.loads((large.model_dir / "result.json").read_text())["steps"])

    claims = {
        "memory over the rows and state": (sum(sizes) / (large.rows * ROW_BYTES), TARGET_MEMORY),
        "the larger server over the smaller": (max(sizes) / min(sizes), TARGET_BALANCE),
        "a step over the small table's": (slowdown, TARGET_SLOWDOWN),
    }
    verdicts = [
        verdict(f"{what}: {ratio:.3f}, target at most {target}", ratio <= target)
        for what, (ratio, target) in claims.items()
    ]
    return all(verdicts)
