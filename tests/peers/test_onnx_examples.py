"""The example jobs as ONNX models, each on a little made-up data in the layout that it expects."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from exported import (
    ROOT,
    predict,
    train_briefly,
)
from onnx_checks import (
    HASHES,
    assert_agree,
    cross_id,
    export,
    numbers_in,
    padded,
    python_in,
    seconds_of,
    unpadded,
    value_id,
    write_pictures,
    write_scenes,
    write_sequences,
    write_table,
)


@pytest.fixture
def random():
    return np.random.default_rng(1)


def job_file(name):
    """One of examples/, or of the shared jobs."""
    if not name.startswith("jobs/"):
        return ROOT / f"examples/{name}.toml"
    if not os.environ.get("HOLDFAST_SHARED"):
        pytest.skip("HOLDFAST_SHARED is not set")
    return Path(os.environ["HOLDFAST_SHARED"]) / f"{name}.toml"


def test_every_example_is_tested():
    for path in (ROOT / "examples").glob("*.toml"):
        assert f'"{path.stem}"' in Path(__file__).read_text()


@pytest.mark.parametrize("name", ["fashion-mnist", "fashion-cnn", "jobs/mnist"])
def test_classifiers(tmp_path, random, name):
    images = random.integers(256, size=(20, 28, 28), dtype=np.uint8)
    np.savez(tmp_path / "arrays.npz", image=images, label=np.arange(20) % 10)
    train_briefly(tmp_path, job_file(name), "data.train=arrays.npz", "data.eval=arrays.npz")
    inputs = {"image": images.astype(np.float32)}
    assert_agree(export(tmp_path), inputs, predict(tmp_path, "arrays.npz"))


# Its 87 million parameters are not quick.
SMALL_AUTOENCODER = [
    "features.image.height=14",
    "features.image.width=10",
    "model.layers.dense_5.units=420",
]


@pytest.mark.parametrize(
    ("name", "settings"), [("resnet18", []), ("jobs/autoencoder", SMALL_AUTOENCODER)]
)
def test_photographs(tmp_path, random, name, settings):
    pictures = write_pictures(tmp_path, random, [(50, 70)] * 3)
    train_briefly(tmp_path, job_file(name), "data.train=pictures", "data.eval=pictures", *settings)
    assert_agree(export(tmp_path), {"image": np.stack(pictures)}, predict(tmp_path, "pictures"))


def test_detector(tmp_path, random):
    inputs = write_scenes(tmp_path, random, (120, 160))
    items = [f'item {{ id: {number} name: "kind {number}" }}' for number in [1, 2, 3]]
    (tmp_path / "labels.pbtxt").write_text("\n".join(items))
    settings = ["data.train=records", "data.eval=records", "features.boxes.label_map=labels.pbtxt"]
    train_briefly(tmp_path, job_file("ssd"), *settings)
    assert_agree(export(tmp_path), inputs, predict(tmp_path, "records"), ["file"])


@pytest.mark.parametrize("name", ["deepfm", "dcn-v2", "dlrm", "live-clicks", "jobs/clicks"])
def test_clicks(tmp_path, name):
    sizes = ["--days=1", "--rows=200", "--test-rows=40", "--ids=100"]
    subprocess.run([sys.executable, ROOT / "examples/make_clicks.py", tmp_path, *sizes], check=True)
    train_briefly(tmp_path, job_file(name), "data.train=day_0.tsv", "data.follow=false")
    rows = [line.split("\t") for line in (tmp_path / "test.tsv").read_text().splitlines()]
    ids = [[[value_id(f"C{i}", cell)] for i, cell in enumerate(row[14:], 1)] for row in rows]
    inputs = {"counts": numbers_in(rows, *range(1, 14)), "ids": padded(ids)}
    assert_agree(export(tmp_path), inputs, predict(tmp_path, "test.tsv"))


def test_logistic_regression(tmp_path, random):
    indices = [np.flatnonzero(random.random(50) < 0.1).tolist() for _ in range(30)]
    weights = [random.normal(size=len(row)).round(2).tolist() for row in indices]
    pairs = [map("{}:{}".format, *row) for row in zip(indices, weights, strict=True)]
    lines = [f"{number % 2} {' '.join(row)}\n" for number, row in enumerate(pairs)]
    (tmp_path / "data.svm").write_text("".join(lines))
    train_briefly(tmp_path, job_file("logistic-regression"), "data.train=data.svm")
    inputs = {
        "features": padded([[[value_id("features", index) for index in row]] for row in indices]),
        "features.weights": padded([[row] for row in weights], np.float32),
    }
    assert_agree(export(tmp_path), inputs, predict(tmp_path, "data.svm"))


CENSUS_NUMBERS = ["age", "education_num", "capital_gain", "capital_loss", "hours_per_week"]
CENSUS_COLUMNS = [
    "age",
    "workclass",
    "fnlwgt",
    "education",
    "education_num",
    "marital_status",
    "occupation",
    "relationship",
    "race",
    "sex",
    "capital_gain",
    "capital_loss",
    "hours_per_week",
    "native_country",
]


def train_on_census(folder, random, name):
    rows = [
        {
            key: int(random.integers(17, 70)) if key in CENSUS_NUMBERS else random.choice([*"abc?"])
            for key in CENSUS_COLUMNS
        }
        | {"income": random.choice(["<=50K", ">50K"])}
        for _ in range(60)
    ]
    write_table(folder / "adult.csv", rows, header=False)
    train_briefly(folder, job_file(name), "data.train=adult.csv", "data.eval=adult.csv")
    return rows


def test_wide_and_deep_as_the_docs_call_it(tmp_path, random, monkeypatch):
    rows = train_on_census(tmp_path, random, "wide-and-deep")
    session = export(tmp_path)
    monkeypatch.chdir(tmp_path)
    names = dict(HASHES)
    exec(python_in("exporting.md"), names)
    assert_agree(session, names["prepare"](rows), predict(tmp_path, "adult.csv"))


def test_census(tmp_path, random):
    rows = train_on_census(tmp_path, random, "jobs/census")
    keys = [key for key in CENSUS_COLUMNS if key not in [*CENSUS_NUMBERS, "fnlwgt"]]
    ids = [{key: [value_id(key, row[key])] * (row[key] != "?") for key in keys} for row in rows]
    careers = [itertools.product(row["education"], row["occupation"]) for row in ids]
    inputs = {
        "numbers": numbers_in(rows, *CENSUS_NUMBERS),
        "categories": padded([list(row.values()) for row in ids]),
        "age_group": numbers_in(rows, "age")[..., None],
        "career": padded([[[cross_id("career", *pair) for pair in pairs]] for pairs in careers]),
    }
    assert_agree(export(tmp_path), inputs, predict(tmp_path, "adult.csv"))


def test_forecast(tmp_path, random):
    days = np.arange("2024-01-20", "2024-03-10", dtype="datetime64[D]")
    stores = ["north", "south"]
    rows = [
        {"date": day, "store": store, "sales": random.integers(2000), "price": random.integers(9)}
        for store in stores
        for day in days
    ]
    write_table(tmp_path / "sales.csv", rows)
    train_briefly(tmp_path, job_file("forecast"), "data.train=sales.csv")
    inputs = {
        "history": numbers_in(rows, "sales", "price").reshape(2, -1, 2)[:, -28:],
        "date": seconds_of([days[-28:]] * 2),
        "store": padded([[[value_id("store", store)]] for store in stores]),
    }
    assert_agree(export(tmp_path), inputs, predict(tmp_path, "sales.csv"), ["store", "after"])


def test_rentals(tmp_path, random):
    lengths = random.integers(12, 25, size=10)
    hours, context = random.standard_normal((10, 24, 3), "f"), random.standard_normal((10, 3), "f")
    contexts = {"context": context, "label": np.ones(10), "key": np.arange(10)}
    write_sequences(tmp_path / "records", {"time_series": unpadded(hours, lengths)}, contexts)
    train_briefly(tmp_path, job_file("jobs/rentals"), "data.train=records", "data.eval=records")
    inputs = {"time_series": hours, "time_series.lengths": lengths, "context": context}
    assert_agree(export(tmp_path), inputs, predict(tmp_path, "records"), ["key"])
