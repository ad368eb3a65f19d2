"""The optimizers of tables against Keras, which is given only the rows that a step touches."""

import json
import os
import subprocess
from pathlib import Path

import keras
import numpy as np
import pytest

ROWS = 8
STEPS = 12
# Keras corrects the bias in 32 bits, where 1 - 0.999 is off by 1e-5. These are exact there.
ACCUMULATOR = {"initial_accumulator_value": 0.1}  # Keras's default, and not that of a table.
BETAS = {"beta_1": 7 / 8, "beta_2": 31 / 32}


def gradients(width):
    random = np.random.default_rng(3)
    return [
        {
            int(row): random.normal(scale=0.3, size=width).astype(np.float32)
            for row in sorted(random.choice(ROWS, 3, replace=False))
        }
        for _ in range(STEPS)
    ]


def our_versions(optimizer, width, folder):
    job = {
        "data": {"train": "/none"},
        "features": {"ids": {"type": "id"}, "y": {"type": "number"}},
        "model": {
            "layers": [
                {"type": "embedding", "input": "ids", "dim": width, "optimizer": optimizer},
                {"type": "flatten"},
                {"type": "dense", "units": 1},
            ],
            "loss": {"type": "mean_squared_error", "target": "y"},
        },
    }
    (folder / "job.json").write_text(json.dumps(job))
    lines = [
        " ".join(f"{row} {' '.join(map(str, values))}" for row, values in step.items())
        for step in gradients(width)
    ]
    build = Path(os.environ.get("HOLDFAST_BUILD", Path(__file__).parents[2] / "build"))
    printed = subprocess.run(
        [build / "tests/peers/row_driver", folder / "job.json"],
        input="\n".join(lines),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        timeout=60,
    ).stdout
    return np.array(printed.split(), np.float32).reshape(STEPS + 1, ROWS, width)


def assert_same_as_keras(versions, optimizer):
    rows = [keras.Variable(row) for row in versions[0]]
    optimizer.build(rows)
    for step, version in zip(gradients(versions.shape[2]), versions[1:], strict=True):
        tensors = [keras.ops.convert_to_tensor(values) for values in step.values()]
        optimizer.apply(tensors, [rows[row] for row in step])
        np.testing.assert_allclose(version, [row.numpy() for row in rows], rtol=0, atol=1e-6)
    assert np.abs(versions[-1] - versions[0]).max() > 1e-2


@pytest.mark.parametrize("width", [1, 19])
@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("sgd", {"momentum": 0.9}),
        ("adagrad", ACCUMULATOR),
        ("adam", BETAS),
        ("adamw", {"weight_decay": 0.1, **BETAS}),
        ("rmsprop", {"momentum": 0.5}),
    ],
    ids=str,
)
def test_touched_rows(name, keys, width, tmp_path):
    keys = {"learning_rate": 0.05, **keys}
    versions = our_versions({"type": name, **keys}, width, tmp_path)
    assert_same_as_keras(versions, keras.optimizers.get({"class_name": name, "config": keys}))


@pytest.mark.parametrize(
    "keys", [{}, {"l1": 0.3}, {"l1": 0.1, "l2": 0.5, "l2_shrinkage": 0.2, "beta": 1.0}], ids=str
)
def test_ftrl(keys, tmp_path):
    versions = our_versions(
        {"type": "ftrl", "learning_rate": 0.2, **ACCUMULATOR, **keys}, 19, tmp_path
    )
    theirs = {
        key if key == "beta" else f"{key}_regularization_strength": value
        for key, value in keys.items()
    }
    assert_same_as_keras(versions, keras.optimizers.Ftrl(0.2, **theirs))
    assert (versions[-1] == 0).any() == ("l1" in keys)


def test_rowwise_adagrad(tmp_path):
    """Keras has none, but for rows of one weight it is Adagrad."""
    optimizer = {"type": "rowwise_adagrad", "learning_rate": 0.05, **ACCUMULATOR}
    assert_same_as_keras(our_versions(optimizer, 1, tmp_path), keras.optimizers.Adagrad(0.05))

    versions = our_versions(optimizer, 19, tmp_path)
    rows, squares = versions[0].astype(np.float64), np.full(ROWS, 0.1)
    for step in gradients(19):
        for row, values in step.items():
            squares[row] += np.mean(values**2)
            rows[row] -= 0.05 * values / np.sqrt(squares[row] + 1e-7)
    np.testing.assert_allclose(versions[-1], rows, rtol=0, atol=1e-6)
