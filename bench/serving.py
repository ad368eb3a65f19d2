"""64 clients ask one server to classify images for a minute."""

import asyncio
import contextlib
import gzip
import json
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench import holdfast
from bench.harness import BenchError, Context, run, verdict
from bench.soak.footprints import Footprints

CLIENTS = 64
SECONDS = 60
PATIENCE_SECONDS = 30
REQUESTS_A_CONNECTION = 100
IDX_HEADER_BYTES = 16
PIXELS = 28 * 28
SIZES = (1, 1, 1, 2, 4, 16)


@dataclass
class Question:
    message: bytes
    examples: int
    answer: bytes = b""
    """What the server said when it had nothing else to do."""


@dataclass
class Tally:
    seconds: list[float] = field(default_factory=list)
    examples: int = 0
    errors: Counter[str] = field(default_factory=Counter)


def post(path: str, content_type: str, body: str) -> bytes:
    head = f"Host: localhost\r\nContent-Type: {content_type}\r\nContent-Length: {len(body)}"
    return f"POST {path} HTTP/1.1\r\n{head}\r\n\r\n{body}".encode()


def read_images(images: Path, count: int) -> list[list[int]]:
    with gzip.open(images) if images.suffix == ".gz" else images.open("rb") as file:
        file.read(IDX_HEADER_BYTES)
        return [list(file.read(PIXELS)) for _ in range(count)]


@contextlib.contextmanager
def listening(command: Sequence[str | Path]) -> Iterator[tuple["subprocess.Popen[str]", int]]:
    """Runs a server, and gives it with the port that it has printed."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            lines = (line for line in server.stdout or () if line.startswith("listening at"))
            if (line := next(lines, None)) is None:
                raise BenchError(f"{' '.join(map(str, command))} did not start")
            yield server, int(line.rpartition(":")[2])
        finally:
            server.terminate()
            server.wait(PATIENCE_SECONDS)


def make_questions(images: Path) -> list[Question]:
    """Each size in each format."""
    pictures = iter(read_images(images, sum(SIZES)))
    batches = [[next(pictures) for _ in range(size)] for size in SIZES]
    questions = []
    for batch in batches:
        instances = [{"image": pixels} for pixels in batch]
        messages = (
            post("/v1/models/m:predict", "application/json", json.dumps({"instances": instances})),
            post("/invocations", "application/jsonlines", "\n".join(map(json.dumps, instances))),
            post("/invocations", "text/csv", "\n".join(",".join(map(str, row)) for row in batch)),
        )
        questions += [Question(message, len(batch)) for message in messages]
    return questions


async def exchange(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, message: bytes
) -> tuple[bytes, bytes]:
    """The head and the body of the response."""
    async with asyncio.timeout(PATIENCE_SECONDS):
        writer.write(message)
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(head.split(b"Content-Length: ")[1].split()[0]))
    if not head.startswith(b"HTTP/1.1 200"):
        raise BenchError(body.decode())
    return head, body


async def ask(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, message: bytes) -> bytes:
    return (await exchange(reader, writer, message))[1]


async def client(port: int, questions: list[Question], turn: int, end: float, tally: Tally) -> None:
    while time.monotonic() < end:
        try:
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            try:
                for _ in range(REQUESTS_A_CONNECTION):
                    if (began := time.monotonic()) >= end:
                        break
                    turn += 1
                    question = questions[turn % len(questions)]
                    if await ask(reader, writer, question.message) != question.answer:
                        raise BenchError("another answer than the first")
                    tally.seconds.append(time.monotonic() - began)
                    tally.examples += question.examples
            finally:
                writer.close()
        except (OSError, EOFError, BenchError) as error:
            tally.errors[repr(error)] += 1


async def press(port: int, pid: int, questions: list[Question], footprints: Footprints) -> Tally:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    for question in questions:
        question.answer = await ask(reader, writer, question.message)
    writer.close()

    tally = Tally()
    end = time.monotonic() + SECONDS
    async with asyncio.TaskGroup() as clients:
        for index in range(CLIENTS):
            clients.create_task(client(port, questions, index, end, tally))
        while time.monotonic() < end:
            footprints.sample("server", pid)
            await asyncio.sleep(0.5)
    return tally


def measure(context: Context) -> bool:
    model_dir = context.scratch / "model"
    run(holdfast.train_command(context.data, model_dir, ["train.epochs=1"]))
    questions = make_questions(context.data.eval.images)
    footprints = Footprints()
    with listening([holdfast.PROGRAM, "serve", model_dir, "--port", "0"]) as (server, port):
        tally = asyncio.run(press(port, server.pid, questions, footprints))

    for error, count in tally.errors.most_common(3):
        print(f"  {count:,} times: {error}")
    if len(tally.seconds) < CLIENTS:
        raise BenchError("hardly a request was answered")
    percentiles = statistics.quantiles(tally.seconds, n=100)
    print(
        f"  {len(tally.seconds):,} requests: {len(tally.seconds) / SECONDS:,.0f} a second, "
        f"with {tally.examples / SECONDS:,.0f} examples\n"
        f"  ms a request: median {1e3 * percentiles[49]:.1f}, "
        f"99th percentile {1e3 * percentiles[98]:.1f}, longest {1e3 * max(tally.seconds):.1f}"
    )
    memory, is_level = footprints.compare("server")
    print(f"  {memory}")
    is_faultless = verdict("target no error", not tally.errors and server.returncode == 0)
    return verdict("target level memory", is_level) and is_faultless
