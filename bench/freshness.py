"""The time from a new file to a changed answer, under 64 clients, with a table and ten times it."""

import asyncio
import contextlib
import itertools
import re
import shutil
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench import clicks, holdfast
from bench.harness import DEADLINE_SECONDS, ROOT, BenchError, Context, summary, verdict
from bench.serving import CLIENTS, PATIENCE_SECONDS, exchange, post
from bench.usage import memory_of

JOB = ROOT / "examples" / "live-clicks.toml"
ROWS, QUICK_ROWS = 10_000_000, 100_000
FIELDS = 26
SEGMENT_EXAMPLES = 4096
"""Their ids are spread evenly, so each changes a row of its own."""
BATCH = 1024
SETTINGS = (
    # One table, whose rows stay.
    'model.layers=[{type="embedding", input="ids", dim=8}, {type="flatten", name="flat"}, '
    '{type="concat", input=["flat", "counts"]}, {type="dense", units=32, activation="relu"}, '
    '{type="dense", units=1}]',
    "optimizer={type=rowwise_adagrad}",
    f"train.batch_size={BATCH}",
    "train.slices=2",
)
FILES_A_ROUND = 6
QUIET_SECONDS = 4
QUESTIONS, EXAMPLES_A_QUESTION = 256, 4
TARGET_SECONDS, TARGET_P99, TARGET_SLOWDOWN = 3, 2, 1.25


@dataclass
class Traffic:
    """What the clients see."""

    questions: Sequence[bytes]
    seconds: list[float] = field(default_factory=list)
    """Gets the time of each request. It is replaced from one phase to the next."""
    errors: Counter[str] = field(default_factory=Counter)
    answers: dict[tuple[int, int], bytes] = field(default_factory=dict)
    """By the model's step, and the question."""
    first_answers: dict[int, float] = field(default_factory=dict)
    """When each step first gave a question another answer than it had had."""
    last_answers: dict[int, bytes] = field(default_factory=dict)

    def note(self, question: int, head: bytes, body: bytes) -> None:
        if not (version := re.search(rb"Holdfast-Model-Version: step-(\d+)", head)):
            raise BenchError("an answer without a version")
        step = int(version[1])
        if self.answers.setdefault((step, question), body) != body:
            raise BenchError("two answers from one version")
        if self.last_answers.setdefault(question, body) != body:
            self.last_answers[question] = body
            self.first_answers.setdefault(step, time.monotonic())


@dataclass
class Figures:
    delays: list[float] = field(default_factory=list)
    usual: list[float] = field(default_factory=list)
    """The times of requests while no file comes."""
    busy: list[float] = field(default_factory=list)
    """Those between the arrival of a file and the answer that it changes."""
    memory: list[int] = field(default_factory=list)
    """The server's, after each round."""


async def client(port: int, first: int, traffic: Traffic) -> None:
    turns = itertools.count(first, 7)
    while True:
        try:
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            with contextlib.closing(writer):
                for turn in turns:
                    question, began = turn % len(traffic.questions), time.monotonic()
                    response = await exchange(reader, writer, traffic.questions[question])
                    traffic.seconds.append(time.monotonic() - began)
                    traffic.note(question, *response)
        except (OSError, EOFError, BenchError) as error:
            traffic.errors[repr(error)] += 1
            await asyncio.sleep(0.01)


@dataclass(frozen=True)
class Trial:
    """A followed job whose first segment fills the table, and its server."""

    folder: Path
    rows: int
    first_step: int
    segments: Sequence[bytes]
    questions: Sequence[bytes]

    @staticmethod
    def prepare(folder: Path, least_rows: int, files: int) -> "Trial":
        ids = -(-least_rows // FIELDS)
        later = f"--test-rows={files * SEGMENT_EXAMPLES}"
        options = ["--evenly", "--days=1", f"--rows={ids}", f"--ids={ids}", later]
        clicks.write_files(folder / "incoming", options)
        later_file = (folder / "incoming" / "test.tsv").rename(folder / "later.tsv")
        lines = later_file.read_text().splitlines(keepends=True)

        def parts(size: int, count: int) -> list[str]:
            return ["".join(lines[at * size : (at + 1) * size]) for at in range(count)]

        segments = [text.encode() for text in parts(SEGMENT_EXAMPLES, files)]
        questions = [
            post("/invocations", "text/tab-separated-values", text)
            for text in parts(EXAMPLES_A_QUESTION, QUESTIONS)
        ]
        return Trial(folder, ids * FIELDS, -(-ids // BATCH), segments, questions)

    @contextlib.contextmanager
    def started(self, *words: str | Path) -> Iterator[subprocess.Popen[bytes]]:
        with (
            self.log_of(str(words[0])).open("wb") as log,
            subprocess.Popen(
                [holdfast.PROGRAM, *words], stdin=subprocess.DEVNULL, stdout=log, stderr=log
            ) as process,
        ):
            try:
                yield process
            finally:
                process.terminate()

    def log_of(self, command: str) -> Path:
        return self.folder / f"{command}.txt"

    def failure(self, what: str) -> BenchError:
        return BenchError(
            self.log_of("train").read_text() + self.log_of("serve").read_text() + what
        )

    def run(self) -> tuple[Figures, Counter[str]]:
        out = self.folder / "out"
        settings = [f"--set={each}" for each in (f"data.train={self.folder}/incoming/", *SETTINGS)]
        with (
            self.started("train", JOB, "--model-dir", out, "--workers=1", *settings) as job,
            self.started("serve", out, "--follow", "--port=0") as server,
        ):
            deadline = time.monotonic() + DEADLINE_SECONDS
            while f"version step-{self.first_step}-" not in self.log_of("serve").read_text():
                has_ended = job.poll() is not None or server.poll() is not None
                if has_ended or time.monotonic() > deadline:
                    raise self.failure("the first segment was never served")
                time.sleep(0.1)
            port = re.findall(r"http://127.0.0.1:(\d+)", self.log_of("serve").read_text())[0]
            traffic = Traffic(self.questions)
            return asyncio.run(self.press(int(port), server.pid, traffic)), traffic.errors

    async def press(self, port: int, pid: int, traffic: Traffic) -> Figures:
        figures = Figures()
        clients = [asyncio.create_task(client(port, index, traffic)) for index in range(CLIENTS)]
        await asyncio.sleep(1)
        step = self.first_step
        for number, segment in enumerate(self.segments):
            if number % FILES_A_ROUND == 0:
                traffic.seconds = figures.usual
                await asyncio.sleep(QUIET_SECONDS)
                traffic.seconds = figures.busy
            step += SEGMENT_EXAMPLES // BATCH
            arrival = time.monotonic()
            (self.folder / "incoming" / f"later_{number:04}.tsv").write_bytes(segment)
            while step not in traffic.first_answers:
                if time.monotonic() > arrival + PATIENCE_SECONDS:
                    raise self.failure(f"no answer came from step {step}")
                await asyncio.sleep(0.02)
            figures.delays.append(traffic.first_answers[step] - arrival)
            if (number + 1) % FILES_A_ROUND == 0:
                # What follows an update, as in tidying and merging, is not usual either.
                await asyncio.sleep(1)
                figures.memory.append(memory_of(pid))
        for each in clients:
            each.cancel()
        await asyncio.gather(*clients, return_exceptions=True)
        return figures


def p99(seconds: Sequence[float]) -> float:
    return statistics.quantiles(seconds, n=100)[98]


def measure_table(context: Context, least_rows: int) -> tuple[float, bool]:
    """The median delay, and whether the targets for one table were met."""
    trial = Trial.prepare(context.scratch / "trial", least_rows, context.rounds * FILES_A_ROUND)
    figures, errors = trial.run()
    shutil.rmtree(trial.folder)
    usual, busy = p99(figures.usual), p99(figures.busy)
    print(
        f"  {trial.rows:,} rows, {len(figures.delays)} files of {SEGMENT_EXAMPLES:,} examples\n"
        f"    seconds to a changed answer: {summary(figures.delays, '.2f')}\n"
        f"    ms a request, 99th percentile: {1e3 * usual:.1f} as usual, {1e3 * busy:.1f} while "
        f"files come; longest {1e3 * max(figures.usual):.0f} and {1e3 * max(figures.busy):.0f}\n"
        f"    {len(figures.usual) + len(figures.busy):,} requests; the server holds "
        f"{figures.memory[0] / 1e6:,.0f} MB after the first round, and "
        f"{figures.memory[-1] / 1e6:,.0f} MB after the last"
    )
    for error, count in errors.most_common(3):
        print(f"    {count:,} times: {error}")
    verdicts = [
        verdict(f"target every file in {TARGET_SECONDS} s", max(figures.delays) <= TARGET_SECONDS),
        verdict("target no error", not errors),
        verdict(f"target at most {TARGET_P99} times the usual p99", busy <= TARGET_P99 * usual),
    ]
    return statistics.median(figures.delays), all(verdicts)


def measure(context: Context) -> bool:
    rows = context.table_rows or (QUICK_ROWS if context.is_quick else ROWS)
    small, is_small_met = measure_table(context, rows)
    large, is_large_met = measure_table(context, 10 * rows)
    claim = f"ten times the rows take {large / small:.2f} times as long, target {TARGET_SLOWDOWN}"
    return verdict(claim, large <= TARGET_SLOWDOWN * small) and is_small_met and is_large_met
