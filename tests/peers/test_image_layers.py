"""Convolutions, pooling and batch normalisation against Keras."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import pytest
from comparison import Ours, Table, Theirs, assert_same_training, feature
from keras import layers, losses, optimizers

RATE = 0.02


def assert_same_layers(
    ours: list[Table], theirs: Callable[[Any], Any], folder: Path, slices: int = 2
) -> None:
    """Puts them between two trained layers, so that both of their gradients count."""
    image = feature("image")
    stem = layers.Conv2D(4, 1, activation="tanh", name="stem")(image)
    out = layers.Dense(3, name="out")(layers.Flatten()(theirs(stem)))
    our_stem = {"name": "stem", "filters": 4, "kernel_size": 1, "activation": "tanh"}
    our_layers = [
        {"type": "conv2d", "input": "image", **our_stem},
        *ours,
        {"type": "flatten"},
        {"type": "dense", "name": "out", "units": 3},
    ]
    assert_same_training(
        Ours(
            our_layers,
            {"type": "softmax_cross_entropy", "target": "label"},
            optimizer={"type": "sgd", "learning_rate": RATE},
            slices=slices,
        ),
        Theirs(
            keras.Model(image, out),
            losses.SparseCategoricalCrossentropy(from_logits=True),
            optimizers.SGD(RATE),
        ),
        folder,
    )


@pytest.mark.parametrize(
    ("kind", "layer", "width"),
    [
        ("conv2d", layers.Conv2D, {"filters": 5}),
        ("depthwise_conv2d", layers.DepthwiseConv2D, {}),
        ("depthwise_conv2d", layers.DepthwiseConv2D, {"depth_multiplier": 2}),
    ],
)
@pytest.mark.parametrize(
    "keys",
    [
        {"kernel_size": 3, "activation": "relu"},
        {"kernel_size": [2, 4], "padding": "same", "use_bias": False},
        {"kernel_size": 3, "strides": 2, "padding": "same", "activation": "gelu"},
        {"kernel_size": 1, "strides": 3, "padding": "same"},
        {"kernel_size": 3, "dilation_rate": 2, "padding": "same"},
    ],
)
def test_convolution(kind: str, layer: Any, width: Table, keys: Table, tmp_path: Path) -> None:
    keys = {"name": "it", **width, **keys}
    assert_same_layers([{"type": kind, **keys}], layer(**keys), tmp_path)


def test_explicit_padding(tmp_path: Path) -> None:
    padding = [[2, 0], [1, 3]]
    keys: Table = {"name": "it", "filters": 3, "kernel_size": 3, "strides": [2, 1]}
    ours = [
        {"type": "conv2d", "padding": padding, **keys},
        {"type": "average_pool2d", "pool_size": 3, "padding": 1},
    ]

    def theirs(x: Any) -> Any:
        x = layers.Conv2D(**keys)(layers.ZeroPadding2D(padding)(x))
        return layers.AveragePooling2D(3)(layers.ZeroPadding2D(1)(x))

    assert_same_layers(ours, theirs, tmp_path)


@pytest.mark.parametrize(
    ("kind", "layer"),
    [("max_pool2d", layers.MaxPooling2D), ("average_pool2d", layers.AveragePooling2D)],
)
@pytest.mark.parametrize(
    "keys",
    [
        {"pool_size": 2},
        {"pool_size": 3, "strides": 2, "padding": "same"},
        {"pool_size": [2, 3], "strides": [1, 2]},
    ],
)
def test_pooling(kind: str, layer: Any, keys: Table, tmp_path: Path) -> None:
    assert_same_layers([{"type": kind, **keys}], layer(**keys), tmp_path)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"type": "global_average_pool"}, layers.GlobalAveragePooling2D()),
        ({"type": "upsample2d", "size": [1, 2]}, layers.UpSampling2D((1, 2))),
        (
            {"type": "rescale", "mean": [1, 0, -1, 0.5], "std": 2},
            layers.Rescaling(0.5, [-0.5, 0, 0.5, -0.25]),
        ),
    ],
)
def test_layer_without_weights(ours: Table, theirs: Any, tmp_path: Path) -> None:
    assert_same_layers([ours], theirs, tmp_path)


@pytest.mark.parametrize("keys", [{}, {"momentum": 0.8, "epsilon": 0.1}])
@pytest.mark.parametrize("of_vectors", [False, True])
def test_batch_norm(keys: Table, of_vectors: bool, tmp_path: Path) -> None:
    before: list[Table] = [{"type": "flatten"}] if of_vectors else []

    def theirs(x: Any) -> Any:
        x = layers.Flatten()(x) if of_vectors else x
        return layers.BatchNormalization(name="it", **keys)(x)

    # With one slice, its statistics are the batch's.
    ours = [*before, {"type": "batch_norm", "name": "it", "momentum_warmup": False, **keys}]
    assert_same_layers(ours, theirs, tmp_path, slices=1)


def test_frozen_residual_block(tmp_path: Path) -> None:
    keys: Table = {"name": "conv", "filters": 4, "kernel_size": 3, "padding": "same"}
    ours: list[Table] = [
        {"type": "conv2d", "frozen": True, **keys},
        {"type": "batch_norm", "name": "norm", "frozen": True},
        {"type": "add", "name": "sum", "input": ["norm", "stem"]},
        {"type": "concat", "input": ["sum", "stem"]},
    ]

    def theirs(x: Any) -> Any:
        y = layers.Conv2D(trainable=False, **keys)(x)
        y = layers.BatchNormalization(name="norm", trainable=False)(y)
        return layers.Concatenate()([layers.Add()([y, x]), x])

    assert_same_layers(ours, theirs, tmp_path)
