"""A job so small that its time goes to the protocol, on data made up on the spot."""

import random
import struct
from pathlib import Path

EXAMPLES = 5000
JOB = """
[data]
train = { image = "images.idx", label = "labels.idx" }

[features]
image = { type = "number", shape = [8, 8], divide_by = 255 }
label = { type = "class", count = 10 }

[model]
layers = [
  { type = "flatten", input = "image" },
  { type = "dense", units = 512, activation = "tanh" },
  { type = "dropout", rate = 0.2 },
  { type = "dense", units = 10 },
]
loss = { type = "softmax_cross_entropy", target = "label" }

[optimizer]
type = "adam"

[train]
batch_size = 96
slices = 6
max_steps = 1

[checkpoint]
every_seconds = 0.3

[cluster]
timeout_seconds = 0.5
wait_seconds = 60
"""


def write_toy_job(folder: Path) -> Path:
    """The labels are noise, so the weights never settle and every step leaves its mark."""
    chance = random.Random(0)
    images = struct.pack(">HBB3I", 0, 8, 3, EXAMPLES, 8, 8) + chance.randbytes(64 * EXAMPLES)
    labels = struct.pack(">HBBI", 0, 8, 1, EXAMPLES) + bytes(chance.choices(range(10), k=EXAMPLES))
    (folder / "images.idx").write_bytes(images)
    (folder / "labels.idx").write_bytes(labels)
    (folder / "job.toml").write_text(JOB)
    return folder / "job.toml"
