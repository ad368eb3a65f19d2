"""A small job whose data and model directory are in a bucket."""

import json
import random
import struct
import subprocess
from collections.abc import Callable
from typing import Any

from product import Host, eventually, output_of
from services import Service

STOPPED = 143
ENDLESS = 10**9
JOB = """
seed = 3

[data]
train = {{ image = "{0}images.idx", label = "{0}labels.idx" }}
eval = {{ image = "{0}images.idx", label = "{0}labels.idx" }}

[features]
image = {{ type = "number", shape = [8, 8], divide_by = 255 }}
label = {{ type = "class", count = 4 }}

[model]
layers = [
  {{ type = "flatten" }},
  {{ type = "dense", units = 32, activation = "relu" }},
  {{ type = "dropout", rate = 0.25 }},
  {{ type = "dense", units = 4 }},
]
loss = {{ type = "softmax_cross_entropy", target = "label" }}
metrics = ["accuracy"]

[train]
batch_size = 32
slices = 2
max_steps = 100

[checkpoint]
every_seconds = 1
"""


class Job:
    """bucket.toml reads its data from the bucket, and local.toml the same data from disk."""

    def __init__(self, service: Service, host: Host, count: int = 3000) -> None:
        self.service = service
        self.host = host
        self.out = f"{service.root}/runs/out"
        draw = random.Random(1)
        files = {
            "images.idx": struct.pack(">4I", 0x803, count, 8, 8) + draw.randbytes(count * 64),
            "labels.idx": struct.pack(">2I", 0x801, count) + bytes(draw.choices(range(4), k=count)),
        }
        for name, data in files.items():
            service.put(f"data/{name}", data)
            (host.home / name).write_bytes(data)
        host.write("bucket.toml", JOB.format(f"{service.root}/data/"))
        host.write("local.toml", JOB.format(""))

    def start(self, *arguments: str, **variables: str) -> subprocess.Popen[str]:
        return self.host.start("holdfast", *arguments, **variables)

    def train(self, steps: int, lease: int = 6) -> subprocess.Popen[str]:
        flags = [f"--model-dir={self.out}", "--workers=2", f"--set=train.max_steps={steps}"]
        return self.start("train", "bucket.toml", *flags, HOLDFAST_LEASE_SECONDS=str(lease))

    def file(self, name: str) -> bytes:
        return self.service.get(f"runs/out/{name}") or b""

    def status_when(self, holds: Callable[[Any], bool]) -> Any:
        def look() -> Any:
            status = json.loads(self.file("control/status.json") or "null")
            return status if status and holds(status) else None

        return eventually(look)

    def expect_local_weights(self, steps: int) -> None:
        flags = ["--model-dir=calm", "--workers=1", f"--set=train.max_steps={steps}"]
        output_of(self.start("train", "local.toml", *flags))
        weights = "export/model.safetensors"
        assert self.file(weights) == (self.host.home / "calm" / weights).read_bytes()


def running(status: Any, role: str) -> list[int]:
    replicas = [each for each in status["replicas"] if each["role"] == role]
    return [each["pid"] for each in replicas if each["state"] in ("running", "spare", "slow")]
