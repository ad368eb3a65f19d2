"""Layers, losses, metrics, optimizers and schedules against Keras."""

from pathlib import Path

import keras
import pytest
from comparison import Ours, Table, Theirs, assert_same_training, feature
from exported import ACTIVATIONS
from keras import layers, losses, metrics, optimizers
from keras.optimizers import schedules

SOFTMAX_LOSS = {"type": "softmax_cross_entropy", "target": "label"}


def dense(name: str, units: int, **keys: object) -> Table:
    return {"type": "dense", "name": name, "units": units, **keys}


def classifier(activation: str = "tanh", l2: float = 0) -> tuple[Ours, Theirs]:
    penalty = keras.regularizers.L2(l2) if l2 else None
    x = feature("x")
    hidden = layers.Dense(19, activation, kernel_regularizer=penalty, name="hidden")(x)
    out = layers.Dense(3, kernel_regularizer=penalty, name="out")(hidden)
    our_layers = [dense("hidden", 19, input="x", activation=activation), dense("out", 3)]
    return (
        Ours(our_layers, SOFTMAX_LOSS, l2=l2),
        Theirs(keras.Model(x, out), losses.SparseCategoricalCrossentropy(from_logits=True)),
    )


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activation(activation: str, tmp_path: Path) -> None:
    assert_same_training(*classifier(activation), tmp_path)


def test_graph_with_branches(tmp_path: Path) -> None:
    grid, x = feature("grid"), feature("x")
    a = layers.Dense(4, "relu", name="a")(grid)
    b = layers.Dense(4, use_bias=False, name="b")(a)
    gate = layers.Activation("gelu")(layers.Add()([a, b, a]))
    flat = layers.Flatten()(layers.Concatenate()([gate, grid, a]))
    out = layers.Dense(3, name="out")(layers.Concatenate()([x, flat]))
    our_layers = [
        dense("a", 4, input="grid", activation="relu"),
        dense("b", 4, use_bias=False),
        {"type": "add", "input": ["a", "b", "a"]},
        {"type": "activation", "name": "gate", "activation": "gelu"},
        {"type": "concat", "input": ["gate", "grid", "a"]},
        {"type": "flatten", "name": "flat"},
        {"type": "concat", "input": ["x", "flat"]},
        dense("out", 3),
    ]
    loss = losses.SparseCategoricalCrossentropy(from_logits=True)
    assert_same_training(
        Ours(our_layers, SOFTMAX_LOSS), Theirs(keras.Model([grid, x], out), loss), tmp_path
    )


ACCURACIES = {
    "label": metrics.SparseCategoricalAccuracy,
    "shares": metrics.CategoricalAccuracy,
    "flag": metrics.BinaryAccuracy,
}


@pytest.mark.parametrize(
    ("source", "units", "activation", "target", "our_loss", "their_loss"),
    [
        ("x", 3, "softmax", "label", "softmax_cross_entropy", "sparse_categorical_crossentropy"),
        ("grid", 3, "softmax", "shares", "softmax_cross_entropy", "categorical_crossentropy"),
        ("x", 1, "sigmoid", "flag", "sigmoid_cross_entropy", "binary_crossentropy"),
        ("x", 3, "sigmoid", "y", "sigmoid_cross_entropy", "binary_crossentropy"),
        ("x", 1, "linear", "scalar", "mean_squared_error", "mean_squared_error"),
        ("x", 1, "linear", "scalar", "mean_absolute_error", "mean_absolute_error"),
        ("x", 3, "linear", "y", "huber", "huber"),
        ("grid", 3, "sigmoid", "shares", "mean_squared_error", "mean_squared_error"),
    ],
)
def test_loss_and_metrics(
    source: str,
    units: int,
    activation: str,
    target: str,
    our_loss: str,
    their_loss: str,
    tmp_path: Path,
) -> None:
    x = feature(source)
    model = keras.Model(x, layers.Dense(units, activation, name="out")(x))
    measures = []
    if target in ACCURACIES:
        measures.append(ACCURACIES[target](name="accuracy"))
    if target != "label":
        measures += [metrics.MeanSquaredError(name="mse"), metrics.MeanAbsoluteError(name="mae")]
    ours = Ours(
        [dense("out", units, input=source, activation=activation)],
        {"type": our_loss, "target": target},
        optimizer={"type": "sgd", "learning_rate": 0.02},
        metrics=[measure.name for measure in measures],
    )
    assert_same_training(ours, Theirs(model, their_loss, optimizers.SGD(0.02), measures), tmp_path)


@pytest.mark.parametrize("l2", [0, 0.01])
@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("sgd", {}),
        ("sgd", {"momentum": 0.9, "weight_decay": 0.1}),
        ("sgd", {"momentum": 0.8, "nesterov": True}),
        ("adam", {}),
        ("adam", {"learning_rate": 0.05, "beta_1": 0.7, "beta_2": 0.9, "epsilon": 0.01}),
        ("adamw", {}),
        ("adamw", {"learning_rate": 0.01, "weight_decay": 0.5}),
        ("adagrad", {}),
        ("adagrad", {"learning_rate": 0.1, "initial_accumulator_value": 0.01, "epsilon": 0.02}),
        ("ftrl", {"learning_rate": 0.1, "beta": 0.5}),
        ("rmsprop", {}),
        ("rmsprop", {"learning_rate": 0.01, "momentum": 0.5, "rho": 0.8, "epsilon": 0.01}),
    ],
    ids=str,
)
def test_optimizer(name: str, keys: Table, l2: float, tmp_path: Path) -> None:
    ours, theirs = classifier(l2=l2)
    ours.optimizer = {"type": name, **keys}
    theirs.optimizer = optimizers.get({"class_name": name, "config": keys})
    assert_same_training(ours, theirs, tmp_path)


@pytest.mark.parametrize(
    ("our_schedule", "their_schedule"),
    [
        (
            {"type": "exponential", "every_steps": 2, "factor": 0.5},
            schedules.ExponentialDecay(0.1, 2, 0.5),
        ),
        (
            {"type": "exponential", "every_steps": 2, "factor": 0.5, "staircase": True},
            schedules.ExponentialDecay(0.1, 2, 0.5, staircase=True),
        ),
        (
            {"type": "cosine", "decay_steps": 4, "alpha": 0.2},
            schedules.CosineDecay(0.1, 4, alpha=0.2),
        ),
        (
            {"type": "cosine", "decay_steps": 5, "warmup_steps": 2},
            schedules.CosineDecay(0.0, 5, warmup_target=0.1, warmup_steps=2),
        ),
    ],
    ids=["exponential", "staircase", "cosine", "warm-up"],
)
def test_schedule(
    our_schedule: Table, their_schedule: schedules.LearningRateSchedule, tmp_path: Path
) -> None:
    ours, theirs = classifier()
    rate = {"initial": 0.1, **our_schedule}
    ours.optimizer = {"type": "sgd", "learning_rate": rate, "weight_decay": 0.1}
    theirs.optimizer = optimizers.SGD(their_schedule, weight_decay=0.1)
    assert_same_training(ours, theirs, tmp_path)


@pytest.mark.parametrize(
    ("our_key", "their_key", "limit"),
    [("clip_norm", "global_clipnorm", 0.5), ("clip_value", "clipvalue", 0.05)],
)
def test_clipping(our_key: str, their_key: str, limit: float, tmp_path: Path) -> None:
    ours, theirs = classifier()
    ours.optimizer[our_key] = limit
    theirs.optimizer = optimizers.SGD(0.1, **{their_key: limit})
    assert_same_training(ours, theirs, tmp_path)
