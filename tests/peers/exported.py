"""Trains small models with the program itself, for the tests of what becomes of an export."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("HOLDFAST_BUILD", ROOT / "build")).resolve()


def holdfast(folder, *arguments, status=0):
    done = subprocess.run(
        [BUILD / "holdfast", *arguments], cwd=folder, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == status, done.stderr
    return done.stdout if status == 0 else done.stderr


def train(folder, job, *settings):
    """`job` is a file or its text. The model directory is `out`."""
    if isinstance(job, str):
        (folder / "job.toml").write_text(job)
        job = "job.toml"
    flags = [word for setting in settings for word in ["--set", setting]]
    holdfast(folder, "train", job, "--model-dir", "out", "--workers", "1", *flags)


def train_briefly(folder, job, *settings):
    """Then stirs what two steps leave near 0 or 1, where a slip would not show."""
    train(folder, job, "train.max_steps=2", *settings)
    random = np.random.default_rng(0)
    path = folder / "out/export/model.safetensors"
    tensors = load_file(path)
    for name, values in tensors.items():
        if not re.search(r"\.(ids|\w*kernel\w*|down_\d+|up_\d+)$", name):
            tensors[name] = values + random.uniform(-0.2, 0.2, values.shape).astype(np.float32)
    save_file(tensors, path)


def predict(folder, *sources, flags=()):
    data = [word for source in sources for word in ["--data", str(source)]]
    lines = holdfast(folder, "predict", "out", *data, *flags).splitlines()
    return [json.loads(line) for line in lines]


def assert_close(actual, expected, name=""):
    """To 0.0001, or to that share of a number beyond 1."""
    expected = np.asarray(expected, np.float64)
    errors = np.abs(np.reshape(actual, expected.shape) - expected) / np.maximum(np.abs(expected), 1)
    assert errors.max() <= 1e-4, f"{name} is off by {errors.max()}"


def layers_job(features, layers, outputs):
    """A job on arrays.npz that serves `outputs`, and trains them all through one last layer."""
    flat = [f'{{ type = "flatten", name = "{name}_flat", input = "{name}" }}' for name in outputs]
    names = json.dumps([f"{name}_flat" for name in outputs])
    return f"""
        [data]
        train = "arrays.npz"
        [features]
        {features}
        y = {{ type = "number" }}
        [model]
        layers = [
            {layers}
            {", ".join(flat)},
            {{ type = "concat", input = {names} }},
            {{ type = "dense", units = 1 }},
        ]
        loss = {{ type = "mean_squared_error", target = "y" }}
        outputs = {json.dumps(outputs)}
        [train]
        batch_size = 8
        """


ACTIVATIONS = [
    "linear",
    "relu",
    "leaky_relu",
    "elu",
    "selu",
    "gelu",
    "silu",
    "sigmoid",
    "tanh",
    "softplus",
    "softmax",
]

# Layers that Keras has too. Each case gives its features' shapes and keys, and its layers.
STANDARD_LAYERS = {
    "activations": (
        {"x": ([2, 5], "")},
        [f'type = "dense", input = "x", units = 4, activation = "{a}"' for a in ACTIVATIONS]
        + [f'type = "activation", input = "x", activation = "{a}"' for a in ACTIVATIONS],
    ),
    "plain": (
        {"x": ([2, 3], "divide_by = 3, normalize = 'min_max'"), "s": ([], "")}
        | {"t": ([6], "transform = 'signed_log1p', normalize = 'standard'")},
        [
            'type = "reshape", input = "x", shape = [3, 2]',
            'type = "dropout", rate = 0.5',
            'type = "batch_norm", momentum = 0.5',
            'type = "layer_norm", epsilon = 0.1',
            'type = "rescale", mean = [1, 2], std = 3',
            'type = "flatten"',
            'type = "add", input = ["n5", "t", "n5"]',
            'type = "concat", input = ["n6", "s"]',
            'type = "dense", units = 3, use_bias = false, frozen = true',
            'type = "batch_norm"',
            'type = "global_average_pool", input = "x"',
        ],
    ),
    "recurrent": (
        {"x": ([5, 3], "")},
        [
            'type = "lstm", input = "x", units = 4, return_sequences = true',
            'type = "gru", units = 2, return_sequences = true',
            'type = "lstm", units = 3',
            'type = "gru", input = "x", units = 5',
        ],
    ),
    "images": (
        {"x": ([9, 8, 3], "")},
        [
            'type = "augment", input = "x", flip_horizontal = true, rotate = 30',
            'type = "conv2d", filters = 3, kernel_size = [3, 2], padding = "same"',
            'type = "batch_norm", epsilon = 0.1',
            'type = "add", input = ["n2", "x"]',
            'type = "concat", input = ["x", "n3"]',
            'type = "activation", activation = "elu"',
            'type = "depthwise_conv2d", kernel_size = [2, 3], depth_multiplier = 2',
            'type = "layer_norm"',
            'type = "conv2d", filters = 4, kernel_size = 3, strides = [2, 1], use_bias = false, '
            'padding = [[0, 1], [2, 1]], activation = "softmax"',
            'type = "upsample2d", size = [3, 2]',
            'type = "global_average_pool"',
            'type = "conv2d", input = "x", filters = 2, kernel_size = 2, dilation_rate = [2, 3], '
            'padding = "same", activation = "tanh"',
            'type = "depthwise_conv2d", input = "x", kernel_size = 3, strides = 2, '
            'padding = "same"',
        ]
        + [
            f'type = "{kind}_pool2d", input = "x", pool_size = 3, strides = 2, padding = {padding}'
            for kind in ["max", "average"]
            for padding in ['"valid"', '"same"', "[[0, 2], [2, 1]]"]
        ],
    ),
}


def train_layers(folder, features, layers):
    """Every layer is an output: n0, n1 and so on. Returns the features' arrays."""
    random = np.random.default_rng(1)
    arrays = {
        name: 3 * random.standard_normal([16, *shape], np.float32)
        for name, (shape, _) in features.items()
    }
    np.savez(folder / "arrays.npz", y=random.standard_normal(16, np.float32), **arrays)
    keys = [
        f'{name} = {{ type = "number", shape = {shape}{", " if more else ""}{more} }}'
        for name, (shape, more) in features.items()
    ]
    named = [f'{{ name = "n{number}", {layer} }},' for number, layer in enumerate(layers)]
    outputs = [f"n{number}" for number in range(len(layers))]
    train_briefly(folder, layers_job("\n".join(keys), "\n".join(named), outputs))
    return arrays
