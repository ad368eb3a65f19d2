#!/usr/bin/env python3
"""Turns an export of standard layers into a Keras model and a SavedModel.

    python to_keras.py out/export converted    # converted/model.keras, converted/saved_model/

The model takes number and image features by name, unscaled, and gives `model.outputs` by name.
It needs the packages tensorflow and safetensors.
"""

import argparse
import json
import re
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import layers, ops
from safetensors.numpy import load_file

Spec = dict[str, Any]

# These have Keras's own keys, and tensors with its names and layouts.
CONVOLUTION = "kernel_size strides padding dilation_rate activation use_bias"
STANDARD = {
    "dense": (layers.Dense, "units activation use_bias"),
    "activation": (layers.Activation, "activation"),
    "dropout": (layers.Dropout, "rate"),
    "flatten": (layers.Flatten, ""),
    "concat": (layers.Concatenate, ""),
    "add": (layers.Add, ""),
    "lstm": (layers.LSTM, "units return_sequences"),
    "gru": (layers.GRU, "units return_sequences"),
    "layer_norm": (layers.LayerNormalization, "epsilon"),
    "batch_norm": (layers.BatchNormalization, "momentum epsilon"),
    "conv2d": (layers.Conv2D, f"filters {CONVOLUTION}"),
    "depthwise_conv2d": (layers.DepthwiseConv2D, f"depth_multiplier {CONVOLUTION}"),
    "max_pool2d": (layers.MaxPooling2D, "pool_size strides padding"),
    "average_pool2d": (layers.AveragePooling2D, "pool_size strides padding"),
    "upsample2d": (layers.UpSampling2D, "size"),
    "augment": (layers.Identity, ""),
}


def keras_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", name)


def read_feature(name: str, spec: Spec) -> tuple[keras.KerasTensor, keras.KerasTensor]:
    """The model's input, and its values as the layers read them."""
    if spec["type"] == "image":
        shape = [spec["height"], spec["width"], spec["channels"]]
    elif spec["type"] == "number" and "calendar" not in spec:
        shape = [None if extent == -1 else extent for extent in spec["shape"]]
    else:
        raise ValueError(f'feature "{name}" is neither plain numbers nor an image')
    if spec.get("learnt", {}).get("in_doubles"):
        raise ValueError(f'feature "{name}" is too large for float32: export the model to ONNX')
    x = given = keras.Input(shape, name=keras_name(name))
    if shape in ([], [None]):
        x = ops.expand_dims(x, -1)
    if isinstance(spec.get("on_missing"), int | float):
        x = ops.where(ops.isnan(x), float(spec["on_missing"]), x)
    x = x / float(spec["divide_by"])
    if "transform" in spec:
        x = ops.log1p(x) if spec["transform"] == "log1p" else ops.sign(x) * ops.log1p(ops.abs(x))
    if "learnt" in spec:
        x = standardize(x, spec["learnt"]["offsets"], spec["learnt"]["scales"])
    return given, x


def standardize(x: keras.KerasTensor, mean: list[float], std: list[float]) -> keras.KerasTensor:
    return (x - np.array(mean, np.float32)) / np.array(std, np.float32)


def apply_layer(spec: Spec, inputs: list[keras.KerasTensor], tensors: Spec) -> keras.KerasTensor:
    kind, x = spec["type"], inputs[0] if len(inputs) == 1 else inputs
    if kind == "reshape":
        return layers.Reshape(spec["shape"])(x)
    if kind == "rescale":
        return standardize(x, spec["mean"], spec["std"])
    if kind == "global_average_pool":
        return ops.mean(x, axis=tuple(range(1, len(inputs[0].shape) - 1)))
    if kind not in STANDARD:
        raise ValueError(f'layer "{spec["name"]}" is of type {kind}, which Keras does not have')
    if isinstance(spec.get("padding"), list):
        filling = float(np.finfo(np.float32).min) if kind == "max_pool2d" else 0.0
        x = ops.pad(x, [[0, 0], *spec["padding"], [0, 0]], constant_values=filling)
        spec = spec | {"padding": "valid"}
    make, keys = STANDARD[kind]
    layer = make(name=keras_name(spec["name"]), **{key: spec[key] for key in keys.split()})
    y = layer(x)
    for weight in layer.weights:
        values = tensors[f"{spec['name']}.{weight.name}"]
        # In async mode a very stale update can take a moving variance below zero.
        weight.assign(values.clip(min=0) if weight.name == "moving_variance" else values)
    return y


def load_export(folder: Path) -> keras.Model:
    described = json.loads((folder / "model.json").read_text(encoding="utf-8"))
    tensors = load_file(folder / "model.safetensors")
    specs = {spec["name"]: spec for spec in described["model"]["layers"]}
    inputs: Spec = {}
    values: Spec = {}
    needed = set(described["model"]["outputs"])
    for name in reversed(specs):
        if name in needed:
            needed.update(specs[name]["input"])
    for name, spec in described["features"].items():
        if name in needed:
            inputs[keras_name(name)], values[name] = read_feature(name, spec)
    for name, spec in specs.items():
        if name in needed:
            values[name] = apply_layer(spec, [values[source] for source in spec["input"]], tensors)
    outputs = {keras_name(name): values[name] for name in described["model"]["outputs"]}
    return keras.Model(inputs, outputs)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("export", type=Path, help="a model directory's export/ or best/")
    parser.add_argument("output", type=Path, help="gets model.keras and saved_model/")
    args = parser.parse_args()
    try:
        model = load_export(args.export)
    except (OSError, ValueError) as error:
        parser.exit(2, f"{args.export}: {error}\n")
    args.output.mkdir(parents=True, exist_ok=True)
    model.save(args.output / "model.keras")
    model.export(args.output / "saved_model")


if __name__ == "__main__":
    main()
