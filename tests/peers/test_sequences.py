"""Recurrent layers and layer normalisation against Keras, through the program itself.

Keras gets uneven sequences padded with zeros, and masks those steps.
"""

import json
import os
import subprocess
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from safetensors.numpy import load_file, save_file

STEPS = 4
BATCH_SIZE = 24
LONGEST = 30
WIDTH = 3

JOB = """
[data]
train = "records"
shuffle = false
[features]
x = {{ type = "number", shape = [{length}, {width}], on_missing = 0 }}
y = {{ type = "number", shape = [2] }}
[model]
layers = [{layers}, {{ type = "dense", name = "out", units = 2 }}]
loss = {{ type = "mean_squared_error", target = "y" }}
[optimizer]
type = "sgd"
learning_rate = 0.1
[init]
from = "initial.safetensors"
[train]
batch_size = {batch_size}
"""

CELLS = {"lstm": layers.LSTM, "gru": layers.GRU}


def holdfast(folder: Path, *arguments: str) -> str:
    build = Path(os.environ.get("HOLDFAST_BUILD", Path(__file__).parents[2] / "build")).resolve()
    return subprocess.run(
        [build / "holdfast", *arguments],
        cwd=folder,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        timeout=120,
    ).stdout


def write_records(path: Path, x: np.ndarray, lengths: np.ndarray, y: np.ndarray) -> None:
    with tf.io.TFRecordWriter(str(path)) as writer:
        for steps, length, target in zip(x, lengths, y, strict=True):
            record = tf.train.SequenceExample()
            record.context.feature["y"].float_list.value.extend(target)
            features = record.feature_lists.feature_list["x"].feature
            for step in steps[:length]:
                features.add().float_list.value.extend(step)
            writer.write(record.SerializeToString())


def keras_model(stack: list[keras.Layer], is_uneven: bool) -> keras.Model:
    """Each recurrent layer is handed the mask, since one does not pass it on to the next."""
    inputs = values = keras.Input((LONGEST, WIDTH))
    mask = keras.ops.any(keras.ops.not_equal(inputs, 0), axis=-1) if is_uneven else None
    for layer in stack:
        values = layer(values, mask=mask) if isinstance(layer, layers.RNN) else layer(values)
    return keras.Model(inputs, layers.Dense(2, name="out")(values))


def weights_of(model: keras.Model) -> dict[str, np.ndarray]:
    return {
        f"{layer.name}.{weight.name}": weight.numpy()
        for layer in model.layers
        for weight in layer.weights
    }


def assert_same(ours: str, theirs: list[keras.Layer], is_uneven: bool, folder: Path) -> None:
    """Trains both from the same weights, and compares their last weights and their outputs."""
    random = np.random.default_rng(1)
    count = STEPS * BATCH_SIZE
    lengths = random.integers(LONGEST + 1, size=count) if is_uneven else np.full(count, LONGEST)
    if is_uneven:
        lengths[[0, 30]] = 0
    x = random.normal(size=(count, LONGEST, WIDTH)).astype(np.float32)
    x[np.arange(LONGEST) >= lengths[:, None]] = 0
    y = random.normal(size=(count, 2)).astype(np.float32)
    write_records(folder / "records", x, lengths, y)

    model = keras_model(theirs, is_uneven)
    model.set_weights([random.uniform(-0.4, 0.4, weight.shape) for weight in model.weights])
    initial = weights_of(model)
    save_file(initial, folder / "initial.safetensors")
    model.compile(keras.optimizers.SGD(0.1), "mse")
    model.fit(x, y, batch_size=BATCH_SIZE, shuffle=False, verbose=0)

    length = -1 if is_uneven else LONGEST
    job = JOB.format(length=length, width=WIDTH, layers=ours, batch_size=BATCH_SIZE)
    (folder / "job.toml").write_text(job)
    holdfast(folder, "train", "job.toml", "--model-dir", "out")
    final = load_file(folder / "out/export/model.safetensors")
    assert final.keys() == initial.keys()
    for name, expected in weights_of(model).items():
        assert np.abs(expected - initial[name]).max() > 1e-4, f"{name} was not trained"
        np.testing.assert_allclose(
            final[name], expected, rtol=0, atol=2e-6, err_msg=name, strict=True
        )

    lines = holdfast(folder, "predict", "out", "--data", "records").splitlines()
    outputs = [json.loads(line)["out"] for line in lines]
    np.testing.assert_allclose(outputs, model(x), rtol=0, atol=1e-5)


@pytest.mark.parametrize("cell", CELLS)
def test_uneven_sequences(cell: str, tmp_path: Path) -> None:
    ours = f'{{ type = "{cell}", name = "cell", units = 19 }}'
    assert_same(ours, [CELLS[cell](19, name="cell")], True, tmp_path)


@pytest.mark.parametrize("cell", CELLS)
def test_every_step_of_a_fixed_shape(cell: str, tmp_path: Path) -> None:
    ours = f"""{{ type = "{cell}", name = "cell", units = 4, return_sequences = true }},
               {{ type = "flatten" }}"""
    theirs = [CELLS[cell](4, name="cell", return_sequences=True), layers.Flatten()]
    assert_same(ours, theirs, False, tmp_path)


@pytest.mark.parametrize("is_uneven", [True, False])
def test_stack(is_uneven: bool, tmp_path: Path) -> None:
    ours = """{ type = "dense", name = "wide", units = 8, activation = "tanh" },
              { type = "gru", name = "low", units = 21, return_sequences = true },
              { type = "layer_norm", name = "norm" },
              { type = "lstm", name = "high", units = 16 }"""
    theirs = [
        layers.Dense(8, "tanh", name="wide"),
        layers.GRU(21, name="low", return_sequences=True),
        layers.LayerNormalization(name="norm"),
        layers.LSTM(16, name="high"),
    ]
    assert_same(ours, theirs, is_uneven, tmp_path)
