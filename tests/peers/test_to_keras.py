"""examples/to_keras.py: the safetensors package and Keras give what Holdfast itself does."""

import importlib.util
import json
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from exported import (
    ROOT,
    STANDARD_LAYERS,
    assert_close,
    holdfast,
    predict,
    train,
    train_briefly,
    train_layers,
)

SPEC = importlib.util.spec_from_file_location("to_keras", ROOT / "examples/to_keras.py")
to_keras = importlib.util.module_from_spec(SPEC)
SPEC.loader.exec_module(to_keras)


@pytest.fixture
def convert(tmp_path, monkeypatch):
    """Runs the example's `main` here, since importing TensorFlow again would take seconds."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["to_keras.py", "out/export", "converted"])
    return to_keras.main


def reloaded_results(inputs):
    """Of the Keras model and of the SavedModel, each read back from its files."""
    signature = tf.saved_model.load("converted/saved_model").signatures["serving_default"]
    return [
        keras.saving.load_model("converted/model.keras")(inputs),
        signature(**{name: tf.constant(values) for name, values in inputs.items()}),
    ]


@pytest.mark.parametrize("case", STANDARD_LAYERS)
def test_standard_layers(tmp_path, convert, case):
    inputs = train_layers(tmp_path, *STANDARD_LAYERS[case])
    lines = predict(tmp_path, "arrays.npz")
    convert()
    for results in reloaded_results(inputs):
        assert results.keys() == lines[0].keys()
        for name, values in results.items():
            assert_close(values, [line[name] for line in lines], name)


def test_same_accuracy(tmp_path, convert):
    random = np.random.default_rng(1)
    patterns = random.uniform(size=(10, 28, 28))
    for split in ["train", "eval"]:
        labels = random.integers(10, size=512)
        images = (30 * patterns[labels] + random.uniform(0, 225, (512, 28, 28))).astype(np.uint8)
        np.savez(tmp_path / f"{split}.npz", image=images, label=labels)
    job = ROOT / "examples/fashion-mnist.toml"
    train(tmp_path, job, "data.train=train.npz", "data.eval=eval.npz")
    accuracy = json.loads(holdfast(tmp_path, "evaluate", "out", "--json"))["accuracy"]
    assert 0.2 < accuracy < 1, "it has learnt, and still has mistakes to agree on"

    convert()
    for results in reloaded_results({"image": images.astype(np.float32)}):
        assert np.mean(np.argmax(results["logits"], axis=1) == labels) == accuracy


def test_names_what_keras_lacks(tmp_path, convert, capsys):
    (tmp_path / "data.svm").write_text("0 1:1\n1 2:1\n")
    train_briefly(tmp_path, ROOT / "examples/logistic-regression.toml", "data.train=data.svm")
    with pytest.raises(SystemExit) as ending:
        convert()
    assert ending.value.code == 2
    assert 'feature "features" is neither' in capsys.readouterr().err
    assert not (tmp_path / "converted").exists()
