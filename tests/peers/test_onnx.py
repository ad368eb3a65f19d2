"""`holdfast export`: ONNX's checker takes each model, and ONNX Runtime agrees with `predict`."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from exported import (
    ROOT,
    STANDARD_LAYERS,
    holdfast,
    predict,
    train,
    train_briefly,
    train_layers,
)
from onnx_checks import (
    assert_agree,
    export,
    numbers_in,
    padded,
    run,
    seconds_of,
    unpadded,
    value_id,
    write_pictures,
    write_scenes,
    write_sequences,
    write_table,
)
from safetensors.numpy import load_file


@pytest.fixture
def random():
    return np.random.default_rng(1)


# Layers.

INTERACTIONS = (
    {"x": ([4, 3], ""), "v": ([3], "")},
    [
        'type = "fm", input = "x"',
        'type = "fm", input = ["v", "x"]',
        'type = "dot_interaction", input = ["x", "v"]',
        'type = "cross", input = "v", depth = 2',
        'type = "cross", input = "v", depth = 2, rank = 2',
    ],
)


@pytest.mark.parametrize("case", [*STANDARD_LAYERS, "interactions"])
def test_layers(tmp_path, case):
    inputs = train_layers(tmp_path, *STANDARD_LAYERS.get(case, INTERACTIONS))
    assert_agree(export(tmp_path), inputs, predict(tmp_path, "arrays.npz"))


def test_every_type_of_layer_is_tested():
    specs = (ROOT / "core/job/layer_specs.h").read_text()
    types = set(re.findall(r'kType\{"(\w+)"', specs))
    tests = "".join(
        Path(__file__).with_name(f).read_text() for f in ["exported.py", "test_onnx.py"]
    )
    tested = set(re.findall(r'type = "(\w+)"', tests)) | {"max_pool2d", "average_pool2d"}
    assert "dense" in types and types - tested == {"custom"}  # tests/onnx has that one.


def test_uneven_sequences(tmp_path, random):
    lengths = np.array([3, 0, 7, 1, 5, 7, 2, 0])
    x, z = random.standard_normal((8, 7, 3), "f"), random.standard_normal((8, 7), "f")
    x[0, 1, 2] = z[2, 3] = np.nan
    z[np.arange(7) >= lengths[:, None]] = np.inf
    sequences = {"x": unpadded(x, lengths), "z": unpadded(z, lengths)}
    write_sequences(tmp_path / "records", sequences, {"label": np.ones(8)})
    job = """
        data.train = "records"
        [features]
        x = { type = "number", shape = [-1, 3], normalize = "standard", on_missing = "mean" }
        z = { type = "number", shape = [-1], on_missing = "median" }
        label = { type = "number" }
        [model]
        layers = [
            { type = "concat", input = ["x", "z"] },
            { type = "dense", units = 4, activation = "softmax" },
            { type = "lstm", units = 3, return_sequences = true },
            { type = "layer_norm" },
            { type = "batch_norm" },
            { type = "add", input = ["batch_norm_1", "x"] },
            { type = "gru", name = "last_gru", units = 5 },
            { type = "gru", input = "x", units = 2, return_sequences = true },
            { type = "lstm", name = "last_lstm", units = 3 },
            { type = "concat", input = ["last_gru", "last_lstm"] },
            { type = "dense", units = 1 },
        ]
        loss = { type = "mean_squared_error", target = "label" }
        outputs = ["last_gru", "last_lstm"]
        """
    train_briefly(tmp_path, job)
    inputs = {"x": x, "z": z, "x.lengths": lengths}
    assert_agree(export(tmp_path), inputs, predict(tmp_path, "records"))


def test_large_values_and_other_spellings(tmp_path):
    times = 1_700_000_001.0 + np.arange(8)
    times[3] = np.nan
    flags = np.array(["True", "FALSE"] * 4)
    np.savez(tmp_path / "a.npz", t=times, u=times, flag=flags, end=1_800_000_001 + np.arange(8))
    job = """
        data.train = "a.npz"
        [features]
        t = { type = "number", normalize = "standard", on_missing = "mean" }
        u = { type = "number", transform = "log1p", normalize = "min_max", on_missing = "median" }
        flag = { type = "class", count = 2 }
        end = { type = "number", transform = "signed_log1p", normalize = "standard" }
        [model]
        layers = [{ type = "concat", input = ["t", "u", "flag"] }, { type = "dense", units = 1 }]
        loss = { type = "mean_squared_error", target = "end" }
        """
    train_briefly(tmp_path, job)
    results = run(export(tmp_path), {"t": times, "u": times, "flag": flags.astype(object)})
    expected = [line["prediction"] for line in predict(tmp_path, "a.npz")]
    assert len(set(expected)) == 8
    assert np.abs(results["prediction"].ravel() - expected).max() < 1e-3


TABLES_JOB = """
    data.train = "train.csv"
    [features]
    tags = { type = "id", from = ["a", "b"], separator = "|", weights = ["wa", "wb"], space = "tag" }
    one = { type = "id" }
    bins = { type = "id", from = ["p", "q"], boundaries = [-1, 0.1, 2] }
    y = { type = "number" }
    [model]
    layers = [
        { type = "embedding", name = "means", input = ["tags", "one"], dim = 2 },
        { type = "embedding", name = "sums", input = ["bins", "tags"], table = "means", combiner = "sum" },
        { type = "embedding", name = "empty", input = "one", dim = 2, min_count = 1000 },
        { type = "linear", name = "wide", input = ["one", "bins", "tags"], units = 2 },
        { type = "fm", input = ["means", "sums", "empty", "wide"] },
    ]
    loss = { type = "mean_squared_error", target = "y" }
    outputs = ["means", "sums", "empty", "wide"]
    [eval]
    every_steps = 2
    """  # noqa: E501


def write_tables(folder, random):
    """Returns the inputs for new.csv, which has all the ids of train.csv and others."""
    rows, tags, weights = [], [], []
    for number in range(80):
        words = [random.integers(60, size=random.integers(4)).tolist() for _ in "ab"]
        shares = [random.integers(-1, 3, len(field)).tolist() for field in words]
        cells = ["|".join(map(str, field)) for field in words + shares]
        row = dict(zip(["a", "b", "wa", "wb"], cells, strict=True))
        row |= {key: random.choice(["", "-3", "-1", "0.1", "0.09", "2", "7"]) for key in "pq"}
        rows.append(row | {"one": f"u{number}" if number % 9 else "", "y": 1})
        tags.append([[value_id("tag", word) for word in field] for field in words])
        weights.append(shares)
    write_table(folder / "train.csv", rows[:50])
    write_table(folder / "new.csv", rows)
    return {
        "tags": padded(tags),
        "tags.weights": padded(weights, np.float32, filling=9),
        "one": padded([[[value_id("one", row["one"])] if row["one"] else []] for row in rows]),
        "bins": numbers_in(rows, "p", "q")[..., None],
    }


def test_tables(tmp_path, random):
    inputs = write_tables(tmp_path, random)
    train_briefly(tmp_path, TABLES_JOB, "data.eval=train.csv")
    results = []
    for weights in ["final", "best", "step-2"]:
        flags = ["--weights", weights]
        lines = predict(tmp_path, "new.csv", flags=flags)
        assert_agree(export(tmp_path, *flags), inputs, lines)
        results.append(lines)
    assert results[0] not in results[1:]

    # Padding changes nothing, even where a batch has no id at all.
    session = export(tmp_path)
    no_ids, zeros = inputs["one"][..., :0], np.zeros((80, 1, 3), np.uint64)
    np.testing.assert_equal(*(run(session, inputs | {"one": ids}) for ids in [no_ids, zeros]))


# Features and answers.


def identity_job(feature, data="table.csv"):
    """Its output is the feature as layers read it."""
    return f"""
        data.train = "{data}"
        features.x = {{ {feature} }}
        features.y = {{ type = "class" }}
        [model]
        layers = [{{ type = "flatten", name = "seen", input = "x" }}, {{ type = "dense", units = 2 }}]
        loss = {{ type = "softmax_cross_entropy", target = "y" }}
        outputs = ["seen"]
        """  # noqa: E501


def check_feature(folder, feature, cells, values):
    write_table(folder / "table.csv", [{"x": x, "y": "ab"[i % 2]} for i, x in enumerate(cells)])
    train_briefly(folder, identity_job(feature))
    session = export(folder)
    assert_agree(session, {"x": values}, predict(folder, "table.csv"))
    return session


def test_calendar(tmp_path, random):
    days = [f"{year}-{day}" for year in [1900, 1969, 2000, 2023, 2024, 2100] for day in
            ["01-01", "02-28", "03-01", "12-31"]] + ["2000-02-29", "2024-02-29"]  # fmt: skip
    others = random.integers(-(2**31), 2**32, 300).astype("datetime64[s]")
    cells = [f"{day}T23:59:59" for day in days] + [str(time) for time in others] + [""]
    parts = '["hour", "weekday", "day", "month", "day_of_year", "decade", "century"]'
    feature = f'type = "number", calendar = {parts}, on_missing = 0.5'
    check_feature(tmp_path, feature, cells, seconds_of(cells))


def test_log1p_of_tiny_numbers(tmp_path):
    cells = [0, 1e-9, 3e-8, 2e-7, -1e-7, 5e-7]
    feature = 'type = "number", transform = "log1p", normalize = "standard"'
    check_feature(tmp_path, feature, cells, np.array(cells, "f"))


@pytest.mark.parametrize(
    ("keys", "cells", "values", "unknown"),
    [
        ("count = 3", [2, 0, 1], [2, 0, 1], [3, -1]),
        ("count = 3, on_missing = 1", [2, 0, ""], [2, 0, -1], [3]),
        ('names = ["red", "grün"]', ["grün", "red"], ["grün", "red"], ["blue", ""]),
        ("values = {n = 0, y = 1, Y = 1}, on_missing = 1", ["Y", "n", ""], ["Y", "n", ""], ["N"]),
    ],
)
def test_class_inputs(tmp_path, keys, cells, values, unknown):
    session = check_feature(tmp_path, f'type = "class", {keys}', cells, np.array(values))
    for value in unknown:
        with pytest.raises(Exception, match="out of data bounds"):
            run(session, {"x": np.array([value])})


SIZES = [(12, 10), (31, 17), (9, 40), (5, 4), (1, 30)]


@pytest.mark.parametrize("resize", ["none", "stretch", "crop", "pad"])
def test_images(tmp_path, random, resize):
    pictures = write_pictures(tmp_path, random, SIZES[:1] * 3 if resize == "none" else SIZES)
    feature = f'type = "image", height = 12, width = 10, resize = "{resize}", divide_by = 255'
    train_briefly(tmp_path, identity_job(feature, "pictures"), "model.layers.dense_1.units=3")
    session = export(tmp_path)
    for pixels, line in zip(pictures, predict(tmp_path, "pictures"), strict=True):
        assert_agree(session, {"x": np.stack([pixels, pixels])}, [line, line])


@pytest.mark.parametrize(
    ("target", "loss", "units"),
    [
        ('type = "class", count = 2', "sigmoid_cross_entropy", 2),
        ('type = "class", count = 2', "mean_squared_error", 1),
        ('type = "number"', "sigmoid_cross_entropy", 1),
        ('type = "number", transform = "log1p", divide_by = 0.01', "mean_squared_error", 1),
        ('type = "number", from = ["y", "z"], transform = "signed_log1p", normalize = "standard"',
         "mean_squared_error", 2),
    ],
)  # fmt: skip
def test_answers(tmp_path, random, target, loss, units):
    rows = [{"x": x, "y": int(x > 0), "z": -x} for x in random.normal(size=20).round(3)]
    write_table(tmp_path / "table.csv", rows)
    # The user's names push the usual ones aside.
    job = f"""
        data.train = "table.csv"
        features.x = {{ type = "number" }}
        features.prediction = {{ type = "passthrough", from = "x" }}
        features.y = {{ {target} }}
        model.layers = [{{ type = "dense", name = "class", input = "x", units = {units} }}]
        model.loss = {{ type = "{loss}", target = "y" }}
        """
    train_briefly(tmp_path, job)
    lines = predict(tmp_path, "table.csv")
    assert len(lines[0]) > 2
    assert_agree(export(tmp_path), {"x": numbers_in(rows, "x")[:, 0]}, lines, ["prediction"])


def test_heads_and_outputs_that_are_not_finite(tmp_path, random):
    values = random.normal(size=20).round(3)
    rows = [{"x": x, "y": "yes" if x > 0 else "no", "z": -x} for x in values]
    write_table(tmp_path / "table.csv", rows)
    job = """
        data.train = "table.csv"
        features.x = { type = "number" }
        features.y = { type = "class" }
        features.z = { type = "number", normalize = "standard" }
        model.layers = [{ type = "dense", name = "a", input = "x", units = 2 },
                        { type = "dense", name = "b", input = "x", units = 1 },
                        { type = "dense", name = "c", input = "x", units = 1 }]
        model.loss = [{ type = "softmax_cross_entropy", input = "a", target = "y" },
                      { type = "huber", input = "b", target = "z" },
                      { type = "sigmoid_cross_entropy", input = "c", target = "y" }]
        """
    train_briefly(tmp_path, job)
    lines = predict(tmp_path, "table.csv")
    assert {"class", "b_prediction", "c_class", "c_probabilities"} <= lines[0].keys()
    session = export(tmp_path)
    assert_agree(session, {"x": numbers_in(rows, "x")[:, 0]}, lines)
    results = run(session, {"x": np.array([np.inf], np.float32)})
    assert results["class"].tolist() == results["c_class"].tolist() == [""]


@pytest.mark.parametrize("combiner", ["mean", "signed_mean"])
def test_means_of_signed_weights(tmp_path, combiner):
    (tmp_path / "data.svm").write_text("1 1:3 2:-2.5\n0 1:-1 2:0.5\n")
    job = f"""
        data.train = "data.svm"
        features = {{ features.type = "id", label.type = "number" }}
        model.layers = [{{ type = "embedding", name = "e", dim = 1, combiner = "{combiner}" }}]
        model.loss = {{ type = "mean_squared_error", target = "label" }}
        """
    train_briefly(tmp_path, job)
    session = export(tmp_path)
    ids = load_file(tmp_path / "out/export/model.safetensors")["e.ids"]
    assert len(ids) == 2
    weights = np.array([[[3, -2.5]]], np.float32)
    answers = [
        run(session, {"features": np.array([[order]]), "features.weights": weights})["e"].item()
        for order in (ids, ids[::-1])
    ]
    assert pytest.approx(predict(tmp_path, "data.svm")[0]["e"], abs=1e-6) in answers


@pytest.mark.parametrize(("resize", "max_boxes"), [("crop", 7), ("pad", 10_000)])
def test_boxes(tmp_path, random, resize, max_boxes):
    inputs = write_scenes(tmp_path, random, (27, 30))
    job = f"""
        data.train = "records"
        [features.image]
        type = "image"
        from = "image/encoded"
        height = 24
        width = 32
        resize = "{resize}"
        divide_by = 255
        [features.boxes]
        type = "boxes"
        count = 3
        [model]
        layers = [
            {{ type = "conv2d", name = "fine", filters = 6, kernel_size = 4, strides = 4 }},
            {{ type = "max_pool2d", name = "coarse" }},
            {{ type = "ssd", input = ["fine", "coarse"], min_score = 0.3, max_boxes = {max_boxes} }},
        ]
        loss = {{ type = "ssd", target = "boxes" }}
        """  # noqa: E501
    train_briefly(tmp_path, job)
    assert_agree(export(tmp_path), inputs, predict(tmp_path, "records"))

    described = tmp_path / "out/export/model.json"
    described.write_text(described.read_text().replace('"min_score":0.3', '"min_score":1'))
    assert not any(values.any() for values in run(export(tmp_path), inputs).values())


# The command.


def test_output_and_refusals(tmp_path, random):
    write_tables(tmp_path, random)
    train(tmp_path, TABLES_JOB, "data.eval=train.csv")
    export(tmp_path)
    # The export's folder is enough, and the bytes do not vary.
    holdfast(tmp_path, "export", "out/export", "--output", "new/folder/copy.onnx")
    usual = (tmp_path / "out/onnx/model.onnx").read_bytes()
    assert (tmp_path / "new/folder/copy.onnx").read_bytes() == usual
    assert onnx.load_from_string(usual).metadata_props[0].value == (
        (tmp_path / "out/export/model.json").read_text()
    )

    for arguments, complaint in [
        (["out", "--output", "out/export/model.json"], "ends in .onnx"),
        (["out", "--output", "new.csv/model.onnx"], "cannot write new.csv/model.onnx"),
        (["out", "--weights", "step-77"], "no such weights"),
        (["out", "--format", "tflite"], "--format"),
        (["nowhere"], "nowhere"),
    ]:
        assert complaint in holdfast(tmp_path, "export", *arguments, status=2)
    assert not (tmp_path / "nowhere").exists()
