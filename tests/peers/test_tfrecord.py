"""Records that TensorFlow wrote decode to the values that TensorFlow reads."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import tensorflow as tf

RECORDS = 3000

# Passthrough features come out of `predict` as they were decoded.
JOB = """
[data]
train = "records"
allow_leaks = true
[features]
x = { type = "number" }
floats = { type = "passthrough" }
integers = { type = "passthrough" }
texts = { type = "passthrough" }
steps = { type = "passthrough" }
[model]
layers = [{ type = "dense", units = 1 }]
loss = { type = "mean_squared_error", target = "x" }
[train]
max_steps = 1
"""


def random_record(random: np.random.Generator, has_steps: bool) -> bytes:
    example = tf.train.SequenceExample() if has_steps else tf.train.Example()
    features = (example.context if has_steps else example.features).feature
    count = random.integers(40)
    features["x"].float_list.value.append(random.normal())
    features["unread"].bytes_list.value.append(random.bytes(count))
    features["floats"].float_list.value.extend(
        random.normal(size=count) * 10.0 ** random.integers(-30, 30, count)
    )
    features["integers"].int64_list.value.extend(
        random.integers(-(2**63), 2**63 - 1, count) >> random.integers(64, size=count)
    )
    if count % 3:
        features["texts"].bytes_list.value.extend(f'é"\n{i}'.encode() for i in range(count % 4))
    for _ in range(count % 7 if has_steps else 0):
        step = example.feature_lists.feature_list["steps"].feature.add()
        step.int64_list.value.extend(random.integers(1000, size=2))
    return bytes(example.SerializeToString())


def as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def holdfast(folder: Path, *arguments: str) -> str:
    program = Path(os.environ["HOLDFAST_BUILD"]) / "holdfast"
    return subprocess.run(
        [program, *arguments], cwd=folder, check=True, stdout=subprocess.PIPE, text=True, timeout=60
    ).stdout


@pytest.mark.parametrize(
    ("compression", "has_steps"), [("", False), ("", True), ("GZIP", True), ("ZLIB", False)]
)
def test_values(tmp_path: Path, compression: str, has_steps: bool) -> None:
    random = np.random.default_rng(1)
    path = str(tmp_path / "records")
    with tf.io.TFRecordWriter(path, compression) as writer:
        for _ in range(RECORDS):
            writer.write(random_record(random, has_steps))
    (tmp_path / "job.toml").write_text(JOB)
    holdfast(tmp_path, "train", "job.toml", "--model-dir", "out")
    lines = holdfast(tmp_path, "predict", "out", "--data", "records").splitlines()

    context, lists, _ = tf.io.parse_sequence_example(
        next(iter(tf.data.TFRecordDataset(path, compression).batch(RECORDS))),
        {
            "floats": tf.io.RaggedFeature(tf.float32),
            "integers": tf.io.RaggedFeature(tf.int64),
            "texts": tf.io.RaggedFeature(tf.string),
        },
        {"steps": tf.io.RaggedFeature(tf.int64)},
    )

    def ours(key: str) -> list[list[Any]]:
        return [as_list(json.loads(line)[key]) for line in lines]

    floats = [np.array(row, np.float32).tolist() for row in ours("floats")]
    assert floats == context["floats"].to_list()
    assert ours("integers") == context["integers"].to_list()
    assert [[text.encode() for text in row] for row in ours("texts")] == context["texts"].to_list()
    assert ours("steps") == lists["steps"].merge_dims(1, 2).to_list()
