"""Trains one model in Keras and in Holdfast, from the same weights on the same batches."""

import json
import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import keras
import numpy as np
from safetensors.numpy import load_file, save_file

STEPS = 6
BATCH_SIZE = 8

Table = dict[str, Any]

FEATURES: Table = {
    "grid": {"type": "number", "shape": [2, 3]},
    "x": {"type": "number", "shape": [20]},
    "y": {"type": "number", "shape": [3]},
    "shares": {"type": "number", "shape": [2, 3]},
    "scalar": {"type": "number"},
    "flag": {"type": "class", "count": 2},
    "label": {"type": "class", "count": 3},
    "image": {"type": "number", "shape": [9, 8, 3]},
}


def make_data() -> dict[str, np.ndarray]:
    random = np.random.default_rng(1)
    count = STEPS * BATCH_SIZE
    numbers = {
        "grid": random.normal(size=(count, 2, 3)),
        "x": 2 * random.normal(size=(count, 20)),
        "y": random.uniform(size=(count, 3)),
        "shares": random.dirichlet(np.ones(3), size=(count, 2)),
        "scalar": random.normal(size=count),
    }
    return {name: values.astype(np.float32) for name, values in numbers.items()} | {
        "flag": random.integers(2, size=count, dtype=np.int32),
        "label": random.integers(3, size=count, dtype=np.int32),
        "image": random.standard_normal((count, 9, 8, 3), dtype=np.float32),
    }


@dataclass
class Ours:
    """The parts of a job file that a test chooses."""

    layers: list[Table]
    loss: Table
    optimizer: Table = field(default_factory=lambda: {"type": "sgd", "learning_rate": 0.1})
    l2: float = 0
    metrics: list[str] = field(default_factory=list)
    slices: int = 2


@dataclass
class Theirs:
    """The same in Keras. The model's inputs are named after features."""

    model: keras.Model
    loss: keras.losses.Loss | str
    optimizer: keras.optimizers.Optimizer = field(default_factory=lambda: keras.optimizers.SGD(0.1))
    metrics: list[keras.metrics.Metric] = field(default_factory=list)


def feature(name: str) -> keras.KerasTensor:
    return keras.Input(FEATURES[name]["shape"], name=name)


def weights_of(model: keras.Model) -> dict[str, np.ndarray]:
    return {
        f"{layer.name}.{weight.name}": weight.numpy()
        for layer in model.layers
        for weight in layer.weights
    }


def run_holdfast(ours: Ours, data: dict[str, np.ndarray], folder: Path) -> Table:
    for name, values in data.items():
        values.tofile(folder / name)
    job = {
        "data": {"train": {name: str(folder / name) for name in data}},
        "features": FEATURES,
        "model": {"layers": ours.layers, "loss": ours.loss, "l2": ours.l2, "metrics": ours.metrics},
        "optimizer": ours.optimizer,
        "train": {"batch_size": BATCH_SIZE, "slices": ours.slices, "max_steps": STEPS},
    }
    (folder / "job.json").write_text(json.dumps(job))
    build = Path(os.environ.get("HOLDFAST_BUILD", Path(__file__).parents[2] / "build"))
    command = [build / "tests/peers/peer_driver", folder]
    return json.loads(
        subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=60).stdout
    )


def assert_same_training(ours: Ours, theirs: Theirs, folder: Path) -> None:
    """Compares every step's loss, the final weights, and the final loss and metrics."""
    model = theirs.model
    random = np.random.default_rng(2)
    model.set_weights([random.uniform(-0.5, 0.5, weight.shape) for weight in model.weights])
    for weight in model.weights:
        if weight.name == "moving_variance":
            weight.assign(weight + 1)
    initial = weights_of(model)
    save_file(initial, folder / "initial.safetensors", metadata={"from": "keras"})
    data = make_data()
    report = run_holdfast(ours, data, folder)

    def inputs(rows: slice) -> np.ndarray | list[np.ndarray]:
        arrays = [data[tensor.name][rows] for tensor in model.inputs]
        return arrays if len(arrays) > 1 else arrays[0]

    def penalty() -> float:
        """Keras's losses include it and Holdfast's do not."""
        return float(sum(model.losses))

    target = data[ours.loss["target"]]
    model.compile(theirs.optimizer, theirs.loss, metrics=theirs.metrics, run_eagerly=True)
    losses = []
    for step in range(STEPS):
        rows = slice(step * BATCH_SIZE, (step + 1) * BATCH_SIZE)
        model.reset_metrics()
        before = penalty()
        losses.append(
            model.train_on_batch(inputs(rows), target[rows], return_dict=True)["loss"] - before
        )
    np.testing.assert_allclose(report["losses"], losses, rtol=1e-5)

    final = load_file(folder / "final.safetensors")
    assert final.keys() == initial.keys()
    for name, expected in weights_of(model).items():
        moved = np.abs(expected - initial[name]).max() > 1e-4
        assert moved == model.get_layer(name.rpartition(".")[0]).trainable, f"{name}: {moved=}"
        np.testing.assert_allclose(
            final[name], expected, rtol=0, atol=2e-6, err_msg=name, strict=True
        )

    model.reset_metrics()
    evaluation = model.test_on_batch(inputs(slice(None)), target, return_dict=True)
    evaluation["loss"] -= penalty()
    assert report["evaluation"].keys() == evaluation.keys()
    for name, expected in evaluation.items():
        np.testing.assert_allclose(report["evaluation"][name], expected, rtol=1e-5, err_msg=name)
