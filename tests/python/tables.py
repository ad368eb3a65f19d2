"""Models that show what Holdfast reads of a table, and the command's answers."""

from __future__ import annotations

import contextlib
import http.client
import json
import os
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import holdfast
import pytest
from holdfast import _native
from shop import command


def shared_data(name: str) -> Path:
    folder = Path(os.environ.get("HOLDFAST_SHARED", "/nonexistent"), "data", name)
    if not folder.is_dir():
        pytest.skip(f"needs $HOLDFAST_SHARED/data/{name}")
    return folder


def echo_model(folder: Path, columns: list[str]) -> Path:
    """Its predictions for any table repeat these columns, as c0, c1 and so on."""
    features: dict[str, Any] = {
        f"c{place}": {"type": "passthrough", "from": name} for place, name in enumerate(columns)
    }
    features |= {"y": {"type": "number"}, "x": {"type": "id", "from": columns[0]}}
    layers = [{"type": "linear", "input": "x"}]
    model = {"layers": layers, "loss": {"type": "mean_squared_error", "target": "y"}}
    job = {"features": features, "model": model, "train": {"max_steps": 1}}
    holdfast.train(job, folder, {"y": [0.0], columns[0]: ["a"]})
    return folder


def predictions(model: Path, data: Path) -> list[dict[str, Any]]:
    done = command("predict", model, "--data", data)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


@contextlib.contextmanager
def serving(model: Path) -> Iterator[Callable[[bytes, str], tuple[int, Any]]]:
    """Gives a function that posts a body of some type, and returns the status and the answer."""
    words = [_native.COMMAND, "serve", model, "--port", "0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            line = next(line for line in process.stdout if line.startswith("listening at"))
            port = int(line.rpartition(":")[2])

            def post(body: bytes, kind: str) -> tuple[int, Any]:
                connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
                with contextlib.closing(connection):
                    connection.request("POST", "/invocations", body, {"Content-Type": kind})
                    response = connection.getresponse()
                    return response.status, json.loads(response.read())

            yield post
        finally:
            process.terminate()
