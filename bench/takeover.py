"""How soon another host leads when the master's is killed, in a folder and in a bucket."""

import contextlib
import json
import os
import random
import socket
import statistics
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from bench import holdfast
from bench.harness import BenchError, Context, summary, verdict

HOSTS = 3
PATIENCE_SECONDS = 120
TARGET_SECONDS = {"folder": 2, "bucket": 15}


def wait_for(what: str, condition: Callable[[], object]) -> float:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise BenchError(f"there never was {what}")
        time.sleep(0.01)
    return time.monotonic()


@contextlib.contextmanager
def started(
    command: list[str | Path], variables: dict[str, str], output: Path
) -> Iterator[subprocess.Popen[bytes]]:
    with (
        output.open("ab") as file,
        subprocess.Popen(command, env=os.environ | variables, stdout=file, stderr=file) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def local_bucket(scratch: Path) -> Iterator[dict[str, str]]:
    """Runs moto with the bucket `bench`, and gives the variables that lead to it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    endpoint = f"http://127.0.0.1:{port}"

    def make_bucket() -> bool:
        with contextlib.suppress(OSError):
            urllib.request.urlopen(urllib.request.Request(f"{endpoint}/bench", method="PUT"))
            return True
        return False

    with started([os.environ["HOLDFAST_MOTO"], f"-p{port}"], {}, scratch / "moto.txt"):
        wait_for("an S3 server", make_bucket)
        keys = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "bench")
        yield keys | {"AWS_ENDPOINT_URL_S3": endpoint, "AWS_REGION": "us-east-1"}


def kill_chief(
    context: Context, model_dir: str, variables: dict[str, str], output: Path
) -> tuple[float, float]:
    """Seconds until a new master has a worker, and until that has seen training go on."""
    settings = [*holdfast.FAULT_SETTINGS, "train.epochs=100000", "checkpoint.every_steps=1000000"]
    command = holdfast.train_command(context.data, model_dir, settings)

    def status() -> dict[str, Any]:
        ask = [str(holdfast.PROGRAM), "status", model_dir, "--json"]
        done = subprocess.run(ask, env=os.environ | variables, capture_output=True, check=False)
        return json.loads(done.stdout) if done.returncode == 0 else {}

    def has_new_master() -> bool:
        replicas = status().get("replicas", [])
        return len(replicas) > 1 and replicas[0]["host"] != "127.0.0.1"

    with contextlib.ExitStack() as stack:
        tasks = []
        for rank in range(HOSTS):
            place = {"RANK": str(rank), "WORLD_SIZE": str(HOSTS), "MASTER_ADDR": "127.0.0.1"}
            place["HOLDFAST_HOST"] = f"127.0.0.{rank + 1}"
            tasks.append(stack.enter_context(started(command, variables | place, output)))
        wait_for("a second copy", lambda: status().get("copies") == 2)
        # Until the lease has counted every host, and out of phase with its renewals.
        time.sleep(random.uniform(3, 5.5))
        tasks[0].kill()
        killed = time.monotonic()
        wait_for("a takeover", lambda: "taking over" in output.read_text())
        leads = wait_for("a new master", has_new_master)
        trains = wait_for("a recovery", lambda: "it moved to" in output.read_text())
    if "went back" in output.read_text():
        raise BenchError(f"{output.read_text()}steps were replayed")
    return leads - killed, trains - killed


def judge(context: Context, kind: str, root: str, variables: dict[str, str]) -> bool:
    kills = [
        kill_chief(context, f"{root}/{turn}", variables, context.scratch / f"{kind}-{turn}.txt")
        for turn in range(context.rounds)
    ]
    leads, trains = zip(*kills, strict=True)
    print(f"  {kind}: leads after {summary(leads, '.2f')} s")
    print(f"  {kind}: trains again after {summary(trains, '.2f')} s")
    target = TARGET_SECONDS[kind]
    return verdict(f"  target under {target} s", statistics.median(leads) < target)


def measure(context: Context) -> bool:
    in_folder = judge(context, "folder", str(context.scratch), {})
    with local_bucket(context.scratch) as variables:
        return judge(context, "bucket", "s3://bench", variables) and in_folder
