"""Runs the product's programs where they can find no cloud but the test's own servers."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from loopback import TIMEOUT

BUILD = Path(os.environ.get("HOLDFAST_BUILD", Path(__file__).parents[2] / "build"))

Found = TypeVar("Found")


class TransientError(Exception):
    pass


class InputError(Exception):
    pass


def eventually(look: Callable[[], Found | None]) -> Found:
    deadline = time.monotonic() + TIMEOUT
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


class Driver:
    """`driver("verb", arguments...)` makes a call of driver.cc."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process

    def send(self, *call: object) -> None:
        print(json.dumps(call, default=str), file=self.process.stdin, flush=True)

    def receive(self) -> Any:
        assert self.process.stdout
        reply = json.loads(self.process.stdout.readline())
        if "input_error" in reply:
            raise InputError(reply["input_error"])
        if "error" in reply:
            raise TransientError(reply["error"])
        return reply["value"]

    def __call__(self, *call: object) -> Any:
        self.send(*call)
        return self.receive()


class Host:
    """Nothing is inherited. Every endpoint that a test does not name is `nowhere`, on loopback."""

    def __init__(self, home: Path, nowhere: str) -> None:
        self.home = home
        self.processes: list[subprocess.Popen[str]] = []
        self.variables = {
            "PATH": os.defpath,
            "HOME": str(home),
            "HOLDFAST_HOST": "127.0.0.1",
            "AWS_ENDPOINT_URL": f"http://{nowhere}",
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": f"http://{nowhere}",
            "AWS_EC2_METADATA_DISABLED": "true",
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE": f"http://{nowhere}",
            "GCE_METADATA_HOST": nowhere,
            "NO_GCE_CHECK": "true",
            "https_proxy": f"http://{nowhere}",
        }

    def start(self, program: str, *arguments: str, **variables: str) -> subprocess.Popen[str]:
        return self.start_under([], program, *arguments, **variables)

    def start_under(
        self, prefix: Sequence[str], program: str, *arguments: str, **variables: str
    ) -> subprocess.Popen[str]:
        process = subprocess.Popen(
            [*prefix, BUILD / program, *arguments],
            cwd=self.home,
            env=self.variables | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.processes.append(process)
        return process

    def driver(self, model_dir: str = "", **variables: str) -> Driver:
        return Driver(self.start("tests/buckets/bucket_driver", model_dir, **variables))

    def write(self, name: str, text: str) -> str:
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return str(path)

    def close(self) -> None:
        for process in self.processes:
            process.kill()
            if process.returncode is None:
                print(process.communicate(timeout=TIMEOUT)[0])


def output_of(process: subprocess.Popen[str], status: int = 0) -> str:
    """Waits for its end, leaving its input open until then."""
    process.wait(TIMEOUT)
    output = process.communicate(timeout=TIMEOUT)[0]
    assert process.returncode == status, output
    return output
