"""The benchmarks' models in JAX, with the sizes of their job files."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from bench.peers.workload import EMBEDDING_LIMIT, TABLE_ROWS, Job

Columns = Sequence[Any]
"""The inputs, and last the target."""
Weights = dict[str, Any]


@dataclass(frozen=True)
class Model:
    weights: Weights
    apply: Callable[[Weights, Columns, Any], tuple[Any, Weights]]
    """Takes the step's number in training, or None. Also returns the next `statistics`."""
    statistics: Weights = field(default_factory=dict)
    """They come to `apply` among the weights."""
    table: Any = None
    """Too large for a dense gradient. The first column's rows come to `apply` as "rows"."""


def glorot(random: np.random.Generator, *shape: int) -> Any:
    limit = np.sqrt(6 / (np.prod(shape[:-2]) * (shape[-2] + shape[-1])))
    return random.uniform(-limit, limit, shape).astype(np.float32)


def embedding(random: np.random.Generator, rows: int, width: int) -> Any:
    return (random.random((rows, width), np.float32) - 0.5) * (2 * EMBEDDING_LIMIT)


def dropout(x: Any, rate: float, step: Any) -> Any:
    """Hashes a counter, which takes a fraction of the time of `jax.random` on a CPU."""
    draws = (jnp.arange(x.size, dtype=jnp.uint32) + step * x.size) * np.uint32(0x9E3779B9)
    draws = (draws ^ (draws >> 16)) * np.uint32(0x7FEB352D)
    draws = (draws ^ (draws >> 15)) * np.uint32(0x846CA68B)
    return jnp.where(draws.reshape(x.shape) < np.uint32(rate * 2**32), 0, x * (1 / (1 - rate)))


def head_weights(job: Job, random: np.random.Generator, width: int) -> list[Any]:
    units = [layer["units"] for layer in job["model"]["layers"] if layer["type"] == "dense"]
    shapes = itertools.pairwise([width, *units])
    return [(glorot(random, *shape), np.zeros(shape[1], np.float32)) for shape in shapes]


def head(job: Job, weights: Weights, x: Any, step: Any) -> Any:
    """The job's dense layers, with their activations and dropout."""
    tensors = iter(weights["head"])
    for layer in job["model"]["layers"]:
        if layer["type"] == "dropout" and step is not None:
            x = dropout(x, layer["rate"], step)
        elif layer["type"] == "dense":
            kernel, bias = next(tensors)
            x = x @ kernel + bias
            if activation := layer.get("activation"):
                x = getattr(jax.nn, activation)(x)
    return x


def perceptron(job: Job, columns: Columns, random: np.random.Generator) -> Model:
    weights = {"head": head_weights(job, random, columns[0].shape[1])}
    return Model(weights, lambda weights, batch, step: (head(job, weights, batch[0], step), {}))


def click_model(job: Job, columns: Columns, random: np.random.Generator) -> Model:
    ids, counts, _ = columns
    width = job["model"]["layers"][0]["dim"]

    def apply(weights: Weights, batch: Columns, step: Any) -> tuple[Any, Weights]:
        vectors = weights["rows"].reshape(len(batch[0]), -1)
        return head(job, weights, jnp.concatenate([vectors, batch[1]], 1), step), {}

    weights = {"head": head_weights(job, random, ids.shape[1] * width + counts.shape[1])}
    return Model(weights, apply, table=embedding(random, TABLE_ROWS, width))


def wide_and_deep(job: Job, columns: Columns, random: np.random.Generator) -> Model:
    """Its few hundred rows are quickest as dense tensors."""
    wide_ids, deep_ids, numbers, _ = columns
    width = job["model"]["layers"][1]["dim"]

    def apply(weights: Weights, batch: Columns, step: Any) -> tuple[Any, Weights]:
        vectors = weights["vectors"][batch[1]].reshape(len(batch[1]), -1)
        deep = head(job, weights, jnp.concatenate([vectors, batch[2]], 1), step)
        return deep + weights["wide"][batch[0]].sum(1, keepdims=True), {}

    weights = {
        "wide": np.zeros(wide_ids.max() + 1, np.float32),
        "vectors": embedding(random, deep_ids.max() + 1, width),
        "head": head_weights(job, random, deep_ids.shape[1] * width + numbers.shape[1]),
    }
    return Model(weights, apply)


def forecaster(job: Job, columns: Columns, random: np.random.Generator) -> Model:
    histories, _, contexts, _ = columns
    units = job["model"]["layers"][0]["units"]

    def apply(weights: Weights, batch: Columns, step: Any) -> tuple[Any, Weights]:
        def advance(state: Any, inputs: Any) -> tuple[Any, Any]:
            output, cell = state
            take, keep, new, give = jnp.split(inputs + output @ weights["recurrent"], 4, 1)
            cell = jax.nn.sigmoid(keep) * cell + jax.nn.sigmoid(take) * jnp.tanh(new)
            output = jax.nn.sigmoid(give) * jnp.tanh(cell)
            return (output, cell), output

        zeros = jnp.zeros((len(batch[0]), units))
        inputs = batch[0].swapaxes(0, 1) @ weights["kernel"] + weights["bias"]
        last = lax.scan(advance, (zeros, zeros), inputs)[1][batch[1] - 1, jnp.arange(len(zeros))]
        return head(job, weights, jnp.concatenate([last, batch[2]], 1), step), {}

    weights = {
        "kernel": glorot(random, histories.shape[2], 4 * units),
        "recurrent": glorot(random, units, 4 * units),
        "bias": np.repeat(np.array([0, 1, 0, 0], np.float32), units),
        "head": head_weights(job, random, units + contexts.shape[1]),
    }
    return Model(weights, apply)


def classifier(job: Job, columns: Columns, random: np.random.Generator) -> Model:
    _, channels, height, width = columns[0].shape
    conv, norm, *_ = job["model"]["blocks"]["stage"]["layers"]
    size, gain = conv["kernel_size"], 1 - norm["momentum"]
    stages, moments = [], []
    for layer in job["model"]["layers"]:
        if layer["type"] == "stage":
            zeros = np.zeros(layer["filters"], np.float32)
            stages.append((glorot(random, size, size, channels, len(zeros)), zeros + 1, zeros))
            moments.append(np.stack([zeros, zeros + 1]))
            channels, height, width = len(zeros), height // 2, width // 2

    def apply(weights: Weights, batch: Columns, step: Any) -> tuple[Any, Weights]:
        x, averages = batch[0].transpose(0, 2, 3, 1), []
        for (kernel, gamma, beta), kept in zip(weights["stages"], weights["moments"], strict=True):
            layout = ("NHWC", "HWIO", "NHWC")
            x = lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layout)
            seen = kept if step is None else jnp.stack([x.mean((0, 1, 2)), x.var((0, 1, 2))])
            averages.append(kept + gain * (seen - kept))
            x = (x - seen[0]) * (gamma * lax.rsqrt(seen[1] + 1e-3)) + beta
            # The gradient of `reduce_window` is much slower.
            count, down, across, depth = x.shape
            x = jax.nn.relu(x.reshape(count, down // 2, 2, across // 2, 2, depth).max((2, 4)))
        return head(job, weights, x.reshape(len(x), -1), step), {"moments": averages}

    weights = {"stages": stages, "head": head_weights(job, random, channels * height * width)}
    return Model(weights, apply, {"moments": moments})


MODELS = {
    "mnist": perceptron,
    "fashion-mnist": perceptron,
    "autoencoder": perceptron,
    "clicks": click_model,
    "wide-and-deep": wide_and_deep,
    "forecaster": forecaster,
    "fashion-cnn": classifier,
}
LOSSES: dict[str, Callable[[Any, Any], Any]] = {
    "mean_squared_error": lambda outputs, targets: jnp.square(outputs - targets),
    "softmax_cross_entropy": lambda logits, labels: (
        -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1)
    ),
    "sigmoid_cross_entropy": lambda logits, labels: jax.nn.softplus(logits) - logits * labels,
}
