"""Jobs so small that their time goes to the protocol, on data made up on the spot."""

import random
import struct
from pathlib import Path

EXAMPLES = 5000
DENSE = """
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

"""
TABLES = """
[data]
train = "rows.csv"

[features]
ids = { type = "id", from = ["user", "item"] }
label = { type = "class", count = 10 }

[model]
layers = [
  { type = "embedding", input = "ids", dim = 32, min_count = 2, expire_after_steps = 20 },
  { type = "flatten" },
  { type = "dense", units = 256, activation = "tanh" },
  { type = "dense", units = 10 },
]
loss = { type = "softmax_cross_entropy", target = "label" }
"""
TRAINING = """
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


def write_toy_jobs(folder: Path) -> None:
    """The labels are noise, so the weights never settle and every step leaves its mark."""
    chance = random.Random(0)
    images = struct.pack(">HBB3I", 0, 8, 3, EXAMPLES, 8, 8) + chance.randbytes(64 * EXAMPLES)
    labels = struct.pack(">HBBI", 0, 8, 1, EXAMPLES) + bytes(chance.choices(range(10), k=EXAMPLES))
    (folder / "images.idx").write_bytes(images)
    (folder / "labels.idx").write_bytes(labels)
    rows = (f"u{chance.randrange(999)},i{chance.randrange(99)},{label}\n" for label in labels[8:])
    (folder / "rows.csv").write_text("user,item,label\n" + "".join(rows))
    (folder / "dense.toml").write_text(DENSE + TRAINING)
    (folder / "tables.toml").write_text(TABLES + TRAINING)
