"""Images are decoded and resized to the values that TensorFlow gives."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import tensorflow as tf

PROGRAM = Path(os.environ.get("HOLDFAST_BUILD", Path(__file__).parents[2] / "build")) / "holdfast"
HEIGHT, WIDTH = 12, 20
SIZES = [(12, 20), (1, 1), (5, 7), (24, 40), (31, 17), (13, 64), (97, 101), (12, 33), (200, 23)]

# The flattened image comes out of `predict` as it was prepared.
JOB = """
[data]
train = "images"
[features]
image = {{ type = "image", height = {height}, width = {width}, resize = "{resize}" }}
label = {{ type = "class" }}
[model]
layers = [{{ type = "flatten", name = "pixels" }}, {{ type = "dense", units = 2 }}]
loss = {{ type = "softmax_cross_entropy", target = "label" }}
outputs = ["pixels"]
[train]
max_steps = 1
"""


def stretch(image: Any) -> Any:
    return tf.image.resize(image, [HEIGHT, WIDTH])


def crop(image: Any) -> Any:
    return tf.keras.preprocessing.image.smart_resize(tf.cast(image, tf.float32), (HEIGHT, WIDTH))


def pad(image: Any) -> Any:
    return tf.image.resize_with_pad(image, HEIGHT, WIDTH)


@pytest.mark.parametrize("resize", [stretch, crop, pad])
def test_resizing(tmp_path: Path, resize: Any) -> None:
    random = np.random.default_rng(1)
    wanted = []
    for kind, encode in [("jpeg", tf.io.encode_jpeg), ("png", tf.io.encode_png)]:
        (tmp_path / "images" / kind).mkdir(parents=True)
        for index, size in enumerate(SIZES):
            file = encode(random.integers(256, size=(*size, 3), dtype=np.uint8))
            (tmp_path / "images" / kind / f"{index}.{kind}").write_bytes(file.numpy())
            wanted.append(resize(tf.io.decode_jpeg(file, 3, dct_method="INTEGER_ACCURATE")))
    job = tmp_path / "job.toml"
    job.write_text(JOB.format(height=HEIGHT, width=WIDTH, resize=resize.__name__))

    subprocess.run([PROGRAM, "train", job, "--model-dir", tmp_path / "out"], check=True, timeout=60)
    lines = subprocess.check_output(
        [PROGRAM, "predict", tmp_path / "out", "--data", tmp_path / "images"], timeout=60
    ).splitlines()
    for line, image, size in zip(lines, wanted, SIZES * 2, strict=True):
        ours = json.loads(line)["pixels"]
        np.testing.assert_allclose(ours, np.ravel(image), atol=0.01, err_msg=str(size))
